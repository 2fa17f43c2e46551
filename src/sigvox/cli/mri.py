"""`sigvox mri`."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sigvox.cli.common import (
    INPUTS,
    Device,
    Fanning,
    Json,
    Seed,
    Threads,
    aligned,
    bundled,
    command_line,
    compared,
    group,
    output,
    read_as,
    report,
)
from sigvox.core.errors import SigvoxError
from sigvox.core.files import check_output, check_suffix
from sigvox.core.progress import bar

if TYPE_CHECKING:
    from sigvox.mri.data import KSpace
    from sigvox.mri.methods import Method

app = group("Calibrationless MRI, with the rank chosen for you.")
_METHODS = "sake, loraks (its S matrix) or loraks-c"
Head = Annotated[Path | None, Option("--anatomy", help="A NIfTI head, such as Colin27.  [default: a procedural one]")]
Preset = Annotated[Path | None, Option(help="A rank model from `mri train`.  [default: the shipped one]")]


@dataclass(frozen=True)
class Scan:
    file: Annotated[Path, Argument(help="BART, fastMRI, Calgary-Campinas, ISMRMRD or twix, or a bare array.")]
    mask: Annotated[str | None, Option(metavar="FILE", help="Non-zero where sampled; the rest is ignored.")] = None
    key: Annotated[str | None, Option(help="The array's name in the file.")] = None
    axes: Annotated[str | None, Option(help="A bare array's axes, such as y,x,coil.")] = None
    acs: Annotated[str | None, Option(metavar="KEY", help="Calibration lines that the file keeps apart.")] = None
    domain: Annotated[str | None, Option(help="A bare array's domain: kspace or image.")] = None

    def open(self, outputs: Iterable[Path] = (), masked: bool = True) -> "KSpace":
        from sigvox import mri

        data = mri.load(
            self.file,
            key=self.key,
            axes=self.axes,
            domain=self.domain,
            acs=self.acs,
            mask=self.mask if masked else None,
        )
        for path in outputs:
            check_output(path, data.files)
        return data


@dataclass(frozen=True)
class Solving:
    rank: Annotated[
        str,
        Option(help="A number; ard, the network's estimate; search, on held-out samples; or auto, which does both."),
    ] = "auto"
    weight: Annotated[
        float | None, Option(help="Let acquired samples move: larger takes out more noise.  [default: keep them]")
    ] = None
    coils: Annotated[int, Option(help="More coils than this are compressed for the solve.")] = 12
    preset: Preset = None
    seed: Seed = 0
    threads: Threads = None

    def tune(self, method: "Method") -> "Method":
        return replace(method, rank=int(self.rank) if self.rank.isdecimal() else self.rank, weight=self.weight)

    @property
    def options(self) -> dict[str, Any]:
        from sigvox import mri

        model = self.preset and mri.RankModel.load(self.preset)
        return {"coils": self.coils, "model": model, "seed": self.seed, "threads": self.threads}


@dataclass(frozen=True)
class Pattern:
    pattern: Annotated[str, Option(help="vd2d, line1d, rand2d or regular.")] = "vd2d"
    acceleration: Annotated[float, Option("-R", "--acceleration", help="One sample in this many is kept.")] = 3.0
    calibration: Annotated[int, Option(help="Middle lines, or the side of a middle square, kept as well.")] = 0


def show(scan: Scan, as_json: Json = False) -> None:
    """Show what a file holds, and how its zeros are read."""
    from sigvox.mri import sampling

    data = scan.open()
    report(as_json, {"file": scan.file, **sampling.facts(data)}, aligned(sampling.describe(data)))


app.command("info")(bundled(show))


@app.command()
@bundled
def recon(
    *,
    path: Annotated[Path, output("The result: .png, .npz, .mat, .cfl, .nii, .nii.gz or .dcm.")],
    method: Annotated[
        str | None, Option("-m", "--method", help=f"{_METHODS}.  [default: sake; loraks for partial Fourier]")
    ] = None,
    phase: Annotated[bool, Option("--phase", help="Write the phase, not the magnitude.")] = False,
    solving: Solving,
    scan: Scan,
    as_json: Json = False,
) -> None:
    """Fill in the missing samples of every slice, and write the images."""
    import numpy as np

    from sigvox import mri
    from sigvox.mri import formats, methods, reconstruction

    formats.check_format(path)
    data = scan.open()
    for written in formats.written_files(path, stack=data.stack):
        check_output(written, data.files)
    chosen = solving.tune(methods.named(method) if method else reconstruction.usual_method(data))
    start = time.perf_counter()
    with bar("Reconstructing") as progress:
        result = mri.reconstruct(data, chosen, lazy=True, progress=progress, **solving.options)
    seconds, ranks = time.perf_counter() - start, np.ravel(result.rank)
    mri.save_result(result, path, phase=phase, title=scan.file.name)
    how = f"{chosen.name.upper()} at rank {', '.join(map(str, ranks))}" if ranks.any() else "nothing to fill in"
    figures = {"output": path, "method": chosen.name, "rank": result.rank, "seconds": seconds, "notes": data.notes}
    report(as_json, figures, f"Wrote {path}: {how}, in {seconds:.2f} s.{read_as(data.notes)}")


@app.command()
@bundled
def undersample(
    *,
    path: Annotated[Path, output("The k-space: .npz or .cfl.")],
    pattern: Pattern,
    scan: Scan,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Drop samples from a scan, by a pattern or by --mask."""
    from sigvox import mri
    from sigvox.mri import formats, sampling

    formats.check_format(path, kspace=True)
    data = scan.open(formats.written_files(path))
    data = data if scan.mask else mri.undersample(data, **vars(pattern), seed=seed)
    mri.save_kspace(data, path)
    if pattern.pattern == "regular" and not (pattern.calibration or scan.mask):
        logging.getLogger("sigvox").warning("Regular sampling cannot be reconstructed without --calibration lines.")
    share = sampling.facts(data)["sampled"]
    report(as_json, {"output": path, "sampled": share}, f"Wrote {path}: {share:.1%} of k-space is sampled.")


