"""Photoacoustics."""
