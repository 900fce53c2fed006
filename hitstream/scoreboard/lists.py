"""A sample of a model's lists: those of the ranked events whose numbers have the lowest hashes.

So it is even over a stream of any length, and the same however that was cut into blocks, shards and restarts.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

SAMPLED: Final = 1000
Lists = Mapping[int, Sequence[str] | None]
"""By event number. None where a model had no list."""


def lots(events: Any) -> NDArray[np.uint64]:
    """SplitMix64, which gives no two numbers the same hash. Stored samples rest on it, so it must never change."""
    mixed = (np.asarray(events, np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


class ListSample:
    def __init__(self) -> None:
        self._lists: dict[int, Sequence[str] | None] = {}
        self._lots = np.zeros(0, np.uint64)
        """Those of the lists, in ascending order."""

    @property
    def lists(self) -> Lists:
        return dict(sorted(self._lists.items()))

    def choose(self, events: NDArray[np.int64]) -> NDArray[np.int64]:
        """Those of these new events that would enter the sample."""
        drawn = lots(events)
        if len(self._lots) == SAMPLED and not (drawn < self._lots[-1]).any():
            return events[:0]
        every = np.concatenate([self._lots, drawn])
        return events if len(every) <= SAMPLED else events[drawn < np.partition(every, SAMPLED)[SAMPLED]]

    def add(self, lists: Lists) -> None:
        """A list that is here already stays as it is."""
        if new := {event: items for event, items in lists.items() if event not in self._lists}:
            self._lists |= new
            events = np.fromiter(self._lists, np.int64)
            drawn = lots(events)
            order = drawn.argsort(kind="stable")
            self._lots = drawn[order[:SAMPLED]]
            for event in events[order[SAMPLED:]].tolist():
                del self._lists[event]
