"""The user's own items: how often, how lately, in what context, at what hour, and after what."""

from typing import Annotated, Any, Final, NamedTuple

import numpy as np
from numpy import float32, uint32
from numpy.typing import NDArray

from hitstream.arrays import Floats, Saved
from hitstream.kernels.jit import inlined, record_type, subroutine
from hitstream.models.blend import features
from hitstream.models.blend.candidates import (
    CandidateFeatures,
    Visit,
    column_of,
    consult,
    nominate,
    values_of,
)
from hitstream.models.tables.ids import Sets
from hitstream.models.tables.top_counts import TopCounts, clear_row, count_in, empty_top_counts, fading
from hitstream.models.tables.trails import (
    Trails,
    clear_trail,
    empty_trails,
    extend_trail,
    trail_length,
    trail_slot,
)

SESSION_SECONDS: Final = 1800
DAY: Final = 86_400
HALF_LIFE: Final = 300
"""In the user's own events."""
MOMENT: Final = record_type([("pause", "f4"), ("context", "u4")])


class History(NamedTuple):
    own: Annotated[TopCounts, Saved("own")]
    trails: Annotated[Trails, Saved("trails")]
    moments: Annotated[NDArray[Any], Saved("moments")]
    """Beside each item of a trail: the seconds since the event before it, and its context."""
    last_time: Annotated[NDArray[np.float64], Saved("last_time")]


def empty_history(users: int, length: int) -> History:
    moments = np.zeros((users, length), MOMENT)
    return History(
        own=empty_top_counts(users, length),
        trails=empty_trails(users, length),
        moments=moments,
        last_time=np.zeros(users),
    )


@inlined
def count_history(history: History, visit: Visit, item: int, context: int) -> None:
    count_in(history.own, visit.user, item, 1, fading(1, HALF_LIFE))
    moment = history.moments[visit.user, trail_slot(history.trails, visit.user, -1)]
    moment.pause, moment.context = visit.pause, context
    history.last_time[visit.user] = visit.time
    extend_trail(history.trails, visit.user, item)


@inlined
def forget_history(history: History, user: int) -> None:
    for slot in range(trail_length(history.trails, user)):
        history.moments[user, slot].pause = history.moments[user, slot].context = 0
    history.last_time[user] = 0
    clear_row(history.own, user)
    clear_trail(history.trails, user)


@subroutine
def consult_history(
    described: CandidateFeatures,
    nominating: bool,
    history: History,
    visit: Visit,
    contexts: Sets,
    rarity: Floats,
) -> None:
    """`rarity` has a weight for each value of the query's context, and zero for any other."""
    own, user = history.own, uint32(visit.user)
    consult(
        described, nominating, own, user, own.items.shape[1], features.OWN, 4.0 * (own.heads[user].total + 3)
    )
    sparse, table = described.sparse, described.features
    if nominating:
        nominate(sparse, visit.recent)
        return
    seconds, in_session, echoes = visit.pause, 4.0, 0
    slot = np.int64(trail_slot(history.trails, visit.user, 0))
    for back in range(len(visit.recent)):
        column, moment = column_of(sparse, visit.recent[back]), history.moments[user, slot - back]
        if table[features.OWN_EVENTS_AGO, column] == 0:
            table[features.OWN_EVENTS_AGO, column] = float32(128) / float32(back + 1)
            table[features.OWN_SECONDS_AGO, column] = float32(1e6) / float32(seconds + 60)
        elif table[features.OWN_EVENTS_AGO, column] > 128 / 5 and echoes < 12:  # one of the latest few, again
            _describe_echo(described, visit.recent, back)
            echoes += 1
        if visit.pause < SESSION_SECONDS and seconds < SESSION_SECONDS + visit.pause:
            table[features.OWN_IN_SESSION, column] += in_session
        elif seconds > DAY / 2:
            days = seconds * (1 / DAY)  # within three hours of a whole number of them, it is the same hour
            table[features.OWN_AT_THIS_HOUR, column] += max(0.0, 8 - 64 * abs(days - np.floor(days + 0.5)))
        for value in values_of(contexts, moment.context):
            table[features.OWN_IN_CONTEXT, column] += rarity[uint32(value)]
        seconds, in_session = seconds + moment.pause, 0.9 * in_session
    if len(visit.recent):
        table[features.LAST, column_of(sparse, visit.recent[0])] = 15


@inlined
def _describe_echo(described: CandidateFeatures, recent: NDArray[np.uint32], back: int) -> None:
    """One of the latest items also lies `back` events ago. Users often retrace their steps from there."""
    sparse, table = described.sparse, described.features
    is_last = recent[back] == recent[0]
    if is_last:
        table[features.OWN_FOLLOWER, column_of(sparse, recent[back - 1])] += 8
    for near in range(max(1, back - 12), min(len(recent), back + 8)):
        closeness = float32(8 if is_last else 3) / abs(float32(near - back) + float32(0.7))
        table[features.OWN_NEIGHBOUR, column_of(sparse, recent[near])] += closeness
