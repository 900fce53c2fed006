from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import Field

from hitstream.arrays import Floats, Saved
from hitstream.kernels.jit import inlined
from hitstream.kernels.simd import dot
from hitstream.models.operations import CodedQuery, Target
from hitstream.models.paper.factors import (
    FactorModel,
    FactorSettings,
    LearnRate,
    Regularization,
    Vectors,
    announce_item,
    empty_vectors,
    factor_operations,
    item_to_learn,
    step_towards,
    vector_to_learn,
)
from hitstream.models.paper.isgd import fit_pair
from hitstream.models.tables.compaction import Compaction
from hitstream.models.tables.queue import Queue, empty_queue, head, in_order, put_at_tail, refill, take_out
from hitstream.models.tables.randomness import Generator, seeded
from hitstream.models.tables.vocabulary import Sizes
from hitstream.ranking.products import Catalogue, empty_catalogue, finite, padded, quantise


class RecencySettings(FactorSettings):
    learn_rate: LearnRate = 0.2
    regularization: Regularization = 0.02
    negatives: Annotated[
        int, Field(ge=0, le=100, description="How many of the least recent items an event counts against.")
    ] = 6


class State(NamedTuple):
    users: Annotated[Vectors, Saved("users")]
    items: Annotated[Catalogue, Saved("items")]
    recency: Annotated[Queue, Saved("recency")]
    generator: Annotated[Generator, Saved("generator")]


@inlined
def recency_step(state: Any, settings: Any, query: CodedQuery, item: int, user: Floats) -> None:
    """Move the user away from the items that have waited longest, and send those and `item` to the back."""
    if item < query.items:
        take_out(state.recency, item)
    for _ in range(settings.negatives):
        stale = head(state.recency)
        if stale < 0:
            break
        row = state.items.rows[stale]
        for _ in range(settings.iterations):
            step_towards(user, -dot(user, row), row, settings.learn_rate, settings.regularization)
        take_out(state.recency, stale)
        put_at_tail(state.recency, stale)
    put_at_tail(state.recency, item)


@inlined
def announce_to_queue(state: Any, settings: Any, query: CodedQuery, target: Target) -> None:
    announce_item(state, settings, query, target)
    put_at_tail(state.recency, target.item)


@inlined
def _learn(state: State, settings: Any, query: CodedQuery, target: Target) -> bool:
    user = vector_to_learn(state.users, query.user, settings.factors, state.generator)
    item = item_to_learn(state.items, query, target, settings.factors, state.generator)
    recency_step(state, settings, query, target.item, user)
    fit_pair(user, item, settings)
    return finite(user) and quantise(state.items, target.item)


class RecencyModel(FactorModel):
    """One that keeps the queue `state.recency`."""

    def renumber_items(self, items: Compaction) -> None:
        order = items.new[in_order(self.state.recency)]
        super().renumber_items(items)
        refill(self.state.recency, order[order != items.blank])


class RAISGD(RecencyModel):
    """ISGD that takes long-unseen items as negative examples (Vinagre, Jorge and Gama, 2014).

    One queue holds all items, the least recently seen first. Before ISGD's update, `negatives` times, the item j
    at its head goes to its tail, and `iterations` times

        a_u ← a_u + η((0 − a_u·b_j)·b_j − λ·a_u)

    >>> from hitstream import Event, Query
    >>> model = RAISGD(negatives=2)
    >>> for _ in range(5):
    ...     model.learn(Event("u1", "tea"))
    ...     model.learn(Event("u2", "jam"))
    >>> model.recommend(Query("u2"), 1)
    ['jam']
    """

    kind = "raisgd"
    settings_type = RecencySettings
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {
        **FactorModel.search_space,
        "negatives": (1, 2, 4, 6, 10, 16),
    }
    operations = factor_operations(kind, _learn, announce=announce_to_queue)

    def allocate(self, size: Sizes) -> State:
        factors = self.settings.factors
        items = empty_catalogue(size.items, padded(factors))
        return State(
            users=empty_vectors(size.users, factors),
            items=items,
            recency=empty_queue(size.items),
            generator=seeded(self.settings.seed),
        )
