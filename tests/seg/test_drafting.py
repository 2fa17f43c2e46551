import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image

from sigvox import SigvoxError, seg
from sigvox.seg import recipes
from sigvox.seg.sam import Prompt


@pytest.fixture(scope="module")
def sam():
    return seg.Sam.load()


def test_the_default_finds_bladders_that_the_centre_point_misses(outlined, sam):
    rows = {row["source"]: row for row in csv.DictReader((outlined / "bladder/index.csv").read_text().splitlines())}
    scores = []
    for source in ("Apache_C62_Bladder", "Bladder_Trans_Female_Video", "Bladder_gain30"):
        picture = seg.load(outlined / "bladder/images" / rows[source]["image"]).frames[0]
        truth = seg.load_mask(outlined / "bladder/masks" / rows[source]["mask"])
        scores.append([seg.dice(recipe(sam, picture), truth) for recipe in (recipes.cavity, recipes.published)])
    default, published = np.mean(scores, 0)
    assert default > 0.88 and default > published + 0.1


def test_clicks_and_boxes_land_on_a_picture_of_any_shape(screenshot, sam):
    picture, oval = (np.pad(part[22:], ((0, 0), (200, 0))) for part in screenshot())
    view = recipes.View(sam, picture)
    assert seg.dice(view.at_clicks([(360, 98, 1)]), oval) > 0.9
    assert seg.dice(view.whole(view.ask(Prompt(box=(0.33, 0.3, 0.67, 0.58)))[0]), oval) > 0.9


