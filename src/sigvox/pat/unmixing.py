"""Haemoglobin and its oxygen saturation, from images at several wavelengths."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sigvox.core.arrays import to_numpy
from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike, check_suffix
from sigvox.core.frames import framewise, joined
from sigvox.core.grid import Grid
from sigvox.core.image import Image
from sigvox.core.limits import check_bytes, check_range
from sigvox.core.saving import ARRAYS

_MAX_CONDITION = 100.0
"""Past this, an error of 1% in one wavelength's light is an error as large as sO2's whole range."""
_TISSUE_SHARE, _TISSUE_SIGMAS, _NO_SIGNAL = 0.2, 5.0, 1e-6


@dataclass(frozen=True, eq=False)
class Haemoglobin:
    """The maps are (frames, z, x).

    hb, hbo2, total: in mol/m^3 if the image was absorption in 1/m, and otherwise in proportion to that.
    so2: hbo2 / total, and NaN where there is no signal.
    tissue: where the signal stands clear of the background and the noise.
    mean_so2: (frames,), of the tissue's summed spectrum, so weighted by haemoglobin; NaN if there is no tissue.
    """

    hb: np.ndarray
    hbo2: np.ndarray
    total: np.ndarray
    so2: np.ndarray
    tissue: np.ndarray
    mean_so2: np.ndarray
    grid: Grid
    wavelengths_m: np.ndarray

    def save(self, path: PathLike) -> None:
        """Write `.npz` or `.mat`, with each field under its name. `Image.load` opens it as the total."""
        check_suffix(path, ARRAYS)
        Image(self.total, self.grid).save(path, **{name: v for name, v in vars(self).items() if name != "grid"})


def unmix(
    image: Image,
    wavelengths_m: Any,
    *,
    non_negative: bool = True,
    smooth_m: float = 0.0,
    binning: int = 1,
    tissue: np.ndarray | None = None,
    lazy: bool = False,
) -> Haemoglobin:
    """Fit p(wavelength) = a_Hb(wavelength) hb + a_HbO2(wavelength) hbo2 at each pixel, by least squares.

    `image.values` is (frames, wavelengths, z, x). The light is taken to reach a pixel equally at every wavelength.
    First the image is blurred by a Gaussian whose sigma is `smooth_m`, and averaged in blocks of `binning` pixels
    a side. `tissue` is a (z, x) or (frames, z, x) mask on the binned grid, to use in place of the one found.
    `lazy` keeps the maps in a temporary file, as `Frames`.
    """
    spectra = spectra_at(wavelengths_m)
    shape, dimensions = tuple(image.values.shape), len(image.grid.shape)
    if shape[1:-dimensions] != (len(spectra),):
        raise SigvoxError(f"the image is {shape}, but {len(spectra)} wavelengths need (frames, {len(spectra)}, z, x)")
    check_range("smooth_m", smooth_m, 0, 0.01, "m")
    grid = _binned_grid(image.grid, binning)
    size = (shape[0], *grid.shape)
    check_bytes(4 * math.prod(size[lazy:]), "each map", "give lazy=True")
    if tissue is not None and np.shape(tissue) not in (size, size[1:], (1, *size[1:])):
        raise SigvoxError(f"the tissue mask is {np.shape(tissue)}, but the maps are {size}")

    means = np.empty(shape[0])

    def maps_of(frame: int) -> np.ndarray:
        values = _prepared(to_numpy(image.values[frame]), image.grid, smooth_m, binning)
        amounts = _fit(spectra, values, non_negative)
        mask = _tissue(values.mean(axis=0)) if tissue is None else np.broadcast_to(tissue, size)[frame].astype(bool)
        # Noise cancels in the sum, where a mean of clipped pixels would be drawn toward one half.
        means[frame] = _saturation(_fit(spectra, values[:, mask].sum(axis=1, keepdims=True), non_negative)).item()
        return np.array([[*amounts, amounts.sum(axis=0), _saturation(amounts), mask]], np.float32)

    maps = joined(map(maps_of, range(shape[0])), (shape[0], 5, *grid.shape), np.float32, lazy)
    hb, hbo2, total, so2, inside = (
        framewise(partial(np.take, indices=k, axis=-1 - dimensions), maps) for k in range(5)
    )
    masks = framewise(lambda values: values > 0, inside)
    return Haemoglobin(hb, hbo2, total, so2, masks, means, grid, np.asarray(wavelengths_m, float).reshape(-1))


def absorption(wavelengths_m: Any) -> np.ndarray:
    """(wavelengths, 2): the absorption in 1/m of 1 mol/m^3 of Hb, and of HbO2."""
    wanted = np.round(np.asarray(wavelengths_m, float).reshape(-1) * 1e9, 3)
    low, high = _TABLE_NM[[0, -1]]
    if (outside := wanted[~((wanted >= low) & (wanted <= high))]).size:
        hint = ": give wavelengths in metres" if outside[0] > 1e6 else ": leave that wavelength out"
        raise SigvoxError(f"haemoglobin's spectra cover {low} to {high} nm, not {outside[0]:g} nm{hint}")
    columns = [np.interp(wanted, _TABLE_NM, np.array(table.split(), float)) for table in (_HB, _HBO2)]
    return np.stack(columns, axis=1) * math.log(10) / 10  # from decadic, per cm and per mol/L


def spectra_at(wavelengths_m: Any) -> np.ndarray:
    """As `absorption`, for wavelengths that can tell the two apart."""
    if wavelengths_m is None:
        raise SigvoxError("unmixing needs the wavelengths, and the scan states none: give wavelengths_m")
    spectra = absorption(wavelengths_m)
    names = list(dict.fromkeys(f"{value * 1e9:g}" for value in np.ravel(wavelengths_m)))
    if len(names) < 2:
        raise SigvoxError(f"unmixing needs at least two different wavelengths, but the scan has {len(names)}")
    if np.linalg.cond(spectra / np.linalg.norm(spectra, axis=0)) > _MAX_CONDITION:
        raise SigvoxError(
            f"Hb and HbO2 cannot be told apart at {', '.join(names)} nm, where their spectra are nearly in "
            "proportion: use wavelengths on both sides of 800 nm, such as 750 and 850"
        )
    return spectra


def _binned_grid(grid: Grid, binning: int) -> Grid:
    """The centres of the whole blocks."""
    if not isinstance(binning, int | np.integer) or not 1 <= binning <= min(grid.shape):
        raise SigvoxError(f"binning is {binning}, but must be a whole number from 1 to {min(grid.shape)}")
    if binning == 1:
        return grid
    centres = [axis[: len(axis) // binning * binning].reshape(-1, binning).mean(axis=1) for axis in grid.axes]
    return Grid(grid.kind, tuple((axis[0], axis[-1]) for axis in centres), tuple(map(len, centres)), grid.apex_m)


def _prepared(values: np.ndarray, grid: Grid, smooth_m: float, binning: int) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    if values.dtype.kind == "c" or not np.isfinite(values).all():
        raise SigvoxError("the image must hold real, finite values")
    values = gaussian_filter(values.astype(float), [0, *(smooth_m / step if step else 0 for step in grid.spacing)])
    whole = values[:, *(slice(count // binning * binning) for count in grid.shape)]
    blocks = whole.reshape(len(values), *(n for count in grid.shape for n in (count // binning, binning)))
    return blocks.mean(axis=tuple(range(2, blocks.ndim, 2)))


def _fit(spectra: np.ndarray, values: np.ndarray, non_negative: bool) -> np.ndarray:
    """(2, ...) amounts from (wavelengths, ...) values."""
    free = np.tensordot(np.linalg.pinv(spectra), values, 1)
    if not non_negative:
        return free
    # With two unknowns, a fit that leaves the quadrant is best on an edge: whichever spectrum alone explains more.
    norms = np.linalg.norm(spectra, axis=0)
    along = np.maximum(np.tensordot((spectra / norms).T, values, 1), 0)
    first = along[0] >= along[1]
    return np.where(
        (free >= 0).all(axis=0), free, np.stack([along[0] * first / norms[0], along[1] * ~first / norms[1]])
    )


def _saturation(amounts: np.ndarray) -> np.ndarray:
    total = amounts.sum(axis=0)
    return np.divide(
        amounts[1], total, out=np.full(total.shape, np.nan), where=total > _NO_SIGNAL * max(total.max(), 0)
    )


def _tissue(level: np.ndarray) -> np.ndarray:
    """Pixels whose neighbourhood is above a share of the brightest ones, and above what noise could make it."""
    from scipy.ndimage import uniform_filter

    local = uniform_filter(level, 3)
    noise = 1.4826 * np.median(np.abs(level - local)) / math.sqrt(3**level.ndim - 1)  # sigma of `local`, if white
    floor = max(_TISSUE_SHARE * np.quantile(local, 0.995), _TISSUE_SIGMAS * noise, _NO_SIGNAL * np.abs(level).max())
    return (local > floor) & (level > floor / 2)  # the second keeps the mask from spreading past an edge


# Molar extinction of haemoglobin in water, in 1/cm per mol/L, from Scott Prahl's compilation (Oregon Medical Laser
# Center) of data by W. B. Gratzer and N. Kollias.
_TABLE_NM = np.arange(450, 1001, 2)
_HB = """
103292 62640 36170 30698.8 25886.4 23388.8 20891.2 19260.8 18142.4 17025.6 16156.4 15310 15048.4 14792.8 14657.2 14550
14881.2 15212.4 15543.6 15898 16684 17469.6 18255.6 19041.2 19891.2 20862 21832.8 22803.6 23774.4 24745.2 25773.6
26936.8 28100 29263.2 30426.4 31589.6 32851.2 34397.6 35944 37490 39036.4 40584 42088 43592 45092 46592 48148 49708
51268 52496 53412 54080 54520 54540 54164 53788 52276 50572 48828 46948 45072 43340 41716 40092 38467.6 37020 35676.4
34332.8 32851.6 31075.2 28324.4 25470 22574.8 19800 17058.4 14677.2 13622.4 12567.6 11513.2 10477.6 9443.6 8591.2 7762
7344.8 6927.2 6509.6 6193.2 5906.8 5620 5366.8 5148.8 4930.8 4730.8 4602.4 4473.6 4345.2 4216.8 4088.4 3965.08 3857.6
3750.12 3642.64 3535.16 3427.68 3320.2 3226.56 3140.28 3053.96 2967.68 2881.4 2795.12 2708.84 2627.64 2554.4 2481.16
2407.92 2334.68 2261.48 2188.24 2115 2051.96 2000.48 1949.04 1897.56 1846.08 1794.28 1741 1687.76 1634.48 1583.52
1540.48 1497.4 1454.36 1411.32 1368.28 1325.88 1285.16 1244.44 1203.68 1152.8 1102.2 1102.2 1102.2 1101.76 1100.48
1115.88 1161.64 1207.4 1266.04 1333.24 1405.24 1515.32 1541.76 1560.48 1560.48 1548.52 1508.44 1459.56 1410.52 1361.32
1311.88 1262.44 1213 1163.56 1114.8 1075.44 1036.08 996.72 957.36 921.8 890.8 859.8 828.8 802.96 782.36 761.72 743.84
737.08 730.28 723.52 717.08 711.84 706.6 701.32 696.08 693.76 693.6 693.48 693.32 693.2 693.04 692.92 692.76 692.64
692.48 692.36 692.2 691.96 691.76 691.52 691.32 691.08 690.88 690.64 692.44 694.32 696.2 698.04 699.92 701.8 705.84
709.96 714.08 718.2 722.32 726.44 729.84 733.2 736.6 739.96 743.6 747.24 750.88 754.52 758.16 761.84 765.04 767.44
769.8 772.16 774.56 776.92 778.4 778.04 777.72 777.36 777.04 776.64 772.36 768.08 763.84 752.28 737.56 722.88 708.16
693.44 678.72 660.52 641.08 621.64 602.24 583.4 568.92 554.48 540.04 525.56 511.12 495.36 473.32 451.32 429.32 415.28
402.28 389.288 374.944 359.656 344.372 329.084 313.796 298.508 283.22 267.932 252.648 237.36 222.072 206.784
"""
_HBO2 = """
62816 58864 53552 49496 47496 44480 41320 39807.2 37073.2 34870.8 33209.2 31620 30113.6 28850.8 27718 26629.2 25701.6
25180.4 24669.6 24174.8 23684.4 23086.8 22457.6 21850.4 21260 20932.8 20596.4 20418 19946 19996 20035.2 20150.4
20429.2 21001.6 22509.6 24202.4 26450.4 29269.2 32496.4 35990 39956.8 43876 46924 49752 51712 53236 53292 52096 49868
46660 43016 39675.2 36815.2 34476.8 33456 32613.2 32620 33915.6 36495.2 40172 44496 49172 53308 55540 54728 50104
43304 34639.6 26600.4 19763.2 14400.8 10468.4 7678.8 5683.6 4504.4 3200 2664 2128 1789.2 1647.6 1506 1364.4 1222.8
1110 1026 942 858 774 707.6 658.8 610 561.2 512.4 478.8 460.4 442 423.6 405.2 390.4 379.2 368 356.8 345.6 335.2 325.6
319.6 314 308.4 302.8 298 294 290 285.6 282 279.2 277.6 276 274.4 272.8 274.4 276 277.6 279.2 282 286 290 294 298
302.8 308.4 314 319.6 325.2 332 340 348 356 364 372.4 381.2 390 398.8 407.6 418.8 432.4 446 459.6 473.2 487.6 502.8
518 533.2 548.4 562 574 586 598 610 622.8 636.4 650 663.6 677.2 689.2 699.6 710 720.4 730.8 740 748 756 764 772 786.4
807.2 816 828 836 844 856 864 872 880 887.2 901.6 916 930.4 944.8 956.4 965.2 974 982.8 991.6 1001.2 1011.6 1022
1032.4 1042.8 1050 1054 1058 1062 1066 1072.8 1082.4 1092 1101.6 1111.2 1118.4 1123.2 1128 1132.8 1137.6 1142.8 1148.4
1154 1159.6 1165.2 1170 1174 1178 1182 1186 1190 1194 1198 1202 1206 1209.2 1211.6 1214 1216.4 1218.8 1220.8 1222.4
1224 1225.6 1227.2 1226.8 1224.4 1222 1219.6 1217.2 1215.6 1214.8 1214 1213.2 1212.4 1210.4 1207.2 1204 1200.8 1197.6
1194 1190 1186 1182 1178 1173.2 1167.6 1162 1156.4 1150.8 1144 1136 1128 1120 1112 1102.4 1091.2 1080 1068.8 1057.6
1046.4 1035.2 1024
"""
