"""All that is drawn by chance for one episode."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from sigvox.core.errors import check_choice
from sigvox.core.jit import kernel
from sigvox.robot.task import HOME_M, IMAGE_SIDE, IMAGE_WIDTH_M, ORGANS
from sigvox.seg.simulation import Organ

TOP_M, TARGET_DEPTH_M = 0.11, 0.06
_CAMERA_M, _TILT_RAD = np.array([0.0, -0.3, 0.64]), math.atan2(0.3, 0.55)
_BREATHS_M = {"breathing-quiet": 0.01, "breathing-deep": 0.03}
_STANDARD = {
    "bladder": Organ((0.032, 0.032, 0.024), 2.5),
    "spine": Organ((0.036, 0.027, 0.014), ridges=0.15, bone=True),
    "new-spine": Organ((0.03, 0.03, 0.018), 3.0, ridges=0.25, bone=True),
}


@dataclass(frozen=True)
class Shape:
    """A MuJoCo geom centred on the table's surface, so that half of it shows. place_m: where its target lies."""

    geom: str
    size_m: tuple[float, ...]
    place_m: tuple[float, float]

    @property
    def half_m(self) -> tuple[float, ...]:
        return (sum(self.size_m), TOP_M) if self.geom == "capsule" else self.size_m[:2]

    def distance(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """From the skin, and negative inside, at points in the phantom's axes. The ellipsoid's is approximate."""
        if self.geom == "capsule":
            return np.sqrt(np.maximum(abs(x) - self.size_m[1], 0) ** 2 + y**2 + z**2) - TOP_M
        points, size = abs(np.stack(np.broadcast_arrays(x, y, z), -1)), np.array(self.size_m)
        if self.geom == "box":
            return np.linalg.norm(np.maximum(points - size, 0), axis=-1) + np.minimum((points - size).max(-1), 0)
        reach = np.linalg.norm(points / size, axis=-1)
        return reach * (reach - 1) / np.linalg.norm(points / size**2, axis=-1)

    def height(self, x: float, y: float) -> float:
        """Of the skin, or zero beside the phantom."""
        if self.geom == "box":
            return TOP_M * (abs(x) < self.size_m[0] and abs(y) < self.size_m[1])
        along = max(abs(x) - self.size_m[1], 0) / TOP_M if self.geom == "capsule" else x / self.size_m[0]
        return TOP_M * math.sqrt(max(1 - along**2 - (y / self.half_m[1]) ** 2, 0))


SHAPES = (
    Shape("box", (0.15, 0.115, TOP_M), (0.04, 0.015)),
    Shape("ellipsoid", (0.18, 0.145, TOP_M), (-0.03, 0.0)),
    Shape("capsule", (TOP_M, 0.07), (0.035, 0.0)),
)


def expected_place(shape: Shape, organ: str) -> np.ndarray:
    """The new spine lies at the other end, so a model of the old one looks in the wrong place."""
    return np.array(shape.place_m) * (-1 if organ == "new-spine" else 1)


def turned(vector: np.ndarray, angle: float) -> np.ndarray:
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([cos * vector[0] - sin * vector[1], sin * vector[0] + cos * vector[1]])


@kernel
def rise(breath: np.ndarray, time_s: float) -> float:
    """The skin's height over its mean. Breaths drift in rate by a fifth, and in depth by a tenth."""
    turn = 2 * math.pi * breath[1] * time_s
    depth = breath[0] / 2 * (1 + 0.1 * math.sin(0.23 * turn + breath[2]))
    return depth * math.sin(turn + breath[3] + 0.55 * math.sin(0.37 * turn + breath[4]))


@cache
def standard_template(organ: str) -> np.ndarray:
    check_choice("organ", organ, ORGANS)
    shape, pixel_m = (IMAGE_SIDE, IMAGE_SIDE), IMAGE_WIDTH_M / IMAGE_SIDE
    views = [
        _STANDARD[organ].picture((0, 0, 0.007 - TARGET_DEPTH_M), a, shape, pixel_m, seed=s)[0]
        for s, a in enumerate(np.linspace(0, 6, 16))
    ]
    return np.mean(views, 0).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Scene:
    """target_m: in the phantom's axes. push_m: the slide or the shove, which starts `delay_s` after contact.

    breath: its depth in metres, its rate in hertz, and three phases. camera: its position over its (right, down,
    forward) axes. looks: numbers from 0 to 1 for the colours, the light, the table's pattern and the clutter.
    """

    condition: str
    shape: Shape
    position_m: np.ndarray
    yaw_rad: float
    stiffness_n_m: float
    friction: float
    organ_name: str
    organ: Organ
    target_m: np.ndarray
    start_m: np.ndarray
    push_m: np.ndarray
    delay_s: float
    breath: np.ndarray
    camera: np.ndarray
    looks: np.ndarray

    @classmethod
    def draw(cls, rng: np.random.Generator, condition: str, organ: str | None = None) -> Scene:
        """With no organ named, a spine or a bladder."""
        shape = SHAPES[rng.integers(len(SHAPES))]
        name = organ or ("spine", "bladder")[rng.integers(2)]
        even = rng.uniform(-1, 1, 20)
        astray = turned(np.array([0.03 * math.sqrt(abs(even[0])), 0]), math.pi * even[1]) * (condition == "hidden")
        pitch, yaw, roll = np.radians(5) * even[2:5] + (_TILT_RAD, 0, 0)
        forward = np.array([math.sin(yaw), math.cos(yaw) * math.sin(pitch), -math.cos(yaw) * math.cos(pitch)])
        level = np.array([math.cos(yaw), -math.sin(yaw) * math.sin(pitch), math.sin(yaw) * math.cos(pitch)])
        down = np.array([0, -math.cos(pitch), -math.sin(pitch)])
        axes = [math.cos(roll) * level + math.sin(roll) * down, math.cos(roll) * down - math.sin(roll) * level, forward]
        return cls(
            condition=condition,
            shape=shape,
            position_m=0.1 * even[5:7],
            yaw_rad=math.radians(30) * even[7],
            stiffness_n_m=2750 + 2250 * even[8],
            friction=0.275 + 0.225 * even[9],
            organ_name=name,
            organ=Organ.bladder(rng) if name == "bladder" else _STANDARD[name],
            target_m=expected_place(shape, name) + astray,
            start_m=HOME_M + even[10:13] * (0.03, 0.03, 0.01),
            push_m=turned(np.array([0.05, 0]), math.pi * even[13]),
            delay_s=1.25 + 0.5 * even[14],
            breath=np.array([_BREATHS_M.get(condition, 0), 0.325 + 0.175 * even[15], *rng.uniform(0, 2 * math.pi, 3)]),
            camera=np.array([_CAMERA_M + 0.03 * even[16:19], *axes]),
            looks=rng.random(48),
        )

    def skin_m(self, place_m: np.ndarray) -> float:
        """The skin's height at a place on the table, before the phantom has moved."""
        return self.shape.height(*turned(place_m - self.position_m, -self.yaw_rad))
