import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image

from sigvox import SigvoxError, seg
from sigvox.seg import rounding, splits
from sigvox.seg.simulation import Organ
from sigvox.seg.training import lesson, variation
from sigvox.seg.training.networks import Network
from sigvox.seg.training.run import examine
from sigvox.seg.training.settings import ARCHITECTURES

QUICK = seg.Settings(side=64, steps=60, batch=8, learning_rate=4e-3, variation=0.3)


def cuts(count, seed):
    """Every fourth misses the bladder."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        probe = rng.uniform(-0.02, 0.02), 0.1 * (index % 4 == 3), -rng.uniform(0.04, 0.07)
        picture, mask = Organ.bladder(rng).picture(probe, 0, (96, 112), 1.2e-3, seed=int(rng.integers(2**31)))
        yield seg.Example(f"p{index}", picture, mask, group=index)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Killed part of the way, and then resumed."""
    folder, calls = tmp_path_factory.mktemp("trained"), []

    def progress(share):
        calls.append(share)
        if len(calls) == 4:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("sigvox.learn.loop._CHECKPOINT_EVERY_S", 0)
        seg.train(list(cuts(40, 0)), folder, QUICK, progress=progress)
    with pytest.raises(SigvoxError, match="other data or settings"):
        seg.train(list(cuts(40, 1)), folder, QUICK)
    seg.train(list(cuts(40, 0)), folder, QUICK, held_out=list(cuts(24, 2)), progress=calls.append)
    assert calls[4] == 3 / QUICK.steps
    return folder


def test_it_learns_to_outline_and_to_draw_nothing(trained):
    scores = seg.Segmenter.load(trained).card["scores"]["all"]
    assert scores["dice"] > 0.85
    assert scores["false_alarms"] == 0
    assert sorted(path.name for path in trained.iterdir()) == [
        "card.json",
        "model.onnx",
        "report.html",
        "weights.safetensors",
    ]
    with pytest.raises(SigvoxError, match="finished preset"):
        seg.train(list(cuts(8, 0)), trained, QUICK)


def test_what_the_start_has_seen_is_not_scored(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("sigvox.learn.export.to_onnx", lambda *_: b"")
    monkeypatch.setattr("sigvox.seg.graph.wrapped", lambda *_: seg.Segmenter.load(trained).graph)
    held_out = [*cuts(3, 0), replace(next(cuts(1, 9)), group=99)]
    model = seg.train(list(cuts(4, 4)), tmp_path, replace(QUICK, steps=1), held_out=held_out, start=trained)
    assert model.card["scores"]["all"]["frames"] == 1


def test_the_graph_is_the_network_after_its_preprocessing(trained):
    model, example = seg.Segmenter.load(trained), next(cuts(1, 5))
    network = Network("small").eval()
    network.load_state_dict(
        {key: torch.tensor(model.weights[key]).view_as(old) for key, old in network.state_dict().items()}
    )
    square = torch.tensor(example.square(64)[None, :1]) / 255
    with torch.no_grad():
        logits = network(square)[0] + network(square.flip(-1))[0].flip(-1)
    expected = torch.nn.functional.interpolate(logits, example.mask.shape, mode="bilinear")[0, 0] > 0
    assert seg.dice(model(example.picture), expected.numpy()) > 0.99
    margins = (31, 7), (0, 50)
    assert (model(np.pad(example.picture, margins)) == np.pad(model(example.picture), margins)).all()
    assert not model(np.zeros((20, 300), np.uint8)).any()


def test_calibrated_rounding_keeps_what_nearest_loses(trained):
    exact, test, pictures = seg.Segmenter.load(trained), list(cuts(24, 2)), [one.picture for one in cuts(40, 0)]
    small = {method: seg.quantize(exact, pictures, method=method) for method in ("calibrated", "nearest")}
    dice = {name: np.mean([score.dice for score in examine(model, test)]) for name, model in small.items()}
    assert dice["calibrated"] > max(exact.card["scores"]["all"]["dice"] - 0.02, dice["nearest"])
    graph = onnx.load_from_string(small["calibrated"].graph).graph
    assert {t.data_type for t in graph.initializer if np.prod(t.dims) > 2000} == {onnx.TensorProto.INT4}
    assert "scores" not in small["calibrated"].card
    with pytest.raises(SigvoxError, match="quantised already"):
        seg.quantize(small["nearest"], method="nearest")


def test_quantize_export_and_predict_from_the_command_line(trained, run, tmp_path):
    (tmp_path / "scans").mkdir()
    for example in cuts(12, 3):
        Image.fromarray(example.picture).save(f"scans/{example.name}.png")
    assert "--calibration" in run(f"seg quantize {trained} -o small")[2]
    assert (
        json.loads(run(f"seg quantize {trained} -o small --bits 8 --calibration scans --json")[1])["agreement"] > 0.99
    )
    assert run("seg predict scans --model small -o out")[0] == 0
    for options, least in (("", 0.99), ("--int8 scans", 0.93)):
        assert run(f"seg export small -o model.onnx {options}")[0] == 0
        session = onnxruntime.InferenceSession("model.onnx")
        mask = session.run(["mask"], {"image": np.asarray(Image.open("scans/p0.png"))})[0]
        assert seg.dice(mask, seg.load_mask("out/p0_mask.png")) > least
    assert "never overwritten" in run("seg export small -o small/model.onnx")[2]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("groups", "outputs", "inputs"), [(1, 12, 150), (6, 1, 9)])
