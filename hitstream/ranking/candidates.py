"""Which items may be recommended at one moment, and the order among them."""

from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.kernels.jit import inlined, record_type

SEEN: Final = record_type([("lifetime", "i8"), ("since", "i8"), ("user", "i4"), ("item", "i4")])
"""A row of the hash table of what users had. Lifetimes of users are numbered from 1."""
NONE_LISTED: Final = np.zeros(0, np.int32)


class Seen(NamedTuple):
    """One user's part of that table."""

    table: NDArray[Any]
    lifetime: int


NOTHING_SEEN: Final = Seen(np.zeros(1, SEEN), 0)
EVER: Final = 2**62
"""Later than any event."""


class Candidates(NamedTuple):
    items: int
    """Items are numbered as they were first learned, and so many were by now."""
    restricted: bool
    """False when every one of them is allowed."""
    hidden: NDArray[np.bool_]
    seen: NDArray[Any]
    lifetime: int
    """Whose items in `seen` to leave out; 0 for nobody's."""
    now: int
    """Rows of `seen` from this event on lie in the future."""
    listed: NDArray[np.int32]
    """In ascending order: further items to leave out or, with `only`, all that may stay."""
    only: bool


NO_CANDIDATES: Final = Candidates(0, True, np.zeros(0, np.bool_), *NOTHING_SEEN, 0, NONE_LISTED, False)


@inlined
def seen_slot(seen: NDArray[Any], lifetime: int, item: int) -> int:
    """The row of this pair, or the free one where it belongs. The table's length is a power of two."""
    key = np.uint64(lifetime) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(item)
    slot = np.int64(((key ^ (key >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)) >> np.uint64(24))
    while True:
        slot &= len(seen) - 1
        if seen[slot].lifetime == 0 or (seen[slot].lifetime == lifetime and seen[slot].item == item):
            return slot  # type: ignore[return-value]
        slot += 1


@inlined
def had(seen: NDArray[Any], lifetime: int, item: int, now: int) -> bool:
    row = seen[seen_slot(seen, lifetime, item)]
    return bool(row.lifetime != 0 and row.since < now)


@inlined
def _is_listed(listed: NDArray[np.int32], item: int) -> bool:
    low, high = 0, len(listed)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if listed[middle] < item else (low, middle)
    return bool(low < len(listed) and listed[low] == item)


@inlined
def count_possible(candidates: Candidates) -> int:
    """With `possible`: the items that a search must try, oldest first. With `only`, the others cost nothing."""
    return len(candidates.listed) if candidates.only else candidates.items


@inlined
def possible(candidates: Candidates, place: int) -> int:
    return np.int64(candidates.listed[place]) if candidates.only else place  # type: ignore[return-value]


@inlined
def allowed(candidates: Candidates, item: int) -> bool:
    if not candidates.restricted:
        return True
    return _is_listed(candidates.listed, item) == candidates.only and available(candidates, item)


@inlined
def available(candidates: Candidates, item: int) -> bool:
    """Allowed but for `listed`."""
    if candidates.hidden[item]:
        return False
    return candidates.lifetime == 0 or not had(candidates.seen, candidates.lifetime, item, candidates.now)


@inlined
def beats(score: Any, item: Any, other_score: Any, other: Any) -> Any:
    """The higher score wins; among equal scores, the item seen first."""
    return (score > other_score) | ((score == other_score) & (item < other))
