"""What a scan holds, in numbers and in words."""

from collections import Counter
from typing import Any

import numpy as np

from sigvox.core.grid import Grid
from sigvox.us.data import ChannelData
from sigvox.us.grids import default_grid, is_sector


def facts(data: ChannelData) -> dict[str, Any]:
    """For scripts, in SI units."""
    frames, transmits, elements, samples = data.samples.shape
    rf = "band-pass sampled RF" if data.sampling_hz < 2 * data.center_hz else "RF"
    return {
        "signal": "IQ" if data.is_iq else rf,
        "frames": frames,
        "transmits": transmits,
        "elements": elements,
        "samples": samples,
        "probe": "phased" if data.probe.kind == "linear" and is_sector(data) else data.probe.kind,
        "pitch_m": data.probe.pitch_m,
        "waves": dict(Counter(data.transmits.kinds.tolist())),
        "sampling_hz": data.sampling_hz,
        "center_hz": data.center_hz,
        "demodulation_hz": data.demodulation_hz,
        "sound_speed_m_s": data.sound_speed_m_s,
        "prf_hz": data.prf_hz,
        "pulse_peak_s": data.pulse_peak_s,
        "notes": list(data.notes),
    }


def describe(data: ChannelData, grid: Grid | None = None) -> dict[str, str]:
    """For people."""
    known, lens = facts(data), data.probe.lens
    waves = ", ".join(f"{count} {kind}" for kind, count in known["waves"].items())
    return {
        "Read as": "; ".join(data.notes) or "arrays",
        "Samples": "{signal}, {frames} x {transmits} x {elements} x {samples}".format(**known)
        + " (frames x transmits x elements x time)",
        "Probe": f"{known['probe']}, pitch {data.probe.pitch_m * 1e3:.4g} mm"
        + (f", lens {lens.thickness_m * 1e3:.3g} mm at {lens.sound_speed_m_s:g} m/s" if lens else ""),
        "Transmits": f"{waves}, at {_span(np.degrees(data.transmits.angles_rad))} degrees"
        + (f", {data.prf_hz:g} a second" if data.prf_hz else ""),
        "Frequencies": f"centre {data.center_hz / 1e6:.5g} MHz, sampled at {data.sampling_hz / 1e6:.5g} MHz",
        "Sound speed": f"{data.sound_speed_m_s:.5g} m/s",
        "Timing": f"first sample at {_span(data.first_sample_s * 1e6)} us, pulse peak {data.pulse_peak_s * 1e6:.3g} us",
        "Grid": describe_grid(grid or default_grid(data)),
    }


def describe_grid(grid: Grid) -> str:
    spans = (
        f"angle {_span(np.degrees(span))} degrees"
        if name == "angle_rad"
        else f"{name[:-2]} {_span(np.multiply(span, 1e3))} mm"
        for name, span in zip(grid.axis_names, grid.spans, strict=True)
    )
    return f"{' x '.join(map(str, grid.shape))}, {', '.join(spans)}"


def _span(values: np.ndarray) -> str:
    low, high = (f"{round(float(value), 3) + 0:.4g}" for value in (values.min(), values.max()))
    return low if low == high else f"{low} to {high}"
