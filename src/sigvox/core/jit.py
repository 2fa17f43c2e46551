"""Compiling kernels with Numba, and keeping them on disk."""

import hashlib
import logging
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.runtime import rtsys

_log = logging.getLogger("sigvox")
_njit: Any = numba.njit
_OPTIONS: dict[str, Any] = {"error_model": "numpy"}

inline: Callable[[Callable[..., Any]], Any] = _njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
"""For the small parts of a kernel."""

routine: Callable[[Callable[..., Any]], Any] = _njit(no_cpython_wrapper=True, **_OPTIONS)
"""For the large parts of a kernel."""


class _Cache(FunctionCache):
    """Numba watches only a kernel's own file, but a kernel inlines code from `lanes` and the files beside it."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _digest(Path(self._py_func.__code__.co_filename).parent)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import and register all of its compiler, which is a third of a short command's time."""
        rtsys.initialize(context)
        try:
            loaded = self._load_overload(signature, context)
        except (pickle.UnpicklingError, EOFError, OSError):  # a crash or a full disk has cut a file short
            loaded = None
            with suppress(OSError):
                self.flush()
        if loaded is None:
            _announce()
        return loaded

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError, pickle.UnpicklingError, EOFError):  # a full disk only costs the next run its head start
            super().save_overload(signature, compiled)


@cache
def _digest(folder: Path) -> str:
    sources = [*sorted(folder.glob("*.py")), Path(__file__).with_name("lanes.py")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


@cache
def _announce() -> None:
    _log.info("Compiling kernels for this CPU. Later runs start at once.")


def _cached(compiler: Any, function: Callable[..., Any]) -> Any:
    with suppress(RuntimeError):  # no folder is writable, so each run compiles
        compiler._cache = _Cache(function)
    return compiler


def kernel(function: Callable[..., Any]) -> Any:
    """An entry point from Python. It is serial and releases the GIL."""
    return _cached(_njit(nogil=True, **_OPTIONS)(function), function)


@cache
def callback(function: Callable[..., None], argument: Any) -> Any:
    """A function of one argument, compiled on its own. Kernels call it by its `address`."""
    compiled = _cached(CFunc(function, ((argument,), numba.void), locals={}, options=_OPTIONS), function)
    compiled.compile()
    return compiled
