"""Makes the shipped rank model: python examples/rank_preset.py COLIN27_NIFTI SCRATCH_FOLDER PRESET_FOLDER."""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from sigvox import mri
from sigvox.core.progress import bar

SUBJECTS, SLICES = 320, 4
COILS = (2, 4, 4, 6, 6, 8, 8, 8, 8, 10, 16)


def main(anatomy_path, scratch, folder):
    anatomy = mri.Anatomy.load(anatomy_path)
    paths = [Path(scratch) / f"subject_{seed:03}.npz" for seed in range(SUBJECTS)]
    for seed, path in enumerate(paths):
        if not path.exists():
            coils = int(np.random.default_rng(seed).choice(COILS))
            mri.save_kspace(mri.simulate(anatomy, slices=SLICES, coils=coils, shape=(96, 84), seed=seed), path)
    methods = [mri.Sake()] * 5 + [mri.Loraks(), mri.Loraks(matrix="C")]
    command = "python examples/rank_preset.py COLIN27_NIFTI SCRATCH_FOLDER PRESET_FOLDER"
    with ProcessPoolExecutor() as pool, bar("Training") as progress:
        model = mri.train(
            paths, folder, methods=methods, slices=SLICES, executor=pool, command=command, progress=progress
        )
    source = "simulated from the Colin27 head (Holmes et al. 1998), in Biot-Savart arrays of 2 to 16 coils"
    replace(model, card=model.card | {"training": model.card["training"] | {"data": [source]}}).save(folder)
    print(model.card["scores"])


if __name__ == "__main__":
    main(*sys.argv[1:])
