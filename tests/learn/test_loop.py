import numpy as np
import pytest
import torch

from sigvox import SigvoxError
from sigvox.learn.loop import Schedule, fit


class Line:
    """Learn y = 3 x."""

    def __init__(self):
        self.slope = torch.zeros(1, requires_grad=True)

    def loss(self, step):
        x = torch.tensor(np.random.default_rng(step).normal(size=8))
        return ((self.slope * x - 3 * x) ** 2).mean()

    def held_out_loss(self):
        return self.loss(10**6).item()


def test_it_converges_and_records_its_losses():
    task = Line()
    history = fit([task.slope], task, Schedule(200, 0.2))
    assert task.slope.item() == pytest.approx(3, abs=0.01)
    assert (len(history.losses), history.held_out[0][0], history.held_out[-1][0]) == (200, 0, 200)


def test_divergence_and_a_damaged_checkpoint_are_named(tmp_path):
    task = Line()
    (tmp_path / "state").write_bytes(b"half a file")
    with pytest.raises(SigvoxError, match="damaged"):
        fit([task.slope], task, Schedule(5, 0.1), checkpoint=tmp_path / "state")
    task.slope.data.fill_(np.inf)
    with pytest.raises(SigvoxError, match="diverged"):
        fit([task.slope], task, Schedule(5, 0.1))
