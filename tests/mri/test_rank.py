"""The rank model, its training, and the check that makes `auto` safe."""

from dataclasses import replace

import numpy as np
import pytest

from sigvox import SigvoxError, mri, us
from sigvox.mri.ard import Evidence
from sigvox.mri.scoring import Trial, one_slice


def trial(full, pattern="vd2d", **options):
    return Trial(mri.undersample(full, pattern), full, mri.Sake(), **options)


def test_the_shipped_model_follows_the_size_of_the_head():
    heads = [mri.simulate(coils=8, shape=(96, 84), size=size, snr=100, seed=10**7) for size in (0.5, 1.05)]
    estimates, best = np.array([(trial(full).rank("ard"), trial(full).best_rank(full)) for full in heads]).T
    assert best[1] > 1.3 * best[0]
    np.testing.assert_allclose(estimates, best, rtol=0.15)


@pytest.mark.parametrize("bias", [-1.0, 1.0])
def test_auto_survives_a_model_that_is_far_out(brains, bias):
    model = mri.RankModel.untrained()
    model.weights["1.out"][-1] = bias
    case = trial(mri.load(brains / "loraks/MPRAGE_multi_channel.mat"), "line1d", model=model)
    assert case.error(case.rank("auto")) < 1.15 * case.error(case.rank("search")) < case.error(case.rank("ard"))


def test_alignment_undoes_the_slices_pose():
    full = mri.simulate(coils=4, shape=(64, 64), size=0.6)
    turned = full.geometry.affine_m @ [[1, 0, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]
    other = replace(full, samples=full.samples.swapaxes(2, 3), geometry=mri.Geometry(turned))
    a, b = (mri.reconstruction.Slices.plan(data) for data in (full, other))
    a, b = (job.evidence(job.problem(0), 0) for job in (a, b))
    assert np.abs(a.aligned - b.aligned).max() < 0.02 < np.abs(a.images - b.images).max()


def test_training_learns_and_resumes_from_its_labels(tmp_path, monkeypatch):
    paths = [tmp_path / f"{seed}.npz" for seed in range(10)]
    for seed, path in enumerate(paths):
        size = (0.45, 1.0)[seed % 2]
        mri.save_kspace(mri.simulate(slices=2, coils=4, shape=(48, 44), size=size, snr=100, seed=seed), path)
    model = mri.train(paths, tmp_path / "mine", steps=200)
    assert model.card["training"]["held_out"] == ["4.npz", "9.npz"]
    assert model.card["scores"]["mean_rank_error"] < 0.6 * model.card["scores"]["best_constant_rank"]
    evidence = trial(one_slice(mri.load(paths[0]), 0)).evidence
    monkeypatch.setattr("sigvox.mri.training.Trial", None)
    published = mri.train(paths, tmp_path / "mine", steps=5, published=True)
    changed = Evidence(**evidence._asdict() | {"facts": evidence.facts + 1})
    assert published(evidence) == published(changed)
    assert model(evidence) != model(changed)


def test_presets_of_the_other_field(tmp_path):
    us.Able.load().save(tmp_path)
    with pytest.raises(SigvoxError, match="for 'us', not for 'mri'"):
        mri.RankModel.load(tmp_path)
