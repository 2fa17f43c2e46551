"""Typical probes and sequences, and a phantom to fit them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigvox.core.errors import SigvoxError, check_choice
from sigvox.core.limits import SOUND_SPEEDS_M_S, check_range
from sigvox.us.data import ChannelData
from sigvox.us.grids import recorded_depths_m
from sigvox.us.phantoms import Phantom
from sigvox.us.probe import Probe
from sigvox.us.simulation import simulate
from sigvox.us.transmits import Transmits

SEQUENCES = ("plane", "diverging", "focused", "sector", "synthetic-aperture")
PROBES = {
    "linear": (128, 0.3e-3, 5.2e6, "plane"),
    "curved": (128, 0.5e-3, 3.5e6, "diverging"),
    "phased": (64, 0.3e-3, 2.7e6, "diverging"),
    "matrix": (16, 0.3e-3, 3.5e6, "plane"),
}
"""Elements, pitch, centre frequency and sequence."""


@dataclass(frozen=True, eq=False)
class Setup:
    """All that a simulation needs but the phantom."""

    probe: Probe
    transmits: Transmits
    center_hz: float
    sound_speed_m_s: float
    depth_m: float

    @classmethod
    def named(
        cls,
        kind: str = "linear",
        waves: str | None = None,
        *,
        elements: int | None = None,
        pitch_m: float | None = None,
        radius_m: float | None = None,
        center_hz: float | None = None,
        transmits: int | None = None,
        angle_rad: float | None = None,
        focus_m: float | None = None,
        depth_m: float | None = None,
        sound_speed_m_s: float | None = None,
    ) -> Setup:
        """One of `PROBES` with one of `SEQUENCES`. What is left out takes a typical value."""
        check_choice("probe", kind, PROBES)
        count, pitch, frequency, usual = PROBES[kind]
        count, pitch = count if elements is None else elements, pitch if pitch_m is None else pitch_m
        frequency = check_range("center_hz", center_hz or frequency, 1e4, 1e9, "Hz")
        speed = check_range("sound_speed_m_s", sound_speed_m_s or 1540, *SOUND_SPEEDS_M_S, "m/s")
        if kind == "curved":
            probe = Probe.curved(count, pitch, radius_m or 0.05)
        else:
            probe = Probe.matrix(count, count, pitch) if kind == "matrix" else Probe.linear(count, pitch)
        depth_m, waves = depth_m or (50 if kind == "matrix" else 150) * speed / frequency, waves or usual
        if waves in ("focused", "sector"):
            focus_m = focus_m or depth_m / 2
        return cls(
            probe, sequence(waves, probe, transmits, angle_rad=angle_rad, focus_m=focus_m), frequency, speed, depth_m
        )

    @classmethod
    def like(cls, data: ChannelData, *, depth_m: float | None = None, sound_speed_m_s: float | None = None) -> Setup:
        """The probe and sequence of a scan."""
        data = data.with_sound_speed(sound_speed_m_s or data.sound_speed_m_s)
        depth_m = depth_m or 0.9 * recorded_depths_m(data)[1]
        return cls(data.probe, data.transmits, data.center_hz, data.sound_speed_m_s, depth_m)

    @property
    def wavelength_m(self) -> float:
        return self.sound_speed_m_s / self.center_hz

    def phantom(self, name: str, seed: int = 0) -> Phantom:
        """A `Phantom.named` under the probe, down to the set-up's depth."""
        diverging = (self.transmits.kinds == "diverging").any() or np.ptp(self.transmits.angles_rad) > 1
        half = max(0.45 * self.probe.width_m, 0.4 * self.depth_m * diverging, 5 * self.wavelength_m)
        x, y, _ = self.probe.center_m
        y_m = (y - half, y + half) if self.probe.kind == "matrix" else None
        z_m = (0.15 * self.depth_m, self.depth_m)
        return Phantom.named(name, (x - half, x + half), z_m, self.wavelength_m, y_m=y_m, seed=seed)

    def simulate(self, phantom: Phantom, **options: Any) -> ChannelData:
        """`options` go to `simulation.simulate`."""
        physics: dict[str, Any] = {"center_hz": self.center_hz, "sound_speed_m_s": self.sound_speed_m_s}
        return simulate(phantom, self.probe, self.transmits, **physics, **options)


def sequence(
    kind: str, probe: Probe, count: int | None = None, *, angle_rad: float | None = None, focus_m: float | None = None
) -> Transmits:
    """`count` transmits that sweep from -`angle_rad` to +`angle_rad`, or along the array.

    plane: 11 waves to +-10 degrees. diverging: 11 to +-20 degrees, from half the probe's width behind it.
    focused: 64 beams that walk along the array at f/2. sector: 64 focused beams steered to +-40 degrees.
    synthetic-aperture: every element in turn.
    """
    check_choice("sequence", kind, SEQUENCES)
    usual = {"plane": 11, "diverging": 11, "synthetic-aperture": len(probe)}.get(kind, 64)
    count = int(check_range("the number of transmits", usual if count is None else count, 1, 16384))
    shares = np.linspace(-1, 1, count) if count > 1 else np.zeros(1)
    elements = np.unique(np.round((shares + 1) / 2 * (len(probe) - 1)).astype(int))
    if angle_rad is None:
        angle_rad = math.radians({"plane": 10, "diverging": 20}.get(kind, 40))
    if kind == "plane":
        return Transmits.steered(shares * angle_rad)
    if kind == "synthetic-aperture":
        return Transmits.synthetic_aperture(probe, elements)
    if kind == "diverging":
        return Transmits.steered(
            shares * angle_rad, focus_m=-abs(focus_m or probe.width_m / 2 + np.ptp(probe.positions_m[:, 2]))
        )
    if not focus_m or focus_m < 0:
        raise SigvoxError(f"a {kind} sequence needs a positive focal depth")
    if kind == "sector":
        return Transmits.steered(shares * angle_rad, focus_m=focus_m)
    return Transmits(probe.positions_m[elements], probe.normals[elements], np.array(focus_m), np.array(focus_m / 2))
