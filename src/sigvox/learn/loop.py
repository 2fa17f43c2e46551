"""The supervised training loop."""

from __future__ import annotations

import json
import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any, Protocol

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from sigvox.core.errors import SigvoxError
from sigvox.core.files import atomic
from sigvox.core.progress import Advance, quiet

CHECKPOINT, CHECKPOINT_VERSION = "checkpoint.safetensors", 1
_CHECKPOINT_EVERY_S = 5.0
_VALIDATIONS, _FEWEST_STEPS = 20, 50
"""How often a run is validated, unless there would be fewer steps than this in between."""
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")
_GENERATOR = Lock()


class Task(Protocol):
    def loss(self, step: int) -> Tensor:
        """The loss on a batch that depends on nothing but the step, so that a resumed run is the same run."""

    def held_out_loss(self) -> float | None:
        """The loss on data that no batch holds, if the task follows one."""


@dataclass(frozen=True)
class Schedule:
    """Adam. With `anneal`, the rate warms up over 3% of the steps and then falls along a cosine."""

    steps: int
    learning_rate: float
    anneal: bool = True

    def rate(self, step: int) -> float:
        share = (step + 0.5) / self.steps
        return self.learning_rate * (min(1, share / 0.03) * (1 + math.cos(math.pi * share)) / 2 if self.anneal else 1)


@dataclass
class History:
    """Each step's loss, and (step, loss) on held-out data."""

    losses: list[float] = field(default_factory=list)
    held_out: list[tuple[int, float]] = field(default_factory=list)
    seconds: float = 0.0


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For drawing a network's first weights. PyTorch's generator is the process's, so it is borrowed and put back."""
    with _GENERATOR, torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


def fit(
    parameters: Sequence[Tensor],
    task: Task,
    schedule: Schedule,
    *,
    buffers: Sequence[Tensor] = (),
    checkpoint: Path | None = None,
    identity: Mapping[str, Any] | None = None,
    orthogonal: bool = False,
    progress: Advance = quiet,
) -> History:
    """Train the parameters in place. The last step's weights are the result, so held-out data chooses nothing.

    The state goes to `checkpoint` every few seconds, or less often for a large network. A run that finds one carries
    on from it, provided that its schedule and `identity` (the data and settings, as JSON) are the same. The caller
    deletes it when all is saved.

    buffers: what else training changes, such as running means. They are stored and restored with the parameters.
    orthogonal: scale each gradient to a norm of one, and move convolution weights along the orthogonal factor of their
        momentum (Muon; Jordan et al., 2024). Small networks learn far faster so.
    """
    optimiser, history = torch.optim.Adam(parameters, schedule.learning_rate, fused=True), History()
    run = json.dumps({"schedule": asdict(schedule), **(identity or {})}, sort_keys=True)
    if checkpoint and checkpoint.exists():
        history = _restore(checkpoint, run, parameters, buffers, optimiser)
        logging.getLogger("sigvox").info("Resuming at step %d of %d.", len(history.losses), schedule.steps)
        progress(len(history.losses) / schedule.steps)
    due = time.monotonic() + _CHECKPOINT_EVERY_S
    start, every = time.monotonic() - history.seconds, max(math.ceil(schedule.steps / _VALIDATIONS), _FEWEST_STEPS)

    @torch.no_grad()
    def validate(step: int) -> None:
        if (loss := task.held_out_loss()) is not None:
            history.held_out.append((step, loss))

    for step in range(len(history.losses), schedule.steps):
        if step % every == 0:
            validate(step)
        optimiser.param_groups[0]["lr"] = schedule.rate(step)
        optimiser.zero_grad()
        loss = task.loss(step)
        history.losses.append(loss.item())
        if not math.isfinite(history.losses[-1]):
            if checkpoint:
                checkpoint.unlink(missing_ok=True)
            raise SigvoxError(f"training diverged at step {step}: lower the learning rate")
        loss.backward()
        if orthogonal:
            _orthogonal_step(parameters, optimiser, schedule.rate(step))
        else:
            optimiser.step()
        progress(1 / schedule.steps)
        history.seconds = (now := time.monotonic()) - start
        if checkpoint and now > due:
            _store(checkpoint, run, parameters, buffers, optimiser, history)
            due = now + _CHECKPOINT_EVERY_S * (1 + sum(map(torch.numel, parameters)) / 1e6)
    validate(schedule.steps)
    return history


