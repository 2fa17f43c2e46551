"""Siemens raw data (VB, and multi-raid VD to XA). twixtools parses the protocol and defines the records.

The readouts are walked here, because twixtools' own walk does not stop on a damaged record.
"""

import io
import struct
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sigvox.core.errors import SigvoxError, blame, require
from sigvox.mri.data import KSpace
from sigvox.mri.formats.encoding import Axis, Encoding, non_cartesian
from sigvox.mri.formats.readouts import READOUT, assemble

_FIRST_MEASUREMENT = 10240
_DMA_LENGTH = 2**25 - 1
_CARTESIAN, _THREE_D, _OWN_REFERENCE = 1, 4, (1, 2, 16, 32, 64, 128)
_NOT_IMAGING = (
    *("RTFEEDBACK", "HPFEEDBACK", "REFPHASESTABSCAN", "PHASESTABSCAN", "PHASCOR", "NOISEADJSCAN", "noname60"),
    *("SLICE_ACCEL_REFSCAN", "SLICE_ACCEL_PHASCOR", "RETRO_DUMMYSCAN", "MDH_VOP"),
)
_OUTER = ("Ida", "Rep", "Set", "Phs", "Eco")


def recognises(path: Path) -> bool:
    with path.open("rb") as stream:
        head = stream.read(24).ljust(24, b"\0")
    _, count, offset = struct.unpack("<II8xQ", head)
    return head[8:15] == b"Config\0" or (1 <= count <= 64 and offset == _FIRST_MEASUREMENT)


def read(path: Path) -> KSpace:
    """The last measurement is the scan. Those before it are adjustments, which may hold the noise scan."""
    twixtools = require("twixtools", extra="formats", purpose="Siemens twix")
    records = twixtools.mdh_def
    with path.open("rb") as stream:
        multi = stream.read(15)[8:] != b"Config\0"
        spans = [(0, path.stat().st_size)]
        if multi:
            raid = np.fromfile(path, twixtools.hdr_def.MultiRaidFileHeader, 1)[0]
            entries = raid["entry"][: raid["hdr"]["count_"]]
            spans = [(int(e["off_"]), int(e["off_"]) + int(e["len_"]) if e["len_"] else spans[0][1]) for e in entries]
        if max(stop for _, stop in spans) > path.stat().st_size:
            raise SigvoxError("is cut short: copy it from the scanner again")
        stream.seek(spans[-1][0])
        with redirect_stdout(io.StringIO()):
            encoding = _encoding(twixtools.twixprot.parse_twix_hdr(stream))

        scan, channel = (records.Scan_header, records.Channel_header) if multi else (records.VB17_header,) * 2
        lead, gap = np.dtype(scan).itemsize if multi else 0, np.dtype(channel).itemsize
        walk = partial(_walk, stream, np.dtype(scan), lead, gap, records.mask_id)
        table, imaging, noisy = walk(*spans[-1])
        noise = table[noisy]
        for span in spans[-2::-1]:
            if not len(noise):
                earlier, _, noisy = walk(*span)
                noise = earlier[noisy]

    fetch = partial(_fetch, path, path.absolute(), gap)
    data = assemble(table[imaging], fetch, encoding, (noise, fetch), "Siemens twix")
    return replace(data, notes=(*data.notes, f"the last of {len(spans)} measurements")) if len(spans) > 1 else data


