"""Finding a file's format from its content, and handing it to that format's reader."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np

from sigvox.core.arrayfile import ArrayFile, sniff
from sigvox.core.descriptions import check_undescribed
from sigvox.core.errors import SigvoxError, UnknownLayout, blame
from sigvox.core.files import PathLike
from sigvox.us.data import ChannelData
from sigvox.us.formats import description, must, picmus, uff, verasonics, zea
from sigvox.us.formats.reading import Reading

_READERS = (zea, picmus, verasonics, must, uff)
_EAGER_BYTES = 128 * 2**20


def load(
    path: PathLike,
    *,
    sound_speed_m_s: float | None = None,
    center_hz: float | None = None,
    sampling_hz: float | None = None,
    pulse_peak_s: float | None = None,
    lazy: bool = False,
) -> ChannelData:
    """Open a zea, UFF, PICMUS, MUST or Verasonics file, or a TOML description of any other array file.

    The keywords supply what the file lacks, or override it. Samples stay in the file as `Frames` if they
    take over 128 MB, or if `lazy`.
    """
    path = Path(path)
    reading = Reading(path, sound_speed_m_s, center_hz, sampling_hz, pulse_peak_s)
    # Absurd values in a damaged file overflow on their way to the range checks that reject them.
    with blame(path, "has entries of the wrong shape or type for its format"), np.errstate(all="ignore"):
        data = _read(path, reading)
        if lazy or data.samples.nbytes > _EAGER_BYTES:
            return data
        return replace(data, samples=np.asarray(data.samples))


def is_known(path: Path) -> bool:
    """Whether a file is a description, or has a known layout. If it is damaged, `load` will say how."""
    if not path.is_file():
        return False
    with blame(path, "cannot be read"):
        if sniff(path) is None:
            return path.suffix.lower() in (".toml", ".uff", ".hdf5", ".h5", ".mat")
        with ArrayFile(path).held() as file:
            return any(reader.recognises(file) for reader in _READERS)


def scans_in(folder: PathLike) -> list[Path]:
    """The descriptions in a folder, and its files in a known layout. Others may be parts of a described scan."""
    if not (found := list(filter(is_known, sorted(Path(folder).glob("[!.]*"))))):
        raise SigvoxError(f"{folder}: holds no scan in a known format, and no TOML description")
    return found


def _read(path: Path, reading: Reading) -> ChannelData:
    if sniff(path) is None:
        if description.recognises(path):
            return description.read(path, reading)
        raise SigvoxError(
            "is not a scan that sigvox can read: it opens HDF5 (zea, UFF, PICMUS), MATLAB (MUST, Verasonics),"
            " .npy and .npz files, and TOML descriptions of them. Save raw bytes or text with numpy.save first"
        )
    with ArrayFile(path).held() as file:
        for reader in _READERS:
            if reader.recognises(file):
                return reader.read(file, reading)
    check_undescribed(path)
    raise UnknownLayout(
        f"holds arrays in no known layout: run `sigvox info {shlex.quote(str(path))}` to draft a description"
    )
