"""The two low-rank models."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import TypeAlias

from sigvox.core.errors import SigvoxError, check_choice
from sigvox.core.limits import check_range
from sigvox.mri.hankel import Hankel

RANK_RULES = ("auto", "ard", "search")


def _check(rank: int | str, weight: float | None) -> None:
    if rank not in RANK_RULES and not (isinstance(rank, Integral) and rank >= 1):
        raise SigvoxError(f"a rank of {rank!r} is impossible: give a positive whole number, or {', '.join(RANK_RULES)}")
    if weight is not None:
        check_range("the weight", weight, 1e-4, 1e4)


@dataclass(frozen=True)
class Sake:
    """The matrix of all `window` x `window` patches of k-space, over the coils, has this rank. Shin et al., 2014.

    rank: a number; "ard", the network's estimate; "search", the best on held-out samples; or "auto", which starts
        from the estimate and checks it on held-out samples.
    weight: None keeps the acquired samples exactly. A number lets them move, which takes out noise: it is what
        the energy beyond the rank costs against the misfit.
    """

    rank: int | str = "auto"
    window: int = 6
    weight: float | None = None

    def __post_init__(self) -> None:
        _check(self.rank, self.weight)
        check_range("the window", self.window, 2, 10)

    @property
    def name(self) -> str:
        return "sake"

    @property
    def hankel(self) -> Hankel:
        return Hankel.square(int(self.window))


@dataclass(frozen=True)
class Loraks:
    """As `Sake`, with a disc for a window. Haldar, 2014; Haldar and Zhuo, 2016.

    matrix: "C" is the same matrix. "S" joins each patch with its mirror image, which asks for smooth phase as
        well, and so fills a partial Fourier gap.
    """

    rank: int | str = "auto"
    matrix: str = "S"
    radius: int = 3
    weight: float | None = None

    def __post_init__(self) -> None:
        _check(self.rank, self.weight)
        check_range("the radius", self.radius, 1, 5)
        check_choice("LORAKS matrix", self.matrix, ("C", "S"))

    @property
    def name(self) -> str:
        return "loraks" if self.matrix == "S" else "loraks-c"

    @property
    def hankel(self) -> Hankel:
        return Hankel.disc(int(self.radius), self.matrix == "S")


Method: TypeAlias = Sake | Loraks
METHODS: dict[str, Method] = {method.name: method for method in (Sake(), Loraks(), Loraks(matrix="C"))}


def named(name: str) -> Method:
    check_choice("method", name.lower(), METHODS)
    return METHODS[name.lower()]
