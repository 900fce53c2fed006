"""What the factor models share. Their score is the inner product of a query with an item's row.

Such a model keeps `state.items`, a `Catalogue`, and `state.users`, and supplies
`query_vector(state, settings, query) -> vector` beside its `learn`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hitstream.arrays import Arrays, Floats, Saved
from hitstream.events import Query, Ranks
from hitstream.kernels.jit import SUPPLIED, TRUE, inlined, inlined_view, specialised
from hitstream.models.compiled import CompiledModel
from hitstream.models.operations import CodedQuery, Operations, Target
from hitstream.models.settings import Settings
from hitstream.models.tables.compaction import Compaction
from hitstream.models.tables.randomness import Generator, draw_normal
from hitstream.models.tables.vocabulary import STRANGER
from hitstream.ranking.backlog import settle_backlog
from hitstream.ranking.candidates import Candidates
from hitstream.ranking.products import (
    Catalogue,
    compile_list_like,
    list_by_product,
    list_like,
    padded,
    quantise,
    quantise_all,
    rank_by_product,
    row_to_change,
)
from hitstream.ranking.shortlist import Shortlist

ONE: Final = np.float32(1)
"""A plain 1.0 would turn the arithmetic around it into 64-bit floats."""
Factors = Annotated[int, Field(ge=1, le=512, description="The length of each vector.")]
Iterations = Annotated[
    int, Field(ge=1, le=100, description="How often the update is repeated within an event.")
]
LearnRate = Annotated[float, Field(gt=0, le=10, description="η, the size of a step.")]
Regularization = Annotated[float, Field(ge=0, le=10, description="λ, the pull of every vector towards zero.")]
Seed = Annotated[int, Field(ge=0, lt=2**63, description="Seeds the model's own random numbers.")]


class FactorSettings(Settings):
    factors: Factors = 64
    iterations: Iterations = 4
    learn_rate: LearnRate = 0.05
    regularization: Regularization = 0.01
    seed: Seed = 0


class Vectors(NamedTuple):
    """One for each user or value. It is zero, and so contributes nothing, until it is first learned."""

    rows: Annotated[Floats, Saved("rows")]
    drawn: Annotated[NDArray[np.bool_], Saved("drawn")]


def empty_vectors(count: int, factors: int) -> Vectors:
    return Vectors(np.zeros((count, padded(factors)), np.float32), np.zeros(count, np.bool_))


@inlined_view
def vector_to_learn(vectors: Vectors, number: Any, factors: int, generator: Generator) -> Floats:
    row: Floats = vectors.rows[number]
    if not vectors.drawn[number]:
        draw_normal(generator, row[:factors])
        vectors.drawn[number] = True
    return row


@inlined_view
def item_to_learn(
    items: Catalogue, query: CodedQuery, target: Target, factors: int, generator: Generator
) -> Floats:
    row: Floats = row_to_change(items, target.item)
    if target.item == query.items:
        draw_normal(generator, row[:factors])
    return row


@inlined
def fill(vector: Floats, value: Any) -> None:
    for factor in range(len(vector)):
        vector[factor] = value


@inlined
def add_scaled(vector: Floats, weight: Any, other: Floats) -> None:
    """vector += weight · other"""
    for factor in range(len(vector)):
        vector[factor] += weight * other[factor]


@inlined
def step_towards(vector: Floats, weight: Any, direction: Floats, rate: Any, regularization: Any) -> None:
    """vector += η(weight · direction − λ · vector)"""
    keep, pull = ONE - rate * regularization, rate * weight
    for factor in range(len(vector)):
        vector[factor] = keep * vector[factor] + pull * direction[factor]


@inlined
def forget_user(state: Any, user: int) -> None:
    fill(state.users.rows[user], 0)
    state.users.drawn[user] = False


@inlined_view
def user_as_query(state: Any, settings: Any, query: CodedQuery) -> Floats:
    return state.users.rows[query.user]  # type: ignore[no-any-return]


query_vector = SUPPLIED


def _rank(state: Any, settings: Any, query: CodedQuery, candidates: Candidates, item: int, depth: int) -> int:
    return rank_by_product(state.items, query_vector(state, settings, query), candidates, item, depth, TRUE)


def _shortlist(state: Any, settings: Any, query: CodedQuery, candidates: Candidates, best: Shortlist) -> bool:
    return list_by_product(state.items, query_vector(state, settings, query), candidates, best)


@inlined
def _settle(state: Any, shared: Candidates, depth: int, ranks: Ranks, first: int) -> None:
    settle_backlog(state.items.backlog, state.items.scratch, state.items.rows, shared, depth, ranks, first)


@inlined
def announce_item(state: Any, settings: Any, query: CodedQuery, target: Target) -> None:
    item_to_learn(state.items, query, target, settings.factors, state.generator)
    quantise(state.items, target.item)


def factor_operations(
    name: str,
    learn: Callable[..., bool],
    query_vector: Callable[..., Floats] = user_as_query,
    forget: Callable[..., None] = forget_user,
    announce: Callable[..., None] = announce_item,
) -> Operations:
    rank = inlined(specialised(_rank, name, query_vector=query_vector))
    shortlist = inlined(specialised(_shortlist, name, query_vector=query_vector))
    return Operations(name, learn, rank, shortlist, forget, announce=announce, settle=_settle)


class FactorModel(CompiledModel):
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {
        "factors": (16, 32, 64, 128),
        "iterations": (1, 2, 4, 8, 16),
        "learn_rate": (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3),
        "regularization": (0.0, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2),
    }

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        quantise_all(self.state.items)

    def renumber_items(self, items: Compaction) -> None:
        super().renumber_items(items)
        quantise_all(self.state.items)

    def compile_queries(self) -> None:
        super().compile_queries()
        compile_list_like()

    def _fill(self, query: Query, candidates: Candidates, best: Shortlist) -> None:
        """A user who has no vector yet gets the items whose rows are like those of the `recent` ones."""
        recent, user = self._recent(query), self.vocabulary.users.numbers.get(query.user, STRANGER)
        if len(recent) and not self.state.users.drawn[user]:
            list_like(self.state.items, recent, candidates, best)
        else:
            super()._fill(query, candidates, best)