def _walk(
    stream: BinaryIO, record: np.dtype, lead: int, gap: int, flags: tuple[str, ...], start: int, stop: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A measurement's readouts, and which are imaging and noise. `lead` bytes open each, and `gap` each coil."""

    def bits(*names: str) -> int:
        return sum(1 << flags.index(name) for name in names)

    stream.seek(start)
    at, end, sync = start + int.from_bytes(stream.read(4), "little"), bits("ACQEND"), bits("SYNCDATA")
    found, sources = bytearray(), []
    while at != stop:
        stream.seek(at)
        raw = stream.read(record.itemsize)
        if len(raw) < record.itemsize or at > stop:
            raise SigvoxError("is cut short or damaged: its readouts stop before the scan's end")
        head = np.frombuffer(raw, record)[0]
        mask = int(head["EvalInfoMask"])
        if mask & end:
            break
        length = lead + int(head["UsedChannels"]) * (gap + 8 * int(head["SamplesInScan"]))
        if mask & sync:
            length = int(head["FlagsAndDMALength"]) & _DMA_LENGTH
        else:
            found += raw
            sources.append(at + lead)
        if length <= max(lead, gap) and not (mask & sync and length >= record.itemsize):
            raise SigvoxError(f"is damaged: the readout at byte {at:,} is empty")
        at += length
    heads = np.frombuffer(found, record)

    def flagged(*names: str) -> np.ndarray:
        return heads["EvalInfoMask"] & np.uint64(bits(*names)) != 0

    table = _table(heads)
    table["source"], table["reversed"] = sources, flagged("REFLECT")
    table["calibration"] = flagged("PATREFSCAN") & ~flagged("PATREFANDIMASCAN")
    return table, ~flagged(*_NOT_IMAGING), flagged("NOISEADJSCAN")


def _table(heads: np.ndarray) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    table, counters, slices = np.zeros(len(heads), READOUT), heads["Counter"], heads["SliceData"]
    table["coils"], table["samples"] = heads["UsedChannels"], heads["SamplesInScan"]
    table["discard"] = np.stack([heads["CutOff"]["Pre"], heads["CutOff"]["Post"]], 1)
    table["centre"] = np.where(heads["CenterCol"], heads["CenterCol"], table["samples"] // 2)
    table["step"] = np.stack([counters[name].astype(int) - heads[f"Center{name}"] for name in ("Lin", "Par")], 1)
    table["outer"] = np.stack([counters[name] for name in _OUTER], 1)
    table["slice"], table["average"] = counters["Sli"], counters["Ave"]
    table["free"] = np.stack([counters[f"Id{letter}"] for letter in "abcde"], 1)
    table["position_m"] = np.stack([slices["SlicePos"][name] for name in ("Sag", "Cor", "Tra")], 1).astype(float) / 1e3
    quaternions = slices["Quaternion"][:, [1, 2, 3, 0]].astype(float)  # stored with the scalar first
    unit = abs(np.linalg.norm(quaternions, axis=1) - 1) < 1e-2
    if unit.any():  # the rotation's columns are the phase, the readout and the slice
        table["directions"][unit] = Rotation.from_quat(quaternions[unit]).as_matrix().transpose(0, 2, 1)[:, [1, 0, 2]]
    return table


def _fetch(name: Path, path: Path, gap: int, rows: np.ndarray) -> list[np.ndarray]:
    found = []
    with blame(name), path.open("rb") as stream:
        for source, coils, samples in rows[["source", "coils", "samples"]].tolist():
            stream.seek(source)
            block = np.frombuffer(stream.read(coils * (gap + 8 * samples)), "<c8")
            found.append(block.reshape(coils, gap // 8 + samples)[:, gap // 8 :])
    return found


def _encoding(header: dict[str, Any]) -> Encoding:
    if "sKSpace" not in header.get("MeasYaps", {}):
        raise SigvoxError("is damaged: its protocol cannot be read")
    protocol, derived = header["MeasYaps"], header.get("Meas", {})
    kspace, slab = protocol["sKSpace"], protocol["sSliceArray"]["asSlice"][0]
    if kspace.get("ucTrajectory", _CARTESIAN) != _CARTESIAN:
        raise non_cartesian("its trajectory is radial, spiral or BLADE")
    if (derived.get("alRegridMode") or [1])[0] > 1:
        raise non_cartesian("it is sampled on the gradient's ramps, as EPI is")
    read_m, phase_m, slab_m = (slab[name] / 1e3 for name in ("dReadoutFOV", "dPhaseFOV", "dThickness"))
    base, factor = kspace["lBaseResolution"], derived.get("flReadoutOSFactor") or 2
    more_phase = 1 + (derived.get("phaseOversampling") or kspace.get("dPhaseOversamplingForDialog", 0))
    more_slab = 1 + kspace.get("dSliceOversamplingForDialog", 0)

    def planned(lines: int, shown: int, shown_m: float, more: float) -> Axis:
        return Axis(lines, shown, shown_m * more, shown_m, lines // 2, (0, lines))

    across = Axis(1, 1, slab_m, slab_m)
    if kspace.get("ucDimension") == _THREE_D:
        across = planned(kspace["lPartitions"], kspace["lImagesPerSlab"], slab_m, more_slab)
    readout = Axis(round(base * factor), base, read_m * factor, read_m)
    phase = planned(kspace["lPhaseEncodingLines"], round(base * phase_m / read_m), phase_m, more_phase)
    separate = protocol.get("sPat", {}).get("ucRefScanMode", 1) not in _OWN_REFERENCE
    return Encoding((readout, phase, across), mirrored=True, separate_calibration=separate)
