"""What other users chose right after, right before and around the user's latest items."""

from typing import Annotated, Final, NamedTuple

from numpy import float32, uint32

from hitstream.arrays import Saved
from hitstream.kernels.jit import inlined_view, int64, subroutine
from hitstream.models.baselines.itemknn import count_pairs
from hitstream.models.baselines.markov import count_step
from hitstream.models.blend import features
from hitstream.models.blend.candidates import CandidateFeatures, Visit, consult
from hitstream.models.tables.top_counts import TopCounts, count_in, empty_top_counts, fading
from hitstream.models.tables.trails import Trails

STEP_HALF_LIFE: Final = 200.0
PAIR_HALF_LIFE: Final = 1000.0
WINDOW: Final = 6
DECAY: Final = 0.8


class Together(NamedTuple):
    followers: Annotated[TopCounts, Saved("followers")]
    forerunners: Annotated[TopCounts, Saved("forerunners")]
    neighbours: Annotated[TopCounts, Saved("neighbours")]


def empty_together(items: int) -> Together:
    return Together(
        followers=empty_top_counts(items, 48),
        forerunners=empty_top_counts(items, 24),
        neighbours=empty_top_counts(items, 64),
    )


@subroutine
def count_together(together: Together, trails: Trails, visit: Visit, item: int) -> None:
    count_step(together.followers, trails, visit.user, item, STEP_HALF_LIFE)
    count_pairs(together.neighbours, trails, visit.user, item, WINDOW, DECAY, PAIR_HALF_LIFE)
    if len(visit.recent):
        count_in(together.forerunners, item, visit.recent[0], 1, fading(1, STEP_HALF_LIFE))


@subroutine
def consult_sequence(
    described: CandidateFeatures, nominating: bool, together: Together, visit: Visit
) -> None:
    followers, last = together.followers, visit.recent[0]
    for back, item in enumerate(visit.recent[:3]):
        feature = features.FOLLOWS_EARLIER if back else features.FOLLOWS_LAST
        consult(described, nominating, followers, item, 48 // (1 + 3 * back), feature, 200 - 30.0 * back)
    consult(described, nominating, together.forerunners, last, 16, features.PRECEDES_LAST, 200.0)
    _consult_onwards(described, nominating, followers, last, features.FOLLOWS_FOLLOWER)
    # Items are numbered as they first appeared.
    sparse, launched = described.sparse, described.features[features.LAUNCHED_TOGETHER]
    for entry in range(0 if nominating else sparse.entries[0]):
        launched[entry + 1] = float32(256) / float32(abs(sparse.items[entry] - int64(last)) + 1)


@subroutine
def consult_neighbours(
    described: CandidateFeatures, nominating: bool, together: Together, visit: Visit
) -> None:
    weight = 200.0
    for back, item in enumerate(visit.recent[:8]):
        feature = features.NEAR_EARLIER if back else features.NEAR_LAST
        consult(described, nominating, together.neighbours, item, 64 // (2 + back), feature, weight)
        weight *= 0.85
    _consult_onwards(described, nominating, together.neighbours, visit.recent[0], features.NEAR_NEIGHBOUR)


@inlined_view
def _consult_onwards(
    described: CandidateFeatures, nominating: bool, top: TopCounts, item: uint32, feature: int
) -> None:
    """Take a second step, from the heaviest items of this one's row."""
    for slot in range(min(top.heads[item].used, 4)):
        weight = 400.0 * top.counts[item, slot] / (top.heads[item].total + 1)
        consult(described, nominating, top, top.items[item, slot], 6, feature, weight)