@app.command()
@bundled
def compare(
    *,
    path: Annotated[Path, output("The page: .html.")],
    names: Annotated[str, Option("-m", "--methods", help=f"Any of {_METHODS}, joined by commas.")] = "sake,loraks",
    index: Annotated[int | None, Option("--slice", help="Counted from 0.  [default: the middle one]")] = None,
    solving: Solving,
    pattern: Pattern,
    scan: Scan,
    as_json: Json = False,
) -> None:
    """Compare methods on one slice. A fully sampled scan is undersampled first, and serves as the truth."""
    from sigvox import mri
    from sigvox.mri import methods, scoring

    check_suffix(path, [".html"])
    chosen, data = [solving.tune(methods.named(name)) for name in names.split(",")], scan.open([path])
    index = len(data) // 2 if index is None else index
    part, whole = (
        scoring.one_slice(source, index) for source in (data, scan.open(masked=False) if scan.mask else data)
    )
    full = whole if scoring.is_fully_sampled(whole) else None
    if full and not scan.mask:
        part = mri.undersample(full, **vars(pattern), seed=solving.seed)
    with bar("Reconstructing") as progress:
        result = mri.compare(part, full, chosen, progress=progress, **solving.options)
    result.save(path, f"Reconstructions of {scan.file.name}")
    rows, hint = result.figures(), "" if full else " NRMSE and SSIM need a fully sampled scan."
    report(as_json, {"output": path, "methods": rows}, f"{compared(rows)}\nWrote {path}.{hint}")


