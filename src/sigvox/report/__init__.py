"""Figures and the single-file HTML report."""
