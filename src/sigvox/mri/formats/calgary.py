"""Calgary-Campinas: `kspace` is real (x, ky, kz, 2 coils), already transformed along the readout."""

import numpy as np
from scipy import fft

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.frames import Frames
from sigvox.mri.data import KSpace
from sigvox.mri.formats.evidence import Domain, domain_of, unwrap
from sigvox.mri.formats.layout import stack_of


def recognises(file: ArrayFile) -> bool:
    if file.kind != "hdf5" or not file.has("kspace"):
        return False
    entry = file.entry("kspace")
    if entry.dtype.kind != "f" or len(entry.shape) != 4:
        return False
    return entry.shape[3] % 2 == 0 and 4 <= entry.shape[3] <= min(entry.shape[1:3])


def read(file: ArrayFile) -> KSpace:
    entry = file.entry("kspace")
    slices, rows, columns, parts = entry.shape
    shape, dtype = (slices, parts // 2, rows, columns), np.result_type(entry.dtype, np.complex64)
    KSpace(np.broadcast_to(np.complex64(0), shape))  # checks the sizes before any is read

    def stored(index: int) -> np.ndarray:
        values = np.moveaxis(file.read("kspace", (index,)), -1, 0)
        return values[::2] + dtype.type(1j) * values[1::2]

    shifted = (-2, -1) if domain_of(stored(slices // 2)) is Domain.CORNERS else ()
    # The data set's image is a plain inverse FFT with no shifts, which the centred one would wrap by half.
    samples = Frames(lambda index: unwrap(fft.fftshift(stored(index), shifted)), shape, dtype)
    notes = ("Calgary-Campinas", "each position along the readout is a 2-D problem; zeros are missing samples")
    return KSpace(samples, extent=((0, rows), (0, columns)), stack=stack_of((), slices), notes=notes)
