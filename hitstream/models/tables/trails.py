"""The items of each user's latest events, in a ring."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.arrays import Saved
from hitstream.events import Codes
from hitstream.kernels.jit import inlined, inlined_view
from hitstream.models.tables.compaction import Compaction, renumber_items_in


class Trails(NamedTuple):
    events: Annotated[NDArray[np.int64], Saved("events")]
    """How many each user has had in all."""
    items: Annotated[NDArray[np.uint32], Saved("items")]
    scratch: NDArray[np.uint32]


def empty_trails(users: int, length: int) -> Trails:
    return Trails(
        np.zeros(users, np.int64), np.zeros((users, length), np.uint32), np.zeros(length, np.uint32)
    )


@inlined
def trail_length(trails: Trails, user: int) -> int:
    return min(trails.events[user], trails.items.shape[1])  # type: ignore[no-any-return]


@inlined
def trail_slot(trails: Trails, user: int, back: int) -> Any:
    """Where the event lies that is `back` before the user's last. -1 gives the place of the next."""
    return np.uint64(trails.events[user] - 1 - back) % np.uint64(trails.items.shape[1])


@inlined_view
def latest(trails: Trails, user: int, recent: Codes) -> NDArray[np.uint32]:
    """The trail as if `recent` ended it. Both run from the latest item back."""
    items = trails.scratch[: len(recent) + trail_length(trails, user)]
    for back in range(len(items)):
        stored = back - len(recent)
        items[back] = recent[back] if stored < 0 else trails.items[user, trail_slot(trails, user, stored)]
    return items


@inlined
def extend_trail(trails: Trails, user: int, item: int) -> None:
    trails.items[user, trail_slot(trails, user, -1)] = item
    trails.events[user] += 1


@inlined
def clear_trail(trails: Trails, user: int) -> None:
    for slot in range(trail_length(trails, user)):
        trails.items[user, slot] = 0
    trails.events[user] = 0


@inlined
def forget_trail(state: Any, user: int) -> None:
    """For a model that keeps nothing else on a user."""
    clear_trail(state.trails, user)


@renumber_items_in.register
def _renumber(trails: Trails, items: Compaction, learned: int) -> None:
    trails.items[:] = items.new[trails.items]
