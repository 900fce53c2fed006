"""A queue of small numbers from which any one can be taken at once: a doubly linked ring, in an array.

Row 0 closes the ring, and number n has row n + 1. All zeros is the empty queue.
"""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hitstream.kernels.jit import inlined

Queue = NDArray[np.int32]
_BEFORE: Final = 0
_AFTER: Final = 1


def empty_queue(size: int) -> Queue:
    return np.zeros((size + 1, 2), np.int32)


@inlined
def head(queue: Queue) -> int:
    """-1 when the queue is empty."""
    return queue[0, _AFTER] - 1  # type: ignore[no-any-return]


@inlined
def tail(queue: Queue) -> int:
    """-1 when the queue is empty."""
    return queue[0, _BEFORE] - 1  # type: ignore[no-any-return]


@inlined
def ahead_of(queue: Queue, number: Any) -> int:
    """-1 for the head."""
    return queue[number + 1, _BEFORE] - 1  # type: ignore[no-any-return]


@inlined
def take_out(queue: Queue, number: Any) -> None:
    """The number must be in the queue."""
    before, after = queue[number + 1, _BEFORE], queue[number + 1, _AFTER]
    queue[before, _AFTER], queue[after, _BEFORE] = after, before


@inlined
def put_at_tail(queue: Queue, number: Any) -> None:
    """The number must not be in the queue."""
    last = queue[0, _BEFORE]
    queue[number + 1, _BEFORE], queue[number + 1, _AFTER] = last, 0
    queue[last, _AFTER] = queue[0, _BEFORE] = number + 1


def in_order(queue: Queue) -> NDArray[np.int32]:
    """From head to tail."""
    after, rows = queue[:, _AFTER].tolist(), [0]
    while row := after[rows[-1]]:
        rows.append(row)
    return np.array(rows[1:], np.int32) - 1


def refill(queue: Queue, numbers: NDArray[np.int32]) -> None:
    ring = np.append(0, numbers + 1)
    queue[:] = 0
    queue[ring, _BEFORE], queue[ring, _AFTER] = np.roll(ring, 1), np.roll(ring, -1)
