import hashlib
import socket
import threading
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from sigvox import pat
from sigvox.cli.main import main
from sigvox.core.errors import SigvoxError
from sigvox.core.samples import Sample, download
from sigvox.us.formats import load
from sigvox.us.samples import SAMPLES, fetch


@pytest.fixture(autouse=True)
def direct(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@contextmanager
def serving(folder):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def registry(url):
    return {"tiny": Sample("tiny", "", "", "", {f"{url}/scan.bin": hashlib.sha256(b"echo").hexdigest()})}


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("name", SAMPLES)
def test_each_sample_passes_its_checksum_and_opens(scans, tmp_path, name):
    with serving(scans) as url:
        path = fetch(name, tmp_path, url)
    assert load(path).samples.any()


def test_the_mouse_passes_its_checksum_and_opens(photoacoustic, tmp_path):
    with serving(photoacoustic) as url:
        assert main(["samples", "msot_mouse", "-o", str(tmp_path), "--mirror", url]) == 0
    assert pat.load(tmp_path / "msot_mouse/test_data.hdf5").traces.shape == (1, 2, 256, 2030)


def test_a_download_is_kept_and_a_damaged_copy_replaced(tmp_path):
    (tmp_path / "scan.bin").write_bytes(b"echo")
    with serving(tmp_path) as url:
        path = download(registry(url), "tiny", tmp_path / "out")
        path.write_bytes(b"ec")
        assert download(registry(url), "tiny", tmp_path / "out").read_bytes() == b"echo"
        (tmp_path / "scan.bin").unlink()
        assert download(registry(url), "tiny", tmp_path / "out") == path


@pytest.mark.parametrize(("content", "cause"), [(b"other", "wrong checksum"), (None, "404")])
def test_a_bad_download_leaves_nothing(tmp_path, content, cause):
    if content:
        (tmp_path / "scan.bin").write_bytes(content)
    with serving(tmp_path) as url, pytest.raises(SigvoxError, match=f"^scan.bin: .*{cause}"):
        download(registry(url), "tiny", tmp_path / "out")
    assert not files_in(tmp_path / "out")


def test_no_connection_and_an_unknown_name(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(SigvoxError, match="network"):
            fetch("picmus", tmp_path, url)
        with pytest.raises(SigvoxError, match="choose from picmus"):
            fetch("picnus", tmp_path, url)
    assert not files_in(tmp_path)
