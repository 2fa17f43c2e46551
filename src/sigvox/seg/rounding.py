"""Rounding one layer's weights to a few bits. Arrays are (groups, outputs, inputs), with a step for each output."""

import numpy as np

_DAMPING, _BLOCK = 0.02, 64


def nearest(weights: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """The baseline's integers and steps: the largest weight sets the step, and each goes to its nearest level."""
    steps = np.maximum(abs(weights).max(-1, keepdims=True), 1e-12) / (2 ** (bits - 1) - 1)
    return _levels(weights / steps, bits), steps


def calibrated(weights: np.ndarray, bits: int, true: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Integers and steps whose weights Q make |W true - Q seen| small, but for a constant that the bias takes up.

    true, seen: (groups, inputs, samples), what the layer is given in the exact network and in the rounded one. W is
    first moved to undo the earlier layers' error. Then its columns are rounded in turn, each with the others' error
    fed in (GPTQ; Frantar et al., 2023, in the LDL form of Chee et al., 2023).
    """
    from scipy.linalg import cho_solve, cholesky

    true, seen = (values - values.mean(-1, keepdims=True) for values in (true, seen))
    order = np.argsort(-np.einsum("gis,gis->i", seen, seen))  # the inputs that matter most go first
    gram = (ordered := seen[:, order]) @ ordered.swapaxes(1, 2)
    power, count = np.einsum("gii->gi", gram), gram.shape[-1]
    # The fewer the samples, the less they are trusted.
    power += (_DAMPING * (0.1 + count / seen.shape[-1])) * power.mean(-1, keepdims=True) + 1e-12
    lower = np.stack([cholesky(part[::-1, ::-1], lower=True, check_finite=False) for part in gram])
    drift = ordered @ (weights @ (true - seen)).swapaxes(1, 2)
    moves = [
        cho_solve((factor, True), part[::-1], check_finite=False)[::-1]
        for factor, part in zip(lower, drift, strict=True)
    ]
    target = weights[..., order] + np.stack(moves).swapaxes(1, 2)
    feedback = (lower / np.einsum("gii->gi", lower)[:, None])[:, ::-1, ::-1]

    steps = _best_steps(target, bits, power[:, None])
    if count <= _BLOCK:  # a depthwise layer has few weights to share its error out over, so every step is tried
        tries = steps * np.geomspace(0.75, 1.4, 24, dtype=np.float32)[:, None, None, None]
        errors = target - tries * _fed_back(target / tries, bits, feedback)
        steps = np.take_along_axis(tries, ((errors @ gram) * errors).sum(-1, keepdims=True).argmin(0)[None], 0)[0]
    return _fed_back(target / steps, bits, feedback)[..., np.argsort(order)], steps


def _levels(values: np.ndarray, bits: int) -> np.ndarray:
    return np.clip(np.rint(values), -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def _best_steps(weights: np.ndarray, bits: int, power: np.ndarray) -> np.ndarray:
    """Clipping a few large weights leaves finer steps for the rest."""
    tries = (
        nearest(weights, bits)[1] * np.linspace(1, 0.45 if bits < 8 else 0.9, 8, dtype=np.float32)[:, None, None, None]
    )
    errors = [((weights - step * _levels(weights / step, bits)) ** 2 * power).sum(-1, keepdims=True) for step in tries]
    return np.take_along_axis(tries, np.argmin(errors, 0)[None], 0)[0]


def _fed_back(values: np.ndarray, bits: int, feedback: np.ndarray) -> np.ndarray:
    values, feedback = (np.ascontiguousarray(part.swapaxes(-1, -2)) for part in (values, feedback))
    errors, count = np.zeros_like(values), values.shape[-2]
    for start in range(0, count, _BLOCK):
        block = slice(start, start + _BLOCK)
        wanted = values[..., block, :] + feedback[:, block, :start] @ errors[..., :start, :]
        for row in range(start, min(start + _BLOCK, count)):
            near = feedback[:, row : row + 1, start:row] @ errors[..., start:row, :]
            errors[..., row, :] = values[..., row, :] - _levels(wanted[..., row - start, :] + near[..., 0, :], bits)
    return np.rint(values - errors).swapaxes(-1, -2)
