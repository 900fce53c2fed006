"""Named arrays: the form in which all state is saved."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Saved:
    """Marks a field of a model's state, and gives its name in checkpoints. That name never changes."""

    name: str


def with_room(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """The array itself if it has that many rows; otherwise a copy with zeros behind, and some to spare."""
    if len(array) >= rows:
        return array
    grown = np.zeros((rows + rows // 2, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """A load that straddles two cache lines costs double, and numpy aligns to 16 bytes only."""
    size = prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, offset=-memory.ctypes.data % 64)


def packed(value: Any) -> NDArray[np.uint8]:
    """JSON as an array, for what is too large for a checkpoint's header."""
    return np.frombuffer(orjson.dumps(value), np.uint8)


def unpacked(array: NDArray[Any]) -> Any:
    return orjson.loads(array.data)


def under(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Arrays) -> Arrays:
    """The reverse of `under`."""
    return {name[len(prefix) + 1 :]: array for name, array in arrays.items() if name.startswith(f"{prefix}.")}
