"""Which items have which attribute values, for `Query.where`. It is built on first use, and follows the changes."""

from collections import defaultdict
from functools import partial, reduce

import numpy as np

from hitstream.errors import HitstreamError, suggest
from hitstream.events import Attributes, Codes
from hitstream.models.tables.ids import SetTable


class ItemsByValue:
    def __init__(self, table: SetTable) -> None:
        self._table, self._changes = table, -1
        self._indexed = np.zeros(0, np.int32)
        self._items: defaultdict[str, defaultdict[str, set[int]]] = defaultdict(partial(defaultdict, set))
        self._sorted: dict[tuple[str, str], Codes] = {}

    def matching(self, where: Attributes, set_of_item: Codes, changes: int) -> Codes:
        """In ascending order. `changes` counts those of `set_of_item`."""
        if changes != self._changes:
            self._follow(set_of_item)
            self._changes = changes
        for name in where.keys() - self._items.keys():
            raise HitstreamError(f"No item has the attribute {name!r}. {suggest(name, self._items)}")
        by_attribute = [self._with_any(name, list(values)) for name, values in where.items()]
        return reduce(np.intersect1d, by_attribute)

    def _with_any(self, name: str, values: list[str]) -> Codes:
        known = [value for value in values if value in self._items[name]]
        for value in known:
            if (name, value) not in self._sorted:
                self._sorted[name, value] = np.sort(np.fromiter(self._items[name][value], np.int32))
        found = [self._sorted[name, value] for value in known]
        return found[0] if len(found) == 1 else np.unique(np.concatenate([self._indexed[:0], *found]))

    def _follow(self, now: Codes) -> None:
        before = np.pad(self._indexed, (0, len(now) - len(self._indexed)))
        changed = np.flatnonzero(before != now)
        for sets, change in ((before, set.discard), (now, set.add)):
            for item, number in zip(changed.tolist(), sets[changed].tolist(), strict=True):
                for name, value in self._table.pairs_of(number):
                    change(self._items[name][value], item)
                    self._sorted.pop((name, value), None)
        self._indexed = now.copy()
