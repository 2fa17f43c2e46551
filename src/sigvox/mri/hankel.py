"""The block-Hankel matrix H of k-space windows, worked with through FFTs and never formed.

Windows wrap around the grid, whose index 0 is zero frequency. H^T conj(H) then holds only the channels'
cross-correlations at small lags, and a projection of H's rows is one small matrix for each pixel of the image.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft, sparse

from sigvox.core.jit import kernel
from sigvox.core.limits import check_bytes
from sigvox.core.parallel import lazy


@dataclass(frozen=True)
class Hankel:
    """A row of H is a window's samples, channel by channel, at `offsets` from the row's place.

    If `mirrored`, each coil has a second channel, conj(x(-k)). That matrix has the singular values of LORAKS's
    real S matrix, over sqrt(2), and its image is the coil image's conjugate.
    """

    offsets: tuple[tuple[int, int], ...]
    mirrored: bool = False

    @classmethod
    def square(cls, side: int) -> Hankel:
        return cls(tuple((i - side // 2, j - side // 2) for i in range(side) for j in range(side)))

    @classmethod
    def disc(cls, radius: int, mirrored: bool) -> Hankel:
        span = range(-radius, radius + 1)
        return cls(tuple((i, j) for i in span for j in span if i * i + j * j <= radius * radius), mirrored)

    @property
    def points(self) -> int:
        return len(self.offsets)

    @lazy
    def reach(self) -> int:
        """The longest lag between two points of a window."""
        return int(np.ptp(self.offsets))

    def columns(self, coils: int) -> int:
        return self.points * coils * (1 + self.mirrored)

    @lazy
    def _lags(self) -> np.ndarray:
        """For each pair of points, the index of their lag in the flattened square of lags."""
        offsets = np.array(self.offsets)
        return (offsets[:, None] - offsets + self.reach) @ (2 * self.reach + 1, 1)

    @lazy
    def _by_lag(self) -> sparse.csr_array:
        """Adds up the pairs of points that share a lag."""
        places, shape = (self._lags.ravel(), np.arange(self.points**2)), ((2 * self.reach + 1) ** 2, self.points**2)
        return sparse.csr_array((np.full(self.points**2, 1 / self.points, np.complex64), places), shape)

    def _channels(self, images: np.ndarray) -> np.ndarray:
        return np.concatenate([images, images.conj()]) if self.mirrored else images

    def gram(self, kspace: np.ndarray) -> np.ndarray:
        """The sum of h h^H over all rows h, from (coils, ny, nx)."""
        images = self._channels(fft.ifft2(kspace, norm="ortho"))
        count, ny, nx = images.shape
        down, across = _waves(ny, self.reach).conj().T, _waves(nx, self.reach).conj()
        lags, others = np.empty((count, count, len(down), len(down)), np.complex64), images.conj()
        for c, image in enumerate(images):
            lags[c, c:] = down @ ((image * others[c:]).reshape(-1, nx) @ across).reshape(count - c, ny, -1)
            lags[c + 1 :, c] = lags[c, c + 1 :, ::-1, ::-1].conj()
        blocks = np.take(lags.reshape(count, count, -1), self._lags, axis=2)
        return blocks.transpose(0, 2, 1, 3).reshape(count * self.points, -1)

    def rows(self, kspace: np.ndarray, places: np.ndarray) -> np.ndarray:
        """H's rows at some (n, 2) places."""
        y, x = np.moveaxis(places[:, None] + self.offsets, 2, 0)
        ny, nx = kspace.shape[1:]
        parts = [kspace[:, y % ny, x % nx]] + ([kspace[:, -y % ny, -x % nx].conj()] if self.mirrored else [])
        return np.concatenate(parts).transpose(1, 0, 2).reshape(len(places), -1)

    def inner_gram(self, kspace: np.ndarray, centre: tuple[int, int]) -> np.ndarray:
        """The Gram matrix of centred k-space, less the rows that wrap around its edges."""
        low, high = np.min(self.offsets), np.max(self.offsets)
        places = np.moveaxis(np.indices(kspace.shape[1:]), 0, 2).reshape(-1, 2) - centre
        first, last = -np.array(centre), np.array(kspace.shape[1:]) - 1 - centre
        if self.mirrored:
            first, last = np.maximum(first, -last), np.minimum(last, -first)
        kspace = np.roll(kspace, np.negative(centre), (1, 2))
        wrapped = self.rows(kspace, places[((places + low < first) | (places + high > last)).any(axis=1)])
        return self.gram(kspace) - wrapped.T @ wrapped.conj()

    def pixelwise(self, weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Q, (coils, channels, ny, nx), for which the sum of h^H W h over rows is `points` times z^H Q z.

        A projector W gives eigenvalues between 0 and 1.
        """
        count, side = len(weights) // self.points, 2 * self.reach + 1
        coils = count // (1 + self.mirrored)
        check_bytes(8 * coils * count * shape[0] * shape[1], "the solver's operator", "compress to fewer coils")
        blocks = weights[: coils * self.points].reshape(coils, self.points, count, self.points)
        lags = self._by_lag @ blocks.transpose(1, 3, 0, 2).reshape(self.points**2, -1)
        columns = _waves(shape[0], self.reach) @ lags.T.reshape(-1, side, side)
        return (columns.reshape(-1, side) @ _waves(shape[1], self.reach).T).reshape(coils, count, *shape)

    def apply(self, pixelwise: np.ndarray, images: np.ndarray) -> np.ndarray:
        """Q z."""
        channels, out = np.ascontiguousarray(self._channels(images), np.complex64), np.empty(images.shape, np.complex64)
        _multiply(*(array.view(np.float32) for array in (pixelwise, channels, out)))
        return out


@lru_cache(maxsize=32)
def _waves(size: int, reach: int) -> np.ndarray:
    return np.exp(2j * np.pi / size * np.outer(np.arange(size), np.arange(-reach, reach + 1))).astype(np.complex64)


@kernel
def _multiply(matrices: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    """Each pixel's matrix times its vector. The arrays hold complex numbers as pairs of floats, which vectorise."""
    rows, columns, ny, width = matrices.shape
    straight, crossed = np.empty(width, np.float32), np.empty(width, np.float32)
    swapped = np.empty((columns, width), np.float32)
    for y in range(ny):
        for j in range(columns):
            for x in range(width // 2):
                swapped[j, 2 * x], swapped[j, 2 * x + 1] = vectors[j, y, 2 * x + 1], vectors[j, y, 2 * x]
        for i in range(rows):
            straight[:], crossed[:] = 0, 0
            for j in range(columns):
                for x in range(width):
                    straight[x] += matrices[i, j, y, x] * vectors[j, y, x]
                    crossed[x] += matrices[i, j, y, x] * swapped[j, x]
            for x in range(width // 2):
                out[i, y, 2 * x] = straight[2 * x] - straight[2 * x + 1]
                out[i, y, 2 * x + 1] = crossed[2 * x] + crossed[2 * x + 1]
