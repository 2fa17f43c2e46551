import copy
import io
import json

import numpy as np
import pydicom
import pytest
from PIL import Image, ImageDraw
from pycocotools import mask as coco
from scipy import ndimage

from sigvox import SigvoxError, seg
from sigvox.core.dicom import new_image
from sigvox.report import video
from sigvox.seg.formats.loading import scans_in
from sigvox.seg.formats.masks import Masks


@pytest.mark.parametrize("name", ["OBXXXX1A_rle", "OBXXXX1A_rle_2frame", "examples_palette"])
def test_the_burned_in_caliper_measures_true(outlined, name):
    clip = seg.load(outlined / f"dicom/{name}.dcm", blank=False)
    patch = clip.frames[0][270:320, 440:520] > 128
    crosses = ndimage.binary_erosion(patch, np.ones((1, 5))) & ndimage.binary_erosion(patch, np.ones((5, 1)))
    first, second = ndimage.center_of_mass(crosses, ndimage.label(crosses)[0], [1, 2])
    assert np.hypot(*np.subtract(first, second) * clip.pixel_m) == pytest.approx(0.0106, abs=2e-4)


@pytest.mark.parametrize(
    ("name", "frames", "pixel_mm", "header", "tissue"),
    [
        ("OBXXXX1A_rle", 1, 0.2623, 60, (110, 460)),
        ("gdcm-US-ALOKA-16", 1, 0.3827, 24, (280, 180)),
        ("US1_J2KI", 1, None, 104, (300, 300)),
        ("examples_rgb_color", 1, None, 52, (150, 150)),
        ("examples_ybr_color", 30, None, 16, (175, 150)),
    ],
)
def test_dicom_is_calibrated_and_blanked(outlined, name, frames, pixel_mm, header, tissue):
    clip, raw = (seg.load(outlined / f"dicom/{name}.dcm", blank=blank) for blank in (True, False))
    assert len(clip.frames) == frames and (clip.pixel_m and round(clip.pixel_m[0] * 1e3, 4)) == pixel_mm
    assert raw.frames[0][:header].max() > 60 and not clip.frames[:][:, :header].any()
    assert clip.frames[0][tissue] == raw.frames[0][tissue] > 0
    file = pydicom.dcmread(outlined / f"dicom/{name}.dcm")
    assert not any(str(tag) in repr(clip) for tag in (file.PatientName, file.PatientID) if len(str(tag)) > 3)


def test_panes_at_two_scales_give_no_pixel_size(outlined, tmp_path):
    file = pydicom.dcmread(outlined / "dicom/gdcm-US-ALOKA-16.dcm")
    file.SequenceOfUltrasoundRegions[1].PhysicalDeltaX *= 1.5
    file.save_as(tmp_path / "1.2.3")
    assert seg.load(tmp_path / "1.2.3").pixel_m is None and list(scans_in(tmp_path)) == ["1.2.3"]
    assert seg.load(tmp_path / "1.2.3", pixel_m=2e-4).pixel_m == (2e-4, 2e-4)


@pytest.mark.parametrize("form", ["png", "jpg", "rgb.bmp", "16.tif", "mp4", "gif"])
def test_every_form_keeps_the_scan_and_loses_the_name(screenshot, tmp_path, form):
    (picture, _), path = screenshot(), tmp_path / f"scan.{form}"
    if form in ("mp4", "gif"):
        video.save([np.dstack([picture] * 3)] * 3, path, 10)
    else:
        Image.fromarray(
            {"rgb.bmp": np.dstack([picture] * 3), "16.tif": picture * np.uint16(257)}.get(form, picture)
        ).save(path)
    clip = seg.load(path)
    assert len(clip.frames) == (3 if form in ("mp4", "gif") else 1) and not clip.frames[0][:22].any()
    assert abs(clip.frames[0][30:].astype(int) - picture[30:]).mean() < 3


