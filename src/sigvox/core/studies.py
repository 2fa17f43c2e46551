"""What every study shares: a folder that belongs to one design, and results as JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sigvox.core.errors import SigvoxError
from sigvox.core.files import atomic


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(content, indent=2) + "\n", "utf-8")


def register(folder: Path, design: Mapping[str, Any], what: str = "study") -> None:
    """Fix the run, or check it against the one that the folder holds."""
    path = folder / "registered.json"
    if not path.exists():
        write_json(path, design)
    elif path.read_text("utf-8", "replace") != json.dumps(design, indent=2) + "\n":
        raise SigvoxError(
            f"{folder}: holds a {what} with another protocol, size or seed, which stays fixed once it has begun: "
            "repeat its command to finish it, or choose another folder"
        )
