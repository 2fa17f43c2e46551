"""The methods by their short names."""

from inspect import signature
from typing import Any

from sigvox.beamforming.methods import (
    CoherenceFactor,
    DelayAndSum,
    DelayMultiplyAndSum,
    GeneralizedCoherenceFactor,
    Method,
)
from sigvox.beamforming.variance import EigenspaceMinimumVariance, MinimumVariance
from sigvox.core.errors import SigvoxError, check_choice
from sigvox.us.able import Able

METHODS: dict[str, Any] = {
    "das": DelayAndSum,
    "cf": CoherenceFactor,
    "gcf": GeneralizedCoherenceFactor,
    "dmas": DelayMultiplyAndSum,
    "mv": MinimumVariance,
    "emv": EigenspaceMinimumVariance,
    "able": lambda preset=None: Able.load(preset),
}


def named_methods(names: list[str], **settings: Any) -> dict[str, Method]:
    """Each method takes the settings that it has. A setting that none has is a mistake; None is not given."""
    given, methods, used = {key: value for key, value in settings.items() if value is not None}, {}, set()
    for name in (name.strip().lower() for name in names):
        check_choice("method", name, METHODS)
        own = {key: given[key] for key in signature(METHODS[name]).parameters if key in given}
        methods[name] = METHODS[name](**own)
        used |= set(own)
    if unused := sorted(set(given) - used):
        raise SigvoxError(f"{unused[0].replace('_', '-')} is not a setting of {' or '.join(methods)}")
    return methods
