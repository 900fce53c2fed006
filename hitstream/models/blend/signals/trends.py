"""What is known of an item whoever asks: its popularity at four speeds, its age, and how users come to it."""

from typing import Annotated, Any, Final, NamedTuple

import numpy as np
from numpy import float32, uint32
from numpy.typing import NDArray

from hitstream.arrays import Saved
from hitstream.kernels.jit import inlined, record_type, subroutine
from hitstream.models.baselines.popular import Popularity, count_event, empty_popularity, enter_item
from hitstream.models.blend import features
from hitstream.models.blend.candidates import CandidateFeatures, Visit, column_of, nominate
from hitstream.models.tables.trails import Trails, empty_trails, extend_trail, trail_length

HALF_LIVES: Final = (250.0, 1200.0, 5000.0, 50_000.0)
NOMINEES: Final = (8, 40, 96, 32)
SCALES: Final = (4.0, 4.0, 2.0, 1.0)
ITEM: Final = record_type(
    [
        ("first", "i8"),
        ("last", "i8"),
        ("time", "f8"),
        ("repeated", "f4"),
        ("openings", "f4"),
        ("events", "i8"),
    ]
)


class Speeds(NamedTuple):
    fastest: Annotated[Popularity, Saved("fastest")]
    fast: Annotated[Popularity, Saved("fast")]
    slow: Annotated[Popularity, Saved("slow")]
    slowest: Annotated[Popularity, Saved("slowest")]


class Trends(NamedTuple):
    speeds: Annotated[Speeds, Saved("speeds")]
    items: Annotated[NDArray[Any], Saved("items")]
    latest: Annotated[Trails, Saved("latest")]
    """One trail for everybody, so that an item is a candidate from its first event on."""


def empty_trends(items: int) -> Trends:
    speeds = Speeds(*(empty_popularity(items, leaders) for leaders in NOMINEES))
    return Trends(speeds=speeds, items=np.zeros(items, ITEM), latest=empty_trails(1, 12))


@subroutine
def count_trends(trends: Trends, visit: Visit, item: int, items: int, repeat: float, likeness: float) -> None:
    for speed, popularity in enumerate(trends.speeds):
        count_event(popularity, item, items, HALF_LIVES[speed])
    extend_trail(trends.latest, 0, item)
    facts = trends.items[item]
    if not facts.events:
        facts.first = visit.now
    facts.last, facts.time = visit.now, visit.time
    facts.events += 1
    facts.repeated += (repeat - facts.repeated) / (facts.events + 2)
    facts.openings += (1 - repeat) * (1 - likeness)


@inlined
def announce_trends(trends: Trends, item: int, now: int) -> None:
    for popularity in trends.speeds:
        enter_item(popularity, item)
    trends.items[item].first = now


@subroutine
def consult_trends(
    described: CandidateFeatures, reach: int, trends: Trends, visit: Visit, items: int
) -> None:
    sparse, table = described.sparse, described.features
    if reach:
        nominate(sparse, trends.latest.items[0, : trail_length(trends.latest, 0)])
    for speed, popularity in enumerate(trends.speeds):
        if reach:
            nominate(sparse, popularity.leaders[:items])
            continue
        values, scale = table[features.POPULARITY[speed]], SCALES[speed] / popularity.weight[0]
        for entry in range(sparse.entries[0]):
            values[entry + 1] = scale * popularity.counts[uint32(sparse.items[entry])]
    for entry in range(0 if reach else sparse.entries[0]):
        facts, column = trends.items[uint32(sparse.items[entry])], entry + 1
        table[features.EVENTS_IDLE, column] = float32(4000) / float32(visit.now - facts.last + 4)
        table[features.SECONDS_IDLE, column] = float32(1e5) / float32(abs(visit.time - facts.time) + 60)
        table[features.NOVELTY, column] = float32(1e5) / float32(visit.now - facts.first + 100)
        table[features.REPEATED, column] = float32(16) * facts.repeated
        table[features.OPENINGS, column] = float32(4) * facts.openings
        table[features.UNTRIED, column] = 0 if facts.events else 15
    if not reach:
        _add_unlearned(described, visit)


@inlined
def _add_unlearned(described: CandidateFeatures, visit: Visit) -> None:
    """Or the network would miss the marks that a user's latest items always bear."""
    table, seconds = described.features, visit.pause
    for back, moment in enumerate(visit.moments[: visit.unlearned]):
        column = column_of(described.sparse, moment.item)
        for speed in range(len(SCALES)):
            table[features.POPULARITY[speed], column] += SCALES[speed]
        table[features.EVENTS_IDLE, column] = max(table[features.EVENTS_IDLE, column], 4000 / (back + 5))
        table[features.SECONDS_IDLE, column] = max(table[features.SECONDS_IDLE, column], 1e5 / (seconds + 60))
        seconds += moment.pause
