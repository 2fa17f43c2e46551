"""`sigvox seg`: the commands that make a model."""

from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sigvox.cli.common import Device, Fanning, Json, Seed, Threads, aligned, bundled, output, report
from sigvox.cli.seg_options import MASKS, MODEL, SCANS, TABLE, Masks, Table, scores_in_words
from sigvox.core.errors import SigvoxError
from sigvox.core.progress import bar

_LABELLED = "A folder of reviewed drafts, or scans with masks."
Folder = Annotated[Path, output("The folder for the model.")]


@dataclass
class Training:
    network: Annotated[
        str | None,
        Option(
            help="small, attention, or a U-Net: resnet34, resnet18, mobilenetv2 or efficientnet-b0.  "
            "[default: small, or the start's]"
        ),
    ] = None
    start: Annotated[str, Option(help="imagenet, random, or a folder from `seg pretrain`.")] = "imagenet"
    side: Annotated[int, Option(help="Of the square that the network sees, in pixels.")] = 192
    steps: int = 2500
    batch: int = 16
    learning_rate: float = 1.5e-3
    variation: Annotated[float, Option(help="How far pictures are varied, from 0 to 1.")] = 1.0
    labelled_by: Annotated[str | None, Option(help="Who or what made the masks, for the card.")] = None
    seed: Seed = 0
    device: Device = "cpu"
    threads: Threads = None

    def settings(self, folder: Path) -> Any:
        """Checked before any scan is read."""
        from sigvox import seg
        from sigvox.core import presets

        presets.check_free(folder)
        own = "small" if self.start in ("imagenet", "random") else seg.Segmenter.load(self.start).card["architecture"]
        return seg.Settings(
            self.network or own, self.side, self.steps, self.batch, self.learning_rate, self.variation, self.seed
        )

    def run(self, examples: Any, held_out: Any, folder: Path, as_json: bool) -> None:
        from sigvox import seg

        options: dict[str, Any] = {"start": self.start, "device": self.device, "threads": self.threads}
        with bar("Training") as progress:
            card = seg.train(
                examples, folder, self.settings(folder), held_out=held_out, progress=progress, **options
            ).card
        text = f"Wrote {folder}, from {len(examples)} pictures. "
        text += (
            f"On those held out:\n{scores_in_words(card['scores'])}"
            if card["scores"]
            else "None were held out to score."
        )
        report(as_json, {"output": folder, "training": card["training"], "scores": card["scores"]}, text)


def _gathered(source: Path, masks: Path | None, table: Path | None, labelled_by: str | None = None) -> Any:
    from sigvox import seg

    with bar("Reading") as progress:
        return seg.gather(source, masks, table, labelled_by=labelled_by, progress=progress)


@bundled
def pretrain(
    sources: Annotated[list[Path], Argument(help=f"One or more sets, of any organs. {_LABELLED}")],
    folder: Folder,
    training: Training,
    masks: Annotated[list[Path] | None, Option(help=f"One for each set, in order. {MASKS}")] = None,
    table: Annotated[list[Path] | None, Option(help=f"One for each set, in order. {TABLE}")] = None,
    as_json: Json = False,
) -> None:
    """Train on labelled ultrasound of other organs, as a start for `seg train`."""
    from sigvox.seg.training.examples import divide, joined

    training.settings(folder)
    if max(len(masks or ()), len(table or ())) > len(sources):
        raise SigvoxError("there are more --masks or --table than sets of scans")
    sets = [_gathered(*paths, training.labelled_by) for paths in zip_longest(sources, masks or (), table or ())]
    training.run(joined([divide(examples, 1)[0] for examples in sets]), (), folder, as_json)


@bundled
def train(
    source: Annotated[Path, Argument(help=_LABELLED)],
    folder: Folder,
    training: Training,
    masks: Masks = None,
    table: Table = None,
    folds: Annotated[int, Option(min=1, help="One of these is held out, by patient or clip. 1 trains on all.")] = 5,
    fold: Annotated[int, Option(min=0, help="Which is held out, counted from 0.")] = 0,
    as_json: Json = False,
) -> None:
    """Train a segmenter. After a kill, the same command carries on."""
    from sigvox import seg

    training.settings(folder)
    examples = _gathered(source, masks, table, training.labelled_by)
    training.run(*seg.divide(examples, folds, fold), folder, as_json)


