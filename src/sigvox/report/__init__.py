"""Figures and the single-file HTML report."""

PICTURES = (".png", ".pdf", ".svg")