@pytest.mark.parametrize("banner", ["down", "across", "noisy", "everywhere", "light"])
def test_a_name_on_any_banner_is_blanked(screenshot, banner, tmp_path):
    scan, (z, x) = np.pad(screenshot()[0][30:], ((110, 20), (60, 60))), np.indices((340, 440))
    noise = np.random.default_rng(0).normal(40, 1.5, scan.shape)
    level = {"down": 30 + z, "across": 20 + x / 5, "light": 255 + 0 * z}.get(banner, noise)
    picture = Image.fromarray(np.where((z < 70) | (scan == 0) & (banner == "everywhere"), level, scan).astype(np.uint8))
    ImageDraw.Draw(picture).text((120, 25), "PATIENT NAME 1970-01-02", 0 if banner == "light" else 255, font_size=16)
    picture.save(tmp_path / "a.png")
    kept = seg.load(tmp_path / "a.png").frames[0]
    assert not kept[:50].any() and (kept[scan > 0] > 0).mean() > 0.97


def test_masks_of_one_stem_stay_with_their_patient(screenshot, tmp_path):
    picture, mask = screenshot()
    for path, values in {
        "A/images/s": picture,
        "B/images/s": picture,
        "A/masks/s": mask,
        "drawn/A/s_mask": mask,
    }.items():
        (tmp_path / path).parent.mkdir(parents=True)
        Image.fromarray(values).save(tmp_path / f"{path}.png")
    masks = Masks.find(None, tmp_path, frozenset())
    assert np.array_equal(masks.of("A_images_s", mask.shape, tmp_path / "A/images/s.png"), mask)
    with pytest.raises(SigvoxError, match="has no mask for 'B_images_s'"):
        masks.of("B_images_s", mask.shape, tmp_path / "B/images/s.png")


def test_blanking_spares_the_outlined_organs(outlined):
    files = sorted((outlined / "busi/Dataset_BUSI_with_GT").glob("[bm]*/*.jpg"))[::13]
    for path in files + sorted((outlined / "hc18/training_set").glob("*.jpg"))[::40]:
        mask, (kept, raw) = (
            seg.load_mask(path.with_name(f"{path.stem}_mask.png")),
            (seg.load(path, blank=b) for b in (1, 0)),
        )
        assert kept.frames[0][mask].sum() > 0.98 * raw.frames[0][mask].sum(), path.name


