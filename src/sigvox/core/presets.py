"""Presets: a folder with `weights.safetensors`, at times a `model.onnx`, and a `card.json` that says what they are."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from sigvox.core.errors import SigvoxError, blame, check_version
from sigvox.core.files import PathLike, atomic

FORMAT_VERSION = 1
CARD, WEIGHTS, GRAPH = "card.json", "weights.safetensors", "model.onnx"
_MOST_BYTES = 2**30


def shipped(name: str) -> Path:
    return Path(str(files("sigvox") / "presets" / name))


def locate(name: PathLike, known: Mapping[str, str], noun: str) -> PathLike:
    """The folder of a user's own preset, or of a shipped one. `known` gives each shipped one by its short name."""
    if name not in known:
        if not Path(name).is_dir():
            raise SigvoxError(f"{name}: is not a {noun}: name {', '.join(known)}, or a folder that training wrote")
        return name
    if Path(name, CARD).exists():
        raise SigvoxError(f"'{name}' is both a shipped preset and a folder here: write ./{name}, or rename the folder")
    return shipped(known[str(name)])


def check_free(folder: PathLike) -> None:
    if Path(folder, CARD).exists():
        raise SigvoxError(
            f"{folder}: holds a finished preset, which would be lost: choose another folder, or delete it"
        )


def save(
    folder: PathLike, field: str, card: Mapping[str, Any], weights: Mapping[str, np.ndarray], graph: bytes = b""
) -> None:
    """`graph` is an ONNX model. The card holds each file's checksum, so a half-written folder never loads.

    A preset that is there already is kept, in `earlier-1` or the next free folder within.
    """
    from safetensors.numpy import save as serialise

    content = serialise({name: np.ascontiguousarray(values) for name, values in weights.items()})
    header = {"format_version": FORMAT_VERSION, "field": field, "weights_sha256": hashlib.sha256(content).hexdigest()}
    if Path(folder, CARD).exists():
        earlier = next(path for number in count(1) if not (path := Path(folder, f"earlier-{number}")).exists())
        with atomic(earlier) as scratch:
            scratch.mkdir()
            for path in filter(Path.exists, (Path(folder, name) for name in (CARD, WEIGHTS, GRAPH))):
                shutil.copy(path, scratch)
    if graph:
        header["model_sha256"] = hashlib.sha256(graph).hexdigest()
        with atomic(Path(folder, GRAPH)) as graph_file:
            graph_file.write_bytes(graph)
    with atomic(Path(folder, CARD)) as card_file, atomic(Path(folder, WEIGHTS)) as weights_file:
        weights_file.write_bytes(content)
        card_file.write_text(json.dumps({**card, **header}, indent=2) + "\n", "utf-8")


def load(folder: PathLike, field: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The card and the weights of one of this field's presets."""
    from safetensors import SafetensorError
    from safetensors.numpy import load as deserialise

    try:
        card = json.loads(_read(folder, CARD))
        with blame(folder, "the preset is damaged"):
            check_version(card["format_version"], FORMAT_VERSION)
        if card["field"] != field:
            raise SigvoxError(f"{folder}: is a preset for '{card['field']}', not for '{field}'")
        weights = deserialise(_read(folder, WEIGHTS, card["weights_sha256"]))
        if not all(np.isfinite(values).all() for values in weights.values()):
            raise ValueError("its weights are not all finite")
    except SigvoxError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError, SafetensorError) as error:
        raise damaged(folder, error) from error
    return card, weights


def load_graph(folder: PathLike, card: Mapping[str, Any]) -> bytes:
    return _read(folder, GRAPH, str(card.get("model_sha256")))


def _read(folder: PathLike, name: str, checksum: str | None = None) -> bytes:
    path = Path(folder, name)
    if not path.is_file() and any(Path(folder).glob("checkpoint*")):
        raise SigvoxError(f"{folder}: its training is not finished: repeat that command to carry on")
    if not path.is_file():
        raise SigvoxError(f"{folder}: is not a preset, as it has no {name}: name a folder that training wrote")
    if path.stat().st_size > _MOST_BYTES:
        raise SigvoxError(f"{path}: is over the limit of 1 GiB")
    content = path.read_bytes()
    if name != CARD and hashlib.sha256(content).hexdigest() != checksum:
        raise damaged(folder, ValueError(f"{name} does not match the card's checksum"))
    return content


def damaged(folder: PathLike, error: Exception) -> SigvoxError:
    cause = f"it lacks {error}" if isinstance(error, KeyError) else error
    return SigvoxError(f"{folder}: the preset is damaged ({cause}): copy it again, or train it again")
