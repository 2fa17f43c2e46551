"""The examples, and the Python in the docs, run as written."""

import re
import runpy
from pathlib import Path

import pytest

from sigvox import us

ROOT = Path(__file__).parents[1]


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_gradient_descent_finds_the_sound_speed():
    assert example("fit_sound_speed")["speed"].item() == pytest.approx(1480, abs=5)


def test_the_notebook(scans, described, tmp_path, capsys):
    example("able_notebook")["main"](scans / "picmus/picmus3_iq.uff", described("eth_muscle"), tmp_path, 60)
    printed = capsys.readouterr().out
    trained, _ = map(float, re.findall(r"([\d.]+)x closer", printed))
    assert "100,928 parameters" in printed
    assert trained > 1.5


def test_the_mri_docs_python():
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/mri.md").read_text(), re.S)[1], names)
    assert names["result"].image.shape == (96, 80)


def test_the_photoacoustic_docs_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/photoacoustics.md").read_text(), re.S)[1], names)
    assert names["recording"].sound_speed_m_s == pytest.approx(1500, abs=2)
    assert names["image"].values.shape == (1, 64, 64)


def test_the_presets_training_scans_are_seeded():
    first, second = (example("able_preset")["scan"](5) for _ in range(2))
    assert (first.samples == second.samples).all()


@pytest.mark.parametrize("page", ["README.md", "docs/ultrasound.md", "docs/able.md"])
def test_the_docs_python(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    probe = us.Probe.linear(64, 0.3e-3)
    phantom = us.Phantom.named("cysts", (-0.01, 0.01), (0.01, 0.04), 1e-3)
    us.save(
        us.simulate(phantom, probe, us.sequence("plane", probe, 3), center_hz=5e6, frames=4, prf_hz=9e3), "scan.uff"
    )
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S):
        exec(block, names)
    assert abs(names["image"].values).max() > 0
