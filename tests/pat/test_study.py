import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from helpers import error

from sigvox import SigvoxError, pat
from sigvox.pat.study import measures, networks
from sigvox.pat.study.cells import Bench, Cell, Images, lines
from sigvox.pat.study.exact import Exact
from sigvox.pat.study.protocol import SHIPPED
from sigvox.pat.waves import published

TINY = {"side": 16, "sensors": [6], "networks": 2, "steps": 3, "unet_steps": 3, "test_images": 5, "sweep_images": 3}
TINY |= {"factorial_images": 3, "cores_px": [0, 1, 4], "edges_px": [0, 1], "noise_levels": [0, 0.2]}
TINY |= {"shift_noise_levels": [0.2], "vessel_sigmas_px": [1, 3], "disc_blurs_px": [0, 1, 3], "speeds_m_s": [1530]}


def test_the_protocol_has_the_published_sizes():
    protocol = pat.Protocol.load()
    assert (protocol.design.networks, protocol.design.test_images, len(lines(protocol.design))) == (5, 400, 48)
    assert sum(part.numel() for part in networks.Unrolled(protocol.design).parameters()) == 28_365
    assert set(protocol.hypotheses) == set(measures.MEASURES)


def test_the_classical_figures_are_the_published_ones(tmp_path):
    bench = Bench(pat.Protocol.load(test_images=150).design, 0, tmp_path)
    figures = {("blobs", "time-reversal"): 26.3, ("blobs", "tikhonov"): 33.5, ("discs", "tikhonov"): 23.6}
    for (family, method), figure in (figures | {("vessels", "tikhonov"): 28.8}).items():
        bench.score(cell := Cell(Images(family), 16, 0.2), {method})
        assert bench.scores(cell, method).mean() == pytest.approx(figure, abs=1)
    assert bench.weight(16, 0.2) == 0.01


def test_noise_drawn_in_the_eigenvectors_is_white_noise_in_the_traces():
    exact, model, rng = Exact(6, 16), pat.WaveModel.on(published.geometry(6, side=16)), np.random.default_rng(0)
    drawn = exact.image(exact.noise(np.ones(3000), rng)) * exact.norm
    assert error(drawn.var(0), model.adjoint(rng.standard_normal((3000, *model.traces_shape))).var(0)) < 0.06
    images = rng.random((2, 16, 16))
    clean, rms = exact.measure(images)
    assert error(exact.image(clean) * exact.norm, model.normal(images)) < 1e-4
    assert error(rms, np.sqrt(np.mean(model(images) ** 2, (1, 2)))) < 1e-4


def test_a_killed_study_resumes_and_reports_verdicts_as_they_come(tmp_path):
    protocol, shares = pat.Protocol.load(**TINY), []
    with ThreadPoolExecutor(2) as pool:
        whole = pat.run_study(tmp_path / "whole", protocol, executor=pool, threads=1)

    def kill(share):
        shares.append(share)
        if len(shares) == 20:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pat.run_study(tmp_path / "cut", protocol, threads=1, progress=kill)
    done = {path: path.stat().st_mtime_ns for path in (tmp_path / "cut").rglob("*.*")}
    with pytest.raises(SigvoxError, match="stays fixed"):
        pat.run_study(tmp_path / "cut", replace(protocol, text=protocol.text.replace("at_least = 3", "at_least = 0")))
    resumed = pat.run_study(tmp_path / "cut", protocol, threads=1)
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in done.items())
    assert [row["value"] for row in resumed["verdicts"]] == pytest.approx(
        [row["value"] for row in whole["verdicts"]], abs=1e-3
    )

    holds = {
        row["hypothesis"]: row["holds"] for row in json.loads((tmp_path / "cut/results.json").read_text())["verdicts"]
    }
    assert (holds["tikhonov_lead"], holds["mixed_on_sharp"], holds["thin_line"]) == (True, False, None)
    page = (tmp_path / "cut/report.html").read_text()
    assert "networks is 2, not 5" in page and "FAILS" in page


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version = 1", "version = 2", "upgrade sigvox"),
        ("networks = 5", "networks = 2.5", "networks must be a whole number"),
        ("sensors = [16, 64]", "sensors = 16", "a list"),
        ("main_noise = 0.2", "main_noise = 0.3", "main_noise"),
        ("batch = 8", "bach = 8", "bach"),
        ("[hypotheses.blur_dip]", "[hypotheses.dip]", "does not measure 'dip'"),
    ],
)
def test_a_faulty_protocol_is_named_before_any_work(tmp_path, old, new, cause):
    (tmp_path / "mine.toml").write_text(SHIPPED.read_text().replace(old, new), "utf-8-sig")
    with pytest.raises(SigvoxError, match=cause):
        pat.run_study(tmp_path / "out", pat.Protocol.load(tmp_path / "mine.toml"))
    assert not (tmp_path / "out").exists()