def test_a_first_sam_loads_from_a_folder(screenshot, tmp_path):
    import transformers

    vision = {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "image_size": 64,
        "global_attn_indexes": [0],
    }
    config = transformers.SamConfig(vision_config=vision, prompt_encoder_config={"image_size": 64})
    transformers.SamModel(config).save_pretrained(tmp_path / "mine")
    (tmp_path / "mine/preprocessor_config.json").write_text('{"do_normalize": false}')
    model = seg.Sam.load(tmp_path / "mine")
    ask = model.look(screenshot()[0])
    assert model.name == "mine" and ask(Prompt([(0.5, 0.5, 1)], (0.2, 0.2, 0.8, 0.8))).shape == (3, 256, 256)
    (tmp_path / "mine/config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(SigvoxError, match="name a SAM"):
        seg.Sam.load(tmp_path / "mine")


def test_the_docs_python(drafts, tmp_path, monkeypatch, capsys):
    drafts.decide("c", "accept", reviewer="a script")
    monkeypatch.chdir(tmp_path)
    drafts.folder.rename("labels")
    Path("scans/a.png").rename("scan.png")
    exec(
        re.search(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/segmentation.md").read_text(), re.S)[1], {}
    )
    assert capsys.readouterr().out.endswith("c c samus.onnx, by the published recipe a script\n")


def test_otsu_parts_two_classes():
    values = np.random.default_rng(0).normal(np.repeat([0.2, 0.7], [900, 100]), 0.03)
    assert (values > recipes.otsu(values)).sum() == 100


def test_a_second_run_adds_only_what_is_new_and_names_faults(drafts, screenshot, samus, tmp_path):
    assert seg.dice(drafts.mask("a"), screenshot()[1]) > 0.95 and not drafts.picture("a")[:22].any()
    drafts.decide("a", "accept")
    (tmp_path / "scans/broken.png").write_bytes(b"no")
    Image.fromarray(screenshot(5)[0]).save(tmp_path / "scans/d.png")
    Image.fromarray(screenshot(6)[0]).save(tmp_path / "scans/c.png")
    with pytest.raises(SigvoxError, match=r"broken.png: cannot be read.*rest are done"):
        seg.draft(tmp_path / "scans", drafts.folder, model=samus)
    assert [label.name for label in drafts.accepted()] == ["a"] and list(drafts.current())[-3:] == ["c", "c-2", "d"]
    assert np.array_equal(drafts.picture("c")[60:180], screenshot(2)[0][60:180])
    for folder, cause in ((tmp_path / "scans/out", "among the scans"), (tmp_path, "holds other files")):
        with pytest.raises(SigvoxError, match=cause):
            seg.draft(tmp_path / "scans", folder, model=samus)


def test_folders_names_stay_out_and_a_growing_archive_repeats_nothing(screenshot, samus, tmp_path):
    for seed, patient in enumerate(("ROE", "DOE")):
        (tmp_path / "in" / patient).mkdir(parents=True)
        Image.fromarray(screenshot(seed)[0]).save(tmp_path / "in" / patient / "IM1.png")
        labels = seg.draft(tmp_path / "in", tmp_path / "out", model=samus)
    assert {name: label.group for name, label in labels.current().items()} == {"IM1": "IM1", "IM1-2": "IM1-2"}
    with pytest.raises(SigvoxError, match="another pixel size"):
        seg.draft(tmp_path / "in", tmp_path / "out", model=samus, pixel_m=2e-4)


def test_scores_use_reviewed_masks_and_never_take_drafts_for_the_truth(drafts, screenshot, tmp_path):
    with pytest.raises(SigvoxError, match="has no mask for 'a'"):
        seg.evaluate(tmp_path, drafts.folder)
    with pytest.raises(SigvoxError, match="against itself"):
        seg.evaluate(drafts.folder, drafts.folder)
    Image.fromarray(square := np.pad(np.ones((40, 40), bool), ((0, 200), (0, 280)))).save(tmp_path / "scans/a_mask.png")
    drafts.decide("a", "brush", square)
    assert seg.evaluate(tmp_path / "scans/a.png", drafts.folder)[0].dice == 1
    drafts.decide("a", "reject")
    with pytest.raises(SigvoxError, match="was rejected"):
        seg.evaluate(tmp_path / "scans/a.png", drafts.folder)


def test_no_identifier_reaches_the_drafts(outlined, samus, tmp_path):
    (tmp_path / "in").mkdir()
    for name, source in (("a", "OBXXXX1A_rle"), ("b", "OBXXXX1A_rle_2frame"), ("c", "gdcm-US-ALOKA-16")):
        shutil.copyfile(outlined / f"dicom/{source}.dcm", tmp_path / f"in/{name}.dcm")
    labels = seg.draft(tmp_path / "in", tmp_path / "out", model=samus, recipe="published")
    assert {name: label.group for name, label in labels.current().items()} == {
        "a": "a",
        "b_0000": "a",
        "b_0001": "a",
        "c": "c",
    }
    file, written = (
        pydicom.dcmread(tmp_path / "in/a.dcm"),
        b"".join(path.read_bytes() for path in labels.folder.iterdir()),
    )
    assert not any(str(tag).encode() in written for tag in (file.PatientID, file.StudyInstanceUID, file.StudyDate))
    assert not labels.picture("a")[:60].any() and labels["a"].pixel_m == pytest.approx((2.623e-4,) * 2, rel=1e-3)


def test_decisions_replay_and_survive_a_torn_line(drafts):
    draft, blank = drafts.mask("a"), np.zeros((240, 320), bool)
    drafts.decide("a", "accept", reviewer="a script")
    with (drafts.folder / "decisions.jsonl").open("a") as log:
        log.write('\n{"format_version": 1, "name": "c", "act')
    assert drafts.decide("a", "brush", blank).status == "open" and not drafts.accepted()
    again = seg.Labels(drafts.folder)
    assert not again.mask("a").any() and again.undo().reviewer == "a script"
    assert np.array_equal(drafts.mask("a"), draft) and drafts["a"].status == "accepted"
    for decision in (("a", "grade", 9), ("a", "brush", blank[:9]), ("../a", "accept")):
        with pytest.raises(SigvoxError):
            drafts.decide(*decision)
    with (drafts.folder / "decisions.jsonl").open("a") as log:
        log.write('\n{"format_version": 2}')
    with pytest.raises(SigvoxError, match="upgrade sigvox"):
        seg.Labels(drafts.folder)
