from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hitstream.arrays import Saved
from hitstream.kernels.jit import inlined
from hitstream.models.compiled import CompiledModel
from hitstream.models.operations import CodedQuery, Target
from hitstream.models.settings import Settings
from hitstream.models.sparse import Scratch, sparse_operations
from hitstream.models.tables.compaction import Compaction, renumber_items_in
from hitstream.models.tables.vocabulary import Sizes
from hitstream.ranking.candidates import Candidates, allowed, beats, count_possible, possible
from hitstream.ranking.sparse import SparseScores, add_score, empty_scores

HalfLife = Annotated[
    float | None, Field(ge=1, le=1e12, description="Events after which a count has halved; none for never.")
]
LEADERS: Final = 512
RESCALE_AT: Final = 2.0**500


class PopularSettings(Settings):
    half_life: HalfLife = None


class Popularity(NamedTuple):
    """Faded counts, and the items that lead by them. Old counts do not shrink; new events weigh ever more."""

    counts: Annotated[NDArray[np.float64], Saved("counts")]
    weight: Annotated[NDArray[np.float64], Saved("weight")]
    """One number: what the next event adds. A count divided by it is in events."""
    leaders: Annotated[NDArray[np.int32], Saved("leaders")]
    """Best first. The first `min(items, len(leaders))` are in use."""
    place: Annotated[NDArray[np.int32], Saved("place")]
    """For each item, its place among the leaders plus one; 0 when it is not among them."""


class State(NamedTuple):
    popularity: Annotated[Popularity, Saved("popularity")]
    scratch: Scratch


def empty_popularity(items: int, leaders: int = LEADERS) -> Popularity:
    return Popularity(
        counts=np.zeros(items),
        weight=np.ones(1),
        leaders=np.zeros(leaders, np.int32),
        place=np.zeros(items, np.int32),
    )


@renumber_items_in.register
def _elect_leaders(popularity: Popularity, items: Compaction, learned: int) -> None:
    best = np.argsort(-popularity.counts[:learned], kind="stable")[: len(popularity.leaders)]
    popularity.leaders[:] = popularity.place[:] = 0
    popularity.leaders[: len(best)], popularity.place[best] = best, np.arange(1, len(best) + 1)


@inlined
def count_event(popularity: Popularity, item: int, items: int, half_life: Any) -> None:
    """`items` is how many were known before this event."""
    counts, weight, leaders, place = (
        popularity.counts,
        popularity.weight,
        popularity.leaders,
        popularity.place,
    )
    counts[item] += weight[0]
    weight[0] *= 2.0 ** (1.0 / half_life)
    if weight[0] > RESCALE_AT:
        weight[0] /= RESCALE_AT
        for known in range(max(items, item + 1)):
            counts[known] /= RESCALE_AT
    # Only this item has gained, so it alone can move, and only upwards.
    at = place[item] - 1 if place[item] else min(items, len(leaders))
    while at > 0 and beats(counts[item], item, counts[leaders[at - 1]], leaders[at - 1]):
        overtaken = leaders[at - 1]
        place[overtaken] = at + 1 if at < len(leaders) else 0
        if at < len(leaders):
            leaders[at] = overtaken
        at -= 1
    if at < len(leaders):
        leaders[at], place[item] = item, at + 1


@inlined
def enter_item(popularity: Popularity, item: int) -> None:
    """A new item that has no count yet stands last."""
    if item < len(popularity.leaders):
        popularity.leaders[item], popularity.place[item] = item, item + 1


@inlined
def score_popular(popularity: Popularity, sparse: SparseScores, candidates: Candidates, depth: int) -> None:
    """Put the `depth` most popular of the allowed items among the empty scores, and perhaps more."""
    for item in popularity.leaders[: candidates.items]:
        if allowed(candidates, item):
            add_score(sparse, item, popularity.counts[item])
            if sparse.entries[0] == depth:
                return
    for place in range(count_possible(candidates)):
        item = possible(candidates, place)
        if not popularity.place[item]:
            add_score(sparse, item, popularity.counts[item])


@inlined
def _learn(state: State, settings: Any, query: CodedQuery, target: Target) -> bool:
    count_event(state.popularity, target.item, query.items, settings.half_life)
    return True


@inlined
def _score(state: State, settings: Any, query: CodedQuery, candidates: Candidates, depth: int) -> None:
    score_popular(state.popularity, state.scratch.sparse, candidates, depth)


@inlined
def _announce(state: State, settings: Any, query: CodedQuery, target: Target) -> None:
    enter_item(state.popularity, target.item)


class Popular(CompiledModel):
    """The items that were chosen most, for everyone alike.

    An event that lies `age` events back counts 2^(−age / half_life).

    >>> from hitstream import Event, Query
    >>> model = Popular()
    >>> for item in ["tea", "jam", "jam", "oats"]:
    ...     model.learn(Event("u1", item))
    >>> model.recommend(Query("u2"), 3)
    ['jam', 'tea', 'oats']
    """

    kind = "popular"
    settings_type = PopularSettings
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {
        "half_life": (None, 100, 300, 1000, 3000, 10_000, 30_000, 100_000)
    }
    baseline = True
    operations = sparse_operations(kind, _score, learn=_learn, announce=_announce)

    def allocate(self, size: Sizes) -> State:
        return State(empty_popularity(size.items), Scratch(empty_scores(size.items)))
