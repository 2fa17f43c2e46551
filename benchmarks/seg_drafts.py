"""Both drafting recipes on the bladder set: python benchmarks/seg_drafts.py DATA_FOLDER."""

import csv
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from jobs import row

from sigvox import seg
from sigvox.seg.recipes import RECIPES

if __name__ == "__main__":
    folder, sam = Path(sys.argv[1], "seg/bladder"), seg.Sam.load()
    entries = list(csv.DictReader((folder / "index.csv").read_text().splitlines()))
    row("Recipe", "Dice, averaged by source", "Each source", "Processor seconds a picture")
    for name, recipe in RECIPES.items():
        scores, start = defaultdict(list), time.process_time()
        for entry in entries:
            mask = recipe(sam, seg.load(folder / "images" / entry["image"]).frames[0])
            scores[entry["source"]].append(seg.dice(mask, seg.load_mask(folder / "masks" / entry["mask"])))
        means, seconds = [np.mean(some) for some in scores.values()], (time.process_time() - start) / len(entries)
        row(name, f"{np.mean(means):.3f}", ", ".join(f"{mean:.2f}" for mean in means), f"{seconds:.1f}")
