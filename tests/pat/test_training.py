import json

import numpy as np
import pytest

from sigvox import SigvoxError, pat
from sigvox.core import presets
from sigvox.learn import loop
from sigvox.pat.training import lessons


class Killed(Exception):
    pass


@pytest.fixture(scope="module")
def mine(scanner):
    model = scanner(8, 22)
    return (
        pat.simulate(model, np.ones((22, 22))),
        model.grid,
        [pat.phantom("rectangles", 32, n)[5:27, 5:27] for n in range(40)],
    )


def test_a_unet_learns_and_resumes_as_if_never_killed(mine, tmp_path, monkeypatch):
    *scan, images = mine
    settings, shares = {"network": "unet", "images": images, "steps": 60, "threads": 1}, []
    whole = pat.train(tmp_path / "whole", *scan, **settings)
    assert whole.card["scores"]["this network psnr_db"] > whole.card["scores"]["time-reversal psnr_db"] + 3

    def kill(share):
        shares.append(share)
        if len(shares) == 25:
            raise Killed

    monkeypatch.setattr(loop, "_CHECKPOINT_EVERY_S", 0)
    with pytest.raises(Killed):
        pat.train(tmp_path / "cut", *scan, **settings, progress=kill)
    with pytest.raises(SigvoxError, match="other data or settings"):
        pat.train(tmp_path / "cut", *scan, **settings | {"images": images[1:]})
    pat.train(tmp_path / "cut", *scan, **settings)
    resumed = pat.UNet.load(tmp_path / "cut")
    assert all(np.allclose(values, resumed.weights[name], atol=1e-5) for name, values in whole.weights.items())
    with pytest.raises(SigvoxError, match="holds the network 'unet'"):
        pat.Unrolled.load(tmp_path / "cut")


def test_the_preset_gains_from_a_users_images(mine, tmp_path):
    *scan, images = mine
    scores = pat.train(tmp_path, *scan, images=images, steps=30, threads=1).card["scores"]
    assert scores["this network psnr_db"] > scores["shipped preset psnr_db"] + 0.3
    assert b".py" not in (tmp_path / "model.onnx").read_bytes()
    assert "Held-out examples" in (tmp_path / "report.html").read_text()


def test_copies_of_an_image_stay_on_one_side():
    images = [np.eye(4) * 2, np.eye(4), np.ones((5, 4)), np.zeros((4, 4))]
    assert sorted(map(len, lessons.split(images, 0))) == [1, 1]
    with pytest.raises(SigvoxError, match="two different images"):
        lessons.split(images[:2], 0)


@pytest.mark.parametrize("seed", range(6))
def test_lessons_are_seeded_and_their_model_nearly_explains_them(seed):
    (model, traces, truth), again = (lessons.any_scanner(np.random.default_rng(seed)) for _ in range(2))
    assert np.array_equal(traces, again[1]) and truth.min() >= 0
    assert np.corrcoef(model(truth).ravel(), traces.ravel())[0, 1] > 0.4


@pytest.mark.parametrize(("name", "cause"), [("model.onnx", "checksum"), ("card.json", "damaged")])
def test_a_damaged_preset_is_named(tmp_path, name, cause):
    for source in presets.shipped("unrolled").iterdir():
        (tmp_path / source.name).write_bytes(source.read_bytes())
    card = json.loads((tmp_path / "card.json").read_text())
    (tmp_path / name).write_text(json.dumps(card | {"architecture": {}}))
    with pytest.raises(SigvoxError, match=cause):
        pat.Unrolled.load(tmp_path)
