"""The context and the user's attributes: what leads under each value, and how well any item suits them.

Every item keeps a profile: a count for each of a fixed number of bins. The first bins stand for kinds of moment.
Values take the others in turn, as they are first learned, and share them once there are more values than bins.
"""

from typing import Annotated, Final, NamedTuple

import numpy as np
from numpy import float32, uint32
from numpy.typing import NDArray

from hitstream.arrays import Floats, Saved
from hitstream.events import Codes
from hitstream.kernels.jit import inlined, inlined_view, subroutine
from hitstream.models.blend import features
from hitstream.models.blend.candidates import CandidateFeatures, Visit, consult, squashed
from hitstream.models.blend.signals.history import DAY
from hitstream.models.tables.top_counts import TopCounts, count_at, empty_top_counts

HALF_LIFE: Final = 10_000.0
PAUSES: Final = 10
_EVERY_EVENT: Final = 0
_FIRST_PAUSE: Final = 1
_FIRST_LENGTH: Final = _FIRST_PAUSE + PAUSES
_FIRST_HOUR: Final = _FIRST_LENGTH + 9
_FIRST_VALUE: Final = _FIRST_HOUR + 6
_BINS: Final = 80


class Values(NamedTuple):
    leaders: Annotated[TopCounts, Saved("leaders")]
    bins: Annotated[NDArray[np.uint32], Saved("bins")]
    """0 until the value is first learned."""


class Contexts(NamedTuple):
    context: Annotated[Values, Saved("context")]
    user: Annotated[Values, Saved("user")]
    profiles: Annotated[Floats, Saved("profiles")]
    totals: Annotated[NDArray[np.int64], Saved("totals")]
    """The profile of all items together."""
    values_seen: Annotated[NDArray[np.int64], Saved("values_seen")]


def empty_contexts(items: int, context_values: int, user_values: int) -> Contexts:
    context, user = (
        Values(empty_top_counts(n, 256), np.zeros(n, uint32)) for n in (context_values, user_values)
    )
    profiles = np.zeros((items, _BINS), float32)
    return Contexts(
        context=context,
        user=user,
        profiles=profiles,
        totals=np.zeros(_BINS, np.int64),
        values_seen=np.zeros(1, np.int64),
    )


@inlined
def kind_of_pause(visit: Visit) -> int:
    """Below PAUSES. 0 is a user's first event; each further kind is about eight times longer."""
    return 1 + min(int(1.3 * squashed(visit.pause)), PAUSES - 2) if visit.events else 0


@inlined
def _moment_bins(visit: Visit) -> tuple[int, int, int]:
    length, hour = min(int(4 * squashed(visit.events)), 8), min(int(visit.time % DAY * 6 / DAY), 5)
    return _FIRST_PAUSE + kind_of_pause(visit), _FIRST_LENGTH + length, _FIRST_HOUR + hour


@inlined
def mark_rarity(rarity: Floats, contexts: Contexts, visit: Visit) -> None:
    """Set each value of the query's context to about 1 / its share of the events."""
    for value in visit.context:
        rarity[value] = min(1.44 * HALF_LIFE, visit.now) / (contexts.context.leaders.heads[value].total + 10)


@subroutine
def count_context(contexts: Contexts, visit: Visit, item: int) -> None:
    profile, totals = contexts.profiles[item], contexts.totals
    pause, length, hour = _moment_bins(visit)
    for bin in (_EVERY_EVENT, pause, length, hour):
        profile[bin] += 1
        totals[bin] += 1
    for table, values in _tables(contexts, visit):
        for value in values:
            count_at(table.leaders, value, item, visit.now, HALF_LIFE)
            if not table.bins[value]:
                table.bins[value] = _FIRST_VALUE + contexts.values_seen[0] % (_BINS - _FIRST_VALUE)
                contexts.values_seen[0] += 1
            profile[table.bins[value]] += 1
            totals[table.bins[value]] += 1


@subroutine
def consult_context(described: CandidateFeatures, reach: int, contexts: Contexts, visit: Visit) -> None:
    for of_user, (table, values) in enumerate(_tables(contexts, visit)):
        feature, nominees = (features.LEADS_USER_VALUE, 16) if of_user else (features.LEADS_CONTEXT, 64)
        for value in values:
            consult(described, reach, table.leaders, value, nominees // len(values), feature, 2000.0)


@subroutine
def describe_suitability(described: CandidateFeatures, contexts: Contexts, visit: Visit) -> None:
    for column in range(described.sparse.entries[0] + 1):
        described.features[features.SUITS_CONTEXT, column] = described.features[
            features.SUITS_MOMENT, column
        ] = 4
    for bin in _moment_bins(visit):
        _multiply_by_lift(described, contexts, bin, features.SUITS_MOMENT, float32(10))
    for of_user, (table, values) in enumerate(_tables(contexts, visit)):
        for value in values:
            if table.bins[value]:
                doubt = float32(40 if of_user else 10)
                _multiply_by_lift(described, contexts, table.bins[value], features.SUITS_CONTEXT, doubt)


@inlined
def _multiply_by_lift(
    described: CandidateFeatures, contexts: Contexts, bin: int, feature: int, doubt: float32
) -> None:
    """P(bin | item) / P(bin), as if each item also had `doubt` events that were spread like everybody's."""
    sparse, values = described.sparse, described.features[feature]
    rarity = float32(contexts.totals[_EVERY_EVENT] / (contexts.totals[bin] + 1))
    for entry in range(sparse.entries[0]):
        profile = contexts.profiles[uint32(sparse.items[entry])]
        values[entry + 1] *= (rarity * profile[uint32(bin)] + doubt) / (profile[_EVERY_EVENT] + doubt)


@inlined_view
def _tables(contexts: Contexts, visit: Visit) -> tuple[tuple[Values, Codes], tuple[Values, Codes]]:
    return (contexts.context, visit.context), (contexts.user, visit.user_values)
