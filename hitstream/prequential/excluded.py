"""`Query.exclude`, as a view of the engine's own tables."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hitstream.compiled import compiled
from hitstream.events import Codes, IdSet
from hitstream.models.vocabulary import Vocabulary
from hitstream.ranking.candidates import had


class Excluded(IdSet):
    """The unavailable items, and those that a visitor had before event `now`. `in` is quick; a loop is less so."""

    def __init__(self, vocabulary: Vocabulary, seen: NDArray[Any], visitor: int, now: int) -> None:
        self._vocabulary, self._seen, self._visitor, self._now = vocabulary, seen, visitor, now

    def __contains__(self, item: object) -> bool:
        if item in self._vocabulary.unavailable:
            return True
        number = self._vocabulary.items.numbers.get(item) if self._visitor else None  # type: ignore[call-overload]
        return number is not None and _had(self._seen, self._visitor, number, self._now)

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
        found = np.empty(len(names) if self._visitor else 0, np.int32)
        count = _all_had(self._seen, self._visitor, self._now, found)
        return sorted(self._vocabulary.unavailable.union(names[item] for item in found[:count].tolist()))


@compiled
def _had(seen: NDArray[Any], visitor: int, item: int, now: int) -> bool:
    return had(seen, visitor, item, now)


@compiled
def _all_had(seen: NDArray[Any], visitor: int, now: int, found: Codes) -> int:
    count = 0
    for item in range(len(found)):
        found[count] = item
        count += had(seen, visitor, item, now)
    return count
