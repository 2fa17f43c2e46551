"""Several methods on one frame, side by side."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sigvox.beamforming.methods import Method
from sigvox.core.files import PathLike
from sigvox.core.grid import Grid
from sigvox.core.image import Image
from sigvox.core.metrics import closeness, match_histogram
from sigvox.core.progress import Advance, quiet
from sigvox.us.bmode import bmode
from sigvox.us.data import ChannelData
from sigvox.us.grids import default_grid
from sigvox.us.imaging import beamform
from sigvox.us.measure import CystMeasure, PointMeasure, envelope, find_peak, measure_cyst, measure_point
from sigvox.us.methods import named_methods
from sigvox.us.summary import describe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sigvox.report.page import Section

DEFAULT_METHODS = ["das", "cf", "gcf", "dmas", "mv", "able"]
_NEAR_WAVELENGTHS = 5


@dataclass(frozen=True, eq=False)
class Result:
    image: Image
    seconds: float
    points: list[PointMeasure]
    cysts: list[CystMeasure]


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each method's result, by name. The first is the reference for the grey scale."""

    data: ChannelData
    results: dict[str, Result]
    cysts_m: Sequence[tuple[float, float, float]]

    def figures(self) -> dict[str, Any]:
        """The measurements, for scripts."""
        return {
            name: {"seconds": r.seconds, "points": [*map(asdict, r.points)], "cysts": [*map(asdict, r.cysts)]}
            for name, r in self.results.items()
        }

    def save(self, path: PathLike, title: str = "Beamformers compared", dynamic_range_db: float = 50.0) -> None:
        """Write one HTML page."""
        from sigvox.report import page

        page.write(path, title, self.sections(dynamic_range_db))

    def closeness(self) -> dict[str, float]:
        """How many times closer to MV than DAS each other method is, if those two are there."""
        images = {name: result.image.values for name, result in self.results.items()}
        if not {"das", "mv"} <= set(images):
            return {}
        return {name: closeness(image, images["das"], images["mv"]) for name, image in images.items() if name != "mv"}

    def sections(self, dynamic_range_db: float = 50.0) -> list[Section]:
        from sigvox.report import page

        first_name, first = next(iter(self.results.items()))
        matching = (
            f"Each image's histogram is matched to that of {first_name.upper()}, shown over {dynamic_range_db:g} dB, "
            "so that a change of brightness does not pass for a change of quality. Measurements use the images "
            "as formed."
        )
        times = [
            {"Method": name.upper(), "Time (s)": r.seconds, f"Against {first_name.upper()}": r.seconds / first.seconds}
            for name, r in self.results.items()
        ]
        if closer := self.closeness():
            times = [
                row | {"Times closer to MV than DAS is": closer.get(name, "")}
                for row, name in zip(times, self.results, strict=True)
            ]
        scan = page.listing(describe(self.data, first.image.grid))
        return [
            page.Section("Images", matching, self.picture(dynamic_range_db)),
            *(self._point(index, dynamic_range_db) for index in range(len(first.points))),
            *(self._cyst(index) for index in range(len(self.cysts_m))),
            page.Section("Times", "One frame, from samples in memory to the image, once compiled.", table=times),
            page.Section("Scan", table=scan),
        ]

    def picture(self, dynamic_range_db: float = 50.0) -> Figure:
        """The histogram-matched images."""
        from sigvox.report import figures

        decibels = [bmode(envelope(r.image), 200) for r in self.results.values()]
        matched = [Image(match_histogram(d.values, decibels[0].values), d.grid).raster() for d in decibels]
        columns = 2 if len(matched) == 4 else 3
        figure, axes = figures.panels(len(matched), figures.aspect_of(matched[0].grid), height=4.2, columns=columns)
        for panel, view, (name, result) in zip(axes, matched, self.results.items(), strict=True):
            title = f"{name.upper()}, {result.seconds:.2g} s"
            figures.draw(panel, view.values[0], view.grid, title, vmin=-dynamic_range_db, vmax=0)
        return figure

    def _point(self, index: int, dynamic_range_db: float) -> Section:
        from sigvox.report import figures, page

        figure, axes = figures.panels(2, 1.7, height=3.2)
        table, reach = [], 12e3 * self.data.wavelength_m
        for name, result in self.results.items():
            point, flat = result.points[index], envelope(result.image)
            row, column = find_peak(flat, point.x_m, point.z_m, 1e-9)
            places, values = flat.grid.positions_m() * 1e3, flat.values[0]
            levels = 20 * np.log10(np.maximum(values / (values[row, column] or 1), 1e-10))
            axes[0].plot(places[row, :, 0], levels[row], label=name.upper(), linewidth=1.2)
            axes[1].plot(places[:, column, 2], levels[:, column], linewidth=1.2)
            millimetres = (1e3 * value for value in asdict(point).values())
            names = ("x (mm)", "z (mm)", "Lateral width (mm)", "Axial width (mm)")
            table.append({"Method": name.upper(), **dict(zip(names, millimetres, strict=True))})
        centre = next(iter(self.results.values())).points[index]
        x, z = centre.x_m * 1e3, centre.z_m * 1e3
        for panel, label, middle in zip(axes, "xz", (x, z), strict=True):
            limits = {"xlim": (middle - reach, middle + reach), "ylim": (-dynamic_range_db, 3)}
            panel.set(xlabel=f"{label} (mm)", ylabel="dB", **limits)
            panel.axhline(-6, color="grey", linestyle=":", linewidth=1)
        figure.legend(loc="outside right upper")
        return page.Section(f"Point at ({x:.1f}, {z:.1f}) mm", "Widths are at -6 dB.", figure, table)

    def _cyst(self, index: int) -> Section:
        from sigvox.report import page

        x, z, radius = (1e3 * value for value in self.cysts_m[index])
        table = [
            {
                "Method": name.upper(),
                **dict(zip(("Contrast (dB)", "CNR", "gCNR"), asdict(r.cysts[index]).values(), strict=True)),
            }
            for name, r in self.results.items()
        ]
        text = (
            f"The disc out to {0.8 * radius:.2g} mm, against the ring from {1.2 * radius:.2g} to {1.6 * radius:.2g} mm."
        )
        return page.Section(f"Cyst at ({x:.1f}, {z:.1f}) mm", text, table=table)


