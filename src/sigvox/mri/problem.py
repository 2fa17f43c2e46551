"""One slice, from the scanner's coils and scale to the solver's, and back."""

from __future__ import annotations

import numpy as np
from scipy import fft

from sigvox.core.errors import SigvoxError
from sigvox.core.parallel import lazy
from sigvox.mri.data import Extent, KSpace
from sigvox.mri.fourier import centre, to_image
from sigvox.mri.hankel import Hankel
from sigvox.mri.sampling import find_centre, sampled, window
from sigvox.mri.solver import Completion, Subspace

COILS = 12
"""More coils than this are compressed to it. The solver's cost is cubic in their number."""

_POWER_STEPS = 5
_SUPPORT = 0.97
"""A pixel is inside the object if the subspace keeps this share of its sensitivities."""


class Problem:
    """The slice inside its extent: whitened, on its principal coils, and with a peak of one."""

    def __init__(self, data: KSpace, index: int, extent: Extent, hankel: Hankel, coils: int = COILS, seed: int = 0):
        samples = np.asarray(data.samples[index])
        self.acquired = sampled(data, index, samples)
        self.inside = window(extent)
        self.hankel = hankel
        self._seed = seed
        self.samples = np.where(self.acquired, samples, 0)
        self.mask = self.acquired[self.inside]
        self.scale = float(np.abs(self.samples[:, *self.inside]).max())
        if not np.isfinite(self.samples).all():
            raise SigvoxError(
                f"slice {index} has NaN or infinite samples: set them to zero, so that they are filled in"
            )
        unit = (self.samples[:, *self.inside] / (self.scale or 1)).astype(np.complex64)

        colouring = np.eye(len(unit)) if data.noise_covariance is None else _colouring(data.noise_covariance)
        whitening = np.linalg.inv(colouring)
        flat = unit[:, self.mask]
        axes = np.linalg.eigh(whitening @ (flat @ flat.conj().T) @ whitening.conj().T)[1][:, ::-1][:, :coils]
        self._inward, self._outward = (m.astype(np.complex64) for m in (axes.conj().T @ whitening, colouring @ axes))
        self.kspace = self.inward(unit * (self.scale or 1))
        self.centre = find_centre(self.kspace, self.mask)

    @property
    def is_empty(self) -> bool:
        return not self.scale

    @lazy
    def completion(self) -> Completion:
        return Completion(self.hankel, self.kspace, self.mask, self.centre, self._seed)

    def inward(self, kspace: np.ndarray) -> np.ndarray:
        return np.tensordot(self._inward, (kspace / (self.scale or 1)).astype(np.complex64), 1)

    def outward(self, filled: np.ndarray, exact: bool = True) -> np.ndarray:
        """The whole matrix, on the scanner's coils. What compression left out of the acquired samples is kept."""
        out, change = self.samples.copy(), filled - self.kspace
        out[:, *self.inside] += np.tensordot(self._outward, change * ~self.mask if exact else change, 1) * self.scale
        return out

    def maps(self, state: Subspace, filled: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Sensitivities (coils, *shape) and the support, over the whole field of view.

        At each pixel, the sensitivities are the direction that the subspace keeps best. They come by power
        iteration from the blurred coil images. Their phase is taken from the first principal coil's.
        """
        operator = self.hankel.pixelwise(state.null_projector, shape)
        blurred = np.zeros((len(filled), *shape), np.complex64)
        sizes = [min(size, 24) for size in filled.shape[1:]]
        rolled = np.roll(filled, np.subtract(np.array(filled.shape[1:]) // 2, self.centre), (1, 2))
        taper = np.outer(*(np.hanning(size + 2)[1:-1] for size in sizes))
        blurred[:, *map(centre, shape, sizes)] = rolled[:, *map(centre, filled.shape[1:], sizes)] * taper
        vectors = fft.ifftshift(to_image(blurred), (1, 2))
        for _ in range(_POWER_STEPS):
            vectors /= np.maximum(np.linalg.norm(vectors, axis=0), 1e-20)
            vectors -= self.hankel.apply(operator, vectors)
        vectors = fft.fftshift(vectors, (1, 2))
        support = np.linalg.norm(vectors, axis=0) > _SUPPORT
        maps = np.tensordot(self._outward, vectors * np.exp(-1j * np.angle(vectors[0])), 1)
        return maps / np.maximum(np.linalg.norm(maps, axis=0), 1e-20), support


def _colouring(covariance: np.ndarray) -> np.ndarray:
    """A square root of the noise covariance, of unit mean level. A dead coil does not make it singular."""
    values, axes = np.linalg.eigh(covariance)
    if not (np.isfinite(values).all() and values.max() > 0):
        return np.eye(len(values))
    return axes * np.sqrt(np.maximum(values / values.mean(), 1e-3))
