"""The study's report."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import product
from operator import methodcaller
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sigvox.core import bootstrap
from sigvox.pat import phantoms
from sigvox.pat.study.cells import Bench, Images, lines
from sigvox.pat.study.measures import View, estimate, family_distances
from sigvox.pat.study.protocol import Protocol
from sigvox.pat.waves.published import SPEED_M_S
from sigvox.report import figures
from sigvox.report.page import Section

_NAMES = {
    "time-reversal": "Time reversal",
    "unet": "U-Net",
    "tikhonov": "Tikhonov",
    "blobs": "Blob-trained",
    "mixed40": "Mixed, 40 images",
    "mixed": "Mixed",
    "intervention": "Intervention",
}
_KEY = "Each figure is a mean, [its 95% interval over images] and (its range over networks)."


def sections(bench: Bench, protocol: Protocol, results: Mapping[str, Any]) -> list[Section]:
    design, views = bench.design, [View(bench, sensors) for sensors in bench.design.sensors]
    published = asdict(Protocol.load().design)
    changes = [
        f"{key} is {value}, not {published[key]}" for key, value in asdict(design).items() if value != published[key]
    ]
    size = (
        f"This run differs from the published design: {'; '.join(changes)}."
        if changes
        else "The sizes are the published ones."
    )

    def table(rows: Sequence[Any], methods: Sequence[str]) -> list[dict[str, object]]:
        return [
            {"Sensors": view.sensors, **labels, **_psnrs(view, cell, methods)}
            for view in views
            for labels, cell in rows
        ]

    blobs, families = Images("blobs"), [Images(name) for name in phantoms.FAMILIES]
    noises: list[Any] = [({"SNR": _snr(noise)}, (blobs, noise)) for noise in design.noise_levels]
    speeds: list[Any] = [
        ({"SNR": _snr(noise), "Speed (m/s)": float(speed)}, (blobs, noise, speed))
        for noise, speed in product((0, design.main_noise), (SPEED_M_S, *design.speeds_m_s))
    ]
    shifts: list[Any] = [
        ({"SNR": _snr(noise), "Family": images.kind}, (images, noise))
        for noise, images in product(design.shift_noise_levels, families)
    ]
    changed: list[Any] = [({"Family": images.kind}, (images,)) for images in families]
    classes = [
        {"Sensors": row["sensors"], "All images": row["all"], "Without very short lines": row["long_lines"]}
        for row in results["classification"]
    ]
    main = f"At {_snr(design.main_noise)} SNR. A is a network's PSNR less Tikhonov's, in dB."
    return [
        Section("Verdicts", f"{size} {_KEY} {main}", table=_verdicts(protocol, results["verdicts"])),
        Section("Baselines and noise", "PSNR in dB, on blobs.", table=table(noises, list(_NAMES)[:4])),
        Section("Sound-speed mismatch", "Every method assumes 1500 m/s.", table=table(speeds, list(_NAMES)[:3])),
        Section("Prior shift", "No network was trained on vessels.", table=table(shifts, list(_NAMES)[2:6])),
        Section("Sweeps", "Bands are 95% intervals. Dotted lines are without noise.", _sweeps(views)),
        Section("Distance from the training images", main, _distances(views)),
        Section("Intervention", "PSNR in dB.", table=table(changed, ["tikhonov", "mixed", "intervention"])),
        Section("Factorial", main, _factorial(views), classes),
    ]


def _psnrs(view: View, cell: tuple[Any, ...], methods: Sequence[str]) -> dict[str, str]:
    """`cell` is the images, and then the noise and the speed if they are not the usual ones."""
    return {_NAMES[method]: _shown(estimate(view, methodcaller("psnr", method, *cell))) for method in methods}


def _snr(noise: float) -> str:
    return f"{-20 * math.log10(noise):.0f} dB" if noise else "no noise"


def _shown(found: Mapping[str, Any]) -> str:
    (low, high), (least, most), digits = found["interval"], found["networks"], 2 if abs(found["value"]) < 1 else 1
    spread = f" ({least:.{digits}f} to {most:.{digits}f})" if most > least else ""
    return f"{found['value']:.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]{spread}"


def _verdicts(protocol: Protocol, verdicts: Sequence[Mapping[str, Any]]) -> list[dict[str, object]]:
    rows: dict[str, dict[str, object]] = {}
    for verdict in verdicts:
        hypothesis = protocol.hypotheses[verdict["hypothesis"]]
        bounds = {"at least": hypothesis.at_least, "at most": hypothesis.at_most}
        needs = ", ".join(f"{side} {bound:g}" for side, bound in bounds.items() if math.isfinite(bound))
        row = rows.setdefault(
            verdict["hypothesis"], {"Hypothesis": hypothesis.claim, "Needs": needs, "Published": hypothesis.published}
        )
        word = {True: "Holds: ", False: "FAILS: ", None: ""}[verdict["holds"]]
        row[f"{verdict['sensors']} sensors"] = word + _shown(verdict)
    return list(rows.values())


def _grid_of(views: Sequence[View], rows: Sequence[Any], draw: Callable[..., None], aspect: float = 1.4) -> Figure:
    """A panel for each row and sensor count."""
    figure, axes = figures.panels(len(rows) * len(views), aspect, height=3.4, columns=max(len(views), len(rows)))
    for panel, (view, row) in zip(axes, product(views, rows), strict=True):
        panel.set_title(f"{view.sensors} sensors", fontsize=10)
        draw(panel, view, row)
    return figure


def _sweeps(views: Sequence[View]) -> Figure:
    def draw(axes: Any, view: View, sweep: tuple[str, Sequence[float], str]) -> None:
        kind, sigmas, label = sweep
        sets = [Images(kind, (sigma,)) for sigma in sigmas]
        for method in ("blobs", "mixed", "intervention"):
            (line,) = axes.plot(sigmas, [view.advantage(method, images) for images in sets], ".-", label=_NAMES[method])
            bands = [bootstrap.interval(replace(view, resampled=True).advantage(method, images)) for images in sets]
            axes.fill_between(sigmas, *np.transpose(bands), color=line.get_color(), alpha=0.2, linewidth=0)
            if method != "intervention":
                axes.plot(sigmas, [view.advantage(method, images, 0) for images in sets], ":", color=line.get_color())
        axes.axhline(0, color="grey", linewidth=0.6)
        axes.set(xlabel=label, ylabel="A (dB)")
        axes.set_yscale("symlog", linthresh=20)
        axes.set_yticks([-40, -20, -10, 0, 10, 20], ["-40", "-20", "-10", "0", "10", "20"])
        axes.legend(fontsize=7)

    design = views[0].design
    sweeps = [("width", design.vessel_sigmas_px, "vessel sigma (px)"), ("blur", design.disc_blurs_px, "disc blur (px)")]
    return _grid_of(views, sweeps, draw)


def _distances(views: Sequence[View]) -> Figure:
    def draw(axes: Any, view: View, _: None) -> None:
        for name in phantoms.FAMILIES:
            ahead = view.each("mixed", Images(name)) - view.each("tikhonov", Images(name))
            axes.semilogx(family_distances(view.bench, name), ahead[0], ".", markersize=2, label=name)
        axes.set(xlabel="Mahalanobis distance", ylabel="A of the mixed networks (dB)")
        axes.legend(fontsize=7, markerscale=4)

    return _grid_of(views, [None], draw)


def _factorial(views: Sequence[View]) -> Figure:
    def draw(axes: Any, view: View, group: tuple[str, int]) -> None:
        (method, curved), cores, edges = group, view.design.cores_px, view.design.edges_px
        values = np.full((len(edges), len(cores)), np.nan)
        for images in lines(view.design):
            if images.settings[2] == curved:
                row, column = edges.index(images.settings[1]), cores.index(images.settings[0])
                values[row, column] = view.advantage(method, images).item()
                axes.text(column, row, f"{values[row, column]:.1f}", ha="center", va="center", fontsize=9)
        axes.imshow(values, cmap="PuOr", vmin=-25, vmax=25, origin="lower")
        axes.set(xticks=range(len(cores)), xticklabels=cores, yticks=range(len(edges)), yticklabels=edges)
        axes.set(xlabel="core (px)", ylabel="edge sigma (px)")
        axes.set_title(f"{view.sensors} sensors: {_NAMES[method]}, {'curved' if curved else 'straight'}", fontsize=10)

    return _grid_of(views, list(product(("mixed", "intervention"), (0, 1))), draw, 1.0)
