"""Writing a recording, in the format that the extension picks."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sigvox.core.arrays import to_numpy
from sigvox.core.files import PathLike, check_output, check_suffix
from sigvox.core.frames import Frames
from sigvox.core.image import Image
from sigvox.pat.data import Recording
from sigvox.pat.formats import extras, ipasc_writer, npz

RECORDING_SUFFIXES = (".hdf5", ".h5", ".npz")


def save_recording(recording: Recording, path: PathLike, truth: Image | None = None) -> None:
    """Write IPASC (`.hdf5`, `.h5`) or `.npz`, atomically and a frame at a time. The traces are stored as float32.

    `truth` is a simulation's phantom, which `load_truth` gives back.
    """
    write = npz.write if check_suffix(path, RECORDING_SUFFIXES) == ".npz" else ipasc_writer.write
    check_output(path, recording.files)
    given = recording.traces
    traces = Frames(lambda frame: to_numpy(given[frame]), tuple(given.shape), np.dtype(np.float32))
    write(replace(recording, traces=traces), Path(path), extras.entries(recording, truth))