@app.command()
def simulate(
    path: Annotated[Path, output("One subject's .npz or .cfl, or a folder for several.")],
    subjects: Annotated[int, Option(min=1, help="How many. They share one coil array.")] = 1,
    slices: Annotated[int, Option(help="Of each subject.")] = 1,
    coils: Annotated[int, Option(help="In the array.")] = 8,
    shape: Annotated[tuple[int, int], Option(metavar="ROWS COLUMNS", help="The matrix.")] = (192, 160),
    snr: Annotated[float | None, Option(help="The head's level over the noise's.  [default: 25 to 200]")] = None,
    anatomy: Head = None,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Simulate fully sampled subjects in an array of loops."""
    from sigvox import mri
    from sigvox.mri import formats

    if path.suffix and subjects > 1:
        raise SigvoxError(f"{path}: several subjects need a folder: leave out the extension")
    paths = [path] if path.suffix else [path / f"subject_{index:03}.npz" for index in range(subjects)]
    formats.check_format(paths[0], kspace=True)
    head = mri.Anatomy.load(anatomy) if anatomy else mri.Anatomy.procedural()
    settings: dict[str, Any] = {"slices": slices, "coils": coils, "shape": shape, "snr": snr, "array_seed": seed}
    with bar("Simulating") as progress:
        for index, target in enumerate(paths):
            mri.save_kspace(
                mri.simulate(head, seed=seed * subjects + index, lazy=True, threads=threads, **settings), target
            )
            progress(1 / subjects)
    report(as_json, {"outputs": paths}, f"Wrote {path}.")


@app.command()
def train(
    scans: Annotated[Path, Argument(help="A folder of fully sampled scans, one file a subject.")],
    folder: Annotated[Path, output("The folder for the preset and its report.")],
    names: Annotated[str, Option("-m", "--methods", help=f"Any of {_METHODS}, joined by commas.")] = "sake",
    published: Annotated[bool, Option("--published", help="Only the paper's inputs: images and pose.")] = False,
    slices: Annotated[int, Option(help="Taken from each subject.")] = 8,
    acceleration: Annotated[float, Option("-R", "--acceleration", help="Of the training masks.")] = 3.0,
    steps: Annotated[int, Option(help="Of Adam.")] = 1500,
    seed: Seed = 0,
    device: Device = "cpu",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Train the rank model on your own coil. After a kill, the same command resumes."""
    from sigvox import mri
    from sigvox.mri import methods

    if not scans.is_dir():
        raise SigvoxError(f"{scans}: is not a folder: training needs several subjects")
    files = [file for file in sorted(scans.glob("[!.]*")) if file.suffix.lower() in INPUTS["mri"]]
    settings: dict[str, Any] = {
        "published": published,
        "slices": slices,
        "accelerations": [acceleration],
        "steps": steps,
    }
    settings |= {"seed": seed, "device": device, "threads": threads, "command": command_line()}
    with bar("Training") as progress:
        model = mri.train(files, folder, methods=[*map(methods.named, names.split(","))], progress=progress, **settings)
    scores = model.card["scores"]
    text = (
        f"Wrote {folder}: use it with --preset. On held-out subjects it errs by {scores['mean_rank_error']:.1f} ranks, "
        f"and the best constant rank by {scores['best_constant_rank']:.1f}."
    )
    report(as_json, {"output": folder, **scores}, text)


@app.command()
@bundled
def study(
    *,
    path: Annotated[Path, output("The page: .html.")],
    subjects: Annotated[int, Option(help="Simulated, and unseen in training.")] = 30,
    anatomy: Head = None,
    preset: Preset = None,
    seed: Seed = 0,
    fanning: Fanning,
    as_json: Json = False,
) -> None:
    """Repeat the automatic rank paper's experiments on simulated subjects."""
    from sigvox import mri
    from sigvox.mri.study import study as run_study

    check_suffix(path, [".html"])
    head, model = mri.Anatomy.load(anatomy) if anatomy else None, mri.RankModel.load(preset)
    with bar("Studying") as progress, fanning.options() as options:
        tables = run_study(path, head, subjects=subjects, model=model, seed=seed, progress=progress, **options)
    report(as_json, {"output": path, **tables}, f"Wrote {path}.")
