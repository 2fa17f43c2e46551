import zipfile

import h5py
import hdf5plugin
import numpy as np
import pytest
from core.matfiles import VERSIONS, write_mat

from sigvox.core.arrayfile import ArrayFile
from sigvox.core.errors import SigvoxError
from sigvox.core.files import natural

CUBE = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
KINDS = ("hdf5", "npy", "npz", *VERSIONS)


def written(folder, kind):
    """A file with CUBE at `array`, under a name that does not give its format away."""
    path = folder / "file.dat"
    if kind in VERSIONS:
        return write_mat(path, {"array": CUBE}, kind)
    if kind == "hdf5":
        with h5py.File(path, "w") as file:
            file.create_dataset("array", data=CUBE.astype(">i2"), **hdf5plugin.Blosc())
        return path
    with path.open("wb") as stream:
        np.save(stream, np.asfortranarray(CUBE)) if kind == "npy" else np.savez_compressed(stream, array=CUBE)
    return path


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_gives_the_same_array_and_slices(tmp_path, kind):
    file = ArrayFile(written(tmp_path, kind))
    assert {key: entry.shape for key, entry in file.entries().items()} == {"array": (2, 3, 4)}
    np.testing.assert_array_equal(file.read("array"), CUBE, strict=True)
    np.testing.assert_array_equal(file.read("array", (slice(None), 1)), CUBE[:, 1])
    with pytest.raises(SigvoxError, match=r"file.dat: has no entry 'aray': did you mean 'array'"):
        file.read("aray")


@pytest.mark.parametrize("version", VERSIONS)
def test_matlab_structs_cells_text_and_complex_values(tmp_path, version):
    workspace = {
        "param": {"fs": 2e7, "unit": "µm", "unset": np.empty(0)},
        "TX": [{"Delay": np.array([0.0, n])} for n in range(11)],
        "cell": (CUBE, np.array([1 + 2j, 3j], np.complex64)),
    }
    file = ArrayFile(write_mat(tmp_path / "w.mat", workspace, version))
    assert (file.number("param/fs"), file.text("param/unit")) == (2e7, "µm")
    assert file.optional("param/unset") is None
    assert [file.numbers(f"{key}/Delay")[1] for key in file.records("TX")] == list(range(11))
    assert file.records("param") == ["param"]
    np.testing.assert_array_equal(file.read("cell/1"), CUBE)
    np.testing.assert_array_equal(file.read("cell/2"), np.array([[1 + 2j, 3j]], np.complex64), strict=True)


def test_the_v73_fixtures_mean_the_same_to_pymatreader(tmp_path):
    from pymatreader import read_mat

    workspace = {"TX": [{"a": 1.0, "b": "one"}, {"a": 2.0, "b": "two"}], "cell": (CUBE, 2j * CUBE)}
    read = read_mat(write_mat(tmp_path / "w.mat", workspace, "7.3"))
    assert read["TX"] == {"a": [1.0, 2.0], "b": ["one", "two"]}
    np.testing.assert_array_equal(read["cell"], workspace["cell"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0, 0.1, 0.6, 0.97])
def test_a_cut_file_is_named(tmp_path, kind, share):
    path = written(tmp_path, kind)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(SigvoxError) as caught:
        ArrayFile(path).read("array")
    assert str(caught.value).startswith(f"{path}: ") and "\n" not in str(caught.value)


def test_a_v5_type_code_that_would_crash_scipy(tmp_path):
    path = written(tmp_path, "5")
    damaged = bytearray(path.read_bytes())
    damaged[damaged.index(CUBE.tobytes("F")) - 8] = 200
    path.write_bytes(damaged)
    with pytest.raises(SigvoxError, match="damaged"):
        ArrayFile(path)


def test_missing_foreign_and_pickled_files(tmp_path):
    (tmp_path / "note.txt").write_text("hello")
    np.save(tmp_path / "objects.npy", np.array([{}, []], object))
    np.savez(tmp_path / "objects.npz", array=np.array([{}, []], object))
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("a.txt", "a")
    causes = {"gone": "no such file", "": "folder", "note.txt": "not an HDF5", "other.zip": "no NumPy arrays"}
    for name, cause in (causes | {"objects.npy": "pickled", "objects.npz": "pickled"}).items():
        with pytest.raises(SigvoxError, match=cause):
            ArrayFile(tmp_path / name).read("array")


def test_a_huge_array_is_listed_and_sliced_but_not_read_whole(tmp_path):
    with h5py.File(tmp_path / "big.h5", "w") as file:
        file.create_dataset("big", (10**6, 10**5), "f4", chunks=(1, 1000))
        file["dangling"] = h5py.SoftLink("/nowhere")
    file = ArrayFile(tmp_path / "big.h5")
    assert list(file.entries()) == ["big"]
    assert file.read("big", (5,)).shape == (10**5,)
    with pytest.raises(SigvoxError, match="GiB"):
        file.read("big")
    with h5py.File(tmp_path / "big.h5", "a") as writable:  # no handle was left open
        writable["loop"] = writable["/"]
    with pytest.raises(SigvoxError, match="circle"):
        file.entries()


def test_a_file_that_the_user_also_has_open(tmp_path):
    with h5py.File(path := written(tmp_path, "hdf5")):
        np.testing.assert_array_equal(ArrayFile(path).read("array"), CUBE)


def test_natural_order():
    assert sorted(["f10", "f2", "3", "f1x"], key=natural) == ["3", "f1x", "f2", "f10"]


@pytest.mark.parametrize("value", [{"a": 1.0}, np.array([1.0, "a"], object), "text"])
def test_a_matlab_size_beyond_what_is_stored_is_refused_before_memory_is_filled(value, tmp_path):
    from scipy.io import savemat

    savemat(path := tmp_path / "w.mat", {"x": value})
    content = bytearray(path.read_bytes())
    content[160:164] = (10**6).to_bytes(4, "little")  # the number of rows
    path.write_bytes(content)
    with pytest.raises(SigvoxError, match="malformed"):
        ArrayFile(path)
