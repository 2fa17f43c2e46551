"""What a header says was encoded along each axis, and the grid and geometry that follow."""

from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np

from sigvox.core.errors import SigvoxError
from sigvox.core.limits import MAX_EXTENT_M, check_range
from sigvox.mri.data import MAX_SIDE, Geometry
from sigvox.mri.fourier import centre, to_image, to_kspace

Span = tuple[int, int]


@dataclass(frozen=True)
class Axis:
    """The matrix and field of view as encoded, and as the scanner shows them. A field of view of 0 is unknown.

    centre: the counter at zero frequency. limits: (start, stop) of the counters that were planned.
    """

    encoded: int
    shown: int
    encoded_m: float = 0.0
    shown_m: float = 0.0
    centre: int | None = None
    limits: Span | None = None

    def __post_init__(self) -> None:
        for size in (self.encoded, self.shown):
            check_range("the header's matrix size", size, 1, 2 * MAX_SIDE)
        for length_m in (self.encoded_m, self.shown_m):
            check_range("the header's field of view", length_m, 0, MAX_EXTENT_M, "m")

    @property
    def size(self) -> int:
        """The grid that gives the shown pixel size, or a finer one if more was encoded."""
        wanted = round(self.shown * self.encoded_m / self.shown_m) if self.encoded_m and self.shown_m else self.shown
        return max(self.encoded, wanted)

    def kept(self, size: int) -> int:
        """How many of a grid's pixels lie in the shown field of view."""
        share = self.shown_m / self.encoded_m if self.encoded_m and self.shown_m else self.shown / self.size
        # A header rounds its fields of view, so a pixel more or less is the matrix that it shows.
        return min(size, self.shown if abs(size * share - self.shown) < 1.5 else max(1, round(size * share)))


@dataclass(frozen=True)
class Encoding:
    """axes: the readout, the phase and the partition or slice.

    mirrored: the header's directions assume a forward FFT, as Siemens' do, so an inverse FFT runs against them.
    separate_calibration: the calibration lines come from a scan of their own, which may differ in contrast.
    """

    axes: tuple[Axis, Axis, Axis]
    mirrored: bool = False
    separate_calibration: bool = False


def from_xml(text: str) -> Encoding:
    """The first encoding space of an ISMRMRD header."""
    root = ElementTree.fromstring(text.strip("\0 \r\n"))

    def find(path: str) -> str:
        return root.findtext("/".join(f"{{*}}{name}" for name in path.split("/")), "").strip()

    if (trajectory := find("encoding/trajectory").lower()) not in ("cartesian", ""):
        raise non_cartesian(f"its trajectory is {trajectory}")
    if "epi" in find("encoding/trajectoryDescription/identifier").lower():
        raise non_cartesian("it is EPI")
    if not find("encoding/encodedSpace/matrixSize/x"):
        raise SigvoxError("its header does not give the encoded matrix")

    def axis(letter: str, step: int) -> Axis:
        spaces = ("encoding/encodedSpace", "encoding/reconSpace")
        encoded, shown = (int(find(f"{space}/matrixSize/{letter}") or 0) for space in spaces)
        encoded_m, shown_m = (float(find(f"{space}/fieldOfView_mm/{letter}") or 0) / 1e3 for space in spaces)
        limit = f"encoding/encodingLimits/kspace_encoding_step_{step}"
        low, high, middle = (int(find(f"{limit}/{name}") or 0) for name in ("minimum", "maximum", "center"))
        # Writers leave the limits at zero where they have nothing to say.
        limits = (low, high + 1) if high > low else None
        return Axis(encoded or 1, shown or encoded or 1, encoded_m, shown_m, middle or None, limits)

    return Encoding(
        (axis("x", 0), axis("y", 1), axis("z", 2)),
        mirrored="siemens" in find("acquisitionSystemInformation/systemVendor").lower(),
        separate_calibration=find("encoding/parallelImaging/calibrationMode") in ("separate", "external", "other"),
    )


def non_cartesian(cause: str) -> SigvoxError:
    return SigvoxError(f"{cause}, and only Cartesian scans can be reconstructed: put it on a grid first")


def intended(span: Span, size: int) -> Span:
    """A span of a grid with its partial Fourier gap. One that is about even around the centre has no gap."""
    below, above = size // 2 - span[0], span[1] - size // 2
    if abs(below - above) <= max(2, (below + above) // 32):
        return max(0, span[0]), min(size, span[1])
    half = max(below, above)
    return max(0, size // 2 - half), size if half >= size // 2 else size // 2 + half


def without_oversampling(kspace: np.ndarray, kept: int, axis: int) -> np.ndarray:
    """K-space of the image's central `kept` pixels along a fully sampled axis, with their values unchanged."""
    size = kspace.shape[axis]
    if kept == size:
        return kspace
    return to_kspace(np.take(to_image(kspace, (axis,)), np.arange(size)[centre(size, kept)], axis), (axis,))


def spacing_only(spacing_m: np.ndarray, shape: tuple[int, ...]) -> Geometry:
    """(slice, row, column) as an axial stack about the origin, for a scan that does not say where it lay."""
    return geometry_about(np.eye(3)[::-1] * spacing_m, np.zeros(3), np.array(shape) // 2, placed=False)


def geometry_about(steps_m: np.ndarray, point_m: np.ndarray, index: np.ndarray, *, placed: bool = True) -> Geometry:
    """The columns of `steps_m` lead to the next slice, row and column, and the voxel at `index` is at `point_m`."""
    affine_m = np.eye(4)
    affine_m[:3, :3], affine_m[:3, 3] = steps_m, point_m - steps_m @ index
    return Geometry(affine_m, placed)
