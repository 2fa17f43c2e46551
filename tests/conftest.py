import os
import shlex
import signal
from importlib.resources import files
from pathlib import Path

import pytest

from sigvox.cli.main import main

# The model hub's client can overflow on an inherited timeout of over 24 days.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "600"


@pytest.fixture(scope="session")
def scans():
    """The folder of real ultrasound scans, which are not part of the repository."""
    folder = Path(os.environ.get("SIGVOX_DATA", "")) / "us"
    if "SIGVOX_DATA" in os.environ and folder.is_dir():
        return folder
    (pytest.fail if os.environ.get("CI") else pytest.skip)("SIGVOX_DATA does not name the real scans' folder")


@pytest.fixture(scope="session")
def described(scans, tmp_path_factory):
    """described(name): a shipped description, in a scratch folder beside links to its scan's files.

    The names are picmus_rf, eth_muscle, fieldii_points and arim_fmc.
    """

    def place(name):
        name = name.removesuffix(".toml")
        folder = tmp_path_factory.mktemp(name)
        for source in (scans / name.removesuffix("_rf")).iterdir():
            (folder / source.name).symlink_to(source.resolve())
        description = folder / f"{name}.toml"
        description.write_bytes((files("sigvox.us") / "descriptions" / description.name).read_bytes())
        return description

    return place


@pytest.fixture(scope="session")
def brains(scans):
    """The folder of real MRI scans, which are not part of the repository."""
    return scans.parent / "mri"


@pytest.fixture(scope="session")
def photoacoustic(scans):
    """The folder of photoacoustic data, which is not part of the repository."""
    return scans.parent / "pat"


@pytest.fixture(scope="session")
def outlined(scans):
    """The folder of B-mode pictures and their masks, which are not part of the repository."""
    return scans.parent / "seg"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder: returns the exit code, standard output and standard error."""
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A run in a shell's background ignores Ctrl-C, and so would the commands that the tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