def compare(
    data: ChannelData,
    grid: Grid | None = None,
    methods: Mapping[str, Method] | None = None,
    *,
    points_m: Sequence[tuple[float, float]] = (),
    cysts_m: Sequence[tuple[float, float, float]] = (),
    progress: Advance = quiet,
    **options: Any,
) -> Comparison:
    """Time the methods on the first frame, and measure points (x, z) and cysts (x, z, radius).

    With no point given, the one that stands out most in the first image is used. `options` go to `beamform`.
    """
    data, methods = data.select(frames=0).in_memory(), methods or named_methods(DEFAULT_METHODS)
    grid, results = grid or default_grid(data), {}
    pixel = Grid(grid.kind, tuple((sum(span) / 2,) * 2 for span in grid.spans), (1,) * len(grid.shape), grid.apex_m)
    within_m = max(_NEAR_WAVELENGTHS * data.wavelength_m, 2 * grid.spacing[0])
    for name, method in methods.items():
        beamform(data.select(transmits=0), pixel, method, **options)  # compiling is not part of the time
        start = time.perf_counter()
        image = beamform(data, grid, method, progress=lambda share: progress(share / len(methods)), **options)
        seconds = time.perf_counter() - start
        points_m = points_m or [_most_prominent(image, data.wavelength_m)]
        points = [measure_point(image, *point, within_m=within_m) for point in points_m]
        results[name] = Result(image, seconds, points, [measure_cyst(image, *cyst) for cyst in cysts_m])
    return Comparison(data, results, cysts_m)


def _most_prominent(image: Image, wavelength_m: float) -> tuple[float, float]:
    """The place that is brightest against its surroundings. Edges and near-field ringing are not."""
    from scipy.ndimage import uniform_filter

    flat = envelope(image)
    values = flat.values[0].astype(float)
    size = int(np.clip(12 * wavelength_m / (flat.grid.spacing[0] or 1), 3, 99))
    around = np.maximum(uniform_filter(values, size), uniform_filter(values, (1, size)) / 3) + 0.02 * values.max()
    row, column = np.unravel_index((values / np.maximum(around, 1e-300)).argmax(), values.shape)
    x, _, z = flat.grid.positions_m()[row, column]
    return float(x), float(z)
