"""Who has had each value of a context or of a user's attributes, so that erasure can take personal values along."""

from collections.abc import Iterable
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from hitstream.arrays import with_room
from hitstream.events import Codes, Column
from hitstream.kernels.jit import compiled, inlined
from hitstream.models.tables.compaction import Compaction
from hitstream.models.tables.ids import Sets, SetTable

MOST_HOLDERS: Final = 4
"""One person may go under a few ids. A value that more have had is common, and stays."""
COMMON: Final = np.uint64(1)
Digests = NDArray[np.uint64]


class Chains(NamedTuple):
    """A hash table from a user to their places among the holders. Places count from 1, and 0 ends a chain."""

    first: Codes
    following: Codes


_NO_CHAINS: Final = Chains(np.zeros(0, np.int32), np.zeros(0, np.int32))


class Holders:
    """Users are kept as digests of their ids, which outlast their numbers when idle users are forgotten."""

    def __init__(self, table: SetTable, saved: Digests | None = None) -> None:
        self._table = table
        self._holders = np.zeros((0, MOST_HOLDERS), np.uint64) if saved is None else saved
        self._all_common = np.zeros(0, np.bool_)  # by set
        self._chains = _NO_CHAINS  # until an erasure needs them

    def note(self, sets: Codes, users: Column[str]) -> None:
        """These users have had these sets."""
        self._all_common = with_room(self._all_common, len(self._table))
        if not len(sets) or not self._all_common[sets].all():  # no events at all are a call to compile
            digests, rows = users.spread(_digests(users.values)), self._rows()
            _note(self._table.sets, sets, digests, rows, self._chains, self._all_common)

    def erase(self, user: str) -> NDArray[np.intp]:
        """Drop the values that no remaining user has had, and return their numbers."""
        holders = self._rows().reshape(-1)
        if self._chains is _NO_CHAINS:
            self._chains = Chains(
                np.zeros(len(self._holders) + 1, np.int32), np.zeros(len(holders) + 1, np.int32)
            )
            _link_all(self._chains, holders)
        values = np.array(_take_out(self._chains, holders, _digests([user]).item()), np.intp) // MOST_HOLDERS
        orphans: NDArray[np.intp] = values[~self._holders[values].any(axis=1)]
        self._table.drop_values(orphans.tolist())
        return orphans

    def compact(self, values: Compaction) -> None:
        values.move_rows(self._holders)
        self._all_common[:], self._chains = False, _NO_CHAINS

    def snapshot(self) -> Digests:
        return self._rows()[: len(self._table.values)]

    def _rows(self) -> Digests:
        if len(self._holders) < len(self._table.values):
            self._holders, self._chains = with_room(self._holders, len(self._table.values)), _NO_CHAINS
        return self._holders


def _digests(users: Iterable[str]) -> Digests:
    """Never 0, which is a free place, or COMMON."""
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, users)), np.uint64) | np.uint64(2)


def _take_out(chains: Chains, holders: Digests, user: int) -> list[int]:
    """Free the user's places in the flat `holders`, and return them."""
    links, link, freed = chains.first, user % len(chains.first), []
    while place := links.item(link):
        if holders.item(place - 1) == user:
            links[link], holders[place - 1] = chains.following[place], 0
            freed.append(place - 1)
        else:
            links, link = chains.following, place
    return freed


@inlined
def _link(chains: Chains, user: np.uint64, place: int) -> None:
    bucket = user % np.uint64(len(chains.first))
    chains.following[place + 1], chains.first[bucket] = chains.first[bucket], place + 1


@compiled
def _link_all(chains: Chains, holders: Digests) -> None:
    for place, user in enumerate(holders):
        if user > COMMON:
            _link(chains, user, place)


@compiled
def _note(
    table: Sets, sets: Codes, users: Digests, holders: Digests, chains: Chains, all_common: NDArray[np.bool_]
) -> None:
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
                if len(chains.first):
                    _link(chains, users[row], value * MOST_HOLDERS + free)
            elif not known:
                for place in range(MOST_HOLDERS):
                    holders[value, place] = COMMON
            all_common[number] &= holders[value, 0] == COMMON
