import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def scans():
    """The folder of real ultrasound scans, which are not part of the repository."""
    folder = Path(os.environ.get("SIGVOX_DATA", "")) / "us"
    if "SIGVOX_DATA" in os.environ and folder.is_dir():
        return folder
    (pytest.fail if os.environ.get("CI") else pytest.skip)("SIGVOX_DATA does not name the real scans' folder")
