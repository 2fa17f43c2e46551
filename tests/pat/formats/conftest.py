import pytest


@pytest.fixture(scope="session")
def mouse(photoacoustic):
    """The folder of the real iThera scan, with PATATO's copy of it."""
    return photoacoustic / "msot_mouse"


@pytest.fixture(autouse=True)
def polarity_asked(monkeypatch):
    """Noise has no polarity to find, so these tests take every file as it is, and record which were judged."""
    asked = []
    monkeypatch.setattr("sigvox.pat.polarity.find_polarity", lambda recording: asked.append(recording) or 1)
    return asked
