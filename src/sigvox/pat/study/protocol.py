"""The protocol: the study's sizes, hypotheses and thresholds."""

from __future__ import annotations

import math
import tomllib
from dataclasses import dataclass, fields
from importlib.resources import files
from pathlib import Path
from typing import Any

from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.core.limits import check_range

FORMAT_VERSION = 1
SHIPPED = Path(str(files(__package__) / "protocol.toml"))


@dataclass(frozen=True)
class Design:
    """The `[design]` table of `protocol.toml`, which explains it."""

    side: int
    sensors: tuple[int, ...]
    networks: int
    steps: int
    unet_steps: int
    batch: int
    learning_rate: float
    noise_levels: tuple[float, ...]
    main_noise: float
    shift_noise_levels: tuple[float, ...]
    decades: tuple[int, ...]
    speeds_m_s: tuple[float, ...]
    test_images: int
    sweep_images: int
    factorial_images: int
    vessel_sigmas_px: tuple[float, ...]
    disc_blurs_px: tuple[float, ...]
    intervention_blur_px: tuple[float, ...]
    cores_px: tuple[float, ...]
    edges_px: tuple[float, ...]
    short_line_px: float
    material_db: float
    negligible_db: float

    def __post_init__(self) -> None:
        for field in fields(self):
            value, kinds = getattr(self, field.name), (int,) if "int" in str(field.type) else (int, float)
            many = "tuple" in str(field.type)
            parts = value if many and isinstance(value, list | tuple) else [value]
            if (many and parts is not value) or not parts or not all(type(part) in kinds for part in parts):
                noun = "whole number" if kinds == (int,) else "number"
                raise SigvoxError(f"{field.name} must be {f'a list of {noun}s' if many else f'a {noun}'}")
            for part in parts:
                check_range(field.name, part, -12 if field.name == "decades" else int(kinds == (int,)), 100_000)
            if many:
                object.__setattr__(self, field.name, tuple(sorted(set(parts))))
        check_range("side", self.side, 16, 96)
        check_range("test_images", self.test_images, 3, 100_000)
        needs = {
            "noise_levels must hold 0 and main_noise": {0, self.main_noise} <= set(self.noise_levels),
            "main_noise must be above 0, and among shift_noise_levels": self.main_noise
            in set(self.shift_noise_levels) - {0},
            "cores_px must hold 0 and two more": self.cores_px[0] == 0 and len(self.cores_px) > 2,
            "edges_px must hold 0 and 1": {0, 1} <= set(self.edges_px),
            "disc_blurs_px must hold three values or more": len(self.disc_blurs_px) > 2,
            "vessel_sigmas_px must be above 0": self.vessel_sigmas_px[0] > 0,
        }
        for need, met in needs.items():
            if not met:
                raise SigvoxError(need)


@dataclass(frozen=True)
class Hypothesis:
    """`sensors` are the counts that it speaks of; all of them if empty."""

    claim: str
    published: str = ""
    sensors: tuple[int, ...] = ()
    at_least: float = -math.inf
    at_most: float = math.inf

    def __post_init__(self) -> None:
        object.__setattr__(self, "sensors", tuple(map(int, self.sensors)))
        object.__setattr__(self, "at_least", float(self.at_least))
        object.__setattr__(self, "at_most", float(self.at_most))


@dataclass(frozen=True)
class Protocol:
    design: Design
    hypotheses: dict[str, Hypothesis]
    text: str

    @classmethod
    def load(cls, path: PathLike | None = None, **design: Any) -> Protocol:
        """The shipped protocol, or a file like it. Keywords replace values of its design."""
        path = Path(path or SHIPPED)
        try:
            check_range("its size", path.stat().st_size, 0, 2**20, "bytes")
            text = path.read_text("utf-8-sig")
            tables = tomllib.loads(text)
            if tables["version"] != FORMAT_VERSION:
                raise SigvoxError(f"has version {tables['version']!r}, not the number {FORMAT_VERSION}: upgrade sigvox")
            hypotheses = {name: Hypothesis(**table) for name, table in tables["hypotheses"].items()}
            return cls(Design(**tables["design"] | design), hypotheses, text)
        except SigvoxError as error:
            raise SigvoxError(f"{path}: {error}") from error
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise SigvoxError(f"{path}: is not a protocol in UTF-8 TOML ({cause}): start from {SHIPPED}") from error
