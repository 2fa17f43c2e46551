"""The published comparison of encoders, starts and precisions."""
