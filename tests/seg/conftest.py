import numpy as np
import onnx
import pytest
from PIL import Image, ImageDraw

from sigvox import seg


@pytest.fixture(scope="session")
def screenshot():
    """screenshot(seed): a fan of speckle with a dark oval, a name above it, and the oval's mask."""

    def make(seed=0):
        z, x = np.ogrid[:240, :320]
        fan = (abs(np.arctan2(x - 160, z + 20)) < 0.6) & (abs(np.hypot(x - 160, z + 20) - 155) < 95)
        oval = np.hypot((x - 160) / 45, (z - 120) / (25 + seed)) < 1
        speckle = np.random.default_rng(seed).rayleigh(1, (120, 160)).astype(np.float32)
        tissue = 30 + 70 * np.asarray(Image.fromarray(speckle).resize((320, 240), Image.Resampling.BILINEAR))
        picture = Image.fromarray((np.where(oval, 0.08, 1) * fan * tissue).clip(0, 255).astype(np.uint8))
        ImageDraw.Draw(picture).text((6, 4), "PATIENT NAME 0123456789 01-01-1970", 255, font_size=14)
        return np.asarray(picture), oval

    return make


@pytest.fixture(scope="session")
def samus(tmp_path_factory):
    """An ONNX file with a SAMUS's inputs, which marks what is dark within 60 pixels of the first point."""
    places = np.stack(np.meshgrid(np.arange(256), np.arange(256)), -1).astype(np.float32)
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 18]>
        g (float[1,1,256,256] picture, float[1,N,2] points, int64[1,N] labels) => (float[1,1,256,256] logits)
        <int64 first = {0}, int64[1] last = {2}, float reach = {60}, float level = {0.1}, float gain = {100}> {
            point = Gather<axis = 1>(points, first)
            offsets = Sub(places, point)
            distance = ReduceL2<keepdims = 0>(offsets, last)
            near = Sub(reach, distance)
            under = Sub(level, picture)
            dark = Mul(under, gain)
            logits = Min(dark, near)
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(places, "places"))
    onnx.save(model, path := tmp_path_factory.mktemp("model") / "samus.onnx")
    return path


@pytest.fixture
def drafts(screenshot, samus, tmp_path):
    (tmp_path / "scans").mkdir()
    for seed, name in enumerate(("a", "b é&lt;", "c")):
        Image.fromarray(screenshot(seed)[0]).save(tmp_path / "scans" / f"{name}.png")
    return seg.draft(tmp_path / "scans", tmp_path / "drafts", model=samus, recipe="published")
