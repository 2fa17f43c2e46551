"""Finding a file's format from its content, and handing it to that format's reader."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np

from sigvox.core.arrayfile import ArrayFile, blame, sniff
from sigvox.core.errors import SigvoxError
from sigvox.core.files import PathLike
from sigvox.us.data import ChannelData
from sigvox.us.formats import description, must, picmus, uff, verasonics, zea
from sigvox.us.formats.reading import Reading

_READERS = (zea, picmus, verasonics, must, uff)
_EAGER_BYTES = 128 * 2**20


class UnknownLayout(SigvoxError):
    """The file holds arrays, but no reader knows what they mean. It needs a description."""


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


def scans_in(folder: PathLike) -> list[Path]:
    """The descriptions in a folder, and its files in a known layout. Others may be parts of a described scan."""

    def is_scan(path: Path) -> bool:
        if not path.is_file() or path.name.startswith("."):
            return False
        with blame(path, "cannot be read"):
            if sniff(path) is None:
                return path.suffix.lower() in (".toml", ".uff", ".hdf5", ".h5", ".mat")  # `load` names any damage
            with ArrayFile(path).held() as file:
                return any(reader.recognises(file) for reader in _READERS)

    if not (found := list(filter(is_scan, sorted(Path(folder).iterdir())))):
        raise SigvoxError(f"{folder}: holds no scan in a known format, and no TOML description")
    return found


def _read(path: Path, reading: Reading) -> ChannelData:
    if sniff(path) is None:
        if description.recognises(path):
            return description.read(path, reading)
        raise SigvoxError(
            "is not a scan that sigvox can read: it opens HDF5 (zea, UFF, PICMUS), MATLAB (MUST, Verasonics),"
            " .npy and .npz files, and TOML descriptions of them"
        )
    with ArrayFile(path).held() as file:
        for reader in _READERS:
            if reader.recognises(file):
                return reader.read(file, reading)
    raise UnknownLayout(
        f"holds arrays in no known layout: run `sigvox info {shlex.quote(str(path))}` to draft a description"
    )
