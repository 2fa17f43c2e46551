"""Quick B-mode pictures of a bladder or of bone in soft tissue: echo, shadow and speckle, with no wave physics."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from sigvox.core.jit import inline, kernel
from sigvox.core.parallel import lazy

_TILE, _GRAIN_M = 256, 0.7e-3


@dataclass(frozen=True)
class Organ:
    """A rounded box about the origin that tapers and bulges. z is depth.

    radii_m: along x, y and z. power: 2 gives an ellipsoid. ridges: the height of a spine's ridges, as a share.
    """

    radii_m: tuple[float, float, float]
    power: float = 2.0
    taper: tuple[float, float] = (0.0, 0.0)
    lumps: tuple[float, float, float] = (0.0, 0.0, 0.0)
    ridges: float = 0.0
    bone: bool = False

    @classmethod
    def bladder(cls, rng: np.random.Generator, smallest_m: float = 0.025, largest_m: float = 0.04) -> Organ:
        radii = rng.uniform(smallest_m, largest_m, 3) * (1, 1, 0.75)
        return cls(tuple(radii), rng.uniform(2, 3.5), tuple(rng.uniform(-0.2, 0.2, 2)), tuple(rng.normal(0, 0.03, 3)))

    @lazy
    def _numbers(self) -> np.ndarray:
        return np.array([*self.radii_m, self.power, *self.taper, *self.lumps, self.ridges, self.bone], float)

    @lazy
    def volume_m3(self) -> float:
        """Summed over thin slices."""
        step = max(self.radii_m) / 40
        cuts = (self.picture((0, y, -64 * step), 0, (128, 128), step)[1] for y in np.arange(-64, 65) * step)
        return sum(map(np.count_nonzero, cuts)) * step**3

    def picture(
        self,
        probe_m: tuple[float, float, float],
        heading_rad: float,
        shape: tuple[int, int],
        pixel_m: float,
        coupling: float = 1.0,
        seed: int = 0,
    ) -> tuple[np.ndarray, np.ndarray]:
        """A uint8 (z, x) picture and its true mask, from a linear probe that looks straight down.

        heading_rad: of the picture's x, from the organ's x towards its y. coupling: from 0 in air to 1 in firm contact.
        """
        picture, mask = np.empty(shape, np.uint8), np.empty(shape, bool)
        _scan(
            self._numbers,
            *map(float, (*probe_m, heading_rad, pixel_m, coupling)),
            _textures(),
            seed % 2**31,
            picture,
            mask,
        )
        return picture, mask


@cache
def _textures() -> np.ndarray:
    """Tiles that wrap round: speckle with a mean of one, and the tissue's layers."""
    rng, frequency = np.random.default_rng(0), np.fft.fftfreq(_TILE)

    def field(down: float, across: float) -> np.ndarray:
        spectrum = np.exp(-((frequency[:, None] * down) ** 2) - (frequency * across) ** 2)
        values = np.fft.ifft2(spectrum * np.exp(2j * np.pi * rng.random((_TILE, _TILE))))
        return values / values.std()

    speckle = abs(field(2, 5))
    return np.array(
        [speckle / speckle.mean(), np.exp(0.45 * field(12, 70).real + 0.25 * field(30, 30).real)], np.float32
    )


@inline
def _reach(organ: np.ndarray, x: float, y: float, z: float) -> float:
    """Under one inside the organ, and over one outside."""
    x, y, z = x / organ[0], y / organ[1], z / organ[2]
    if max(abs(x), abs(y), abs(z) * 1.15) > 1.6:
        return 2.0
    y /= 1 + organ[4] * min(max(z, -1), 1)
    x /= 1 + organ[5] * min(max(y, -1), 1)
    power = organ[3]
    reach = (
        math.sqrt(x * x + y * y + z * z)
        if power == 2
        else (abs(x) ** power + abs(y) ** power + abs(z) ** power) ** (1 / power)
    )
    if abs(reach - 1) > 0.45:
        return reach
    bulge = organ[6] * math.sin(3 * x + 1) + organ[7] * math.sin(3 * y + 2) + organ[8] * math.sin(2 * (x + z))
    return reach - bulge - organ[9] * math.cos(9 * x)


@kernel
def _scan(
    organ: np.ndarray, x: float, y: float, z: float, heading: float, pixel: float, coupling: float,
    textures: np.ndarray, seed: int, picture: np.ndarray, mask: np.ndarray,
) -> None:  # fmt: skip
    rows, columns = picture.shape
    bone, grains = organ[10] > 0, pixel / _GRAIN_M
    contrast = min(1.0, 1.3 / grains)  # a coarse pixel averages many grains
    # The scanner's gain makes up for tissue's loss, so all behind fluid is brighter, and all behind bone is dark.
    through = math.exp((-250 if bone else 14) * pixel)
    for column in range(columns):
        aside = (column - (columns - 1) / 2) * pixel
        here_x, here_y = x + aside * math.cos(heading), y + aside * math.sin(heading)
        gain = min(max(1.6 * coupling - 0.6 * abs(2 * column / columns - 1), 0), 1)  # the edges lift first
        for row in range(rows):
            depth = z + (row + 0.5) * pixel
            reach = _reach(organ, here_x, here_y, depth)
            layers = textures[1, int(depth / _GRAIN_M + 1024) % _TILE, int((here_x + here_y) / _GRAIN_M + 1024) % _TILE]
            speckle = textures[0, (int(row * grains) + seed) % _TILE, (int(column * grains) + seed // _TILE) % _TILE]
            mask[row, column] = reach < 1
            if reach < 1:
                echo = 7.0 if bone else 0.015
            else:
                echo = layers + (0.0 if bone else max(0.0, 1.2 - 9 * (reach - 1)))
            level = 0.16 * gain * echo * (1 + contrast * (speckle - 1)) + 0.002 * speckle
            picture[row, column] = min(255.0, 255 * math.sqrt(level))
            gain *= through if reach < 1 else 1.0
