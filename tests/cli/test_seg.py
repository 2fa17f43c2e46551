import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import result
from PIL import Image

from sigvox import seg
from sigvox.seg.segmenter import fingerprint

Z, X = np.ogrid[-60:60, -80:80]


def scan(name, mask):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full(mask.shape, 90, np.uint8)).save(f"{name}.png")
    Image.fromarray(mask).save(f"{name}_mask.png")


def test_the_volume_of_an_ellipsoid(run):
    scan("across", np.hypot(Z / 40, X / 60) < 1)
    scan("along", np.hypot(Z / 40, X / 50) < 1)
    for index, y in enumerate(range(-56, 57, 8)):
        scan(f"sweep/{index}", np.hypot(np.hypot(Z / 40, X / 60), y / 50) < 1)
    for line in ("across.png along.png", "sweep --step 4"):
        found = result(run, f"seg volume {line} --pixel-size 0.5")
        assert found["volume_m3"] == pytest.approx(4 / 3 * np.pi * 0.02 * 0.03 * 0.025, rel=0.02)
    for line, cause in (
        ("across.png along.png", "across.png: a volume needs a pixel size"),
        ("across.png --pixel-size 0.5", "needs two views"),
        ("across.png across.png --pixel-size 0.5", "given twice"),
        ("sweep --step 0.004 --pixel-size 0.5", "check its unit"),
        ("sweep --angle 20 --pixel-size 0.5", "280 degrees"),
        ("sweep --step 4 --pixel-size 1,5", "decimal point"),
        ("sweep --step 4 --pixel-size 0.0005", "takes millimetres"),
    ):
        code, _, err = run(f"seg volume {line}")
        assert code == 2 and cause in err


def test_evaluation_by_class(run):
    disc, nothing = np.hypot(Z, X) < 30, np.zeros((120, 160), bool)
    cases = {"lesion/a": (disc, disc), "lesion/b": (disc, nothing), "normal/c": (nothing, disc)}
    for name, (truth, drawn) in (cases | {f"normal/{n}": (nothing, nothing) for n in "def"}).items():
        scan(f"data/{name}", truth)
        scan(f"drawn/{Path(name).name}", drawn)
    classes = result(run, "seg evaluate data --predicted drawn")["classes"]
    assert [(row["dice"], row["false_alarms"], row["misses"]) for row in classes.values()] == [
        (0.5, None, 0.5),
        (0.75, 0.25, None),
        (pytest.approx(4 / 6), 0.25, 0.5),
    ]
    assert (classes["lesion"]["dice_interval"], classes["all"]["distance_unit"]) == ([0, 1], "px")
    assert "false alarms 25%" in run("seg evaluate data --predicted drawn --pixel-size 0.2")[1]
    Path("data/normal/c_mask.png").unlink()
    assert "has no mask for 'c'" in run("seg evaluate data --predicted drawn")[2]


def test_the_bladder_sets_polygons_are_its_masks(run, outlined):
    folder = outlined / "bladder"
    found = result(run, f"seg evaluate {folder}/images --predicted {folder}/_annotations.coco.json")
    assert found["classes"]["all"]["frames"] == 200 and found["classes"]["all"]["dice"] > 0.97


def test_a_dicom_is_drafted_by_the_default_model(run, outlined):
    assert result(run, f"seg draft {outlined}/dicom/gdcm-US-ALOKA-16.dcm -o out")["open"] == 1
    picture, mask = (np.asarray(Image.open(f"out/gdcm-US-ALOKA-16{end}.png")) for end in ("", "_mask"))
    assert (
        mask.shape == (480, 640) and (mask > 0).sum() > 5000 and picture[mask > 0].mean() < 15 and not mask[240:].any()
    )


def test_another_scan_of_the_same_name_does_not_replace_a_prediction(run, outlined):
    for folder, name in (("one", "OBXXXX1A_rle"), ("two", "US1_J2KI")):
        Path(folder).mkdir()
        shutil.copy(outlined / f"dicom/{name}.dcm", f"{folder}/IM1.dcm")
    assert [run("seg predict one/IM1.dcm --model bladder -o out")[0] for _ in range(2)] == [0, 0]
    assert "another scan of this name" in run("seg predict two/IM1.dcm --model bladder -o out")[2]
    assert "as it has no calibration" in run("seg predict two/IM1.dcm --model bladder -o other")[2]
    assert result(run, "info one/IM1.dcm")["pixel_m"] == pytest.approx([2.623e-4] * 2, rel=1e-3)


def test_pictures_that_a_model_was_trained_on_are_told_apart(outlined, tmp_path):
    for path in sorted((outlined / "busi_originals").rglob("*.png")):
        shutil.copy(path, tmp_path)
    examples, model = seg.gather(tmp_path), seg.Segmenter.load("breast")
    model = replace(model, card={"fingerprints": " ".join(fingerprint(one.picture) for one in examples[:2])})
    rows = seg.summarise(scores := seg.evaluate(tmp_path, model, threads=3))
    assert repr(scores) == repr(seg.evaluate(tmp_path, model, threads=1))
    assert (rows["all"]["trained_on"], rows["unseen"]["frames"]) == (2, len(examples) - 2)
