"""The one way in which this package compiles code with numba.

Compiled functions allocate nothing: their arrays are made in Python. That lets numba drop reference
counting, which would otherwise cost more than the arithmetic of an event.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from types import FunctionType
from typing import Any, cast

import numba
import numpy as np
from numba.core import event

from hitstream.kernels.cache import FOLDER, FunctionCache
from hitstream.kernels.linking import ForCallers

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


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Compile on first use, keep the result on disk, and run without the GIL."""
    if PLAIN:  # compiled code does not warn of overflows either
        return np.errstate(all="ignore")(function)
    return cast(F, _cached(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """For a function that only compiled code calls. It becomes part of its callers, and of their cache."""
    return cast(F, _jit(function, forceinline=True, no_cpython_wrapper=True, pipeline_class=ForCallers))


def subroutine[F: Callable[..., Any]](function: F) -> F:
    """For a large function that only compiled code calls, from several places: one cached copy serves them all."""
    return cast(F, _cached(function, no_cpython_wrapper=True, pipeline_class=ForCallers))


def inlined_view[F: Callable[..., Any]](function: F) -> F:
    """`inlined`, for a function that returns part of an array, which numba allows only before it checks types."""
    return cast(F, _jit(function, inline="always"))


def specialised[F: Callable[..., Any]](template: F, name: str, **callees: Callable[..., Any]) -> F:
    """A copy of `template` in which the global names in `callees` mean the given compiled functions.

    numba would take them as arguments or from a closure too, but could not cache the result.
    """
    copy = FunctionType(template.__code__, template.__globals__ | callees)
    copy.__qualname__ = f"{template.__name__}_{name}"
    return cast(F, copy)


def entry_point[F: Callable[..., Any]](function: F, *arguments: Any) -> F:
    """A compiled function for arguments of just these types. A call then skips numba's slow look at each array."""
    if PLAIN:
        return function
    return cast(F, function.compile(tuple(map(numba.typeof, arguments))))  # type: ignore[attr-defined]


def on_compiling(notice: Callable[[], None]) -> AbstractContextManager[Any]:
    """Within it, `notice` is called whenever a function has to be compiled."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            notice()

        def on_end(self, _: Any) -> None:
            pass

    return event.install_listener("numba:compile", Listener())  # type: ignore[no-any-return]


def _cached(function: Callable[..., Any], **options: object) -> Any:
    dispatcher = _jit(function, **options)
    if FOLDER and not PLAIN:
        dispatcher._cache = FunctionCache(function, FOLDER)
    return dispatcher


def _jit(function: Callable[..., Any], **options: object) -> Any:
    return numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False, **options)(function)
