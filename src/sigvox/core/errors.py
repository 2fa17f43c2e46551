"""The errors that a user can put right."""

from importlib import import_module
from types import ModuleType


class SigvoxError(ValueError):
    """A mistake in the input. The message names the cause and the fix, in one or two lines."""


def require(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import a module that an extra provides, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise SigvoxError(
            f"{purpose} needs the '{extra}' extra: run pip install \".[{extra}]\" in the sigvox checkout"
        ) from error
