"""The one way in which this package compiles code with numba.

Compiled functions allocate nothing: their arrays are made in Python. That lets numba drop reference
counting, which would otherwise cost more than the arithmetic of an event.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from hashlib import sha256
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from filelock import FileLock
from numba.core import event
from platformdirs import user_cache_path

F = TypeVar("F", bound=Callable[..., Any])
SUPPLIED: Any = None
"""Stands for a function that a template calls, until `specialised` supplies it."""
int64: Any = np.int64
"""The cast to numba's own `int`, which type checkers would not take for one."""
TRUE: Any = np.bool_(True)
"""A plain True would be a type of its own to numba, and compile each callee again."""
PLAIN = bool(numba.config.DISABLE_JIT)
"""Under NUMBA_DISABLE_JIT=1 nothing is compiled, so a debugger can step through the models."""


class _PlainRecord(np.void):  # type: ignore[misc]
    """Unlike in `np.record`, a field hides a method of the same name, such as `item`."""

    def __getattribute__(self, name: str) -> Any:
        is_field = name in super().__getattribute__("dtype").names
        return self[name] if is_field else super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def record_type(fields: list[tuple[str, str]], align: bool = False) -> np.dtype[Any]:
    """For an array whose rows compiled code reads by attribute. Plain numpy needs telling to allow that."""
    kind = np.dtype(fields, align=align)
    return np.dtype((_PlainRecord, kind)) if PLAIN else kind


def _cache_folder() -> Path | None:
    """numba's cache misses a change to a callee in another file, so each state of the source has its own."""
    package = Path(__file__).parents[1]
    sources = [
        path
        for part in ("kernels", "ranking", "models", "prequential")
        for path in (package / part).rglob("*.py")
    ]
    digest = sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for path in sorted([*sources, package / "events.py"]):
        digest.update(path.read_bytes())
    folder = Path(os.environ.get("HITSTREAM_CACHE") or user_cache_path("hitstream")) / digest.hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


CACHE = _cache_folder()
"""None where the user can write no cache: then each process compiles for itself."""
_LOCK: Any = FileLock(CACHE / "lock") if CACHE else nullcontext()
"""One process compiles at a time: the others then find the result, and no two write the cache's index at once."""


def compiled(function: F) -> F:
    """Compile on first use, keep the result on disk, and run without the GIL."""
    if PLAIN:  # compiled code does not warn of overflows either
        return np.errstate(all="ignore")(function)
    return cast(F, _cached(function))


def inlined(function: F) -> F:
    """For a function that only compiled code calls. It becomes part of its callers, and of their cache."""
    return cast(F, _jit(function, forceinline=True, no_cpython_wrapper=True))


def subroutine(function: F) -> F:
    """For a large function that only compiled code calls, from several places: one cached copy serves them all."""
    return cast(F, _cached(function, no_cpython_wrapper=True))


def inlined_view(function: F) -> F:
    """`inlined`, for a function that returns part of an array, which numba allows only before it checks types."""
    return cast(F, _jit(function, inline="always"))


def specialised(template: F, name: str, **callees: Callable[..., Any]) -> F:
    """A copy of `template` in which the global names in `callees` mean the given compiled functions.

    numba would take them as arguments or from a closure too, but could not cache the result.
    """
    copy = FunctionType(template.__code__, template.__globals__ | callees)
    copy.__qualname__ = f"{template.__name__}_{name}"
    return cast(F, copy)


def entry_point(function: F, *arguments: Any) -> F:
    """A compiled function for arguments of just these types. A call then skips numba's slow look at each array."""
    if PLAIN:
        return function
    with nullcontext() if function.signatures else _LOCK:  # type: ignore[attr-defined]
        return cast(F, function.compile(tuple(map(numba.typeof, arguments))))  # type: ignore[attr-defined]


@contextmanager
def compiling(name: str, announce: Callable[[str], None]) -> Iterator[None]:
    """Hold back other processes, and say so once if anything has to be compiled."""
    how_often = (
        "This is done once." if CACHE else "To do it only once, set HITSTREAM_CACHE to a writable folder."
    )
    unsaid = [f"Compiling {name}. {how_often}"]

    class Announcer(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            if unsaid:
                announce(unsaid.pop())

        def on_end(self, _: Any) -> None:
            pass

    with (
        _LOCK,
        event.install_listener("numba:compile", Announcer()),
    ):
        yield


def _cached(function: Callable[..., Any], **options: object) -> Any:
    # numba reads the folder as it decorates. Put it back, for the sake of other numba code in the process.
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(CACHE)
    try:
        return _jit(function, cache=CACHE is not None, **options)
    finally:
        numba.config.CACHE_DIR = theirs


def _jit(function: Callable[..., Any], **options: object) -> Any:
    return numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False, **options)(function)
