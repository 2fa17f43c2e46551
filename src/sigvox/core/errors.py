"""The errors that a user can put right."""

import logging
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


def raise_together(faults: list[str], count: int) -> None:
    """End a job over `count` files that went on past these faults. The first is the error, and the rest are logged."""
    for fault in faults[1:]:
        logging.getLogger("sigvox").warning("%s", fault)
    if faults:
        more = f" ({len(faults) - 1} more files have faults)" * (len(faults) > 1)
        raise SigvoxError(faults[0] + more + ". The rest are done" * (len(faults) < count))
