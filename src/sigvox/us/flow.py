"""Colour and power Doppler."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sigvox.core.arrays import power, to_numpy
from sigvox.core.errors import SigvoxError, check_choice
from sigvox.core.grid import Grid
from sigvox.core.image import Image
from sigvox.core.limits import check_range
from sigvox.us.data import ChannelData
from sigvox.us.imaging import beamform

CLUTTER_FILTERS = ("polynomial", "svd", "none")


@dataclass(frozen=True, eq=False)
class Doppler:
    """Maps of the grid's shape, and the frames that they came from.

    velocity_m_s is along the beam, positive toward the probe, and wraps beyond +-nyquist_m_s.
    power is the mean |value|^2 that the clutter filter leaves.
    """

    velocity_m_s: np.ndarray
    power: np.ndarray
    nyquist_m_s: float
    image: Image

    @property
    def grid(self) -> Grid:
        return self.image.grid


def doppler(
    data: ChannelData,
    grid: Grid | None = None,
    *,
    clutter: str = "polynomial",
    clutter_rank: int = 1,
    smoothing_m: float | None = None,
    **options: Any,
) -> Doppler:
    """v = c f_frame / (4 pi fc) arg(sum conj(x_n) x_n+1), over all frames of delay-and-sum. Kasai et al., 1985.

    clutter: take out of each pixel's frames the first `clutter_rank` polynomials (1 is the mean), or the
        strongest singular vectors ("svd", for moving tissue), or "none".
    smoothing_m: the standard deviation of the Gaussian that averages the sum; a wavelength if absent.
    options: go to `beamform`.
    """
    from scipy.ndimage import gaussian_filter

    check_choice("clutter filter", clutter, CLUTTER_FILTERS)
    rank = 0 if clutter == "none" else int(check_range("the clutter rank", clutter_rank, 0, 1e6))
    if data.frame_count < rank + 2:
        raise SigvoxError(f"Doppler with this filter needs {rank + 2} frames, and the scan has {data.frame_count}")
    if data.frame_rate_hz is None:
        raise SigvoxError(
            "Doppler needs the frames' rate: choose them in equal steps, and give prf_hz (--prf) if none is stated"
        )
    smoothing_m = data.wavelength_m if smoothing_m is None else check_range("the smoothing", smoothing_m, 0, 0.05, "m")

    image = beamform(data, grid, **options)
    frames = to_numpy(image.values).reshape(data.frame_count, -1)
    scale = float(np.abs(frames).max()) or 1.0
    flow = _filtered(frames / scale, clutter, rank).reshape(image.values.shape)
    steps = np.array(image.grid.spacing)
    if image.grid.kind == "polar":
        steps[1] *= image.grid.axes[0].mean()
    sigma = np.minimum(smoothing_m / np.where(steps > 0, steps, np.inf), image.grid.shape)
    lag = gaussian_filter((flow[:-1].conj() * flow[1:]).sum(axis=0), sigma)
    nyquist = data.wavelength_m * data.frame_rate_hz / 4
    return Doppler(nyquist * np.angle(lag) / np.pi, power(flow).mean(axis=0, dtype=float) * scale**2, nyquist, image)


def _filtered(frames: np.ndarray, clutter: str, rank: int) -> np.ndarray:
    """(frames, pixels), less its part in a subspace of slow time."""
    if not rank:
        return frames
    if clutter == "svd":
        # Squaring doubles the dynamic range, so the Gram matrix needs double precision.
        blocks = (block.astype(complex) for block in np.array_split(frames, 1 + frames.size // 2**22, axis=1))
        basis = np.linalg.eigh(sum(block @ block.conj().T for block in blocks))[1][:, -rank:]
    else:
        basis = np.linalg.qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, len(frames)), rank - 1))[0]
    basis = basis.astype(frames.dtype)
    return frames - basis @ (basis.conj().T @ frames)
