"""Numba kernels. Each stands beside a plain definition, and a test holds the two together."""
