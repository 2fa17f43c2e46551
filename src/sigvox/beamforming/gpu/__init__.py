"""Triton kernels for CUDA. The plain definitions are their oracle, and do all that they leave."""
