"""Phantoms and raw files, made with NumPy and the ismrmrd library alone."""

from types import SimpleNamespace

import numpy as np
import pytest

from sigvox.mri.data import Result


def forward(image, axes=(-2, -1)):
    return np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(image, axes), axes=axes, norm="ortho"), axes)


def inverse(kspace, axes=(-2, -1)):
    return np.fft.fftshift(np.fft.ifftn(np.fft.ifftshift(kspace, axes), axes=axes, norm="ortho"), axes)


def phantom(*shape, coils=3, seed=0):
    """(coils, *shape) images of a textured, off-centre ellipsoid."""
    rng = np.random.default_rng(seed)
    grid = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij")
    body = (sum((axis - 0.05) ** 2 for axis in grid) < 0.7) * (1 + 0.2 * rng.random(shape)) + 0.01 * rng.random(shape)
    return np.stack([body * np.exp(rng.normal(0, 0.4) * grid[0] + 1j * (c + grid[-1])) for c in range(coils)]).astype(
        np.complex64
    )


def header(encoded, shown, encoded_mm, shown_mm, *, limits=(), trajectory="cartesian", vendor=None, calibration=None):
    """`limits` holds (minimum, maximum, centre) of the lines, then of the partitions."""
    xsd = pytest.importorskip("ismrmrd").xsd

    def space(matrix, mm):
        return xsd.encodingSpaceType(
            matrixSize=xsd.matrixSizeType(**dict(zip("xyz", matrix, strict=True))),
            fieldOfView_mm=xsd.fieldOfViewMm(**dict(zip("xyz", mm, strict=True))),
        )

    steps = {
        f"kspace_encoding_step_{at}": xsd.limitType(minimum=low, maximum=high, center=middle)
        for at, (low, high, middle) in enumerate(limits, 1)
    }
    parallel = calibration and xsd.parallelImagingType(
        accelerationFactor=xsd.accelerationFactorType(kspace_encoding_step_1=2, kspace_encoding_step_2=1),
        calibrationMode=xsd.calibrationModeType(calibration),
    )
    encoding = xsd.encodingType(
        encodedSpace=space(encoded, encoded_mm),
        reconSpace=space(shown, shown_mm),
        encodingLimits=xsd.encodingLimitsType(**steps),
        trajectory=xsd.trajectoryType(trajectory),
        parallelImaging=parallel,
    )
    return xsd.ToXML(
        xsd.ismrmrdHeader(
            experimentalConditions=xsd.experimentalConditionsType(H1resonanceFrequency_Hz=63_500_000),
            acquisitionSystemInformation=xsd.acquisitionSystemInformationType(systemVendor=vendor),
            encoding=[encoding],
        )
    )


def readout(values, line=0, partition=0, *, flags=(), counters=None, **fields):
    ismrmrd = pytest.importorskip("ismrmrd")
    fields = {"center_sample": values.shape[1] // 2, **fields}
    fields = {name: tuple(map(float, value)) if np.ndim(value) else value for name, value in fields.items()}
    acquisition = ismrmrd.Acquisition.from_array(np.ascontiguousarray(values, np.complex64), **fields)
    for name, value in {"kspace_encode_step_1": line, "kspace_encode_step_2": partition, **(counters or {})}.items():
        setattr(acquisition.idx, name, value)
    for flag in flags:
        acquisition.set_flag(getattr(ismrmrd, f"ACQ_IS_{flag}"))
    return acquisition


def result_of(data):
    """The plain inverse FFT of a scan, as a `Result`."""
    kspace = np.asarray(data.samples).reshape(*data.stack, *data.samples.shape[1:])
    rows, columns = (
        slice(size // 2 - kept // 2, size // 2 - kept // 2 + kept)
        for size, kept in zip(kspace.shape[-2:], data.image_shape or kspace.shape[-2:], strict=True)
    )
    coils = inverse(kspace)[..., rows, columns]
    image = np.linalg.norm(coils, axis=-3)
    return Result(kspace, image, np.angle(coils[..., 0, :, :]), 0, np.ones(4), coils, image > 0, data.geometry)


@pytest.fixture
def kit(tmp_path):
    def raw(xml, readouts):
        ismrmrd, path = pytest.importorskip("ismrmrd"), tmp_path / "raw.h5"
        path.unlink(missing_ok=True)
        with ismrmrd.File(str(path), "w") as file:
            file["dataset"].header = ismrmrd.xsd.CreateFromDocument(xml)
            file["dataset"].acquisitions = list(readouts)
        return path

    return SimpleNamespace(
        forward=forward, inverse=inverse, phantom=phantom, header=header, readout=readout, raw=raw, result_of=result_of
    )