@pytest.mark.parametrize("form", ["1", "ones", "red", "palette", "alpha", "transparent", "jpeg", "16"])
def test_masks_as_people_save_them(screenshot, tmp_path, form):
    mask, path = screenshot()[1], tmp_path / ("m.jpg" if form == "jpeg" else "m.png")
    on, off, full = mask * np.uint8(255), np.zeros(mask.shape, np.uint8), np.full(mask.shape, 255, np.uint8)
    arrays = {"1": mask, "red": np.dstack([on // 2, off, off]), "alpha": np.dstack([off, off, off, on]), "jpeg": on}
    arrays |= {"transparent": np.dstack([full, full, full, on]), "16": mask.astype(np.uint16)}
    picture = Image.fromarray(arrays.get(form, mask.astype(np.uint8)))
    if form == "palette":
        picture.putpalette([68, 1, 84, 253, 231, 37])
    picture.save(path)
    assert np.array_equal(seg.load_mask(path), mask)


def test_several_masks_are_one(outlined):
    folder = outlined / "busi_originals"
    parts = [seg.load_mask(path) for path in (folder / "benign").glob("benign (195)_mask*")]
    assert len(scans_in(folder)) == 6 and len(parts) == 3
    assert np.array_equal(Masks(folder).of("benign (195)", parts[0].shape), np.any(parts, 0))


def test_coco_as_its_own_tools_read_it(screenshot, tmp_path):
    oval, polygon = screenshot()[1], [20.5, 30, 200, 41.2, 150, 180.7, 60, 120]
    packed = coco.encode(np.asfortranarray(oval))
    forms = [
        [polygon],
        packed | {"counts": packed["counts"].decode()},
        {"size": [240, 320], "counts": [245, 10, 76545]},
    ]
    images = [{"id": n, "file_name": f"dir\\{n}.jpg", "height": 240, "width": 320} for n in range(4)]
    annotations = [{"image_id": n, "segmentation": form} for n, form in enumerate(forms)]
    (tmp_path / "a.json").write_text(json.dumps({"images": images, "annotations": annotations}), "utf-8-sig")
    annotations[0]["segmentation"] = [[None, *polygon[1:]]]
    (tmp_path / "b.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    with pytest.raises(SigvoxError, match="a corner is not a number"):
        Masks(tmp_path / "b.json").of("0", (240, 320))
    masks = [Masks(tmp_path / "a.json").of(str(n), (240, 320)) for n in range(4)]
    assert seg.dice(masks[0], coco.decode(coco.frPyObjects([polygon], 240, 320))[..., 0]) > 0.995
    assert np.array_equal(masks[1], oval) and masks[2][5:15, 1].all() and (masks[2].sum(), masks[3].sum()) == (10, 0)


def test_faults_are_named(screenshot, tmp_path):
    buffer, (picture, mask) = io.BytesIO(), screenshot()
    Image.fromarray(picture).save(buffer, "png")
    for name in ("cut.png", "cut.mp4", "cut.dcm"):
        (tmp_path / name).write_bytes(buffer.getvalue()[:2000][:: 1 if name == "cut.png" else -1])
        with pytest.raises(SigvoxError, match=f"{name}: (cannot be read|is not a video)"):
            seg.load(tmp_path / name)
    Image.fromarray(mask[:100]).save(tmp_path / "a_mask.png")
    with pytest.raises(
        SigvoxError, match=r"a_mask.png: the mask is 320 x 100 pixels, but the picture 'a' is 320 x 240"
    ):
        Masks(tmp_path).of("a", mask.shape)
    with pytest.raises(SigvoxError, match="has no mask for 'b'"):
        Masks(tmp_path).of("b", mask.shape)


@pytest.mark.parametrize("size", [1, 3, (1, 12), (3, 14), 21])
def test_the_window_filters_are_scipys(size):
    from scipy import ndimage

    from sigvox.seg import windows

    values = np.random.default_rng(0).integers(256, size=(37, 50), dtype=np.uint8)
    assert (windows.largest(values, size) == ndimage.maximum_filter(values, size)).all()
    assert (windows.smallest(values, size) == ndimage.minimum_filter(values, size)).all()
    assert (windows.median3(values) == ndimage.median_filter(values, 3)).all()
    assert windows.share(values > 99, 7) == pytest.approx(ndimage.uniform_filter(1.0 * (values > 99), 7), abs=1e-6)


def test_speckle_that_clips_at_white_is_not_taken_for_lettering(tmp_path):
    speckle = np.random.default_rng(0).rayleigh(0.8, (480, 600)) * np.linspace(200, 40, 480)[:, None]
    Image.fromarray(picture := speckle.clip(0, 255).astype(np.uint8)).save(tmp_path / "a.png")
    assert (seg.load(tmp_path / "a.png").frames[0] == picture).mean() > 0.99


def test_a_colour_box_or_a_grey_bar_is_not_another_view(outlined, tmp_path):
    file = pydicom.dcmread(outlined / "dicom/gdcm-US-ALOKA-16.dcm")
    box, bar = (copy.deepcopy(file.SequenceOfUltrasoundRegions[0]) for _ in range(2))
    box.RegionLocationMaxX1 -= 50
    bar.RegionDataType, bar.PhysicalDeltaX = 0x0D, 0.0
    file.SequenceOfUltrasoundRegions.extend([box, bar])
    file.save_as(tmp_path / "a.dcm")
    clip, plain = seg.load(tmp_path / "a.dcm"), seg.load(outlined / "dicom/gdcm-US-ALOKA-16.dcm")
    assert len(clip.panes) == 2 and (clip.panes, clip.pixel_m) == (plain.panes, plain.pixel_m)


def test_words_that_hold_only_bytes_are_not_black(screenshot, tmp_path):
    picture, file = screenshot()[0], new_image("US", "UltrasoundImageStorage")
    file.set_pixel_data(picture.astype(np.uint16), "MONOCHROME2", 16)
    file.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    np.testing.assert_array_equal(seg.load(tmp_path / "a.dcm", blank=False).frames[0], picture)
