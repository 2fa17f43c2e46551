"""Delay kernels and aperture methods. Nothing here knows a file format or a modality."""
