from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.arrays import Saved
from hitstream.kernels.jit import inlined
from hitstream.models.baselines.popular import (
    HalfLife,
    Popularity,
    count_event,
    empty_popularity,
    enter_item,
    score_popular,
)
from hitstream.models.compiled import CompiledModel
from hitstream.models.operations import CodedQuery, Target
from hitstream.models.settings import Settings
from hitstream.models.sparse import Scratch, sparse_operations
from hitstream.models.tables.top_counts import Slots, TopCounts, add_shares, count_at, empty_top_counts
from hitstream.models.tables.vocabulary import Sizes, members
from hitstream.ranking.candidates import Candidates
from hitstream.ranking.sparse import empty_scores

TIE_BREAK: Final = 1e-9


class InContextSettings(Settings):
    half_life: HalfLife = 5000
    slots: Slots = 128
    """How many items are kept for each context value."""


class State(NamedTuple):
    in_context: Annotated[TopCounts, Saved("in_context")]
    overall: Annotated[Popularity, Saved("overall")]
    events: Annotated[NDArray[np.int64], Saved("events")]
    scratch: Scratch


@inlined
def _learn(state: State, settings: Any, query: CodedQuery, target: Target) -> bool:
    for value in members(query.vocabulary.contexts, query.context):
        count_at(state.in_context, value, target.item, state.events[0], settings.half_life)
    count_event(state.overall, target.item, query.items, settings.half_life)
    state.events[0] += 1
    return True


@inlined
def _score(state: State, settings: Any, query: CodedQuery, candidates: Candidates, depth: int) -> None:
    sparse, overall = state.scratch.sparse, state.overall
    score_popular(overall, sparse, candidates, depth)
    for entry in range(sparse.entries[0]):
        sparse.scores[entry] = 0
    for value in members(query.vocabulary.contexts, query.context):
        add_shares(state.in_context, value, sparse, 1.0)
    most = overall.counts[overall.leaders[0]] if state.events[0] else 0.0
    scale = TIE_BREAK / most if most else 0.0
    for entry in range(sparse.entries[0]):
        sparse.scores[entry] += scale * overall.counts[sparse.items[entry]]


@inlined
def _announce(state: State, settings: Any, query: CodedQuery, target: Target) -> None:
    enter_item(state.overall, target.item)


class PopularInContext(CompiledModel):
    """The items that were chosen most in this context, and after them those chosen most overall.

    An event that lies `age` events back counts 2^(−age / half_life). Each of the event's context values c gives an
    item its share of that value's events, and the overall count n(i) breaks ties:

        score(i) = Σ_c n(c, i) / n(c) + 10⁻⁹ · n(i) / max n

    When a value's `slots` are full, a new item takes the place of the weakest.

    >>> from hitstream import Event, Query
    >>> model = PopularInContext()
    >>> for item, meal in [("soup", "lunch"), ("soup", "lunch"), ("oats", "breakfast")]:
    ...     model.learn(Event("u1", item, context={"meal": meal}))
    >>> model.recommend(Query("u2", context={"meal": "breakfast"}), 2)
    ['oats', 'soup']
    """

    kind = "popular-in-context"
    settings_type = InContextSettings
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {
        "half_life": (None, 300, 1000, 3000, 10_000, 30_000, 100_000),
        "slots": (64, 128, 256, 512),
    }
    baseline = True
    details = frozenset({"context"})
    operations = sparse_operations(kind, _score, learn=_learn, announce=_announce)

    def allocate(self, size: Sizes) -> State:
        in_context = empty_top_counts(size.context_values, self.settings.slots)
        scratch = Scratch(empty_scores(size.items))
        return State(
            in_context=in_context,
            overall=empty_popularity(size.items),
            events=np.zeros(1, np.int64),
            scratch=scratch,
        )
