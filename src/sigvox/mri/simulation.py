"""Simulated subjects: a head, warped and posed inside an array of loops."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.core.frames import joined
from sigvox.core.limits import check_bytes, check_range
from sigvox.core.parallel import one_blas_thread, spread, thread_count
from sigvox.mri.data import Geometry, KSpace
from sigvox.mri.fourier import centre, to_kspace

_SEGMENTS = 12


class Anatomy:
    """A head as (z, y, x) levels from 0 to 1, `spacing_m` apart along each axis."""

    def __init__(self, volume: np.ndarray, spacing_m: np.ndarray, name: str) -> None:
        self.volume, self.spacing_m, self.name = volume, spacing_m, name

    @classmethod
    def load(cls, path: PathLike) -> Anatomy:
        """From a NIfTI volume, such as Colin27."""
        import nibabel

        try:
            image = nibabel.squeeze_image(nibabel.as_closest_canonical(nibabel.load(path)))
            check_bytes(4 * np.prod(image.shape, dtype=float), f"{path}", "use a smaller volume")
            volume = np.nan_to_num(image.get_fdata(dtype=np.float32)).transpose(2, 1, 0)[:, ::-1, ::-1]
            top = np.percentile(volume[volume > 0], 99.5)
        except (OSError, EOFError, ValueError, IndexError, nibabel.filebasedimages.ImageFileError) as error:
            raise SigvoxError(f"{path}: is not a 3-D NIfTI image of a head ({error})") from error
        return cls(np.clip(volume / top, 0, 1), np.array(image.header.get_zooms()[2::-1]) * 1e-3, Path(path).name)

    @classmethod
    def procedural(cls, seed: int = 0) -> Anatomy:
        """Scalp, skull, folded grey and white matter, and ventricles."""
        z, y, x = np.ogrid[-1:1:72j, -1:1:144j, -1:1:120j]
        depth = np.sqrt((z / 0.95) ** 2 + (y / 0.93) ** 2 + (x / 0.88) ** 2)
        folds = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(depth.shape, np.float32), 2.5)
        folds /= folds.std()
        brain = np.select([(abs(folds) < 0.12) & (depth > 0.6), abs(folds) < 1.6 * depth - 0.6], [0.15, 0.45], 0.7)
        brain[(z / 0.3) ** 2 + (y / 0.3) ** 2 + ((abs(x) - 0.1 - y**2) / 0.07) ** 2 < 1] = 0.12
        volume = np.select([depth < 0.84, depth < 0.93, depth < 1], [brain, 0.06, 0.9], 0.0)
        return cls(ndimage.gaussian_filter(volume, 0.6), np.array([2.4e-3, 1.5e-3, 1.5e-3]), "a procedural head")


def loop_array(coils: int, rng: np.random.Generator) -> np.ndarray:
    """(coils, segments + 1, 3): closed loops on an oval cylinder about z, in one ring or two."""
    radius, rings = rng.uniform(0.14, 0.18), 1 + (coils > 8)
    around = 2 * np.pi * (np.arange(coils) + rng.random()) / coils
    heights = (np.arange(coils) % rings - (rings - 1) / 2) * 0.08
    size = min(np.pi * rings / coils * rng.uniform(0.8, 1.3), 0.9)
    turn = np.linspace(0, 2 * np.pi, _SEGMENTS + 1)
    angles, z = around[:, None] + size * np.cos(turn), heights[:, None] + max(size * radius, 0.05) * np.sin(turn)
    return np.stack([0.92 * radius * np.cos(angles), radius * np.sin(angles), z], axis=-1)


def biot_savart(loops: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    """Each loop's receive sensitivity Bx - j By at points (..., 3), for mu0 I / 4 pi = 1: (coils, ...)."""
    fields = []
    for loop in loops.astype(np.float32):
        rays = loop - points_m[..., None, :].astype(np.float32)
        lengths = np.linalg.norm(rays, axis=-1)
        a, b, near, far = rays[..., :-1, :], rays[..., 1:, :], lengths[..., :-1], lengths[..., 1:]
        # A straight segment's exact field. The last term stands for the wire's thickness.
        factor = (near + far) / (near * far * (near * far + (a * b).sum(axis=-1)) + 1e-9)
        field = (np.cross(a, b) * factor[..., None]).sum(axis=-2)
        fields.append(field[..., 0] - 1j * field[..., 1])
    return np.stack(fields)


