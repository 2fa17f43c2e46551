"""Colour and power Doppler."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigvox.core.arrays import Array, power, to_numpy
from sigvox.core.errors import SigvoxError, check_choice
from sigvox.core.grid import Grid
from sigvox.core.image import Image
from sigvox.core.limits import check_range
from sigvox.us.data import ChannelData
from sigvox.us.imaging import beamform

CLUTTER_FILTERS = ("polynomial", "svd", "none")
_VALUES_AT_ONCE = 2**21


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
    lag, energy = _correlations(image.values, clutter, rank)
    steps = np.array(image.grid.spacing)
    if image.grid.kind == "polar":
        steps[1] *= image.grid.axes[0].mean()
    sigma = np.minimum(smoothing_m / np.where(steps > 0, steps, np.inf), image.grid.shape)
    angle = np.angle(gaussian_filter(lag.reshape(image.grid.shape), sigma))
    nyquist = data.wavelength_m * data.frame_rate_hz / 4
    return Doppler(nyquist * angle / np.pi, energy.reshape(image.grid.shape), nyquist, image)


def _correlations(values: Array, clutter: str, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's sum of conj(x_n) x_n+1, to any scale, and its mean power, less its part in a subspace of slow time.

    It takes a few frames at a time, so a lazy image stays in its file.
    """
    count, step = len(values), max(1, _VALUES_AT_ONCE // math.prod(values.shape[1:]))
    runs = [slice(start, min(start + step, count)) for start in range(0, count, step)]
    scale = float(np.abs(to_numpy(values[runs[0]])).max()) or 1.0

    def frames(run: slice) -> np.ndarray:
        return to_numpy(values[run]).reshape(run.stop - run.start, -1) / scale

    if clutter == "svd" and rank:
        gram = np.zeros((count, count), complex)  # squaring doubles the dynamic range, so it needs double precision
        for index, run in enumerate(runs):
            own = frames(run).conj().T.astype(complex)
            for later in runs[index:]:
                gram[later, run] = frames(later) @ own
        basis = np.linalg.eigh(gram)[1][:, -rank:]
    else:
        basis = np.linalg.qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, count), rank)[:, :rank])[0]
    basis = basis.astype(np.complex64)
    amounts = sum(basis[run].conj().T @ frames(run) for run in runs)
    lag, energy, last = (np.zeros(math.prod(values.shape[1:]), kind) for kind in "FfF")
    for run in runs:
        for flow in frames(run) - basis[run] @ amounts:
            lag += last.conj() * flow
            energy += power(flow)
            last = flow
    return lag, energy.astype(float) * (scale**2 / count)
