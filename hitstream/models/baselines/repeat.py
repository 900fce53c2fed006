from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import Field

from hitstream.arrays import Saved
from hitstream.kernels.jit import inlined
from hitstream.models.baselines.popular import HalfLife
from hitstream.models.compiled import CompiledModel
from hitstream.models.operations import CodedQuery, Target
from hitstream.models.settings import Settings
from hitstream.models.sparse import Scratch, sparse_operations
from hitstream.models.tables.top_counts import (
    Slots,
    TopCounts,
    add_shares,
    clear_row,
    count_in,
    empty_top_counts,
    fading,
    score_heaviest,
)
from hitstream.models.tables.vocabulary import Sizes
from hitstream.ranking.candidates import Candidates
from hitstream.ranking.sparse import add_score, empty_scores


class RepeatSettings(Settings):
    half_life: HalfLife = Field(
        None, description="Events of the user after which a count has halved; none for never."
    )
    slots: Slots = 128
    """How many items are kept for each user."""


class State(NamedTuple):
    own: Annotated[TopCounts, Saved("own")]
    scratch: Scratch


@inlined
def _learn(state: State, settings: Any, query: CodedQuery, target: Target) -> bool:
    count_in(state.own, query.user, target.item, 1, fading(1, settings.half_life))
    return True


@inlined
def _score(state: State, settings: Any, query: CodedQuery, candidates: Candidates, depth: int) -> None:
    sparse, own, weight = state.scratch.sparse, state.own, 1.0
    if not len(query.recent):
        score_heaviest(own, query.user, sparse, candidates, depth)
        return
    for item in query.recent:
        add_score(sparse, item, weight)
        weight *= float(fading(1, settings.half_life))
    add_shares(own, query.user, sparse, weight * own.heads[query.user].total)


@inlined
def _forget(state: State, user: int) -> None:
    clear_row(state.own, user)


class Repeat(CompiledModel):
    """The user's own items, by how often they were chosen and, with a half-life, how lately.

    An event that lies `age` of the user's events back counts 2^(−age / half_life).
    When a user's `slots` are full, a new item takes the place of the weakest.

    >>> from hitstream import Event, Query
    >>> model = Repeat()
    >>> for item in ["tea", "jam", "jam", "oats"]:
    ...     model.learn(Event("u1", item))
    >>> model.recommend(Query("u1"), 3)
    ['jam', 'tea', 'oats']
    """

    kind = "repeat"
    settings_type = RepeatSettings
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {
        "half_life": (None, 3, 10, 30, 100, 300, 1000),
        "slots": (32, 64, 128, 256),
    }
    baseline = True
    operations = sparse_operations(kind, _score, learn=_learn, forget=_forget)

    def allocate(self, size: Sizes) -> State:
        return State(empty_top_counts(size.users, self.settings.slots), Scratch(empty_scores(size.items)))
