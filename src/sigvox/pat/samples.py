"""Public photoacoustic scans that open as they are downloaded."""

from sigvox.core.samples import Sample, on_github

_PATATO = ("BohndiekLab/patato", "4a2ac0379d50ad2544cafb94145db419fc5c953d")
_MOUSE = Sample(
    "msot_mouse",
    "A mouse in an iThera MSOT, for sigvox pat: 256 sensors, 2 wavelengths",
    "PATATO, Else and the Bohndiek lab",
    "MIT",
    {on_github(*_PATATO, "tests/test_data.hdf5"): "c23845056311732a4dbb7ca773f5cd74bb8661d2f1d38dbf20572998f1847d5c"},
)
SAMPLES = {_MOUSE.name: _MOUSE}
