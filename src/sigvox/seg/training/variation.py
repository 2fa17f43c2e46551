"""Varying examples as scanners and sonographers do, and making views with nothing to find in them."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def varied(squares: np.ndarray, side: int, count: int, strength: float, rng: np.random.Generator) -> Tensor:
    """A batch (count, 2, side, side) of pictures and masks from 0 to 1, out of uint8 (examples, 2, z, x)."""
    empty, batch = np.flatnonzero(~squares[:, 1, ::2, ::2].any((1, 2))), []
    for index in rng.integers(len(squares), size=count):
        pair, amount = torch.from_numpy(squares[index]) / 255, strength * rng.uniform(0.3, 1)
        if len(empty) and rng.random() < 0.25 * strength:
            pair = _spliced(pair, torch.from_numpy(squares[rng.choice(empty)]) / 255, rng)
        pair = _viewed(pair, side, amount, rng)
        if rng.random() < 0.015:
            pair = torch.stack([_field(rng.integers(1, side), side, rng).abs() * rng.uniform(0, 0.4), 0 * pair[1]])
        pair[0] = _imaged(pair[0], amount, rng)
        batch.append(_framed(pair, amount, rng))
    return torch.stack(batch)


def _span(mask: Tensor, axis: int) -> tuple[float, float]:
    """Where the mask starts and ends along an axis, from -1 to 1."""
    places = mask.amax(1 - axis).nonzero()[[0, -1], 0] * 2 / len(mask) - 1
    return float(places[0]), float(places[1])


def _spliced(pair: Tensor, empty: Tensor, rng: np.random.Generator) -> Tensor:
    """The object's columns, with their shadow, set in an empty picture, or the other way round.

    Then a picture's look says nothing of whether there is an object in it.
    """
    if not pair[1].any():
        return pair
    left, right = _span(pair[1], 1)
    across, margin = torch.linspace(-1, 1, pair.shape[-1]), rng.uniform(0.08, 0.25)
    inside = (torch.minimum(across - left, right - across) / 0.15 + margin / 0.15 + 1).clamp(0, 1)
    return torch.lerp(empty, pair, inside if rng.random() < 0.6 else 1 - inside)


def _viewed(pair: Tensor, side: int, amount: float, rng: np.random.Generator) -> Tensor:
    """Another field of view: zoomed, stretched, turned, mirrored and bent. Now and then, one beside the object."""
    half = np.exp(amount * (rng.uniform(-0.5, 0.35) + rng.uniform(-0.25, 0.25, 2)))
    centre = rng.uniform(-1, 1, 2) * (abs(1 - half) + 0.12 * amount)
    if half[1] > 1:
        centre[1] = (half[1] - 1) * rng.uniform(0.5, 1)  # a deeper scan still starts at the skin
    if pair[1].any():
        spans = np.array([_span(pair[1], axis) for axis in (1, 0)])
        room = np.array([spans[:, 0] + 1, 1 - spans[:, 1]])
        end, axis = np.unravel_index(room.argmax(), room.shape)
        if room.max() > 0.55 and rng.random() < 0.06:
            half[axis] = room.max() / 2 - 0.06
            centre[axis] = (1 - half[axis]) * (2 * end - 1)
        else:
            slack = abs(half - np.diff(spans)[:, 0] / 2)
            centre = np.clip(centre, spans.mean(1) - slack, spans.mean(1) + slack)
    turn = amount * rng.uniform(-0.25, 0.25)
    matrix = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) * half * [rng.choice([-1, 1]), 1]
    places = functional.affine_grid(torch.tensor(np.c_[matrix, centre][None]).float(), [1, 1, side, side], False)
    places += 0.035 * amount * torch.stack([_field(5, side, rng) for _ in range(2)], -1)
    edge = "zeros" if rng.random() < 0.3 else "reflection"
    return functional.grid_sample(pair[None], places, padding_mode=edge, align_corners=False)[0]


def _field(knots: int | np.integer, side: int, rng: np.random.Generator) -> Tensor:
    """Noise of about unit size, smooth between the knots."""
    values = torch.from_numpy(rng.standard_normal((1, 1, knots, knots), np.float32))
    return functional.interpolate(values, (side, side), mode="bilinear", align_corners=True)[0, 0]


def _imaged(picture: Tensor, amount: float, rng: np.random.Generator) -> Tensor:
    """Another scanner: its resolution, speckle, gain along depth, grey map and floor."""
    side = len(picture)
    coarse = functional.interpolate(
        picture[None, None],
        tuple((side * rng.uniform(0.35, 0.8, 2)).astype(int).tolist()),
        mode="bilinear",
        antialias=True,
    )
    smooth = functional.interpolate(coarse, (side, side), mode="bilinear")[0, 0]
    picture = torch.lerp(picture, smooth, min(1.0, amount * rng.uniform(-1.2, 1.5)))
    if rng.random() < 0.5:
        picture = picture * (1 + amount * rng.uniform(0, 0.3) * _field(rng.integers(side // 3, side), side, rng))
    depth = torch.linspace(-1, 1, side)[:, None]
    gain = rng.uniform(-0.5, 0.4) + rng.uniform(-0.4, 0.4) * depth + 0.15 * _field(4, side, rng)
    picture = (picture * (amount * gain).exp()).clamp(1e-4, 1) ** float(np.exp(amount * rng.uniform(-0.55, 0.55)))
    floor = amount * rng.uniform(-0.1, 0.1) * (1 + 0.3 * _field(side // 2, side, rng))
    return (picture + floor).clamp(0, 1)


def _framed(pair: Tensor, amount: float, rng: np.random.Generator) -> Tensor:
    """A border or a sector's edges, and calipers and lettering in places that mean nothing."""
    side = pair.shape[-1]
    if rng.random() < 0.35 * amount:
        down, across = torch.meshgrid(*[torch.linspace(0, 1, side)] * 2, indexing="ij")
        top, bottom, left, right, slant = rng.uniform(0, [0.15, 0.25, 0.2, 0.2, 0.25]) * (rng.random(5) < 0.6)
        lean = slant * (1 - down)
        inside = (down >= top) & (down <= 1 - bottom) & (across >= left + lean) & (across <= 1 - right - lean)
        if (pair[1] * inside).sum() >= 0.8 * pair[1].sum():
            pair *= inside
            pair[0] += ~inside * (rng.uniform(0, 0.3) if rng.random() < 0.3 else 0)
    for _ in range(rng.integers(1, 7) if rng.random() < 0.35 * amount else 0):
        (z, x), arm, level = rng.integers(4, side - 4, 2), rng.integers(2, 4), rng.uniform(0.6, 1)
        if rng.random() < 0.7:
            pair[0, z - arm : z + arm + 1, x] = pair[0, z, x - arm : x + arm + 1] = level
        else:
            word = pair[0, z : z + 2 * arm, x : x + rng.integers(8, side // 4)]
            word[torch.from_numpy(rng.random(word.shape) < 0.4)] = level
    return pair
