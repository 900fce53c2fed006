"""The protocol's rules and tables, for compiled code."""

from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.events import Codes
from hitstream.kernels.jit import record_type
from hitstream.models.tables.queue import Queue

USER: Final = record_type([("lifetime", "i8"), ("last_seen", "f8")])
"""By user. `lifetime` numbers this lifetime of the user; it is 0 while the user is unknown."""
ITEM: Final = record_type([("last_seen", "f8"), ("comeback", "i4"), ("forgotten", "?")], align=True)
"""By item, as numbered on arrival. `comeback` is the number under which it is new again within the same block."""
COUNTERS: Final = record_type(
    [
        ("lifetimes", "i8"),
        ("items", "i8"),
        ("seen", "i8"),
        ("first_waiting", "i8"),
        ("end_of_waiting", "i8"),
        ("sample_slots", "i8"),  # the highest that was ever given out
        ("free_slots", "i8"),
        ("latest_learned", "f8"),
        ("watched_items", "i8"),  # the first so many have been put into `idle_items`
        ("idle_items", "i8"),
    ]
)


class Rules(NamedTuple):
    new_users: bool
    new_contexts: bool
    score_from: int
    score_from_time: float
    exclude_seen: bool
    waits: bool
    """False if each event is learned before the next is tested."""
    learn_delay: float
    forget_after: float
    forget_items_after: float
    """Both are infinite for never."""
    shard: int
    shards: int
    reads_context: bool
    """The model does. The score rule may need the context even if it does not."""
    takes_samples: bool
    sample_every: int
    """Of so many events, this shard takes a sample of one."""


class ProtocolState(NamedTuple):
    clock: NDArray[Any]
    counters: NDArray[Any]
    users: NDArray[Any]
    idle: Queue
    """The known users, longest idle first. Kept only when users are forgotten."""
    items: NDArray[Any]
    idle_items: Codes
    idle_since: NDArray[np.float64]
    """A heap of the candidates, by a time since which each may have been idle. Kept only when items are forgotten."""
    context_known: NDArray[np.bool_]
    seen: NDArray[Any]
    waiting: NDArray[Any]
    """Steps that are yet to be learned, in order of time. One whose user was erased stays, blank but for its time."""
    waiting_users: Codes
    """Their users once more, side by side, which is many times quicker to search."""
    blanks: NDArray[np.int64]
    """One number: how many of them are blank."""
    free_slots: Codes
