"""From a scanner's raw signal to an image and a measurement."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sigvox.core.errors import SigvoxError
    from sigvox.core.grid import Grid
    from sigvox.core.image import Image

__all__ = ["Grid", "Image", "SigvoxError"]

_HOMES = {"Grid": "core.grid", "Image": "core.image", "SigvoxError": "core.errors"}
_FIELDS = ("us", "pat", "mri", "seg", "robot", "batch")


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `sigvox --help` does not wait for NumPy.
    if name in _HOMES:
        return getattr(import_module(f"sigvox.{_HOMES[name]}"), name)
    if name in _FIELDS:
        return import_module(f"sigvox.{name}")
    raise AttributeError(f"module 'sigvox' has no attribute {name!r}")
