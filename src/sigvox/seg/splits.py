"""Which pictures belong together, so that no patient or clip is on both sides of a split."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from sigvox.core.errors import SigvoxError, blame
from sigvox.core.files import PathLike
from sigvox.core.limits import check_bytes

_NAMES, _GROUPS = ("name", "filename", "file", "image"), ("group", "patient", "exam", "source")
_TRAIN, _HELD_OUT = ("train", "training"), ("test", "testing", "val", "valid", "validation")
_ALIKE = 0.85


@dataclass(frozen=True)
class Row:
    group: str | None = None
    held_out: bool | None = None
    pixel_m: tuple[float, float] | None = None


class Table:
    """A CSV file with a row for each scan: its name, and any of its group, its split and its pixel size."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._rows: dict[str, Row] = {}
        with blame(path, "is not a UTF-8 CSV file"):
            check_bytes(64 * self.path.stat().st_size, "the table", "leave out other scans' rows")
            text = self.path.read_text("utf-8-sig")
            lines = csv.reader(text.splitlines(True), delimiter=max(",;\t", key=text.lstrip().partition("\n")[0].count))
            header, *records = [[cell.strip() for cell in line] for line in lines if "".join(line).strip()] or [[]]
            header = [re.sub(r"[\W_]+", "_", cell.lower()).strip("_") for cell in header]
            name, group = (next((key for key in keys if key in header), "") for keys in (_NAMES, _GROUPS))
            if not name or not (group or {"split", "pixel_mm_x"} & set(header)):
                raise SigvoxError("needs a first row with the columns name, and group, split or pixel_mm_x")
            self.has_split = "split" in header
            for record in records:
                if len(record) != len(header):
                    raise SigvoxError(f"the row of '{record[0]}' has {len(record)} cells, not {len(header)}")
                cells = dict(zip(header, record, strict=True))
                row = _row(cells, group)
                if self._rows.setdefault(cells[name].replace("\\", "/"), row) != row:
                    raise SigvoxError(f"has two rows for '{cells[name]}', which disagree")
        ends = Counter(PurePosixPath(key).name for key in self._rows)
        self._by_file = {PurePosixPath(k).name: v for k, v in self._rows.items() if ends[PurePosixPath(k).name] == 1}

    def row(self, name: str, path: Path) -> Row:
        """That of a scan, which the table may call by its name, or by its file with or without folders."""
        tails = ("/".join(path.parts[start:]) for start in range(len(path.parts)))
        found = next((self._rows[key] for key in (name, *tails) if key in self._rows), self._by_file.get(path.name))
        if found is None:
            raise SigvoxError(f"{self.path}: has no row for '{name}': add one, or move that scan away")
        return found


def _row(cells: dict[str, str], group: str) -> Row:
    split = cells["split"].lower() if "split" in cells else None
    if split not in (*_TRAIN, *_HELD_OUT, None):
        raise SigvoxError(f"has the split '{split}': use train or test")
    across = cells.get("pixel_mm_x")
    pixel_m = (_metres(cells.get("pixel_mm_y") or across), _metres(across)) if across else None
    return Row(cells.get(group) or None, None if split is None else split in _HELD_OUT, pixel_m)


def _metres(millimetres: str) -> float:
    try:
        return float(millimetres.replace(",", ".")) * 1e-3  # no pixel is so large that the comma could mark thousands
    except ValueError:
        raise SigvoxError(f"has the pixel size '{millimetres}': give a number of millimetres, or nothing") from None


def families(names: Sequence[str]) -> list[str]:
    """Each name up to the end of its first number that not all share: p12_3 and p12_4 are taken for one patient's."""
    parts = [re.findall(r"\D*\d+|\D+", name) for name in names]
    shared = next((at for at, column in enumerate(zip(*parts, strict=False)) if len(set(column)) > 1), 0)
    return ["".join(part[: shared + 1]) for part in parts]


def groups(keys: Sequence[Iterable[Hashable]], pictures: Sequence[np.ndarray] = ()) -> np.ndarray:
    """A number for each item. Items that share any key get the same one, and so do pictures that look the same."""
    from scipy.ndimage import uniform_filter
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first: dict[Hashable, int] = {}
    links = [(index, first.setdefault(key, index)) for index, own in enumerate(keys) for key in (index, *own)]
    if len(pictures):
        small = np.array([Image.fromarray(p).resize((48, 48), Image.Resampling.BOX) for p in pictures], np.float32)
        # Only the detail counts, and not the sector's edge, which all of one scanner's pictures share.
        inside = uniform_filter((small > 2).astype(np.float32), (1, 5, 5)) > 0.99
        detail = ((small - uniform_filter(small, (1, 5, 5))) * inside).reshape(len(small), -1)
        detail /= np.linalg.norm(detail, axis=1, keepdims=True) + 1e-6
        for start in range(0, len(detail), 1024):
            links += (np.argwhere(detail[start : start + 1024] @ detail.T > _ALIKE) + np.array([start, 0])).tolist()
    edges = coo_array((np.ones(len(links)), np.transpose(links)), (len(keys), len(keys)))
    return connected_components(edges, directed=False)[1]


def folds(members: Sequence[int] | np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """Each item's fold, from its group. The folds are as even as whole groups let them be."""
    _, inverse, sizes = np.unique(members, return_inverse=True, return_counts=True)
    if len(sizes) < count:
        raise SigvoxError(
            f"the pictures seem to come from {len(sizes)} patients or clips, too few for {count} folds: ask for fewer, "
            "with --folds 1 to train on all, or give each picture's group with --table"
        )
    totals, chosen = np.zeros(count), np.zeros(len(sizes), int)
    for group in sorted(np.random.default_rng(seed).permutation(len(sizes)), key=lambda group: -sizes[group]):
        chosen[group] = totals.argmin()
        totals[chosen[group]] += sizes[group]
    return chosen[inverse]
