"""MRI: calibrationless reconstruction of undersampled multi-coil k-space."""
