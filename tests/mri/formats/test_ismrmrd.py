import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sigvox import mri
from sigvox.core.errors import SigvoxError
from sigvox.mri.formats import load, recognises

ismrmrd = pytest.importorskip("ismrmrd")
PLAIN = ((24, 20, 1), (24, 20, 1), (48, 40, 5), (48, 40, 5))


@pytest.fixture
def kspace(kit):
    return kit.forward(kit.phantom(20, 24))


def test_the_sample_gives_the_librarys_image(brains, kit):
    path = brains / "ismrmrd/synthetic_ismrmrd_64x4.h5"
    with ismrmrd.File(str(path), "r") as file:
        noise, *lines = file["dataset"].acquisitions[:]
    expected = np.zeros((4, 64, 128), complex)
    for line in lines:
        expected[:, line.idx.kspace_encode_step_1] = line.data
    data = load(path)
    assert recognises(path) and data.stack == () and data.mask.all() and not data.geometry.placed
    assert_allclose(kit.inverse(data.samples[0]), kit.inverse(expected)[..., 32:96], atol=1e-5)
    assert_allclose(data.noise_covariance, noise.data @ noise.data.conj().T / 128, atol=1e-7)


def test_flags_averages_and_discarded_samples(kit, kspace):
    lines = [kit.readout(kspace[:, 0] + 9, 3, flags=[flag]) for flag in ("NAVIGATION_DATA", "DUMMYSCAN_DATA")]
    for y in range(20):
        padded = np.pad(3 * kspace[:, y], ((0, 0), (2, 1)), constant_values=99)
        lines.append(kit.readout(-kspace[:, y, ::-1], y, flags=["REVERSE"]))
        lines.append(kit.readout(padded, y, counters={"average": 1}, discard_pre=2, discard_post=1, center_sample=14))
    assert_allclose(load(kit.raw(kit.header(*PLAIN), lines)).samples[0], kspace, atol=1e-5)


@pytest.mark.parametrize(
    ("mode", "gain", "used"), [("embedded", 1, True), ("separate", 1, True), ("separate", 3, False)]
)
def test_calibration_lines_are_used_only_if_they_match(kit, kspace, mode, gain, used):
    lines = [kit.readout(gain * kspace[:, y], y, flags=["PARALLEL_CALIBRATION"]) for y in range(8, 13)]
    lines += [kit.readout(kspace[:, y], y) for y in range(0, 20, 2)]
    data = load(kit.raw(kit.header(*PLAIN, limits=[(0, 19, 10)], calibration=mode), lines))
    expected = (np.arange(20) % 2 == 0) | (used & np.isin(np.arange(20), (9, 11)))
    assert_array_equal(data.mask[0, :, 0], expected)
    assert_array_equal(data.samples[0], kspace * expected[:, None])
    assert data.extent == ((0, 20), (0, 24))


def test_partial_fourier_and_a_partial_echo_are_gaps_inside_the_extent(kit, kspace):
    xml = kit.header((24, 20, 1), (12, 20, 1), (48, 40, 5), (24, 40, 5), limits=[(0, 14, 5)])
    data = load(kit.raw(xml, (kit.readout(kspace[:, y, 6:], y - 5, center_sample=6) for y in range(5, 20))))
    expected = np.zeros((20, 24), bool)
    expected[5:, 6:] = True
    assert_array_equal(data.mask[0], expected)
    assert_array_equal(data.samples[0], kspace * expected)
    assert data.extent == ((0, 20), (0, 24)) and data.image_shape == (20, 12)


def test_a_low_phase_resolution_is_padded(kit, kspace):
    xml = kit.header((24, 12, 1), *PLAIN[1:], limits=[(0, 11, 6)])
    data = load(kit.raw(xml, (kit.readout(kspace[:, y + 4], y) for y in range(12))))
    assert data.extent == ((4, 16), (0, 24))
    assert_array_equal(data.samples[0, :, 4:16], kspace[:, 4:16])
    assert_allclose(data.geometry.spacing_m, [5e-3, 2e-3, 2e-3])


def test_a_centre_one_line_off_keeps_the_matrix(kit, kspace):
    data = load(kit.raw(kit.header(*PLAIN, limits=[(0, 19, 9)]), (kit.readout(kspace[:, y], y) for y in range(20))))
    assert_array_equal(data.samples[0], kspace)


