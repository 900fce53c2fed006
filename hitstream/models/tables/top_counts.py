"""Rows of faded counts, each with room for a fixed number of items: the table behind the counting models.

A row is kept in order, heaviest first, and among equals the latest first. When it is full, a newcomer takes the
place of its last item. Counts are 32-bit floats: one that never fades stops growing at 2^24.
"""

from typing import Annotated, Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hitstream.arrays import Saved
from hitstream.events import Codes
from hitstream.kernels.jit import compiled, inlined, record_type, subroutine
from hitstream.models.tables.compaction import Compaction, renumber_items_in
from hitstream.ranking.candidates import Candidates, allowed
from hitstream.ranking.sparse import SparseScores, add_score

Slots = Annotated[int, Field(ge=1, le=4096)]
HEAD: Final = record_type([("used", "u4"), ("total", "f4"), ("counted_at", "i8")])
"""`total` includes the items that were pushed out. `counted_at` is for rows that fade by a common clock."""
_FAINTEST: Final = np.float32(1e-30)
"""Counts stop fading here: arithmetic on still smaller floats is slow."""


class TopCounts(NamedTuple):
    heads: Annotated[NDArray[Any], Saved("heads")]
    items: Annotated[NDArray[np.uint32], Saved("items")]
    counts: Annotated[NDArray[np.float32], Saved("counts")]


def empty_top_counts(rows: int, slots: int) -> TopCounts:
    shape = rows, slots
    return TopCounts(
        heads=np.zeros(rows, HEAD), items=np.zeros(shape, np.uint32), counts=np.zeros(shape, np.float32)
    )


@inlined
def fading(age: Any, half_life: Any) -> np.float32:
    return np.float32(2.0 ** (-age / half_life))


@inlined
def count_in(top: TopCounts, row: Any, item: Any, amount: Any, keep: Any) -> None:
    """Multiply the row by `keep`, then add `amount` to the item."""
    _count(top.heads[row], top.items[row], top.counts[row], np.uint32(item), np.float32(amount), keep)


@subroutine
def _count(head: Any, items: NDArray[Any], counts: NDArray[Any], item: Any, amount: Any, keep: Any) -> None:
    found = np.uint32(0)
    for slot in range(head.used):  # no early exit, so that it runs on vectors
        counts[slot] = max(counts[slot] * keep, _FAINTEST)
        found = np.uint32(found | (np.uint32(slot + 1) if items[slot] == item else np.uint32(0)))
    head.total = head.total * keep + amount
    if found:
        amount += counts[found - 1]
    else:
        found = head.used = np.uint32(min(head.used + 1, len(items)))
    one = np.uint64(1)
    at = np.uint64(found) - one
    while at and counts[at - one] <= amount:
        items[at], counts[at] = items[at - one], counts[at - one]
        at -= one
    items[at], counts[at] = item, amount


@inlined
def count_at(top: TopCounts, row: Any, item: Any, now: Any, half_life: Any) -> None:
    """Count one, in a row that has been fading since it was last counted in."""
    head = top.heads[row]
    count_in(top, row, item, 1, fading(now - head.counted_at, half_life))
    head.counted_at = now


@inlined
def holds(top: TopCounts, row: Any, item: Any) -> bool:
    found = False
    for slot in range(top.heads[row].used):
        found |= top.items[row, slot] == item
    return found


@inlined
def clear_row(top: TopCounts, row: Any) -> None:
    head = top.heads[row]
    for slot in range(head.used):
        top.items[row, slot] = top.counts[row, slot] = 0
    head.used = head.total = head.counted_at = 0


@inlined
def score_heaviest(
    top: TopCounts, row: Any, sparse: SparseScores, candidates: Candidates, depth: int
) -> None:
    """Put the `depth` heaviest of the row's allowed items among the empty scores, and any that tie with them."""
    for slot in range(top.heads[row].used):
        if sparse.entries[0] >= depth and top.counts[row, slot] < sparse.scores[depth - 1]:
            return
        if allowed(candidates, top.items[row, slot]):
            add_score(sparse, top.items[row, slot], top.counts[row, slot])


@inlined
def add_shares(top: TopCounts, row: Any, sparse: SparseScores, weight: Any) -> None:
    """Add `weight` times its share of the row's total to the score of each item in the row."""
    scale = weight / np.float64(top.heads[row].total)
    for slot in range(top.heads[row].used):
        add_score(sparse, top.items[row, slot], scale * top.counts[row, slot])


@renumber_items_in.register
def _renumber(top: TopCounts, items: Compaction, learned: int) -> None:
    _keep_renumbered(top, items.new, items.blank)


@compiled
def _keep_renumbered(top: TopCounts, new: Codes, blank: int) -> None:
    """Forgotten items give up their slots. Like those that are pushed out, they stay in the row's total."""
    for row in range(len(top.heads)):
        head, items, counts, kept = top.heads[row], top.items[row], top.counts[row], 0
        for slot in range(head.used):
            item, count = new[items[slot]], counts[slot]
            items[slot] = counts[slot] = 0
            if item != blank:
                items[kept], counts[kept] = item, count
                kept += 1
        if kept < head.used:  # a spare row gets memory only once it is written to
            head.used = kept
