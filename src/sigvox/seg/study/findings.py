"""What the study's scores say of the published findings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core import bootstrap
from sigvox.report import page
from sigvox.seg.evaluation import in_words
from sigvox.seg.study.run import METHODS, STARTS

# Vu et al.: Dice in percent at 32, 8 and 4 bits, from ImageNet and from ultrasound.
PUBLISHED = {
    "resnet34": ((95.57, 95.48, 70.88), (95.78, 95.77, 92.73)),
    "resnet18": ((95.48, 95.46, 54.49), (95.82, 95.80, 91.45)),
    "mobilenetv2": ((95.45, 95.14, 56.40), (95.99, 95.84, 75.49)),
    "efficientnet-b0": ((95.51, 95.30, 10.88), (95.62, 95.37, 76.01)),
}
PUBLISHED_BREAST = {"benign": 0.72, "malignant": 0.62, "normal": 0.42, "all": 0.63}


def of(cells: Mapping[tuple[str, str, int], Mapping[str, Sequence[float]]], groups: Sequence[int]) -> dict[str, Any]:
    """The table in Dice points, and the verdicts. `cells` has each test picture's Dice by (encoder, start, fold)."""
    dice = {
        key[:2]: {kind: 100 * np.mean([c[kind] for k, c in cells.items() if k[:2] == key[:2]], 0) for kind in cell}
        for key, cell in cells.items()
    }
    table = [
        {"encoder": key[0], "start": key[1], **{k: float(v.mean()) for k, v in row.items()}}
        for key, row in dice.items()
    ]
    verdicts = []
    for method in METHODS:
        loss = max(float((row["32"] - row[f"8 {method}"]).mean()) for row in dice.values())
        verdicts.append(
            {
                "finding": "8 bits cost under a point",
                "rounding": method,
                "encoder": "the worst",
                "points": loss,
                "interval": None,
                "holds": loss < 1,
            }
        )
    for method in METHODS:
        for encoder in dict.fromkeys(key[0] for key in cells):
            imagenet, ultrasound = (dice[encoder, start][f"4 {method}"] for start in STARTS)
            gain, interval = float((ultrasound - imagenet).mean()), bootstrap.of_mean(ultrasound - imagenet, groups)
            verdicts.append(
                {
                    "finding": "Ultrasound pretraining wins at 4 bits",
                    "rounding": method,
                    "encoder": encoder,
                    "points": gain,
                    "interval": interval,
                    "holds": bool(interval and interval[0] > 0),
                }
            )
    return {"table": table, "verdicts": verdicts}


def write_report(path: Path, results: Mapping[str, Any]) -> None:
    design, table = results["design"], []
    for row in results["table"]:
        known = PUBLISHED.get(row["encoder"], ((), ()))[STARTS.index(row["start"])]
        figures = {
            key.replace(" ", "-bit, ") if " " in key else "32-bit": f"{v:.2f}"
            for key, v in row.items()
            if key[0].isdigit()
        }
        table.append({"Encoder": row["encoder"], "Start": row["start"], **figures, "Published 32, 8, 4": list(known)})
    verdicts = [
        {
            key.capitalize(): value
            for key, value in (
                v | {"interval": list(v["interval"] or ()), "holds": "yes" if v["holds"] else "no"}
            ).items()
        }
        for v in results["verdicts"]
    ]
    sections = [
        page.Section(
            "Published findings",
            "A win needs its 95% interval above zero. The interval resamples the test patients, and leaves out the "
            "chance in training.",
            table=verdicts,
        ),
        page.Section(
            "Test Dice by encoder, start and precision",
            f"The mean over {design['folds']} folds of {design['images']} pictures at {design['side']} pixels, after "
            f"{design['steps']} steps, on {design['test_images']} held-out pictures. The ultrasound start is "
            f"{design['pretraining_steps']} steps on {results['pretraining_images']} others. The published figures "
            "are from bladder pictures that are not public.",
            table=table,
        ),
    ]
    if results["breast"]:
        rows = [
            {"Class": k, "Scores": in_words(v), "Published Dice": PUBLISHED_BREAST.get(k)}
            for k, v in results["breast"].items()
        ]
        sections.append(page.Section("Breast scans by class", "An attention U-Net, on held-out pictures.", table=rows))
    page.write(path, "Segmentation for portable devices: the study", sections)
