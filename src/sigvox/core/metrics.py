"""Measures of image quality, on plain arrays."""

import numpy as np

from sigvox.core.arrays import Array, namespace

CLOSENESS_RANGE_DB = 50.0


def decibels(amplitudes: Array, range_db: float, peak: Array | None = None) -> Array:
    """20 log10 of amplitudes over their peak, clipped at -`range_db`."""
    xp, peak = namespace(amplitudes), amplitudes.max() if peak is None else peak
    return 20 * xp.log10(xp.clip(amplitudes / (peak if peak > 0 else 1), 10 ** (-range_db / 20), None))


def closeness(image: np.ndarray, baseline: np.ndarray, target: np.ndarray, where: np.ndarray | bool = True) -> float:
    """MSE(baseline, target) / MSE(image, target), with each normalised to its peak and clipped at -50 dB."""
    ours, theirs, goal = (decibels(np.abs(values), CLOSENESS_RANGE_DB) for values in (image, baseline, target))
    return float(np.mean((theirs - goal) ** 2, where=where) / max(np.mean((ours - goal) ** 2, where=where), 1e-12))


def half_width(profile: np.ndarray, peak: int) -> float:
    """The width in samples at which an amplitude profile has fallen to half (-6 dB) on each side of `peak`.

    NaN if it does not fall that far on both sides, or first rises above the peak, which is then another's flank.
    """
    half, width = profile[peak] / 2, 0.0
    for side in (profile[peak:], profile[peak::-1]):
        below = np.flatnonzero(side < half)
        if not len(below) or side[: below[0]].max(initial=0) > side[0]:
            return float("nan")
        k = below[0]
        width += k - 1 + (side[k - 1] - half) / (side[k - 1] - side[k])
    return float(width)


def contrast_db(inside: np.ndarray, outside: np.ndarray) -> float:
    """20 log10 of the ratio of two regions' mean amplitudes."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(20 * np.log10(inside.mean() / outside.mean()))


def cnr(inside: np.ndarray, outside: np.ndarray) -> float:
    """|mean(inside) - mean(outside)| / sqrt(var(inside) + var(outside)), of amplitudes."""
    inside, outside = np.asarray(inside, float), np.asarray(outside, float)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(abs(inside.mean() - outside.mean()) / np.sqrt(inside.var() + outside.var()))


def gcnr(inside: np.ndarray, outside: np.ndarray) -> float:
    """One less the overlap of two regions' histograms (Rodriguez-Molares et al., 2020).

    The bins hold equal shares of the two regions, so no monotonic change of grey scale moves the result. There
    are few enough of them that small regions of one texture do not look different by chance.
    """
    levels = np.linspace(0, 1, int(np.clip(2 * min(inside.size, outside.size) ** (1 / 3), 2, 256)) + 1)
    edges = np.unique(np.quantile(np.concatenate([inside.ravel(), outside.ravel()]), levels, method="lower"))
    first, second = (
        np.bincount(np.searchsorted(edges[:-1], region.ravel(), "right"), minlength=len(edges)) / region.size
        for region in (inside, outside)
    )
    return float(1 - np.minimum(first, second).sum())


def match_histogram(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Map values monotonically so that 256 of their quantiles become the reference's (Bottenus et al., 2021)."""
    levels = np.linspace(0, 1, 256)
    own, first = np.unique(np.quantile(values, levels), return_index=True)
    return np.interp(values, own, np.quantile(reference, levels)[first])


def nrmse(image: np.ndarray, truth: np.ndarray) -> float:
    """|image - truth| / |truth|."""
    return float(np.linalg.norm(np.subtract(image, truth, dtype=float)) / np.linalg.norm(np.asarray(truth, float)))


def psnr(images: np.ndarray, truths: np.ndarray, peak: float = 1.0) -> np.ndarray:
    """10 log10(peak^2 / MSE) of each image, over the last two axes."""
    return -10 * np.log10(np.mean(np.square(np.subtract(images, truths, dtype=float) / peak), (-2, -1)) + 1e-30)


def ssim(image: np.ndarray, truth: np.ndarray) -> float:
    """Mean structural similarity over 7 x 7 windows, with the truth's peak as the range (Wang et al., 2004)."""
    from scipy.ndimage import uniform_filter

    a, b = (np.asarray(values, float) / truth.max() for values in (image, truth))
    mean_a, mean_b, aa, bb, ab = (uniform_filter(values, 7)[3:-3, 3:-3] for values in (a, b, a * a, b * b, a * b))
    squares, product = mean_a**2 + mean_b**2, mean_a * mean_b
    structure = (2 * (ab - product) * 49 / 48 + 9e-4) / ((aa + bb - squares) * 49 / 48 + 9e-4)
    return float(np.mean((2 * product + 1e-4) / (squares + 1e-4) * structure))
