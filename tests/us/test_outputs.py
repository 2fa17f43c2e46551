"""What is written opens in other libraries, and is calibrated."""

import imageio_ffmpeg
import numpy as np
import pydicom
import pytest
from helpers import echoes
from matplotlib.image import imread

from sigvox import Grid, Image, SigvoxError, us

X, Z = 0.002, 0.017
GRIDS = {
    "cartesian": Grid.cartesian((-0.004, 0.006), (0.01, 0.02), (131, 51)),
    "polar": Grid.polar((0.02, 0.032), (-0.2, 0.3), (131, 91), apex_m=(0, -0.01)),
}


def clip(grid, frames=4):
    values = us.beamform(echoes([(X, Z)]), grid).values
    return Image(values * 0.5 ** np.arange(frames)[:, None, None], grid)


def test_bmode_is_normalised_over_frames_with_gain_and_range():
    image = Image(np.array([[[1], [0.1j]], [[0.5], [0]]]), Grid.cartesian((0, 0), (0.01, 0.02), (2, 1)))
    np.testing.assert_allclose(us.bmode(image, 40).values.ravel(), [0, -20, -6.0206, -40], atol=1e-3)
    np.testing.assert_allclose(us.bmode(image, 40, 1000).values.ravel(), [0, -10, -6.0206, -40], atol=1e-3)
    assert (us.bmode(Image(0 * image.values, image.grid)).values == -60).all()


@pytest.mark.parametrize("frames", [1, 4])
@pytest.mark.parametrize("kind", GRIDS)
def test_dicom_regions_place_the_point(kind, frames, tmp_path):
    us.save_image(clip(GRIDS[kind], frames), tmp_path / "a.dcm", frame_rate_hz=50)
    file = pydicom.dcmread(tmp_path / "a.dcm")
    (region,), pixels = file.SequenceOfUltrasoundRegions, file.pixel_array.reshape(frames, file.Rows, file.Columns)
    row, column = np.unravel_index(pixels[0].argmax(), pixels[0].shape)
    x_cm = (column - region.ReferencePixelX0) * region.PhysicalDeltaX + region.ReferencePixelPhysicalValueX
    z_cm = (row - region.ReferencePixelY0) * region.PhysicalDeltaY + region.ReferencePixelPhysicalValueY
    assert (region.PhysicalUnitsXDirection, file.Modality) == (3, "US")
    assert (x_cm, z_cm) == pytest.approx((X * 100, Z * 100), abs=0.015)
    np.testing.assert_allclose(pixels.max((1, 2)), 255 - 25.6 * np.arange(frames), atol=3)
    assert frames == 1 or file.FrameTime == 20


@pytest.mark.parametrize("suffix", [".mp4", ".gif"])
def test_video_holds_every_frame(suffix, tmp_path):
    path = tmp_path / f"-é: a{suffix}"
    us.save_image(clip(GRIDS["polar"]), path, frame_rate_hz=10)
    header, *frames = imageio_ffmpeg.read_frames(str(path))
    assert header["fps"] == 10
    assert len(frames) == 4
    assert (np.diff([np.frombuffer(frame, np.uint8).mean() for frame in frames]) < 0).all()


def test_png_takes_any_title(tmp_path):
    us.save_image(clip(GRIDS["cartesian"]), tmp_path / "a.PNG", title=r"$\broken{$ <b>")
    assert 0.2 < imread(tmp_path / "a.PNG")[..., 0].mean() < 0.8


@pytest.mark.parametrize("lazy", [False, True])
def test_npz_round_trip(lazy, tmp_path):
    image = us.beamform(echoes([(X, Z)]), GRIDS["polar"], lazy=lazy)
    us.save_image(image, tmp_path / "a.npz")
    again = Image.load(tmp_path / "a.npz")
    assert again.grid == image.grid
    np.testing.assert_array_equal(again.values, image.values)
    assert np.load(tmp_path / "a.npz")["bmode_db"].max() == 0


def test_an_unknown_format_leaves_nothing(tmp_path):
    with pytest.raises(SigvoxError, match=r"use \.png"):
        us.save_image(clip(GRIDS["polar"]), tmp_path / "a.bmp")
    assert not list(tmp_path.iterdir())


def test_the_comparison_is_one_offline_page(tmp_path):
    result = us.compare(echoes([(X, Z)]), GRIDS["cartesian"], cysts_m=[(0, 0.013, 0.001)])
    point = result.results["das"].points[0]
    assert (point.x_m, point.z_m) == pytest.approx((X, Z), abs=2e-4)
    assert result.results["mv"].points[0].lateral_width_m < point.lateral_width_m
    result.save(tmp_path / "a.html", "<script>alert(1)</script>")
    page = (tmp_path / "a.html").read_text()
    assert page.count("data:image/png") == 2
    assert all(word in page for word in ("gCNR", "&lt;script&gt;", "not a medical device"))
    assert not any(word in page for word in ("<script", "http:", "https:"))
