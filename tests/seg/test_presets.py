import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import result
from PIL import Image, ImageDraw

from sigvox import seg
from sigvox.core import presets
from sigvox.seg.simulation import Organ


@pytest.mark.parametrize("name", ["breast", "bladder"])
def test_a_preset_is_small_and_says_where_it_is_from(name):
    assert sum(file.stat().st_size for file in presets.shipped(name).iterdir()) < 2.5e6
    card = seg.Segmenter.load(name).card
    assert card["quantisation"]["bits"] == 4
    assert card["training"]["labels"]


def test_the_breast_preset_on_the_test_split(outlined, run):
    busi = outlined / "busi"
    classes = result(run, f"seg evaluate {busi}/Dataset_BUSI_with_GT --model breast --table {busi}/split.csv")[
        "classes"
    ]
    assert [classes[name]["frames"] for name in ("benign", "malignant", "normal")] == [86, 37, 33]
    assert classes["all"]["dice"] >= 0.77
    assert classes["normal"]["false_alarms"] <= 0.15
    assert classes["all"]["dice"] == pytest.approx(
        seg.Segmenter.load("breast").card["scores"]["all"]["dice"], abs=0.005
    )


def test_a_screenshot_gives_the_same_outline_and_no_name(outlined, run):
    source = next(path for path in sorted((outlined / "busi_originals/benign").iterdir()) if "mask" not in path.name)
    scan, screen = Image.open(source), Image.new("RGB", (1024, 768), (20, 20, 30))
    screen.paste(scan, (200, 120))
    ImageDraw.Draw(screen).text((10, 10), "PATIENT NAME 0123456789", "white", font_size=22)
    Path("in").mkdir()
    scan.save("in/plain.png")
    screen.save("in/=screen é.jpg", quality=90)
    Path("in/broken.png").write_bytes(b"\x89PNG not really")
    code, _, err = run("seg predict in --model breast -o in/out --pixel-size 0.1")
    assert (code, "broken.png: cannot be read" in err) == (2, True)
    plain, framed = seg.load_mask("in/out/plain_mask.png"), seg.load_mask("in/out/=screen é_mask.png")
    assert framed.shape == (768, 1024)
    assert plain.any()
    assert seg.dice(framed[120 : 120 + scan.height, 200 : 200 + scan.width], plain) > 0.9
    assert np.asarray(Image.open("in/out/=screen é_overlay.jpg"))[:60].max() < 10
    Path("in/broken.png").unlink()
    assert run("seg predict in --model breast -o in/out --pixel-size 0.1")[0] == 0
    rows = list(csv.DictReader(Path("in/out/measurements.csv").read_text().splitlines()))
    assert [row["name"] for row in rows] == ["'=screen é", "plain"]
    assert (float(rows[1]["area"]), rows[1]["unit"]) == (pytest.approx(plain.sum() / 100, abs=0.01), "mm")


def test_true_masks_are_never_overwritten(outlined, run):
    shutil.copytree(outlined / "busi_originals/benign", "scans", copy_function=shutil.copyfile)
    assert "could be overwritten" in run("seg predict scans --model breast -o scans")[2]
    assert "is not a model" in run("seg predict scans --model brest -o out")[2]


def test_a_clip_without_calibration_is_measured_in_pixels(outlined, run):
    clip = next((outlined / "dicom").glob("examples_ybr_color*"))
    frames = result(run, f"seg predict {clip} --model bladder -o out")["frames"]
    assert (len(frames), {frame["unit"] for frame in frames}) == (30, {"px"})
    assert "needs a pixel size" in run(f"seg volume {clip} --model bladder --step 2")[2]


def test_two_panes_are_two_views(outlined, tmp_path):
    path = next((outlined / "dicom").glob("gdcm-US-ALOKA-16*"))
    clip = seg.load(path)
    mask, (z, x) = np.zeros(clip.frames.shape[1:], bool), np.indices(clip.frames.shape[1:])
    for rows, columns in clip.panes:
        mask |= np.hypot(z - (rows.start + rows.stop) / 2, x - (columns.start + columns.stop) / 2) < 60
    Image.fromarray(mask).save(tmp_path / f"{path.stem}_mask.png")
    assert seg.volume_of([path], tmp_path).volume_m3 == pytest.approx(
        4 / 3 * np.pi * (60 * clip.pixel_m[0]) ** 3, rel=0.03
    )


@pytest.mark.parametrize("seed", range(3))
def test_volumes_of_simulated_bladders_from_their_pictures(seed, run):
    organ = Organ.bladder(np.random.default_rng(seed))
    Path("sweep").mkdir()
    for index, y in enumerate(np.arange(-13, 14) * 4e-3):
        Image.fromarray(organ.picture((0, y, -0.05), 0, (200, 256), 5e-4, seed=index * 999)[0]).save(
            f"sweep/{index}.png"
        )
    found = result(run, "seg volume sweep --model bladder --step 4 --pixel-size 0.5")
    assert found["volume_m3"] == pytest.approx(organ.volume_m3, rel=0.1)


def test_an_ellipsoids_volume():
    assert Organ((0.03, 0.04, 0.02)).volume_m3 == pytest.approx(4 / 3 * np.pi * 24e-6, rel=0.01)


def test_the_demo(run):
    assert run("demo seg -o demo")[0] == 0
    assert "Two views at right angles" in Path("demo/report.html").read_text()


def test_predictions_are_kept_apart_from_peoples_masks(outlined, run):
    Path("in").mkdir()
    scan = Image.open(outlined / "busi_originals/benign/benign (1).png")
    scan.save("in/a.png")
    scan.save("b.png")
    scan.convert("P").save("dithered.png")
    assert [run(f"seg predict {source} --model breast -o in/masks")[0] for source in ("in", "b.png", "in")] == [0] * 3
    assert [line[0] for line in Path("in/masks/measurements.csv").read_text().splitlines()[1:]] == ["b", "a"]
    assert "has no mask" in run("seg evaluate in --model breast")[2]
    Image.fromarray(edited := ~seg.load_mask("in/masks/a_mask.png")).save("in/masks/a_mask.png")
    assert "is kept" in run("seg predict in --model breast -o in/masks")[2]
    assert (seg.load_mask("in/masks/a_mask.png") == edited).all()
    assert "--keep-surround" in run("seg predict dithered.png --model breast -o out")[2]


def test_each_pane_is_measured_alone(outlined, run):
    path = next((outlined / "dicom").glob("gdcm-US-ALOKA-16*"))
    assert [frame["name"][-6:] for frame in result(run, f"seg predict {path} --model bladder -o out")["frames"]] == [
        "pane 1",
        "pane 2",
    ]
    assert result(run, f"batch {path} -o many -- seg volume --model bladder")["files"][0]["figures"]["volume_m3"] > 0


def test_a_sweep_with_a_gap_is_refused():
    masks = [np.arange(400).reshape(20, 20) < area for area in (0, 90, 300, 0, 310, 80, 0)]
    with pytest.raises(ValueError, match="frame 3 of the sweep is empty"):
        seg.sweep_volume(masks, 1e-3, step_m=1e-3)
