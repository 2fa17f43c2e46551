"""Ultrasound segmentation: from clips to reviewed labels, and from masks to measurements."""

from sigvox.seg.data import Clip
from sigvox.seg.drafting import draft
from sigvox.seg.evaluation import evaluate, summarise
from sigvox.seg.formats.loading import load
from sigvox.seg.formats.masks import load_mask
from sigvox.seg.labels import Labels
from sigvox.seg.measures import dice, measure
from sigvox.seg.reviewing.server import review
from sigvox.seg.sam import Sam
from sigvox.seg.volumes import biplane_volume, sweep_volume, volume_of

__all__ = [
    "Clip",
    "Labels",
    "Sam",
    "biplane_volume",
    "dice",
    "draft",
    "evaluate",
    "load",
    "load_mask",
    "measure",
    "review",
    "summarise",
    "sweep_volume",
    "volume_of",
]
