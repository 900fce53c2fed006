"""What other users chose right after, right before and around the user's latest items."""

from typing import Annotated, Final, NamedTuple

from numpy import float32, uint32

from hitstream.arrays import Saved
from hitstream.kernels.jit import inlined_view, int64, subroutine
from hitstream.models.baselines.itemknn import count_pairs
from hitstream.models.blend import features
from hitstream.models.blend.candidates import CandidateFeatures, Visit, column_of, consult
from hitstream.models.tables.top_counts import TopCounts, count_in, empty_top_counts, fading

STEP_HALF_LIFE: Final = 1000.0
PAIR_HALF_LIFE: Final = 5000.0
WINDOW: Final = 6
DECAY: Final = 0.8


class Together(NamedTuple):
    followers: Annotated[TopCounts, Saved("followers")]
    forerunners: Annotated[TopCounts, Saved("forerunners")]
    neighbours: Annotated[TopCounts, Saved("neighbours")]


def empty_together(items: int) -> Together:
    return Together(
        followers=empty_top_counts(items, 64),
        forerunners=empty_top_counts(items, 24),
        neighbours=empty_top_counts(items, 96),
    )


@subroutine
def count_together(together: Together, visit: Visit, item: int) -> None:
    count_pairs(together.neighbours, visit.recent[:WINDOW], item, DECAY, PAIR_HALF_LIFE)
    for last in visit.recent[:1]:
        count_in(together.followers, last, item, 1, fading(1, STEP_HALF_LIFE))
        count_in(together.forerunners, item, last, 1, fading(1, STEP_HALF_LIFE))


@subroutine
def consult_sequence(described: CandidateFeatures, reach: int, together: Together, visit: Visit) -> None:
    followers, last = together.followers, visit.recent[0]
    for back, item in enumerate(visit.recent[:3]):
        feature = features.FOLLOWS_EARLIER if back else features.FOLLOWS_LAST
        _consult_row(
            described, reach, followers, item, 48 // (1 + 3 * back), feature, 200 - 30.0 * back, visit, 1, 0
        )
    _consult_row(described, reach, together.forerunners, last, 16, features.PRECEDES_LAST, 200.0, visit, 0, 1)
    _consult_onwards(described, reach, followers, last, features.FOLLOWS_FOLLOWER)
    # Items are numbered as they first appeared.
    sparse, launched = described.sparse, described.features[features.LAUNCHED_TOGETHER]
    for entry in range(0 if reach else sparse.entries[0]):
        launched[entry + 1] = float32(256) / float32(abs(sparse.items[entry] - int64(last)) + 1)


@subroutine
def consult_neighbours(described: CandidateFeatures, reach: int, together: Together, visit: Visit) -> None:
    weight = 200.0
    for back, item in enumerate(visit.recent[:8]):
        feature = features.NEAR_EARLIER if back else features.NEAR_LAST
        _consult_row(
            described,
            reach,
            together.neighbours,
            item,
            64 // (2 + back),
            feature,
            weight,
            visit,
            WINDOW,
            WINDOW,
        )
        weight *= 0.85
    _consult_onwards(described, reach, together.neighbours, visit.recent[0], features.NEAR_NEIGHBOUR)


@inlined_view
def _consult_row(
    described: CandidateFeatures,
    reach: int,
    top: TopCounts,
    row: uint32,
    nominees: int,
    feature: int,
    weight: float,
    visit: Visit,
    after: int,
    before: int,
) -> None:
    """As if the row had counted the unlearned items too: those so far `after` and `before` its own."""
    if visit.unlearned and not reach:
        weight *= _add_unlearned(
            described,
            row,
            int64(feature),
            weight,
            top.heads[row].total + 3,
            visit,
            int64(after),
            int64(before),
        )
    consult(described, reach, top, row, nominees, feature, weight)


@subroutine
def _add_unlearned(
    described: CandidateFeatures,
    row: uint32,
    feature: int,
    weight: float,
    total: float,
    visit: Visit,
    after: int,
    before: int,
) -> float:
    """Returns the share of the row's total that is left to what it has counted."""
    recent, values, added = visit.recent, described.features[feature], 0.0
    for scale in range(2):  # the first pass finds the total
        for later in range(min(visit.unlearned, 2 * WINDOW)):
            for gap in range(1, min(WINDOW + 1, len(recent) - later)):
                for own, other, most in ((later + gap, later, after), (later, later + gap, before)):
                    if recent[own] == row and gap <= most:
                        added += DECAY ** (gap - 1) * (1 - scale)
                        values[column_of(described.sparse, recent[other])] += (
                            scale * weight * DECAY ** (gap - 1) / (total + added)
                        )
    return total / (total + added)


@inlined_view
def _consult_onwards(
    described: CandidateFeatures, reach: int, top: TopCounts, item: uint32, feature: int
) -> None:
    """Take a second step, from the heaviest items of this one's row."""
    for slot in range(min(top.heads[item].used, 4)):
        weight = 400.0 * top.counts[item, slot] / (top.heads[item].total + 1)
        consult(described, reach, top, top.items[item, slot], 6, feature, weight)
