"""A model's state is a named tuple of arrays, or of more such tuples. Here it is grown, saved and restored.

Fields that are marked `Saved` go into checkpoints. The others are working space, or can be derived.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hitstream.arrays import Arrays
from hitstream.errors import HitstreamError


def carried_over(old: Any, new: Any) -> Any:
    """`new`, which has as many rows or more in every array, with the content of `old`."""
    if isinstance(old, tuple):
        return type(old)(*map(carried_over, old, new, strict=True))
    if old.shape == new.shape:
        return old
    corner(new, old.shape)[:] = old
    return new


def corner(table: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    return table[tuple(map(slice, shape))]


def carry_scratch_over(old: Any, new: Any) -> None:
    """Once more, for the arrays that are not saved. Queries write to those."""
    for field, part in old._asdict().items():
        if field not in _saved_names(old.__class__):
            carried_over(part, getattr(new, field))
        elif isinstance(part, tuple):
            carry_scratch_over(part, getattr(new, field))


def lasting(state: Any, path: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    """The arrays to save, under dotted names."""
    for field, name in _saved_names(state.__class__).items():
        part = getattr(state, field)
        yield from lasting(part, f"{path}{name}.") if isinstance(part, tuple) else [(path + name, part)]


def filled(state: Any, arrays: Arrays, path: str = "") -> Any:
    """`state` with the saved arrays in place of its own."""
    if not isinstance(state, tuple):
        return _alike(state, arrays[path.removesuffix(".")])
    names = _saved_names(state.__class__).items()
    parts = {field: filled(getattr(state, field), arrays, f"{path}{name}.") for field, name in names}
    return state._replace(**parts)  # type: ignore[attr-defined]


@cache
def _saved_names(state: Any) -> dict[str, str]:
    return {
        field: mark.name
        for field, kind in state.__annotations__.items()
        for mark in getattr(kind, "__metadata__", ())
    }


def _alike(fresh: NDArray[Any], saved: NDArray[Any]) -> NDArray[Any]:
    """Compiled code checks no bounds, so a table of another shape must never reach it."""
    if (saved.shape, saved.dtype) != (fresh.shape, fresh.dtype):
        raise HitstreamError(
            f"A saved table is {saved.shape} of {saved.dtype}, not {fresh.shape} of {fresh.dtype}."
        )
    return np.require(saved, requirements=["C", "W"]).view(fresh.dtype)
