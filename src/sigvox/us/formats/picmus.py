"""PICMUS (Liebgott et al. 2016): plane waves, timed from their crossing of the origin."""

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import SigvoxError
from sigvox.core.references import table
from sigvox.us.data import ChannelData
from sigvox.us.formats.reading import Reading, spectral_centre
from sigvox.us.formats.stacks import AXES, joined, stored
from sigvox.us.probe import Probe
from sigvox.us.transmits import Transmits

_ROOT = "US/US_DATASET0000"


def recognises(file: ArrayFile) -> bool:
    return _ROOT in file


def read(file: ArrayFile, reading: Reading) -> ChannelData:
    if f"{_ROOT}/probe_geometry" not in file:
        raise SigvoxError("is a PICMUS scan region, phantom or image: open the *_dataset_* file beside it")
    axes = AXES[-max(len(file.entry(f"{_ROOT}/data/real").shape), 2) :]
    samples = stored(file, f"{_ROOT}/data/real", axes)
    modulation = file.optional(f"{_ROOT}/modulation_frequency")
    sampling = reading.needed("sampling_hz", file.optional(f"{_ROOT}/sampling_frequency"))
    center = None
    if modulation:  # an RF file has an imaginary part too, all zeros
        samples = joined(samples, stored(file, f"{_ROOT}/data/imag", axes))
    elif reading.center_hz is None:
        center = spectral_centre(samples) * sampling
        reading.note(f"the file states no centre frequency: {center / 1e6:.2f} MHz is measured from the RF")
    start = file.number(f"{_ROOT}/initial_time")
    return reading.scan(
        "PICMUS",
        samples,
        Probe(table(file.numbers(f"{_ROOT}/probe_geometry").T, 3, "probe_geometry")),
        Transmits.steered(file.numbers(f"{_ROOT}/angles")),
        sound_speed_m_s=reading.firing_speed(file.optional(f"{_ROOT}/sound_speed")),
        sampling_hz=sampling,
        center_hz=center,
        first_sample_s=start,
        demodulation_hz=modulation,
        carrier_start_s=start,
        prf_hz=file.optional(f"{_ROOT}/PRF"),
    )
