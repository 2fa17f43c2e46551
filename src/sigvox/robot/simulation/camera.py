"""The camera: one ray a pixel, cast at MuJoCo's geoms. It needs no display and no OpenGL."""

from __future__ import annotations

import math

import numpy as np

from sigvox.core.jit import inline, kernel
from sigvox.robot.simulation.world import World

HALF_VIEW = math.tan(math.radians(25))
_CAPSULE, _BOX = 3, 6  # mjtGeom; the rest are spheres and ellipsoids


def photograph(world: World, side: int) -> tuple[np.ndarray, np.ndarray]:
    """RGB bytes, and each pixel's depth along the camera's axis in metres."""
    model, data, scene = world.model, world.data, world.scene
    colour, depth = np.empty((side, side, 3), np.uint8), np.empty((side, side))
    _cast(
        scene.camera,
        scene.looks,
        model.geom_type,
        model.geom_size,
        model.geom_rgba,
        data.geom_xpos,
        data.geom_xmat,
        colour,
        depth,
    )
    return colour, depth


def rays(camera: np.ndarray, side: int) -> np.ndarray:
    """(side, side, 3): each pixel's ray, whose length along the camera's axis is one."""
    across = ((np.arange(side) + 0.5) * 2 / side - 1) * HALF_VIEW
    return camera[3] + across[:, None] * camera[1] + across[:, None, None] * camera[2]


Vector = tuple[float, float, float]


@inline
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _along(a: Vector, b: Vector, amount: float) -> Vector:
    return a[0] + amount * b[0], a[1] + amount * b[1], a[2] + amount * b[2]


@inline
def _over(a: Vector, b: Vector) -> Vector:
    return a[0] / b[0], a[1] / b[1], a[2] / b[2]


@inline
def _local(frame: np.ndarray, v: Vector) -> Vector:
    return (
        _dot((frame[0], frame[3], frame[6]), v),
        _dot((frame[1], frame[4], frame[7]), v),
        _dot((frame[2], frame[5], frame[8]), v),
    )


@inline
def _unit_ball(origin: Vector, ray: Vector) -> float:
    a, b = _dot(ray, ray), _dot(origin, ray)
    gap = b * b - a * (_dot(origin, origin) - 1)
    return (-b - math.sqrt(gap)) / a if gap > 0 else np.inf


@inline
def _hit(kind: int, size: Vector, origin: Vector, ray: Vector) -> tuple[float, Vector]:
    """Where a ray in a geom's axes enters it, and a normal there."""
    start, heading = _over(origin, size), _over(ray, size)
    if kind == _BOX:
        x, y, z = -start[0] / heading[0], -start[1] / heading[1], -start[2] / heading[2]
        a, b, c = 1 / abs(heading[0]), 1 / abs(heading[1]), 1 / abs(heading[2])
        near = max(x - a, y - b, z - c)
        normal = (-ray[0] * (near == x - a), -ray[1] * (near == y - b), -ray[2] * (near == z - c))
        return near if near < min(x + a, y + b, z + c) else np.inf, normal
    if kind == _CAPSULE:
        round_size, half = (size[0], size[0], size[0]), size[2] - size[0]
        near = _unit_ball((start[0], start[1], 0.0), (heading[0], heading[1], 0.0))
        level = origin[2] + near * ray[2]
        if near < np.inf and abs(level) > half:
            level = math.copysign(half, level)
            near = _unit_ball(_over((origin[0], origin[1], origin[2] - level), round_size), _over(ray, round_size))
        return near, _along((origin[0], origin[1], origin[2] - level), ray, near)
    near = _unit_ball(start, heading)
    return near, _over(_along(start, heading, near), size)


@inline
def _row(values: np.ndarray, at: int = 0) -> Vector:
    return float(values[at]), float(values[at + 1]), float(values[at + 2])


@inline
def _paint(colour: np.ndarray, row: int, column: int, paint: Vector, light: float) -> None:
    for channel in range(3):
        colour[row, column, channel] = min(255 * light * paint[channel], 255.0)


@kernel
def _cast(
    camera: np.ndarray, looks: np.ndarray, kinds: np.ndarray, sizes: np.ndarray, rgba: np.ndarray,
    places: np.ndarray, frames: np.ndarray, colour: np.ndarray, depth: np.ndarray,
) -> None:  # fmt: skip
    side = len(depth)
    eye, right, down, forward = _row(camera[0]), _row(camera[1]), _row(camera[2]), _row(camera[3])
    pitch, first = 2 * HALF_VIEW / side, (1 / side - 1) * HALF_VIEW
    sun = (1.6 * looks[12] - 0.8, 1.6 * looks[13] - 1.0, 1.0)
    power, ambient = (0.45 + 0.4 * looks[14]) / math.sqrt(_dot(sun, sun)), 0.2 + 0.3 * looks[15]

    # The table is checked or striped in two colours, at any size and angle.
    cos, sin = math.cos(6 * looks[16]) * (4 + 25 * looks[17]), math.sin(6 * looks[16]) * (4 + 25 * looks[17])
    plain, stripes = _row(looks, 18), looks[21] < 0.4
    other = _along(plain, _along(_row(looks, 22), plain, -1.0), looks[25] ** 2)
    for row in range(side):
        line = _along(forward, down, first + row * pitch)
        for column in range(side):
            ray = _along(line, right, first + column * pitch)
            depth[row, column] = -eye[2] / ray[2]
            x, y, _ = _along(eye, ray, depth[row, column])
            odd = int(cos * x + sin * y + 64) + (0 if stripes else int(cos * y - sin * x + 64))
            _paint(colour, row, column, other if odd & 1 else plain, ambient + power)

    for geom in range(len(kinds)):
        if places[geom, 2] < -0.5:
            continue
        kind, frame, paint = kinds[geom], frames[geom], _row(rgba[geom])
        if geom < 4 or geom == len(kinds) - 1:  # the props and the phantom
            paint = _along((0.1, 0.1, 0.1), _row(looks, 26 + 3 * min(geom, 4)), 0.9)
        radius = sizes[geom, 0]
        size = _row(sizes[geom]) if sizes[geom, 2] else (radius, radius, radius + sizes[geom, 1])
        origin = _local(frame, _along(eye, _row(places[geom]), -1.0))
        across = _local(frame, right)
        lower = _local(frame, down)
        ahead = _local(frame, forward)
        light = _local(frame, sun)
        left, top, end, bottom = float(side), float(side), 0.0, 0.0
        for corner in range(8):
            signs = (1.0 - 2 * (corner & 1), 1.0 - (corner & 2), 1.0 - (corner & 4) / 2)
            offset = _along(_over(size, signs), origin, -1.0)
            far = max(_dot(offset, ahead), 1e-3)
            u, v = (_dot(offset, across) / far - first) / pitch, (_dot(offset, lower) / far - first) / pitch
            left, top, end, bottom = min(left, u), min(top, v), max(end, u + 1), max(bottom, v + 1)
        for row in range(int(max(top, 0)), int(min(bottom, side))):
            line = _along(ahead, lower, first + row * pitch)
            for column in range(int(max(left, 0)), int(min(end, side))):
                near, normal = _hit(kind, size, origin, _along(line, across, first + column * pitch))
                if 0 < near < depth[row, column]:
                    depth[row, column] = near
                    lit = max(_dot(normal, light), 0) / math.sqrt(_dot(normal, normal))
                    _paint(colour, row, column, paint, ambient + power * lit)
