"""A report as one HTML file that needs no network."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment
from matplotlib.figure import Figure

from sigvox.core.files import PathLike, atomic


@dataclass(frozen=True)
class Section:
    """A heading, then any of: a paragraph, a figure, and a table given as rows that map a column to a value."""

    heading: str
    text: str = ""
    figure: Figure | None = None
    table: Sequence[Mapping[str, object]] = ()


def listing(facts: Mapping[str, object]) -> list[dict[str, object]]:
    """A table with a row for each fact."""
    return [{"Item": key.replace("_", " "), "Value": value} for key, value in facts.items()]


def write(path: PathLike, title: str, sections: Sequence[Section]) -> None:
    """All text is escaped."""
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(png=_png, cell=cell)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.render(title=title, sections=sections)
    with atomic(path) as scratch:
        scratch.write_text(page, "utf-8", errors="replace")


def cell(value: object) -> str:
    if isinstance(value, float):
        return "n/a" if math.isnan(value) else f"{value:.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return ", ".join(map(cell, value)) if isinstance(value, list) else "" if value is None else str(value)


def _png(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", bbox_inches="tight")
    return base64.b64encode(buffer.getvalue()).decode()
