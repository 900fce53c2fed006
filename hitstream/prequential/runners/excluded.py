"""`Query.exclude`, as a view of the engine's own tables."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hitstream.events import Codes, IdSet
from hitstream.kernels.jit import compiled
from hitstream.models.tables.vocabulary import Vocabulary
from hitstream.ranking.candidates import had


class Excluded(IdSet):
    """The unavailable items, and those that a user had before event `now`. `in` is quick; a loop is less so."""

    def __init__(self, vocabulary: Vocabulary, seen: NDArray[Any], lifetime: int, now: int) -> None:
        self._vocabulary, self._seen, self._lifetime, self._now = vocabulary, seen, lifetime, now

    def __contains__(self, item: object) -> bool:
        if item in self._vocabulary.unavailable:
            return True
        number = self._vocabulary.items.numbers.get(item) if self._lifetime else None  # type: ignore[call-overload]
        return number is not None and _had(self._seen, self._lifetime, number, self._now)

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    @classmethod
    def _from_iterable(cls, items: Iterable[Any]) -> frozenset[Any]:
        return frozenset(items)

    @cached_property
    def _all(self) -> list[str]:
        names = self._vocabulary.items.names
        found = np.empty(len(names) if self._lifetime else 0, np.int32)
        count = _all_had(self._seen, self._lifetime, self._now, found)
        return sorted(self._vocabulary.unavailable.union(self._vocabulary.names_of(found[:count])))


@compiled
def _had(seen: NDArray[Any], lifetime: int, item: int, now: int) -> bool:
    return had(seen, lifetime, item, now)


@compiled
def _all_had(seen: NDArray[Any], lifetime: int, now: int, found: Codes) -> int:
    count = 0
    for item in range(len(found)):
        found[count] = item
        count += had(seen, lifetime, item, now)
    return count
