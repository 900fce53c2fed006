"""Closing the gaps among numbers that are no longer used. Those that stay keep their order."""

from functools import singledispatch
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.events import Codes
from hitstream.ranking.sparse import SparseScores

GONE: Final = -1


class Compaction(NamedTuple):
    new: Codes
    """For each old number."""
    kept: NDArray[np.intp]
    """The old numbers that stay."""
    blank: int
    """The new number of all that went. Its rows are empty. GONE if nothing may point at them any more."""

    def move_rows(self, table: NDArray[Any]) -> None:
        """In place. The rows that become free are zero."""
        kept = self.kept[: self.kept.searchsorted(len(table))]
        table[: len(kept)] = table[kept]
        table[len(kept) : len(self.new)] = 0
        if 0 <= self.blank < len(table):
            table[self.blank] = 0

    def below(self, old: int) -> int:
        """How many of the first so many stay."""
        return int(self.kept.searchsorted(old))


def compaction(stays: NDArray[np.bool_], blank: int = GONE) -> Compaction:
    """`blank` is one of the old numbers that stay."""
    new = np.cumsum(stays, dtype=np.int32) - 1
    blank = GONE if blank == GONE else int(new[blank])
    new[~stays] = blank
    return Compaction(new, np.flatnonzero(stays), blank)


@singledispatch
def renumber_items_in(part: Any, items: Compaction, learned: int) -> None:
    """Mend a state whose rows have been moved. Each kind of table that holds items' numbers registers here."""
    for inner in part if isinstance(part, tuple) else ():
        renumber_items_in(inner, items, learned)


@renumber_items_in.register
def _clear_scores(sparse: SparseScores, items: Compaction, learned: int) -> None:
    sparse.entry_of[:] = sparse.entries[:] = 0