def quantize(
    model: Annotated[str, Argument(help="A folder from `seg train`.")],
    folder: Folder,
    calibration: Annotated[Path | None, Option(help=f"Scans like those to come; no masks are needed. {SCANS}")] = None,
    bits: Annotated[int, Option(help="4 or 8.")] = 4,
    method: Annotated[str, Option(help="calibrated, or nearest as a baseline.")] = "calibrated",
    table: Table = None,
    as_json: Json = False,
) -> None:
    """Store a model's weights in 4 or 8 bits, with no retraining."""
    import numpy as np

    from sigvox import seg
    from sigvox.core import presets

    presets.check_free(folder)
    exact = seg.Segmenter.load(model)
    if calibration is None and method == "calibrated":
        raise SigvoxError(
            "calibrated rounding needs a few dozen scans: give --calibration, such as the training folder"
        )
    pictures = seg.calibration_pictures(calibration, table) if calibration else []
    with bar("Quantising") as progress:
        small = seg.quantize(exact, pictures, bits=bits, method=method, progress=progress)
    small.save(folder)
    result: dict[str, Any] = {"output": folder, "bytes": len(small.graph), **small.card["quantisation"]}
    text = f"Wrote {folder}: {len(small.graph) / 1e6:.2f} MB, from {len(exact.graph) / 1e6:.2f}."
    if pairs := [pair for one in pictures if np.any(pair := (small(one), exact(one)))]:
        result["agreement"] = sum(seg.dice(*pair) for pair in pairs) / len(pairs)
        text += (
            f" On the calibration scans, its masks match the exact model's with a Dice of {result['agreement']:.3f}."
        )
    report(as_json, result, text)


def export(
    model: Annotated[str, Argument(help=MODEL)],
    path: Annotated[Path, output("The .onnx file.")],
    int8: Annotated[
        Path | None, Option(metavar="SCANS", help="Also compute in 8 bits, with ranges from these.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write one ONNX file that runs with no sigvox: a grey picture of any size in, and its mask out."""
    from sigvox import seg
    from sigvox.core import presets
    from sigvox.core.files import check_output

    check_output(path, [Path(model, presets.GRAPH)])
    seg.export(model, path, int8=seg.calibration_pictures(int8) if int8 else None)
    report(
        as_json, {"output": path, "bytes": path.stat().st_size}, f"Wrote {path}: {path.stat().st_size / 1e6:.2f} MB."
    )


@bundled
def study(
    *,
    source: Annotated[Path, Argument(help=f"The organ to study. {_LABELLED}")],
    folder: Annotated[Path, output("The folder for report.html and results.json.")],
    table: Table = None,
    pretrain: Annotated[list[Path] | None, Option(help="Labelled scans of another organ. May be repeated.")] = None,
    breast: Annotated[
        Path | None, Option(help="BUSI, for the table by class. Its training part also pretrains.")
    ] = None,
    breast_table: Annotated[Path | None, Option(help="Its groups and split.")] = None,
    encoder: Annotated[list[str] | None, Option(help="May be repeated.  [default: all four]")] = None,
    folds: int = 5,
    side: Annotated[int, Option(help="In pixels.")] = 256,
    steps: int = 1000,
    pretraining_steps: int = 2000,
    breast_steps: int = 4000,
    seed: Seed = 0,
    device: Device = "cpu",
    fanning: Fanning,
    as_json: Json = False,
) -> None:
    """Compare encoders, starts and precisions, and say which published findings hold. After a kill, run it again."""
    from sigvox.seg.study.run import Design, run_study
    from sigvox.seg.training.examples import joined

    lengths = {"steps": steps, "pretraining_steps": pretraining_steps, "breast_steps": breast_steps}
    design = Design(tuple(encoder or Design.encoders), folds, side, seed=seed, **lengths)
    sets: dict[str, Any] = {"pretraining": joined([_gathered(path, None, None) for path in pretrain or ()])}
    sets["breast"] = _gathered(breast, None, breast_table) if breast else ()
    examples = _gathered(source, None, table)
    with bar("Training and scoring") as progress, fanning.options() as options:
        results = run_study(examples, folder, design, device=device, progress=progress, **options, **sets)
    lines = {
        "{finding} ({rounding}, {encoder})".format(
            **v
        ): f"{'holds' if v['holds'] else 'does not hold'}: {v['points']:.2f} points"
        for v in results["verdicts"]
    }
    report(as_json, {"output": folder, **results}, f"{aligned(lines)}\nWrote {folder / 'report.html'}.")


COMMANDS = (pretrain, train, quantize, export, study)
