"""Ultrasound files: `load` any of them, `save` UFF, and draft a description for an unknown layout."""

from sigvox.us.formats.draft import draft_description
from sigvox.us.formats.loading import UnknownLayout, is_known, load, scans_in
from sigvox.us.formats.uff_writer import save

__all__ = ["UnknownLayout", "draft_description", "is_known", "load", "save", "scans_in"]