def test_rounding_lowers_the_layers_error(seed, groups, outputs, inputs):
    rng = np.random.default_rng(seed)
    weights = rng.standard_normal((groups, outputs, inputs), np.float32)
    given = np.cumsum(rng.standard_normal((groups, inputs, 900), np.float32), 1)

    def error(levels, steps):
        assert set(np.unique(levels)) <= set(range(-8, 8))
        return ((weights - levels * steps) @ given).std()

    assert error(*rounding.calibrated(weights, 4, given, given)) < 0.7 * error(*rounding.nearest(weights, 4))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_weight_of_every_network_learns_from_an_empty_picture(architecture):
    network, squares = Network(architecture), np.array([one.square(80) for one in cuts(4, 0) if not one.mask.any()])
    lesson.Lesson(network, squares, replace(QUICK, batch=2)).loss(0).backward()
    assert all(part.grad is not None for part in network.parameters())
    assert network.presence.bias.grad > 0


def test_variation_moves_picture_and_mask_together():
    squares = np.array([one.square(128) for one in cuts(12, 0)])
    pictures, masks = variation.varied(squares, 96, 60, 1.0, np.random.default_rng(0)).unbind(1)
    contrasts = [
        picture[mask > 0.9].median() / picture[mask == 0].mean()
        for picture, mask in zip(pictures, masks, strict=True)
        if mask.sum() > 100
    ]
    assert 25 < len(contrasts) < 55
    assert max(contrasts) < 0.9


def test_only_accepted_drafts_are_trained_on(drafts):
    with pytest.raises(SigvoxError, match="no draft is accepted"):
        seg.gather(drafts.folder)
    drafts.decide("a", "accept", reviewer="a script")
    drafts.decide("c", "reject")
    (example,) = seg.gather(drafts.folder)
    assert example.name == "a"
    assert example.maker.startswith("model-labelled by samus")
    assert example.maker.endswith("accepted by a script")


def test_names_outside_the_scan_do_not_reach_a_training_set(screenshot, tmp_path):
    picture, mask = screenshot()
    Image.fromarray(picture).save(tmp_path / "a.png")
    Image.fromarray(mask).save(tmp_path / "a_mask.png")
    assert picture[:22].any()
    assert not seg.gather(tmp_path)[0].picture[:22].any()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["p1_0", "p1_1", "p12_0"], [0, 0, 1]),
        (["010_HC", "010_2HC", "011_HC"], [0, 0, 1]),
        (["benign (1)", "benign (2)", "normal (1)"], [0, 1, 2]),
        (["2024/case3/a", "2024/case3/b", "2024/case4/a"], [0, 0, 1]),
    ],
)
def test_names_suggest_patients(names, expected):
    assert splits.groups([[family] for family in splits.families(names)]).tolist() == expected


