"""Public sample scans, downloaded once and checked against their checksums. Each field lists its own."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from pathlib import Path, PurePosixPath

from sigvox.core.errors import SigvoxError, check_choice
from sigvox.core.files import PathLike, atomic

_TIMEOUT_S = 30


@dataclass(frozen=True)
class Sample:
    """A scan's files, as `sha256` by URL. `sidecar` is a packaged file that says how to read them."""

    name: str
    description: str
    credit: str
    licence: str
    sha256: Mapping[str, str]
    sidecar: Traversable | None = None


def on_github(repository: str, commit: str, path: str) -> str:
    return f"https://raw.githubusercontent.com/{repository}/{commit}/{path}"


def download(
    samples: Mapping[str, Sample], name: str, folder: PathLike | None = None, base_url: str | None = None
) -> Path:
    """Put a sample in `folder`/name, by default in the user's cache, and return the file to open.

    `base_url` names a mirror that serves `base_url`/name/file. Files already there and intact are kept.
    """
    check_choice("sample", name, samples)
    import pooch

    sample = samples[name]
    home = Path(pooch.os_cache("sigvox") if folder is None else folder) / name
    targets = {url: home / PurePosixPath(url).name for url in sample.sha256}
    for url, target in targets.items():
        source = url if base_url is None else f"{base_url.rstrip('/')}/{name}/{target.name}"
        _retrieve(source, target, sample.sha256[url])
    if sample.sidecar is None:
        return next(iter(targets.values()))
    sidecar = home / sample.sidecar.name
    if not sidecar.exists():  # the user may have edited it
        with atomic(sidecar) as scratch:
            scratch.write_bytes(sample.sidecar.read_bytes())
    return sidecar


def _retrieve(url: str, target: Path, sha256: str) -> None:
    import pooch
    import requests

    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_S, chunk_size=2**16)
        pooch.retrieve(url, f"sha256:{sha256}", target.name, target.parent, downloader=downloader)
    except requests.HTTPError as error:
        raise SigvoxError(f"{target.name}: cannot be downloaded: {error}") from error
    except requests.RequestException as error:
        raise SigvoxError(
            f"{target.name}: cannot be downloaded from {url}: check the address and the network connection"
        ) from error
    except OSError as error:
        raise SigvoxError(f"{target}: cannot be written: {error.strerror or error}") from error
    except ValueError as error:
        raise SigvoxError(
            f"{target.name}: the download from {url} has the wrong checksum, and was discarded: try again"
        ) from error
    finally:
        logger.setLevel(level)
