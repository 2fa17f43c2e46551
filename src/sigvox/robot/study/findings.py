"""What the study's scores say of the findings of Ning et al. (2021)."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.report import page
from sigvox.robot.plots import force_traces, learning_curves
from sigvox.robot.senses import SENSES
from sigvox.robot.task import CONTROLLERS, IMAGING_N, SET_POINT_N

Score = Mapping[str, Any]


def _shown(score: Score) -> str:
    return "{:.1%} [{:.1%}, {:.1%}]".format(score["success_rate"], *score["success_interval"])


def verdicts(results: Mapping[str, Any]) -> list[dict[str, Any]]:
    """One thing beats another if their intervals of success do not overlap."""

    def beats(finding: str, ours: Score, theirs: Score) -> dict[str, Any]:
        holds = ours["success_interval"][0] > theirs["success_interval"][1]
        return {"finding": finding, "evidence": f"{_shown(ours)} against {_shown(theirs)}", "holds": holds}

    learners, conditions, spine = results["learners"], results["conditions"], results["new_spine"]
    found = [beats(f"The full pipeline beats {name} alone", learners["camera"], learners[name]) for name in SENSES[2:]]
    found.append(beats("Admittance beats impedance", *(learners[name] for name in CONTROLLERS)))
    for name in ("static", "shoved", "occluded"):
        found.append(
            beats(
                f"The camera policy beats surface reconstruction, {name}",
                conditions[name]["camera"],
                conditions[name]["baseline"],
            )
        )
    for name in ("moved", "breathing-deep"):
        error = conditions[name]["camera"]["force_rms_n"]
        holds = 3 * error < IMAGING_N[1] - SET_POINT_N
        found.append(
            {"finding": f"The force stays fit for imaging, {name}", "evidence": f"{error:.2f} N RMS", "holds": holds}
        )
    return [*found, beats("A new spine needs only a new state model", spine["after"], spine["before"])]


def write_report(path: Path, results: Mapping[str, Any], traces: Mapping[str, np.ndarray]) -> None:
    design, learners = results["design"], results["learners"]

    def compared(heading: str, text: str, names: tuple[str, ...]) -> page.Section:
        table = [
            {"Policy": name, "Static success": _shown(learners[name]), "Force RMS, N": learners[name]["force_rms_n"]}
            for name in names
        ]
        text += f" Each is one run of {design['steps']:,} steps with the same settings."
        return page.Section(heading, text, learning_curves({name: learners[name]["curve"] for name in names}), table)

    conditions = [
        {"Condition": name, **{policy.capitalize(): _shown(score) for policy, score in row.items()}}
        | {"Default's force RMS, N": row["default"]["force_rms_n"], "Peak, N": row["default"]["peak_force_n"]}
        for name, row in results["conditions"].items()
    ]
    table = [
        {"Finding": v["finding"], "Evidence": v["evidence"], "Holds": "yes" if v["holds"] else "no"}
        for v in results["verdicts"]
    ]
    sections = [
        page.Section(
            "Published findings",
            f"Success over {design['episodes']} episodes, with 95% intervals, which must not overlap for a win. "
            "The force is fit if three times its RMS error stays within 4 to 12 N. The task, the networks and the "
            "ablations are reconstructed from a review of the paper.",
            table=table,
        ),
        page.Section("Shipped policies and the baseline", table=conditions),
        compared("Ablations", "'camera' is the full pipeline: both states, and no other sense.", SENSES[1:]),
        compared("Controllers", "Both policies have all the senses.", CONTROLLERS),
        page.Section(
            "A new spine and template",
            f"The camera policy's MLP is kept, and its state model is trained for {design['state_steps']} more steps.",
            table=[{when.capitalize(): _shown(score) for when, score in results["new_spine"].items()}],
        ),
        page.Section(
            "Force under sliding, a shove and breathing",
            "One episode of the default policy each.",
            force_traces(traces),
        ),
    ]
    page.write(path, "The scanning robot: the study", sections)
