"""The report of a training run."""

from collections.abc import Sequence
from pathlib import Path

from sigvox.report import figures, page
from sigvox.robot.plots import learning_curves
from sigvox.robot.policy import Policy


def write_report(path: Path, policy: Policy, state_losses: Sequence[float]) -> None:
    card, sections = policy.card, []
    if card["curve"]:
        text = "Episodes of 8 seconds, with exploration noise. `sigvox robot evaluate` scores the policy itself."
        sections.append(page.Section("Policy", text, learning_curves({card["senses"]: card["curve"]})))
    if state_losses:
        figure, (axes,) = figures.panels(1, 2.0, height=3.6)
        axes.semilogy(state_losses, linewidth=0.6)
        axes.set(xlabel="step", ylabel="loss, on new frames")
        sections.append(page.Section("State model", figure=figure))
    facts = page.listing(card["setup"] | card["training"])
    page.write(path, "Robot training", [*sections, page.Section("Settings", table=facts)])
