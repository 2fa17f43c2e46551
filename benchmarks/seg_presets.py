"""Make the shipped segmenters, and the scores in their cards and in docs/segmentation.md.

python benchmarks/seg_presets.py DATA_FOLDER WORK_FOLDER breast bladder head

The presets are written to WORK_FOLDER/breast and WORK_FOLDER/bladder. A finished model is not trained again.
"""

import csv
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from sigvox import seg
from sigvox.seg.simulation import Organ
from sigvox.seg.training.examples import describe, joined
from sigvox.seg.training.run import examine

DATA, WORK = Path(sys.argv[1], "seg"), Path(sys.argv[2])
# Sources that may be one person are held out together.
BLADDER_FOLDS = (
    ("Apache",),
    ("Bladder_Trans_Female",),
    ("Bladder_Sag_Male", "Bladder_Trans_Male"),
    ("Bladder_gain", "Img"),
)


def trained(name, examples, settings, **options):
    folder = WORK / "exact" / name
    return (
        seg.Segmenter.load(folder)
        if (folder / "card.json").exists()
        else seg.train(examples, folder, settings, threads=1, **options)
    )


def small(model, examples):
    return seg.quantize(model, [example.picture for example in examples], bits=4)


def ship(name, model, **facts):
    card = {key: value for key, value in model.card.items() if key != "scores_before_quantising"}
    replace(model, card=card | {"command": f"python benchmarks/seg_presets.py DATA WORK {name}"} | facts).save(
        WORK / name
    )
    print(name, json.dumps(facts, indent=1))


def breast():
    table, credit = DATA / "busi/split.csv", "the authors of BUSI (Al-Dhabyani et al., 2020; CC0)"
    examples, test = seg.divide(seg.gather(DATA / "busi/Dataset_BUSI_with_GT", table=table, labelled_by=credit))
    exact = trained("breast", examples, seg.Settings())
    scores = examine(model := small(exact, examples), test, 1)
    marked = {row["name"] for row in csv.DictReader(table.read_text().splitlines()) if row["calipers_in_group"] != "0"}
    ship(
        "breast",
        model,
        data="The training part of BUSI, with duplicates kept together. The scores are on its test part.",
        scores=seg.summarise(scores),
        scores_without_calipers=seg.summarise([score for score in scores if score.name not in marked]),
        dice_before_quantising=seg.summarise(examine(exact, test, 1))["all"]["dice"],
    )


def simulated(count):
    """Cuts through bladders of many sizes, some of which miss, from linear and curved probes."""
    rng, (z, x) = np.random.default_rng(2**32), np.ogrid[:256, :256]
    for index in range(count):
        organ = Organ.bladder(rng, 0.02, 0.05)
        probe = (
            rng.uniform(-0.012, 0.012),
            organ.radii_m[1] * rng.uniform(0, 1.45) ** 0.6,
            -organ.radii_m[2] - rng.uniform(0.012, 0.04),
        )
        picture, mask = organ.picture(probe, 0, (256, 256), 5e-4, rng.uniform(0.8, 1.3), int(rng.integers(2**31)))
        fan = (abs(np.arctan2(x - 128, z + 90)) < 0.5) & (np.hypot(x - 128, z + 90) < 345) | (index % 3 > 0)
        yield seg.Example(f"simulated {index}", picture * fan, mask & fan, group=index, maker="simulation")


def bladder():
    credit = "an unknown labeller, for a public set of bladder pictures (CC BY 4.0)"
    real = seg.gather(DATA / "bladder/images", table=DATA / "bladder/index.csv", labelled_by=credit)
    rows = csv.DictReader((DATA / "bladder/index.csv").read_text().splitlines())
    sources = {Path(row["image"]).stem: row["source"] for row in rows}
    real = [replace(example, kind=sources[example.name]) for example in real]
    made, settings, scores = list(simulated(100)), seg.Settings(side=128, steps=300), []

    def model_of(name, some):
        """One clip is four fifths of the set, so each source is drawn from about equally."""
        by_source = [[one for one in some if one.kind == kind] for kind in sorted({one.kind for one in some})]
        even = [
            own[index * len(own) // count]
            for own in by_source
            for count in [40 if len(own) > 40 else 24]
            for index in range(count)
        ]
        examples = joined([even, made])
        return small(trained(name, examples, settings, start=WORK / "exact/breast"), examples)

    model = model_of("bladder", real)
    model = replace(model, card=model.card | {"training": model.card["training"] | describe(joined([real, made]))})
    model.save(WORK / "bladder")
    for fold, names in enumerate(BLADDER_FOLDS):
        held_out = [example for example in real if example.kind.startswith(names)]
        scores += examine(model_of(f"bladder-{fold}", [one for one in real if one not in held_out]), held_out, 1)
    dice = {source: figures["dice"] for source, figures in seg.summarise(scores).items() if source != "all"}
    ship(
        "bladder",
        model,
        data="Very little: 200 pictures that are only 67 frames from 8 sources, 158 of them from one clip, and 100 "
        "simulated ones. It supports no clinical claim. The start is the breast model.",
        scores={
            "method": "Four other models, each trained without some sources.",
            "dice_by_held_out_source": dice,
            "mean": float(np.mean(list(dice.values()))),
        },
    )


def head():
    table = DATA / "hc18/pixel_size_and_HC.csv"
    examples, test = seg.divide(seg.gather(DATA / "hc18/training_set", table=table))
    model = small(
        trained("head", examples, seg.Settings(steps=700, variation=0.5), start=WORK / "exact/breast"), examples
    )
    truth = {
        Path(row["filename"]).stem: float(row["head_circumference_mm"])
        for row in csv.DictReader(table.read_text().splitlines())
    }
    errors = np.array(
        [1e3 * seg.measure(model(one.picture), one.pixel_m).circumference - truth[one.name] for one in test]
    )
    print(f"head: {len(test)} pictures, mean absolute error {abs(errors).mean():.2f} mm, bias {errors.mean():+.2f} mm")
    print(seg.summarise(examine(model, test, 1)))


if __name__ == "__main__":
    for name in sys.argv[3:]:
        {"breast": breast, "bladder": bladder, "head": head}[name]()
