"""Ultrasound segmentation: from clips to reviewed labels, a small model, and measurements."""

from sigvox.seg.data import Clip
from sigvox.seg.drafting import draft
from sigvox.seg.evaluation import evaluate, summarise
from sigvox.seg.export import export
from sigvox.seg.formats.loading import load
from sigvox.seg.formats.masks import load_mask
from sigvox.seg.labels import Labels
from sigvox.seg.measures import dice, measure
from sigvox.seg.prediction import predict
from sigvox.seg.quantising import calibration_pictures, quantize
from sigvox.seg.reviewing.server import review
from sigvox.seg.sam import Sam
from sigvox.seg.segmenter import Segmenter
from sigvox.seg.training.examples import Example, divide, gather
from sigvox.seg.training.run import train
from sigvox.seg.training.settings import Settings
from sigvox.seg.volumes import biplane_volume, sweep_volume, volume_of

__all__ = [
    "Clip",
    "Example",
    "Labels",
    "Sam",
    "Segmenter",
    "Settings",
    "biplane_volume",
    "calibration_pictures",
    "dice",
    "divide",
    "draft",
    "evaluate",
    "export",
    "gather",
    "load",
    "load_mask",
    "measure",
    "predict",
    "quantize",
    "review",
    "summarise",
    "sweep_volume",
    "train",
    "volume_of",
]