def simulate(
    anatomy: Anatomy | None = None,
    *,
    slices: int = 1,
    coils: int = 8,
    shape: tuple[int, int] = (128, 128),
    size: float | None = None,
    snr: float | None = None,
    array_seed: int | None = None,
    seed: int = 0,
    lazy: bool = False,
    threads: int | None = None,
) -> KSpace:
    """One fully sampled subject, whose pose, warp, contrast and phase follow from the seed.

    size: the head's width over the field of view's; above 1 it folds over. Random from 0.5 to 1.1 if absent.
    snr: the head's mean level over the noise's. Random from 25 to 200 if absent.
    array_seed: subjects that share it share a coil array. lazy: keep the samples in a temporary file.
    """
    check_range("the number of coils", coils, 1, 128)
    check_range("the number of slices", slices, 1, 1000)
    for side in shape:
        check_range("the matrix size", side, 16, 1024)
    check_bytes(
        8 * (1 if lazy else slices) * coils * shape[0] * shape[1], "the subject", "simulate fewer slices or coils"
    )
    anatomy, rng = anatomy or Anatomy.procedural(), np.random.default_rng([seed, 0])
    loops = loop_array(coils, np.random.default_rng([seed if array_seed is None else array_seed, 1]))
    extent = np.array(anatomy.volume.shape) * anatomy.spacing_m
    stretch, drawn_size, drawn_snr = rng.uniform(0.85, 1.05, 3), rng.uniform(0.5, 1.1), 25 * 8 ** rng.random()
    width = 0.93 * extent[2] * stretch[2] / check_range("the head's size", size or drawn_size, 0.1, 1.4)
    steps = np.array([0.6 * extent[0] / slices, max(1.2 * width, extent[1] * stretch[1]) / shape[0], width / shape[1]])

    # The slices follow the head, which lies at a random pose in the array.
    turn, shift = Rotation.from_rotvec(rng.normal(0, 0.12, 3)).as_matrix(), rng.normal(0, 0.007, 3)
    first = -steps * (slices / 2 - rng.random(), shape[0] // 2, shape[1] // 2) + (0.08 * extent[0], 0, 0)
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = turn[:, ::-1] * steps, turn[:, ::-1] @ first + shift
    waves, phases = rng.normal(0, 25, (3, 7)), rng.uniform(0, 2 * np.pi, 7)
    contrast = np.r_[0, rng.uniform(0.1, 1, 5)] if rng.random() < 0.6 else np.r_[0, 0.1, 0.25, 0.5, 0.75, 1]
    coil_gains = rng.uniform(0.7, 1.3, coils) * np.exp(2j * np.pi * rng.random(coils))
    ripples = rng.normal(0, rng.uniform(0, 10), (3, coils))  # the RF wave's own phase in tissue

    margin = shape[1] // 4 if width < extent[2] * stretch[2] else 0  # what lies beside the field of view folds in
    rows, columns = np.mgrid[: shape[0], -margin : shape[1] + margin]

    def clean(index: int) -> tuple[np.ndarray, float]:
        """A slice's k-space, and its head's mean level."""
        local = first + np.stack([0 * rows + index, rows, columns], axis=-1) * steps
        smooth = np.sin(local @ waves + phases)
        voxels = (local / stretch + 0.005 * smooth[..., :3] + extent / 2) / anatomy.spacing_m
        levels = ndimage.map_coordinates(anatomy.volume, np.moveaxis(voxels, 2, 0), order=1)
        image = np.interp(levels, (0, 0.12, 0.3, 0.5, 0.7, 1), contrast) * np.exp(0.5j * smooth[..., 3:].sum(axis=-1))
        inside = levels > 0
        points = local[inside] @ turn[:, ::-1].T + shift
        wide = np.zeros((coils, *image.shape), np.complex64)
        wide[:, inside] = (
            biot_savart(loops, points) * np.exp(1j * points @ ripples).T * coil_gains[:, None] * image[inside]
        )
        folded = wide[..., centre(image.shape[1], shape[1])].copy()
        if margin:
            folded[..., :margin] += wide[..., -margin:]
            folded[..., -margin:] += wide[..., :margin]
        return to_kspace(folded), np.linalg.norm(wide, axis=0)[inside].mean() if inside.any() else 1.0

    def noisy(workers: int) -> Iterator[np.ndarray]:
        sigma = None
        for start in range(0, slices, workers):
            for kspace, level in spread(clean, range(slices)[start : start + workers], workers):
                sigma = sigma or np.float32(level / check_range("the SNR", snr or drawn_snr, 0.1, 1e9) / np.sqrt(2))
                yield kspace + sigma * rng.standard_normal((1, *kspace.shape, 2), np.float32).view(np.complex64)[..., 0]

    with one_blas_thread():
        samples = joined(noisy(thread_count(threads)), (slices, coils, *shape), np.complex64, lazy)
    stack = (slices,) if slices > 1 else ()
    return KSpace(samples, stack=stack, geometry=Geometry(affine), notes=(f"simulated from {anatomy.name}",))