def test_repetitions_and_contrasts_stack_before_slices(kit, kspace):
    lines = [
        kit.readout(kspace[:, y] * (1 + 2 * r + c), y, counters={"repetition": r, "contrast": c})
        for y in range(20)
        for c in range(2)
        for r in range(3)
        if y != r
    ]
    data = load(kit.raw(kit.header(*PLAIN), lines), lazy=True)
    assert data.stack == (3, 2, 1)
    assert_array_equal(data.mask[:, 1, 0], [1, 1, 0, 0, 1, 1])
    assert_allclose(data.samples[:, :, 5], kspace[:, 5] * np.arange(1, 7)[:, None, None], rtol=1e-6)


def test_other_trajectories_and_noise_scans_are_refused(kit, kspace):
    with pytest.raises(SigvoxError, match="radial, and only Cartesian"):
        load(kit.raw(kit.header(*PLAIN, trajectory="radial"), [kit.readout(kspace[:, 0])]))
    with pytest.raises(SigvoxError, match="no imaging readouts"):
        load(kit.raw(kit.header(*PLAIN), [kit.readout(kspace[:, 0], flags=["NOISE_MEASUREMENT"])]))


def test_a_compressed_table_reads_the_same(kit, kspace):
    path = kit.raw(kit.header(*PLAIN), (kit.readout(kspace[:, y], y) for y in range(20)))
    with h5py.File(path, "r+") as file:
        records = file["dataset"].pop("data")[:]
        file["dataset"].create_dataset("data", data=records, compression="gzip")
    assert_array_equal(load(path).samples[0], kspace)


def test_a_damaged_length_is_refused_before_it_is_allocated(kit, kspace):
    path = kit.raw(kit.header(*PLAIN), (kit.readout(kspace[:, y], y) for y in range(20)))
    with h5py.File(path) as file:
        records = file["dataset/data"]
        at = records.id.get_chunk_info(0).byte_offset + records.dtype.fields["data"][1]
    with path.open("r+b") as stream:
        stream.seek(at + 3)
        stream.write(b"\x70")
    with pytest.raises(SigvoxError, match="more samples than the file holds"):
        load(path)


@pytest.mark.parametrize(("vendor", "lines"), [("SIEMENS", 20), ("other", 12)])
def test_siemens_marks_imaging_lines_as_coil_correction(kit, kspace, vendor, lines):
    readouts = [
        kit.readout(kspace[:, y], y, flags=["SURFACECOILCORRECTIONSCAN_DATA"] * (6 <= y < 14)) for y in range(20)
    ]
    assert load(kit.raw(kit.header(*PLAIN, vendor=vendor), readouts)).mask[0, :, 0].sum() == lines


def test_a_sequences_own_counters_make_images_only_where_lines_would_clash(kit, kspace):
    def lines(sign, shot):
        for y in range(20):
            (line := kit.readout(sign * kspace[:, y], y)).idx.user[1] = shot(y)
            yield line

    xml = kit.header(*PLAIN, vendor="SIEMENS")
    assert_array_equal(load(kit.raw(xml, lines(1, lambda y: y % 4))).samples, [kspace])
    assert_array_equal(load(kit.raw(xml, [*lines(1, lambda y: 0), *lines(-1, lambda y: 1)])).samples, [kspace, -kspace])


def test_epi_is_refused_though_it_is_called_cartesian(kit, kspace):
    described = "<trajectoryDescription><identifier>ConventionalEPI</identifier></trajectoryDescription>"
    with pytest.raises(SigvoxError, match="it is EPI"):
        load(
            kit.raw(
                kit.header(*PLAIN).replace("</trajectory>", f"</trajectory>{described}"), [kit.readout(kspace[:, 0])]
            )
        )


@pytest.mark.parametrize("pattern", ["line1d", "regular"])
def test_undersampling_drops_phase_encodings_and_not_readout_samples(kit, kspace, pattern, tmp_path):
    mri.save_kspace(
        load(kit.raw(kit.header(*PLAIN), (kit.readout(kspace[:, y], y) for y in range(20)))), tmp_path / "a.npz"
    )
    mask = mri.undersample(load(tmp_path / "a.npz"), pattern, 2).mask[0]
    assert mask.all(axis=1).sum() == mask.any(axis=1).sum() == 10
