"""Running the study."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core import presets, studies
from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.core.limits import check_range
from sigvox.core.progress import Advance, quiet
from sigvox.seg import splits
from sigvox.seg.quantising import quantize
from sigvox.seg.segmenter import Segmenter
from sigvox.seg.training.examples import Example, divide, joined
from sigvox.seg.training.run import examine, train
from sigvox.seg.training.settings import Settings

FORMAT_VERSION = 1
STARTS, METHODS = ("imagenet", "ultrasound"), ("nearest", "calibrated")


@dataclass(frozen=True)
class Design:
    """images, test_images: the most that are used; the published study had 389 and 97."""

    encoders: tuple[str, ...] = ("resnet34", "resnet18", "mobilenetv2", "efficientnet-b0")
    folds: int = 5
    side: int = 256
    images: int = 389
    test_images: int = 97
    steps: int = 1000
    pretraining_steps: int = 2000
    breast_steps: int = 4000
    seed: int = 0

    def __post_init__(self) -> None:
        check_range("the number of folds", self.folds, 2, 20)
        for encoder, steps in product(self.encoders, (self.steps, self.pretraining_steps, self.breast_steps)):
            self.settings(encoder, steps)

    def settings(self, architecture: str, steps: int, variation: float = 0.3, fold: int = 0) -> Settings:
        return Settings(architecture, self.side, steps, 8, 2e-3, variation, self.seed + fold)


@dataclass(frozen=True, eq=False)
class Bench:
    """The study's data and folder. Each method is one job, which does nothing if its result is there."""

    design: Design
    folder: Path
    pool: Sequence[Example]
    test: Sequence[Example]
    pretraining: Sequence[Example]
    breast: Sequence[Example]
    device: str
    threads: int | None

    def _trained(self, name: str, examples: Sequence[Example], settings: Settings, **options: Any) -> Segmenter:
        if (self.folder / "models" / name / presets.CARD).exists():
            return Segmenter.load(self.folder / "models" / name)
        return train(
            examples, self.folder / "models" / name, settings, device=self.device, threads=self.threads, **options
        )

    def pretrain(self, encoder: str) -> None:
        self._trained(encoder, self.pretraining, self.design.settings(encoder, self.design.pretraining_steps))

    def attend(self) -> dict[str, Any]:
        examples, test = divide(self.breast, seed=self.design.seed)
        settings = self.design.settings("attention", self.design.breast_steps)
        return dict(self._trained("attention", examples, settings, held_out=test).card["scores"])

    def cell(self, encoder: str, start: str, fold: int) -> dict[str, list[float]]:
        """Each test picture's Dice at each precision. The model is not kept: forty would take gigabytes."""
        name, design = f"{encoder}-{start}-{fold}", self.design
        if not (path := self.folder / "cells" / f"{name}.json").exists():
            folds = splits.folds([example.group for example in self.pool], design.folds, design.seed)
            examples = [example for example, own in zip(self.pool, folds, strict=True) if own != fold]
            origin = start if start == "imagenet" else self.folder / "models" / encoder
            model = self._trained(name, examples, design.settings(encoder, design.steps, fold=fold), start=origin)
            pictures, scores = [example.picture for example in examples], {}
            for bits, method in ((32, ""), *product((8, 4), METHODS)):
                rounded = quantize(model, pictures, bits=bits, method=method) if method else model
                scores[f"{bits} {method}".strip()] = [one.dice for one in examine(rounded, self.test, self.threads)]
            studies.write_json(path, scores)
            shutil.rmtree(self.folder / "models" / name)
        return json.loads(path.read_bytes())


def run_study(
    examples: Sequence[Example],
    folder: PathLike,
    design: Design | None = None,
    *,
    pretraining: Sequence[Example] = (),
    breast: Sequence[Example] = (),
    device: str = "cpu",
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Advance = quiet,
) -> dict[str, Any]:
    """Write `report.html` and `results.json`, whose content is returned. After a kill, the same call carries on.

    examples: the organ to study. pretraining: other organs, for the ultrasound start.
    breast: for the attention U-Net's table by class. Its training part joins the pretraining.
    """
    from sigvox.seg.study import findings

    design, folder = design or Design(), Path(folder).absolute()
    pool, test = (
        _some(part, count, design.seed)
        for part, count in zip(divide(examples, seed=design.seed), (design.images, design.test_images), strict=True)
    )
    others = joined([divide(pretraining, 1)[0], divide(breast, seed=design.seed)[0] if breast else []])
    if not others or not test:
        raise SigvoxError("the study needs pictures to test on, and other scans to pretrain on: give --pretrain")
    digests = [[hashlib.sha256(e.picture.tobytes()).hexdigest() for e in part] for part in (pool, test, others, breast)]
    if set(digests[1]) & set(digests[2]):
        raise SigvoxError("the scans to pretrain on include the study's test pictures: pretrain on another set")
    header = {
        "format_version": FORMAT_VERSION,
        "design": asdict(replace(design, images=len(pool), test_images=len(test))),
    }
    studies.register(folder, header | {"data": hashlib.sha256(str(digests).encode()).hexdigest()})

    bench = Bench(design, folder, pool, test, others, breast, device, threads)
    jobs = list(product(design.encoders, STARTS, range(design.folds)))
    studies.each(bench.pretrain, list(product(design.encoders)), executor, progress, 0.15)
    cells = dict(zip(jobs, studies.each(bench.cell, jobs, executor, progress, 0.8 if breast else 0.85), strict=True))
    results = header | findings.of(cells, [example.group for example in test]) | {"pretraining_images": len(others)}
    results["breast"] = bench.attend() if breast else None
    studies.write_json(folder / "results.json", results)
    findings.write_report(folder / "report.html", results)
    return results


def _some(examples: Sequence[Example], count: int, seed: int) -> list[Example]:
    return [examples[index] for index in np.sort(np.random.default_rng(seed).permutation(len(examples))[:count])]
