"""Which items have which attribute values, for `Query.where`. It is built on first use, and follows the changes."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import Final

import numpy as np

from hitstream.arrays import with_room
from hitstream.errors import HitstreamError, suggest
from hitstream.events import Attributes, Codes
from hitstream.models.tables.ids import SetTable, spelling
from hitstream.ranking.candidates import NONE_LISTED

MOST_REMEMBERED: Final = 2_000_000
"""Items, over all the filters whose result is kept. A shop's pages ask for the same few again and again."""


class UnknownAttribute(HitstreamError):
    """A filter names an attribute that no item has."""


class ItemsByValue:
    def __init__(self, table: SetTable) -> None:
        self._table, self._changes = table, -1
        self._indexed = np.zeros(0, np.int32)
        self._items: dict[str, dict[str, Codes]] = {}
        self._results: dict[int, Codes] = {}
        self._remembered = 0

    def matching(self, where: Attributes) -> Codes:
        """In ascending order."""
        for name in where.keys() - self._items.keys():
            raise UnknownAttribute(f"No item has the attribute {name!r:.80}. {suggest(name, self._items)}")
        if (found := self._results.get(key := spelling(where))) is None:
            by_attribute = [self._with_any(name, values) for name, values in where.items()]
            found = reduce(common, sorted(by_attribute, key=len))
            if self._remembered > MOST_REMEMBERED:
                self._forget_results()
            self._results[key] = found
            self._remembered += len(found) + 100
        return found

    def follow(self, set_of_item: Codes, changes: int) -> None:
        """`changes` counts those of `set_of_item`."""
        if changes == self._changes:
            return
        self._indexed = with_room(self._indexed, len(set_of_item))
        changed = np.flatnonzero(self._indexed[: len(set_of_item)] != set_of_item).astype(np.int32)
        for (name, value), items in self._by_value(changed, self._indexed[changed]).items():
            had = self._items[name][value]
            self._items[name][value] = np.delete(had, had.searchsorted(items))
        for (name, value), items in self._by_value(changed, set_of_item[changed]).items():
            had = self._items.setdefault(name, {}).get(value, NONE_LISTED)
            self._items[name][value] = np.insert(had, had.searchsorted(items), items) if len(had) else items
        self._indexed[changed], self._changes = set_of_item[changed], changes
        self._forget_results()

    def _by_value(self, items: Codes, sets: Codes) -> dict[tuple[str, str], Codes]:
        pairs = {number: self._table.pairs_of(number) for number in np.unique(sets).tolist()}
        found = defaultdict(list)
        for item, number in zip(items.tolist(), sets.tolist(), strict=True):
            for pair in pairs[number]:
                found[pair].append(item)
        return {pair: np.array(items, np.int32) for pair, items in found.items()}

    def _with_any(self, name: str, values: Iterable[str]) -> Codes:
        found = [self._items[name].get(value, NONE_LISTED) for value in values]
        return found[0] if len(found) == 1 else np.unique(np.concatenate([NONE_LISTED, *found]))

    def _forget_results(self) -> None:
        self._results, self._remembered = {}, 0


def common(few: Codes, many: Codes) -> Codes:
    """Of two ascending arrays."""
    return few[many.take(many.searchsorted(few), mode="clip") == few] if len(many) else many
