"""Training the two networks. All of it needs PyTorch."""
