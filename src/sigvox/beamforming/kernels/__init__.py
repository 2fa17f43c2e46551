"""The tuned CPU twins of the plain definitions one level up. Tests hold each pair together."""
