"""Learning curves and force traces."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from sigvox.report import figures
from sigvox.robot.task import IMAGING_N, TICK_S


def force_traces(traces: Mapping[str, np.ndarray]) -> Figure:
    """Each is (ticks, 3). The band is the force that gives an image."""
    figure, panels = figures.panels(len(traces), 2.2, height=3.2, columns=2)
    for axes, (title, forces) in zip(panels, traces.items(), strict=True):
        axes.axhspan(*IMAGING_N, color="0.92")
        axes.plot(np.arange(len(forces)) * TICK_S, forces, linewidth=0.9, label=["x", "y", "z"])
        axes.set(title=title, xlabel="time (s)", ylabel="force (N)")
    panels[0].legend(ncols=3, loc="upper right")
    return figure


def learning_curves(curves: Mapping[str, Sequence[Mapping[str, float]]]) -> Figure:
    figure, panels = figures.panels(2, 1.6, height=3.6)
    for axes, key in zip(panels, ("reward", "success"), strict=True):
        for name, curve in curves.items():
            axes.plot([point["step"] / 1e3 for point in curve], [point[key] for point in curve], label=name)
        axes.set(xlabel="steps, in thousands", ylabel=f"{key} of recent episodes")
    panels[0].legend()
    return figure
