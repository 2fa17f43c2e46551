"""What every field shares: grids, images, errors, limits, files and threads."""
