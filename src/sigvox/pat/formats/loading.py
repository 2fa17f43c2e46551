"""Finding a file's format from its content, and handing it to that format's reader."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sigvox.core.arrayfile import ArrayFile, sniff
from sigvox.core.descriptions import check_undescribed
from sigvox.core.errors import SigvoxError, UnknownLayout, blame
from sigvox.core.files import PathLike
from sigvox.core.image import Image
from sigvox.core.limits import check_bytes
from sigvox.pat.data import Recording
from sigvox.pat.formats import description, draft, extras, ipasc, ithera, npz, patato
from sigvox.pat.formats.reading import Stated, recording_from
from sigvox.pat.medium import Speed

_READERS = (npz, ipasc, patato)


def load(
    path: PathLike,
    *,
    sound_speed_m_s: Speed = None,
    sampling_hz: float | None = None,
    first_sample_s: float | None = None,
    polarity: int | None = None,
    propagation: str | None = None,
    lazy: bool = False,
) -> Recording:
    """Open an IPASC or PATATO file, an iThera folder, sigvox's `.npz`, or a TOML description of other arrays.

    The keywords supply what the file lacks, or override it. `polarity` is -1 if the file stores compression
    as negative, and 1 if not. The traces are float32 pressures, and stay in the file as `Frames` if `lazy`.
    """
    path = Path(path)
    # Absurd values in a damaged file overflow on their way to the checks that reject them.
    with blame(path), np.errstate(all="ignore"):
        stated = _read(path)
        stated = stated if sampling_hz is None else replace(stated, sampling_hz=sampling_hz)
        recording = recording_from(stated, path, sound_speed_m_s, first_sample_s, polarity, propagation)
        if lazy:
            return recording
        check_bytes(recording.traces.nbytes, "the traces", "pass lazy=True to read a frame at a time")
        return replace(recording, traces=np.asarray(recording.traces))


def load_truth(path: PathLike) -> Image | None:
    """The phantom that `save_recording` stored. Any other scan has none."""
    path = Path(path)
    with blame(path):
        if ithera.recognises(path) or sniff(path) is None:
            return None
        with ArrayFile(path).held() as file:
            if npz.recognises(file):
                return extras.read_truth(file, "")
            return extras.read_truth(file, ipasc.OWN) if ipasc.is_own(file) else None


def recognises(path: PathLike) -> bool:
    """Whether a file or folder is clearly photoacoustic. Bare arrays are not, nor is what cannot be opened."""
    path = Path(path)
    try:
        with blame(path):
            if ithera.recognises(path):
                return True
            if sniff(path) is None:
                return description.is_marked(path)
            with ArrayFile(path).held() as file:
                return draft.is_kwave(file) or any(reader.recognises(file) for reader in _READERS)
    except SigvoxError:
        return False


def _read(path: Path) -> Stated:
    if path.is_dir() or ithera.recognises(path):
        return ithera.read(path)
    if sniff(path) is None:
        if description.recognises(path):
            return description.read(path)
        raise SigvoxError(
            "is not a scan that sigvox can read: it opens IPASC and PATATO HDF5, iThera folders (.msot with its .bin),"
            " its own .npz, and TOML descriptions of arrays in .mat, .npy, .npz and HDF5"
        )
    with ArrayFile(path).held() as file:
        for reader in _READERS:
            if reader.recognises(file):
                return reader.read(file)
        check_undescribed(path)
        raise UnknownLayout(
            "holds arrays in no known layout: finish this description, save it beside the file as .toml, and open that"
            f"\n\n{draft.draft(file)}"
        )
