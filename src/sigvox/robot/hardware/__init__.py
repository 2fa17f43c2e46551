"""A real arm and scanner, behind a guard. For phantoms, not people."""
