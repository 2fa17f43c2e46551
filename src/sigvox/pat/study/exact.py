"""The study's model as an explicit matrix A. In the eigenvectors of A'A, each Tikhonov solve is a division."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from sigvox.pat.waves import published
from sigvox.pat.waves.kspace import KSpace


class Exact:
    """A'A = V diag(`values`) V', scaled to a norm of one. A measurement y is held as V'A'y, on the same scale.

    Nothing is lost by that: every method in the study sees y only through A'y.
    """

    def __init__(self, sensors: int, side: int) -> None:
        self.sensors, self.side = sensors, side
        self._matrix = self._matrix_at(published.SPEED_M_S)
        precise = self._matrix.astype(float)
        values, vectors = np.linalg.eigh(precise.T @ precise)
        kept = np.flatnonzero(values > 1e-12 * values[-1])[::-1]
        self.norm, self.values, self.vectors = values[-1], values[kept] / values[-1], vectors[:, kept]

    def _matrix_at(self, speed_m_s: float) -> np.ndarray:
        return KSpace(published.geometry(self.sensors, speed_m_s, side=self.side)).matrix().reshape(-1, self.side**2)

    def measure(self, images: np.ndarray, speed_m_s: float = published.SPEED_M_S) -> tuple[np.ndarray, np.ndarray]:
        """Clean measurements of images, made at any speed, and each one's RMS over its sensors and times."""
        flat = images.reshape(len(images), -1)
        if speed_m_s == published.SPEED_M_S:
            parts = flat @ self.vectors
            return parts * self.values, np.sqrt(parts**2 @ self.values * self.norm / len(self._matrix))
        traces = flat @ self._matrix_at(speed_m_s).T
        return traces @ self._matrix @ self.vectors / self.norm, np.sqrt(np.mean(traces**2, 1))

    def noise(self, sigmas: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """White noise in the traces, which is independent from one eigenvector to the next."""
        return sigmas[:, None] * np.sqrt(self.values / self.norm) * rng.standard_normal((len(sigmas), len(self.values)))

    def image(self, parts: np.ndarray) -> np.ndarray:
        """Of a measurement, this is A'y: time reversal, before its gain."""
        return (parts @ self.vectors.T).reshape(-1, self.side, self.side)

    def tikhonov(self, measured: np.ndarray, weight: float) -> np.ndarray:
        return self.image(measured / (self.values + weight))


exact = lru_cache(maxsize=4)(Exact)
