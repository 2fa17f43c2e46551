"""Training really learns, holds data out, and resumes."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import CENTER, WAVELENGTH

from sigvox import Grid, SigvoxError, us
from sigvox.cli.main import main
from sigvox.us.training.lessons import Source, Syllabus

GRID = Grid.cartesian((-0.004, 0.004), (0.004, 0.016), spacing_m=WAVELENGTH / 2)


def scan(seed, transmits=2):
    phantom = us.Phantom.named("cysts", (-0.005, 0.005), (0.003, 0.017), 1.5 * WAVELENGTH, seed=seed)
    probe = us.Probe.linear(32, 0.3e-3)
    return us.simulate(phantom, probe, us.sequence("plane", probe, transmits), center_hz=CENTER, snr_db=40)


def closeness(model, teacher, data):
    return us.closeness(*(us.beamform(data, GRID, method).values for method in (model, None, teacher)))


@pytest.mark.parametrize(
    ("teacher", "least"),
    [(us.CoherenceFactor(), 10), (us.DelayMultiplyAndSum(), 2), (us.MinimumVariance(subarray=8, loading=0.1), 15)],
)
def test_the_compact_network_learns_any_teacher(tmp_path, teacher, least):
    model = us.train(scan(0, 1), tmp_path, teacher=teacher, grid=GRID, steps=500)
    unseen = scan(1, 1)
    assert closeness(model, teacher, unseen) > max(least, 1.3 * closeness(us.Able.untrained(), teacher, unseen))
    assert model.card["scores"]["held_out_closeness"] > least
    assert {path.name for path in tmp_path.iterdir()} == {"card.json", "weights.safetensors", "report.html"}


def test_the_published_network_learns(tmp_path):
    data = scan(0)
    model = us.train(data, tmp_path, start="published", grid=GRID, steps=200)
    assert closeness(model, us.MinimumVariance(), data) > 2


def test_an_interrupted_run_ends_with_the_same_weights(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("sigvox.learn.loop._CHECKPOINT_EVERY_S", -1)
    data, options, shares = scan(0), {"grid": GRID, "steps": 30, "f_number": 1.5, "summed": False}, []

    def interrupt(share):
        shares.append(share)
        if len(shares) == 12:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        us.train(data, tmp_path / "cut", progress=interrupt, **options)
    with pytest.raises(SigvoxError, match="other data or settings"):
        us.train(scan(1), tmp_path / "cut", **options)
    with caplog.at_level("INFO", "sigvox"):
        resumed = us.train(data, tmp_path / "cut", **options)
    assert "Resuming at step 11" in caplog.text
    for ours, theirs in zip(
        resumed.parameters(), us.train(data, tmp_path / "whole", **options).parameters(), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


def syllabus(scans):
    sources = [Source.of(lambda data=data: data) for data in scans]
    return Syllabus(sources, us.Compact(), us.MinimumVariance(), lambda _: GRID, [1.5], [False], None, 0, None)


@pytest.mark.parametrize("count", [1, 5])
def test_no_held_out_example_is_trained_on(count):
    plan = syllabus([scan(seed, 1) for seed in range(count)])
    trained, held = (np.concatenate([x.targets for x in plan.draw(0, 10**6, side)]) for side in (False, True))
    assert len(trained) > 3 * len(held) > 300
    assert not np.intersect1d(trained, held).size


def test_the_pool_does_not_grow_with_the_scans():
    for scans in ([scan(0, 2)], [scan(0, 40)] * 20):
        assert 3000 < sum(len(lesson.targets) for lesson in syllabus(scans).draw(0, 6200)) <= 6200


def test_a_blank_scan(tmp_path):
    with pytest.raises(SigvoxError, match="blank"):
        us.train(replace(scan(0), samples=0 * scan(0).samples), tmp_path, grid=GRID)


def test_the_command_on_a_folder_from_a_preset(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for seed in range(5):
        us.save(scan(seed, 1), f"scans/{seed}.uff")
    (tmp_path / "scans/notes.txt").write_text("not a scan")
    assert main(["us", "train", "scans", "--from", "shipped", "--steps", "20", "-o", "mine", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["held_out_closeness"] > 8
    assert us.Able.load("mine").card["training"]["held_out"] == ["4.uff"]
    assert main(["us", "beamform", "scans/4.uff", "-m", "able", "--preset", "mine", "-o", "a.npz"]) == 0
    assert main(["us", "train", "scans", "--from", "mine", "-o", "./mine"]) == 2