@torch.no_grad()
def _orthogonal_step(parameters: Sequence[Tensor], optimiser: torch.optim.Adam, rate: float) -> None:
    """Adam keeps every momentum and moves the other parameters. Its step on the convolutions is replaced."""
    torch.nn.utils.clip_grad_norm_(parameters, 1.0)
    before = {weight: weight.clone() for weight in parameters if _is_matrix(weight)}
    optimiser.step()
    # A GPU takes as long over one small matrix as over all of them.
    for weights in [[weight] for weight in before] if parameters[0].is_cpu else filter(None, [list(before)]):
        momenta = [optimiser.state[weight]["exp_avg"].lerp(weight.grad, 0.1).flatten(1) for weight in weights]
        for weight, step in zip(weights, _orthogonalised(momenta), strict=True):
            torch.add(
                before[weight], step.reshape(weight.shape), alpha=-rate * 0.2 * max(step.shape) ** 0.5, out=weight
            )


def _is_matrix(weight: Tensor) -> bool:
    """Larger layers are left to Adam, as their orthogonal factor would cost more than their gradient."""
    return weight.ndim == 4 and min(weight.shape[:2]) > 1 and weight.numel() <= 2**18


def _orthogonalised(matrices: Sequence[Tensor]) -> list[Tensor]:
    """The matrices with every singular value near one, by five Newton-Schulz steps. Zeros pad them to one shape."""

    def corner(padded: Tensor, rows: int, columns: int) -> Tensor:
        return (padded.T if rows > columns else padded)[:rows, :columns]

    shapes = [matrix.shape for matrix in matrices]
    stack = matrices[0].new_zeros(len(shapes), max(map(min, shapes)), max(map(max, shapes)))
    for padded, matrix in zip(stack, matrices, strict=True):
        corner(padded, *matrix.shape).copy_(matrix)
    stack = stack / (stack.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = stack @ stack.mT
        stack = 3.4445 * stack + (2.0315 * gram @ gram - 4.775 * gram) @ stack
    return [corner(padded, *shape) for padded, shape in zip(stack, shapes, strict=True)]


def _store(
    path: Path,
    run: str,
    parameters: Sequence[Tensor],
    buffers: Sequence[Tensor],
    optimiser: torch.optim.Adam,
    history: History,
) -> None:
    tensors = {f"buffer.{index}": buffer.contiguous() for index, buffer in enumerate(buffers)}
    for index, parameter in enumerate(parameters):
        tensors[f"{index}"] = parameter.detach().contiguous()
        tensors |= {f"{index}.{name}": optimiser.state[parameter][name].contiguous() for name in _MOMENTS}
    notes = {"format_version": str(CHECKPOINT_VERSION), "run": run, "history": json.dumps(asdict(history))}
    with atomic(path) as scratch:
        save_file(tensors, scratch, notes)


def _restore(
    path: Path, run: str, parameters: Sequence[Tensor], buffers: Sequence[Tensor], optimiser: torch.optim.Adam
) -> History:
    try:
        with safe_open(path, "pt") as file:
            notes = file.metadata()
            if (notes["format_version"], notes["run"]) != (str(CHECKPOINT_VERSION), run):
                raise SigvoxError(
                    f"{path}: is from a run with other data or settings: repeat that command to finish it, delete "
                    "this file, or choose another folder"
                )
            for index, buffer in enumerate(buffers):
                buffer.copy_(file.get_tensor(f"buffer.{index}"))
            state = {}
            for index, parameter in enumerate(parameters):
                parameter.data.copy_(file.get_tensor(f"{index}"))
                step, *moments = (file.get_tensor(f"{index}.{name}") for name in _MOMENTS)
                # The fused step walks memory in order, so the moments must be laid out as their parameter is.
                laid_out = [step.clone(), *(torch.empty_like(parameter).copy_(moment) for moment in moments)]
                state[index] = dict(zip(_MOMENTS, laid_out, strict=True))
    except (SafetensorError, KeyError, TypeError) as error:
        raise SigvoxError(f"{path}: the checkpoint is damaged: delete it to start again") from error
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
    return History(**json.loads(notes["history"]))
