"""The speed of sound between the sources and the sensors."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from sigvox.core.arrays import is_tensor, to_numpy
from sigvox.core.errors import SigvoxError
from sigvox.core.limits import MAX_EXTENT_M, SOUND_SPEEDS_M_S, check_range

Speed: TypeAlias = Any
"""A number, `TwoSpeeds`, or a (z, x) map on the grid. A number or a map may be a tensor."""


@dataclass(frozen=True)
class TwoSpeeds:
    """Tissue in an ellipse, with coupling water around it. Rays stay straight, so only their timing changes.

    centre_m, radii_m: (x, z). One radius makes a disc, and an infinite one a flat layer.
    """

    water_m_s: float
    tissue_m_s: float
    radii_m: Any
    centre_m: tuple[float, float] = (0.0, 0.0)

    def __post_init__(self) -> None:
        for name in ("water_m_s", "tissue_m_s"):
            object.__setattr__(self, name, check_range(name, getattr(self, name), *SOUND_SPEEDS_M_S, "m/s"))
        radii = tuple(
            radius if radius == math.inf else check_range("the tissue's radius", radius, 1e-6, 1, "m")
            for radius in np.broadcast_to(np.asarray(self.radii_m, float), 2).tolist()
        )
        centre = tuple(check_range("the tissue's centre", v, -MAX_EXTENT_M, MAX_EXTENT_M, "m") for v in self.centre_m)
        object.__setattr__(self, "radii_m", radii)
        object.__setattr__(self, "centre_m", centre)

    @classmethod
    def layer(cls, water_m_s: float, tissue_m_s: float, skin_z_m: float) -> TwoSpeeds:
        """Tissue under a flat skin, at every z beyond `skin_z_m`."""
        return cls(water_m_s, tissue_m_s, (math.inf, 0.25), (0.0, skin_z_m + 0.25))


def checked(speed: Speed) -> Speed:
    """A plausible speed. A plain number comes back as a float, and a plain map as an array."""
    if speed is None:
        raise SigvoxError("the sound speed is missing: give sound_speed_m_s, or --sound-speed on the command line")
    if isinstance(speed, TwoSpeeds):
        return speed
    values = np.asarray(to_numpy(speed), float)
    if values.size != 1 and (values.ndim != 2 or not values.size):
        raise SigvoxError(f"the sound speed has shape {values.shape}: give a number, or a (z, x) map")
    for extreme in (values.min(), values.max()):
        check_range("the sound speed", extreme, *SOUND_SPEEDS_M_S, "m/s")
    if is_tensor(speed):
        return speed.reshape(()) if values.size == 1 else speed
    return values.item() if values.size == 1 else values


def is_map(speed: Speed) -> bool:
    return getattr(speed, "ndim", 0) == 2


def nominal(speed: Speed) -> float:
    """The one number that stands for a medium: that of its water, or a map's median."""
    return speed.water_m_s if isinstance(speed, TwoSpeeds) else float(np.median(to_numpy(speed)))


def scaled(speed: Speed, factor: float) -> Speed:
    if isinstance(speed, TwoSpeeds):
        return replace(speed, water_m_s=speed.water_m_s * factor, tissue_m_s=speed.tissue_m_s * factor)
    return speed * factor
