"""What all training shares: the loop, checkpoints and resume."""
