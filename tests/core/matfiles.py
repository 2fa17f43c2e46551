"""Write a workspace as a v5 or v7.3 MAT-file. A dict is a struct, a list a struct array, a tuple a cell."""

import h5py
import numpy as np
from scipy.io import savemat

VERSIONS = ("5", "7.3")


def write_mat(path, variables, version):
    if version == "5":
        savemat(path, {name: _v5(value) for name, value in variables.items()})
        return path
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_group("#refs#")
        for name, value in variables.items():
            _v73(file, name, value)
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


def _v5(value):
    if isinstance(value, dict):
        return {name: _v5(field) for name, field in value.items()}
    if not isinstance(value, list | tuple):
        return value
    records = isinstance(value, list)
    out = np.empty((1, len(value)), [(name, object) for name in value[0]] if records else object)
    for at, member in enumerate(value):
        out[0, at] = tuple(_v5(member).values()) if records else _v5(member)
    return out


def _v73(parent, name, value):
    def references(members):
        pool = parent.file["#refs#"]
        refs = [_v73(pool, str(len(pool)), member).ref for member in members]
        return np.array(refs, h5py.ref_dtype)[:, None]

    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, dict):
        item, kind = parent.create_group(name), "struct"
        for field, member in value.items():
            _v73(item, field, member)
    elif isinstance(value, list):
        item, kind = parent.create_group(name), "struct"
        for field in value[0]:
            item[field] = references([member[field] for member in value])
    elif isinstance(value, tuple):
        item, kind = parent.create_dataset(name, (len(value), 1), h5py.ref_dtype), "cell"
        item[...] = references(value)
    elif isinstance(value, str):
        item, kind = parent.create_dataset(name, data=np.array([[ord(c)] for c in value], "u2")), "char"
    elif np.size(value) == 0:
        item, kind = parent.create_dataset(name, data=np.zeros(2, "u8")), "double"
        item.attrs["MATLAB_empty"] = np.uint8(1)
    else:
        array = np.ascontiguousarray(np.atleast_2d(value).T)
        kind = {"float64": "double", "float32": "single"}.get(array.real.dtype.name, array.dtype.name)
        if np.iscomplexobj(array):
            array = array.view([("real", array.real.dtype), ("imag", array.real.dtype)])
        item = parent.create_dataset(name, data=array)
    item.attrs["MATLAB_class"] = np.bytes_(kind)
    return item
