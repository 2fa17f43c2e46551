"""Public ultrasound scans that open as they are downloaded."""

from importlib.resources import files
from pathlib import Path

from sigvox.core.files import PathLike
from sigvox.core.samples import Sample, download, on_github

_DESCRIPTIONS = files("sigvox.us") / "descriptions"
_PYMUS = ("pgarapon/pymus", "fadb93b79e04224b72e2bef19b3de4689ab93693")
_PYMUST = ("creatis-ULTIM/PyMUST", "c605195cd00a39295f5a5650df63f7b171b6a36d")
_ETH = ("soleym/ml-muscle-feature-extraction", "818db5b8d97fa6dfad2a7acc1a96b7c5c7c916d5")
_PYBF = ("Sergio5714/pybf", "bf56b353cd715c1bdb16d6cbb79aef44e3ef49bc")
_ARIM = ("ndtatbristol/arim", "0cee9de26ae995ca80e00bc67801ffb3b1188e44")

SAMPLES = {
    sample.name: sample
    for sample in (
        Sample(
            "picmus",
            "A CIRS phantom with cysts and a wire: RF, 3 plane waves",
            "PICMUS, Liebgott et al. 2016",
            "Free to use, with citation",
            {
                on_github(*_PYMUS, "data/test/echo/in_vitro_type1_nb_pw_3.hdf5"): (
                    "bde8b3300a4fb7fdab661dab5a3e615f2bec677de357f9b64b59ef5475dd64a4"
                ),
                on_github(*_PYMUS, "data/test/probe/linear_probe.hdf5"): (
                    "dbdf73da856ca87c4c09b23a98a7f00741c20e9e0436fc058e80a4f5b20ae9f0"
                ),
                on_github(*_PYMUS, "data/test/sequence/sequence_nb_pw_3.hdf5"): (
                    "956a3443a31458dffcba3ffe4735e179cb88b570c35d632c4770feafb3fe86f8"
                ),
            },
            _DESCRIPTIONS / "picmus_rf.toml",
        ),
        Sample(
            "must_disk",
            "A rotating disc, for Doppler: band-pass sampled RF, 32 frames",
            "MUST, Garcia",
            "LGPL-2.1 (its repository's)",
            {
                on_github(*_PYMUST, "examples/data/PWI_disk.mat"): (
                    "c349dc1d677c561434fd0e4a74142c4a0a44b7e6ae0a42d446c078a528ef58c1"
                )
            },
        ),
        Sample(
            "eth_muscle",
            "A calf muscle in vivo: RF, 1 plane wave, 2 frames",
            "Hafthorsdottir, Vostrikov et al. 2022",
            "CC BY-ND 4.0",
            {
                on_github(*_ETH, "tests/data/rf_dataset.hdf5"): (
                    "7348b4a1d77f97861d15edf8a2cb40ad9fa2a3958f32642d82c96f15c4ba9e7d"
                )
            },
            _DESCRIPTIONS / "eth_muscle.toml",
        ),
        Sample(
            "fieldii_points",
            "Point scatterers simulated with Field II: RF, 3 plane waves",
            "pybf, Vostrikov",
            "CC BY 4.0",
            {
                on_github(*_PYBF, "tests/data/rf_dataset.hdf5"): (
                    "8354175e0012815058d45bb887fb463a710414b73634cf0a6638919e2159e49e"
                )
            },
            _DESCRIPTIONS / "fieldii_points.toml",
        ),
        Sample(
            "arim_fmc",
            "A notch in aluminium: synthetic aperture, 64 elements",
            "arim, University of Bristol",
            "MIT",
            {
                on_github(*_ARIM, "examples/example-datasets/contact_notch_aluminium.mat"): (
                    "c58d25ccaf3081348c392d98a45a5e28809c80c900782a9b60f62d1a7ef2c76f"
                )
            },
            _DESCRIPTIONS / "arim_fmc.toml",
        ),
    )
}


def fetch(name: str, folder: PathLike | None = None, base_url: str | None = None) -> Path:
    """Download one of `SAMPLES`, and return the path to give to `load`. See `core.samples.download`."""
    return download(SAMPLES, name, folder, base_url)