@pytest.mark.parametrize("seed", range(10))
def test_folds_keep_groups_whole_and_even(seed):
    members = np.random.default_rng(seed).integers(30, size=200)
    folds = splits.folds(members, 5, seed)
    assert all(len(set(folds[members == group])) == 1 for group in set(members))
    assert np.ptp(np.bincount(folds)) <= 6


def test_a_copy_of_a_test_picture_is_not_trained_on(outlined, tmp_path):
    folder = outlined / "busi/Dataset_BUSI_with_GT/benign"
    for name, number in (("a", 3), ("b", 3), ("c", 9)):
        Image.open(folder / f"benign ({number}).jpg").save(tmp_path / f"{name}.jpg", quality=60 + ord(name) % 9 * 3)
        shutil.copy(folder / f"benign ({number})_mask.png", tmp_path / f"{name}_mask.png")
    (table := tmp_path / "split.csv").write_text("\ufeffName,Split\r\na.jpg, Test\r\nb,train\r\nc,train\r\n\r\n")
    assert [[one.name for one in part] for part in seg.divide(seg.gather(tmp_path, table=table))] == [["c"], ["a"]]
    for text, cause in (
        ("My scans\nname,split\na,test", "first row"),
        ("name,pixel_mm_x\na,n/a", "pixel size 'n/a'"),
        ("name,split\na,test", "no row for 'b'"),
        ("name,split\na,0", "train or test"),
    ):
        table.write_text(text)
        with pytest.raises(SigvoxError, match=cause):
            seg.gather(tmp_path, table=table)


def test_the_study(tmp_path, monkeypatch, trained):
    """Training is tested above, so each of the study's runs gets that model."""
    from sigvox.seg.study import run as study

    seen = []

    def train(examples, folder, settings, held_out=(), **options):
        seen.append((folder.name, {example.name for example in examples}, options.get("start")))
        shutil.copytree(trained, folder)
        return seg.Segmenter.load(folder)

    monkeypatch.setattr(study, "train", train)
    monkeypatch.setattr(
        study, "quantize", lambda model, pictures, bits, method: seg.quantize(model, bits=bits, method="nearest")
    )
    examples, design = list(cuts(30, 7)), study.Design(("resnet18",), 2, 64)
    others = {"breast": [replace(one, name="other") for one in cuts(10, 8)]}
    results = study.run_study(examples, tmp_path, design, **others)
    test = {example.name for example in seg.divide(examples)[1]}
    assert len(seen) == 6
    assert not any(names & test for _, names, _ in seen)
    assert not seen[1][1] & seen[2][1]
    assert [start for name, _, start in seen if "ultrasound" in name] == [tmp_path / "models/resnet18"] * 2
    assert [verdict["holds"] for verdict in results["verdicts"][2:]] == [False, False]
    assert results["table"][0]["32"] > 85
    assert (study.run_study(examples, tmp_path, design, **others), len(seen)) == (results, 6)
    with pytest.raises(SigvoxError, match="include the study's test pictures"):
        study.run_study(examples, tmp_path / "leak", design, pretraining=examples)


@pytest.mark.parametrize(
    "text",
    [
        "Name,Split,Pixel mm X\na,test,0.25",
        "name;split;pixel_mm_x\na;test;0,25",
        "name\tsplit\tpixel-mm-x\na\ttest\t.25",
    ],
)
def test_a_table_as_spreadsheets_save_it(text, tmp_path):
    (path := tmp_path / "table.csv").write_text(text)
    assert splits.Table(path).row("a", tmp_path / "a.png") == splits.Row(None, True, (2.5e-4, 2.5e-4))
