"""Who has had each value of a context or of a user's attributes, so that erasure can take personal values along."""

from collections.abc import Iterable
from typing import Final

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from hitstream.arrays import with_room
from hitstream.events import Codes, Column
from hitstream.kernels.jit import compiled
from hitstream.models.tables.ids import Sets, SetTable

MOST_HOLDERS: Final = 4
"""One person may go under a few ids. A value that more have had is common, and stays."""
COMMON: Final = np.uint64(1)
Digests = NDArray[np.uint64]


class Holders:
    """Users are kept as digests of their ids, which outlast their numbers when idle users are forgotten."""

    def __init__(self, table: SetTable, saved: Digests | None = None) -> None:
        self._table = table
        self._holders = np.zeros((0, MOST_HOLDERS), np.uint64) if saved is None else saved
        self._all_common = np.zeros(0, np.bool_)  # by set

    def note(self, sets: Codes, users: Column[str]) -> None:
        """These users have had these sets."""
        self._all_common = with_room(self._all_common, len(self._table))
        if not len(sets) or not self._all_common[sets].all():  # no events at all are a call to compile
            _note(
                self._table.sets, sets, users.spread(_digests(users.values)), self._rows(), self._all_common
            )

    def erase(self, user: str) -> NDArray[np.intp]:
        """Drop the values that no remaining user has had, and return their numbers."""
        values, places = np.divmod(np.flatnonzero(self._holders == _digests([user])[0]), MOST_HOLDERS)
        self._holders[values, places] = 0
        orphans: NDArray[np.intp] = values[~self._holders[values].any(axis=1)]
        self._table.drop_values(orphans.tolist())
        return orphans

    def snapshot(self) -> Digests:
        return self._rows()[: len(self._table.values)]

    def _rows(self) -> Digests:
        self._holders = with_room(self._holders, len(self._table.values))
        return self._holders


def _digests(users: Iterable[str]) -> Digests:
    """Never 0, which is a free place, or COMMON."""
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, users)), np.uint64) | np.uint64(2)


@compiled
def _note(table: Sets, sets: Codes, users: Digests, holders: Digests, all_common: NDArray[np.bool_]) -> None:
    for row, number in enumerate(sets):
        if all_common[number]:
            continue
        all_common[number] = True
        for value in table.values[table.starts[number] : table.starts[number + 1]]:
            known, free = holders[value, 0] == COMMON, -1
            for place in range(MOST_HOLDERS):
                known |= holders[value, place] == users[row]
                free = place if holders[value, place] == 0 else free
            if not known and free >= 0:
                holders[value, free] = users[row]
            elif not known:
                for place in range(MOST_HOLDERS):
                    holders[value, place] = COMMON
            all_common[number] &= holders[value, 0] == COMMON
