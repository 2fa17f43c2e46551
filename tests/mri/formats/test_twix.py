import copy
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sigvox.core.errors import SigvoxError
from sigvox.mri.formats import load, recognises

twixtools = pytest.importorskip("twixtools")


@pytest.fixture(scope="module")
def path(brains):
    return brains / "twix/gre.dat"


@pytest.fixture(scope="module")
def scan(path):
    return twixtools.read_twix(str(path), verbose=False)[0]


def test_the_sample_gives_the_librarys_image_and_geometry(path, scan, kit, capsys):
    data = load(path)
    assert recognises(path) and capsys.readouterr().out == ""
    expected = kit.inverse(twixtools.map_twix(scan)["image"][:].squeeze().swapaxes(0, 1))[..., 80:240]
    assert_allclose(kit.inverse(data.samples[0]), expected, atol=1e-5 * abs(expected).max())
    theirs, affine_mm = scan["geometry"][0], data.geometry.affine_m[:3] * 1e3
    assert_allclose(affine_mm[:, [1, 2, 0]], theirs.prs_to_pcs() * theirs.voxelsize, atol=1e-5)
    assert_allclose(affine_mm @ [0, 80, 80, 1], theirs.offset, atol=1e-4)


def test_multi_raid_with_noise_echoes_and_reflection(path, scan, tmp_path):
    noise = (np.random.default_rng(0).normal(size=(2, 320, 2)) @ [1, 1j] * [[1], [3]]).astype(np.complex64)
    first = [block.convert_to_local() for block in scan["mdb"]]
    adjustment, second = copy.deepcopy(first[0]), copy.deepcopy(first)
    adjustment.data = noise
    adjustment.add_flag("NOISEADJSCAN")
    for block in second:
        block.data, block.mdh.Counter.Eco = 2 * block.data[:, ::-1], 1
        block.add_flag("REFLECT")
    twixtools.write_twix([{**scan, "mdb": [adjustment]}, {**scan, "mdb": first + second}], str(tmp_path / "a.dat"))
    data, plain = load(tmp_path / "a.dat"), load(path).samples[0]
    assert data.stack == (2, 1)
    assert_array_equal(data.samples, [plain, 2 * plain])
    assert_allclose(data.noise_covariance, noise @ noise.conj().T / 320, atol=1e-4)


def test_vb_layout(path, scan, tmp_path):
    records = [scan["hdr_str"].tobytes()]
    for block in scan["mdb"]:
        head = twixtools.mdh_def.VB17_header()
        for name in ("EvalInfoMask", "SamplesInScan", "UsedChannels", "Counter", "CenterCol", "CenterLin", "SliceData"):
            setattr(head, name, getattr(block.mdh, name))
        records += [bytes(head) + coil.tobytes() for coil in block.data]
    records.append(bytes(twixtools.mdh_def.VB17_header(EvalInfoMask=1)))
    (tmp_path / "a.dat").write_bytes(b"".join(records))
    assert_array_equal(load(tmp_path / "a.dat").samples, load(path).samples)


def test_a_radial_protocol_is_refused(path, tmp_path):
    (tmp_path / "a.dat").write_bytes(re.sub(rb"(sKSpace.ucTrajectory\s*=\s*(?:0x)?)1", rb"\g<1>2", path.read_bytes()))
    with pytest.raises(SigvoxError, match="only Cartesian"):
        load(tmp_path / "a.dat")


def test_a_dummy_scan_is_left_out(path, scan, tmp_path):
    blocks = [block.convert_to_local() for block in scan["mdb"]]
    dummy = copy.deepcopy(blocks[len(blocks) // 2])
    dummy.data = 0 * dummy.data
    dummy.add_flag("RETRO_DUMMYSCAN")
    twixtools.write_twix([{**scan, "mdb": [dummy, *blocks]}], str(tmp_path / "a.dat"))
    assert_array_equal(load(tmp_path / "a.dat").samples, load(path).samples)
