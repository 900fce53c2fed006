"""The working space of one query: its candidates, and a column of features for each.

Signals visit it twice. First they nominate candidates; then each describes all candidates, whoever nominated them.
`reach` is 0 for describing, 1 for nominating, and more for going deeper when exclusions have taken candidates away.
A candidate's column is its entry in the scores plus one. Column 0 takes what is said of any other item, unread.
"""

from typing import Any, Final, NamedTuple

import numpy as np
from numpy import float32, uint32
from numpy.typing import NDArray

from hitstream.arrays import Floats, aligned_zeros
from hitstream.events import Codes
from hitstream.kernels.jit import inlined, inlined_view, int64, subroutine
from hitstream.kernels.layers import BATCH
from hitstream.models.blend.features import FEATURES
from hitstream.models.tables.ids import Sets
from hitstream.models.tables.top_counts import TopCounts
from hitstream.ranking.sparse import SparseScores

MOST_CANDIDATES: Final = 1000
COLUMNS: Final = (MOST_CANDIDATES // BATCH + 3) * BATCH
MOST_VALUES: Final = 12
"""Of one context or one set of attributes. Reading no more bounds the time of an event."""


class CandidateFeatures(NamedTuple):
    sparse: SparseScores
    features: Floats


class Visit(NamedTuple):
    """A query, with what the model remembers of its user."""

    user: int
    time: float
    now: int
    """Events learned so far, from all users."""
    events: int
    """Those of this user."""
    unlearned: int
    """So many of those are the query's `recent` items, which no table has counted."""
    pause: float
    """Seconds since the user's last event; 0 before the first."""
    recent: NDArray[np.uint32]
    """The user's trail, latest first."""
    moments: NDArray[Any]
    """The same, with all that is kept of each event."""
    context: Codes
    user_values: Codes


def empty_features() -> Floats:
    return aligned_zeros((FEATURES, COLUMNS), float32)


@inlined_view
def values_of(sets: Sets, number: Any) -> Codes:
    start = sets.starts[number]
    return sets.values[start : min(sets.starts[number + 1], start + MOST_VALUES)]


@inlined
def nominate(sparse: SparseScores, items: NDArray[Any]) -> None:
    """`entry_for` without its branch, which would be mispredicted half the time. The scores need a spare entry."""
    entries = sparse.entries[0]
    for place in range(min(len(items), MOST_CANDIDATES - entries)):
        item = uint32(items[place])
        new = sparse.entry_of[item] == 0
        sparse.items[uint32(entries)] = item
        entries += new
        sparse.entry_of[item] += new * entries
    sparse.entries[0] = entries


@inlined
def column_of(sparse: SparseScores, item: Any) -> Any:
    return uint32(sparse.entry_of[item])


@inlined_view
def consult(
    described: CandidateFeatures,
    reach: int,
    top: TopCounts,
    row: Any,
    nominees: int,
    feature: int,
    weight: float,
) -> None:
    """Nominate the row's heaviest items, or else add to a feature of each of its items: `weight` times its share."""
    # The casts let all callers share one compiled copy.
    _consult(described, reach, top, uint32(row), int64(nominees), int64(feature), weight)


@subroutine
def _consult(
    described: CandidateFeatures,
    reach: int,
    top: TopCounts,
    row: uint32,
    nominees: int,
    feature: int,
    weight: float,
) -> None:
    head, items, counts = top.heads[row], top.items[row], top.counts[row]
    if reach:
        nominate(described.sparse, items[: min(head.used, nominees * reach)])
        return
    # A row with few events says little, whatever the shares in it.
    scale, values = float32(weight / (head.total + 3)), described.features[feature]
    for slot in range(head.used):
        # Items that are no candidates take turns in the spare columns: in column 0 each would wait for the last.
        column, spare = column_of(described.sparse, items[slot]), uint32(COLUMNS - 1 - slot % BATCH)
        values[column if column else spare] += scale * counts[slot]


@inlined
def squashed(value: Any) -> float32:
    """A quarter of log2(1 + value), with straight lines between the powers of two: the float's own bits."""
    bits = float32(min(float32(value), float32(2**24)) + float32(1)).view(np.int32)
    return float32(np.int32(bits - np.int32(127 << 23))) * float32(2.0**-25)


@inlined
def rough_exp(value: float32) -> float32:
    """Within 6%, by the reverse of the trick in `squashed`."""
    bounded = min(max(value, float32(-30)), float32(30))
    return np.int32(bounded * float32(2**23 / np.log(2)) + float32(127 << 23)).view(float32)
