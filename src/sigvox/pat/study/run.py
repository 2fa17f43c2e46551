"""Running the study."""

from concurrent.futures import Executor
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

from sigvox.core import studies
from sigvox.core.errors import SigvoxError, require
from sigvox.core.files import PathLike
from sigvox.core.progress import Advance, quiet
from sigvox.pat.study.protocol import Protocol

FORMAT_VERSION = 1
_TRAINING_SHARE = 0.65


def run_study(
    folder: PathLike,
    protocol: Protocol | None = None,
    *,
    seed: int = 0,
    executor: Executor | None = None,
    threads: int | None = None,
    progress: Advance = quiet,
) -> dict[str, Any]:
    """Run every experiment, and write `report.html` and `results.json`, whose content is returned.

    The protocol is copied to the folder before anything runs. After a kill, the same call carries on; another
    protocol or seed is refused. An executor's workers take a network or a test set each, and must see the folder.
    """
    require("torch", extra="train", purpose="the study")
    from sigvox.learn.loop import using_threads
    from sigvox.pat.study import measures, page
    from sigvox.pat.study.cells import Bench, plan
    from sigvox.pat.study.networks import CONDITIONS
    from sigvox.report.page import write

    protocol = protocol or Protocol.load()
    if unknown := set(protocol.hypotheses) - set(measures.MEASURES):
        raise SigvoxError(f"the study does not measure '{min(unknown)}': name hypotheses as the shipped protocol does")
    bench, design = Bench(protocol.design, seed, Path(folder).absolute()), protocol.design
    header = {"format_version": FORMAT_VERSION, "seed": seed, "design": asdict(design)}
    studies.register(bench.folder, header | {"protocol": protocol.text})
    with using_threads(threads):
        jobs = list(product(CONDITIONS, range(design.networks)))
        studies.each(bench.train, jobs, executor, progress, _TRAINING_SHARE)
        studies.each(bench.score, list(plan(design).items()), executor, progress, 1 - _TRAINING_SHARE)
    classes = [
        {
            "sensors": sensors,
            "all": measures.classification(measures.View(bench, sensors)),
            "long_lines": measures.classification(measures.View(bench, sensors, long_only=True)),
        }
        for sensors in design.sensors
    ]
    results = header | {"verdicts": measures.verdicts(bench, protocol.hypotheses), "classification": classes}
    studies.write_json(bench.folder / "results.json", results)
    write(
        bench.folder / "report.html", "Sparse-view photoacoustics: the study", page.sections(bench, protocol, results)
    )
    return results
