"""Finding a file's format from its content, and handing it to that format's reader."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sigvox.core.arrayfile import ArrayFile, sniff
from sigvox.core.errors import SigvoxError, blame
from sigvox.core.files import PathLike
from sigvox.core.frames import Frames
from sigvox.mri.data import KSpace
from sigvox.mri.formats import bare, calgary, cfl, fastmri, ismrmrd, masks, npz, twix
from sigvox.mri.fourier import centre

_READERS = (npz, fastmri, calgary, ismrmrd)
_EAGER_BYTES = 128 * 2**20


def load(
    path: PathLike,
    *,
    key: str | None = None,
    axes: str | None = None,
    domain: str | None = None,
    acs: str | None = None,
    mask: np.ndarray | PathLike | None = None,
    lazy: bool = False,
) -> KSpace:
    """Open a BART, fastMRI, Calgary-Campinas, ISMRMRD or Siemens twix file, or a bare array.

    `key`, `axes` (such as "y,x,coil") and `domain` ("kspace" or "image") say what a bare array does not.
    `acs` names a smaller array in the same file, of calibration lines to put in the centre.
    `mask` narrows what counts as sampled, and leaves the samples as they are. Samples stay in the file as
    `Frames` if they take over 128 MB, or if `lazy`.
    """
    path = Path(path)
    # Absurd values in a damaged file overflow on their way to the checks that reject them.
    with blame(path), np.errstate(all="ignore"):
        data = bare.read(ArrayFile(path), key, axes, domain, acs) if acs else _read(path, key, axes, domain)
        eager = not lazy and data.samples.nbytes <= _EAGER_BYTES
        samples = np.asarray(data.samples) if eager else _blamed(data.samples, path)
        data = replace(data, samples=samples, files=data.files or (path,))
    return data if mask is None else masks.apply(data, mask)


def recognises(path: PathLike) -> bool:
    """Whether a file is clearly MRI. A bare array is not, nor is a file that cannot be opened."""
    path = Path(path)
    try:
        with blame(path):
            if cfl.recognises(path):
                return True
            if (kind := sniff(path)) not in ("hdf5", "npz"):
                return kind is None and twix.recognises(path)
            with ArrayFile(path).held() as file:
                return any(reader.recognises(file) for reader in _READERS)
    except SigvoxError:
        return False


def holds_kspace(path: PathLike) -> bool:
    """Whether a file of bare arrays has one whose energy gathers in the middle, as k-space's does."""
    try:
        samples = load(path, axes=bare.likely_axes(ArrayFile(path)), domain="kspace", lazy=True).samples
        level = np.abs(samples[len(samples) // 2]).astype(float) ** 2
    except SigvoxError:
        return False
    return bool(level[:, *(centre(size, size // 4) for size in level.shape[1:])].sum() > level.sum() / 2)


def _read(path: Path, key: str | None, axes: str | None, domain: str | None) -> KSpace:
    overridden = bool(key or axes or domain not in (None, "kspace"))
    if cfl.recognises(path):
        if key:
            raise SigvoxError("holds one array, so --key does not apply")
        return cfl.read(path, axes, domain)
    if sniff(path) is None:
        if not twix.recognises(path):
            raise SigvoxError(
                "is not a scan that sigvox can read: it opens BART (.cfl with its .hdr), fastMRI, Calgary-Campinas,"
                " ISMRMRD and Siemens twix files, and arrays in .mat, .npy, .npz and HDF5"
            )
        if overridden:
            raise SigvoxError("describes itself, so --key, --axes and --domain do not apply")
        return twix.read(path)
    with ArrayFile(path).held() as file:
        reader = next((reader for reader in _READERS if reader.recognises(file)), None)
        if reader is ismrmrd and overridden and not key:
            raise SigvoxError("describes itself, so --axes and --domain apply only to an array named with --key")
        if reader is None or overridden:
            return bare.read(file, key, axes, domain)
        return reader.read(file)


def _blamed(samples: np.ndarray | Frames, path: Path) -> Frames:
    """Damage that shows only when a problem is read still names the file."""

    def read(index: int) -> np.ndarray:
        with blame(path), np.errstate(all="ignore"):
            return samples[index]

    return Frames(read, samples.shape, samples.dtype)
