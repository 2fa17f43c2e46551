import pytest


@pytest.fixture(scope="session")
def brains(scans):
    """The folder of real MRI scans, which are not part of the repository."""
    return scans.parent / "mri"
