"""ISMRMRD: an XML header and a table of readouts in HDF5, read in bulk with h5py."""

from typing import Any

import numpy as np

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import SigvoxError, blame
from sigvox.core.limits import check_bytes
from sigvox.mri.data import KSpace
from sigvox.mri.formats.encoding import Encoding, from_xml
from sigvox.mri.formats.readouts import READOUT, assemble

_NOISE, _CALIBRATION, _ALSO_IMAGING, _REVERSED, _COIL_CORRECTION = 19, 20, 21, 22, 29
_NOT_IMAGING = (_NOISE, 23, 24, 26, 27, 28, 30, 31)
"""Navigators, phase correction, feedback, dummy scans and phase stabilisation."""
_OUTER = ("repetition", "set", "phase", "contrast")
_BATCH = 512


def recognises(file: ArrayFile) -> bool:
    return _group(file) is not None


def read(file: ArrayFile) -> KSpace:
    import h5py

    group, path = _group(file), file.path.absolute()
    key = f"{group}/data"
    if not file.has(key):
        raise SigvoxError("is an ISMRMRD file with no readouts: it may hold only images")
    encoding = from_xml(file.text(f"{group}/xml"))
    check_bytes(file.entry(key).size * file.entry(key).dtype.itemsize, "the list of readouts", "split the scan")
    with h5py.File(path, "r") as handle:
        heads = _heads(handle[key], path.stat().st_size)

    def fetch(rows: np.ndarray) -> list[np.ndarray]:
        with blame(file.path), h5py.File(path, "r") as handle:
            found = handle[key][rows["source"]]["data"]
            shapes = zip(rows["coils"], rows["samples"], strict=True)
            return [
                np.asarray(values, np.float32).view(np.complex64).reshape(shape)
                for values, shape in zip(found, shapes, strict=True)
            ]

    table = _table(heads, encoding)
    imaging = ~_flagged(heads, *_NOT_IMAGING) & (heads["encoding_space_ref"] == 0)
    if not encoding.mirrored:  # Siemens' converter gives this flag to imaging lines
        imaging &= ~_flagged(heads, _COIL_CORRECTION)
    return assemble(table[imaging], fetch, encoding, (table[_flagged(heads, _NOISE)], fetch), "ISMRMRD")


def _group(file: ArrayFile) -> str | None:
    """The group is usually `dataset`, but a writer may choose its name."""
    names = sorted(file.children(), key=lambda name: name != "dataset")[:16] if file.kind == "hdf5" else []
    return next((name for name in names if file.has(f"{name}/xml")), None)


def _heads(records: Any, file_bytes: int) -> np.ndarray:
    """Every readout's header. Asked for that field alone, h5py reads all the samples too and never frees them."""
    fields, size = records.dtype.fields, records.dtype.itemsize
    plain = records.chunks and not records.id.get_create_plist().get_nfilters()
    if not plain or records.id.get_chunk_info(0).size != size * records.chunks[0]:
        return np.concatenate([records[at : at + _BATCH]["head"].copy() for at in range(0, len(records), _BATCH)])
    # On disk, an array of variable length is a reference that starts with its length.
    formats = {"head": fields["head"][0], "traj": "<u4", "data": "<u4"}
    offsets = [fields[name][1] for name in formats]
    layout = np.dtype({"names": [*formats], "formats": [*formats.values()], "offsets": offsets, "itemsize": size})
    chunks = (records.id.read_direct_chunk((at,))[1] for at in range(0, len(records), records.chunks[0]))
    stored = np.frombuffer(b"".join(chunks), layout)[: len(records)]
    if 4 * (stored["traj"].sum(dtype=int) + stored["data"].sum(dtype=int)) > file_bytes:  # HDF5 would allocate it all
        raise SigvoxError("is damaged: its readouts claim more samples than the file holds")
    return stored["head"]


def _flagged(heads: np.ndarray, *flags: int) -> np.ndarray:
    return heads["flags"] & np.uint64(sum(1 << (flag - 1) for flag in flags)) != 0


def _table(heads: np.ndarray, encoding: Encoding) -> np.ndarray:
    table, counters = np.zeros(len(heads), READOUT), heads["idx"]
    table["source"] = np.arange(len(heads))
    table["coils"], table["samples"] = heads["active_channels"], heads["number_of_samples"]
    table["discard"] = np.stack([heads["discard_pre"], heads["discard_post"]], 1)
    table["centre"] = np.where(heads["center_sample"], heads["center_sample"], table["samples"] // 2)  # 0 is unset
    for at, axis in enumerate(encoding.axes[1:]):
        table["step"][:, at] = counters[f"kspace_encode_step_{at + 1}"].astype(int) - (axis.centre or axis.encoded // 2)
    for at, name in enumerate(_OUTER):
        table["outer"][:, at] = counters[name]
    table["slice"], table["average"] = counters["slice"], counters["average"]
    table["free"] = counters["user"][:, :5] * encoding.mirrored  # other makers' may be anything
    table["reversed"] = _flagged(heads, _REVERSED)
    table["calibration"] = _flagged(heads, _CALIBRATION) & ~_flagged(heads, _ALSO_IMAGING)
    table["position_m"] = heads["position"].astype(float) / 1e3
    table["directions"] = np.stack([heads[f"{name}_dir"] for name in ("read", "phase", "slice")], 1)
    return table
