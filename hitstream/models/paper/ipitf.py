from typing import Annotated, Any, Final, NamedTuple

import numpy as np

from hitstream.arrays import Floats, Saved
from hitstream.events import Codes
from hitstream.kernels.jit import inlined, inlined_view
from hitstream.kernels.simd import dot
from hitstream.models.operations import CodedQuery, Target
from hitstream.models.paper.factors import (
    ONE,
    FactorModel,
    FactorSettings,
    LearnRate,
    Regularization,
    Vectors,
    add_scaled,
    empty_vectors,
    factor_operations,
    fill,
    item_to_learn,
    step_towards,
    vector_to_learn,
)
from hitstream.models.tables.randomness import Generator, draw_below, draw_normal, seeded
from hitstream.models.tables.vocabulary import Sizes, members
from hitstream.ranking.products import Catalogue, empty_catalogue, finite, padded, quantise, row_to_change

NO_VALUE: Final = np.array([-1], np.int32)


class IpitfSettings(FactorSettings):
    learn_rate: LearnRate = 0.15
    regularization: Regularization = 0.02


class Scratch(NamedTuple):
    query_vector: Floats
    """a_u, then Σc: its product with an item's row is the score."""
    difference: Floats
    """The chosen item's row less the other's."""


class State(NamedTuple):
    users: Annotated[Vectors, Saved("users")]
    items: Annotated[Catalogue, Saved("items")]
    """A row is t^U, then t^C."""
    contexts: Annotated[Vectors, Saved("contexts")]
    generator: Annotated[Generator, Saved("generator")]
    scratch: Scratch


@inlined_view
def t_user(row: Floats) -> Floats:
    """t^U: the half of a row that meets the user's vector."""
    return row[: len(row) // 2]


@inlined_view
def t_context(row: Floats) -> Floats:
    """t^C: the half that meets the context's vectors."""
    return row[len(row) // 2 :]


@inlined_view
def _context(query: CodedQuery) -> Codes:
    """Row n + 1 of `contexts` is that of value n. Row 0 stands in when there is no value."""
    return members(query.vocabulary.contexts, query.context) if query.context else NO_VALUE


@inlined_view
def _query_vector(state: State, settings: Any, query: CodedQuery) -> Floats:
    vector = state.scratch.query_vector
    fill(vector, 0)
    add_scaled(t_user(vector), ONE, state.users.rows[query.user])
    for value in _context(query):
        add_scaled(t_context(vector), ONE, state.contexts.rows[value + 1])
    return vector


@inlined
def _learn(state: State, settings: Any, query: CodedQuery, target: Target) -> bool:
    factors, rate, regularization = settings.factors, settings.learn_rate, settings.regularization
    a_u = vector_to_learn(state.users, query.user, factors, state.generator)
    t_i = item_to_learn(state.items, query, target, factors, state.generator)
    if target.item == query.items:
        draw_normal(state.generator, t_context(t_i)[:factors])
    context, difference = _context(query), state.scratch.difference
    for value in context:
        vector_to_learn(state.contexts, value + 1, factors, state.generator)
    others = max(query.items, target.item + 1) - 1
    sound = True
    for _ in range(settings.iterations if others else 0):
        j = draw_below(state.generator, others)
        j += j >= target.item
        t_j, a_and_c = row_to_change(state.items, j), _query_vector(state, settings, query)
        for f in range(len(difference)):
            difference[f] = t_i[f] - t_j[f]
        delta = ONE / (ONE + np.exp(dot(a_and_c, difference)))
        step_towards(a_u, delta, t_user(difference), rate, regularization)
        for value in context:
            step_towards(state.contexts.rows[value + 1], delta, t_context(difference), rate, regularization)
        step_towards(t_i, delta, a_and_c, rate, regularization)  # t^U_i and t^C_i at once
        step_towards(t_j, -delta, a_and_c, rate, regularization)
        sound &= quantise(state.items, j)
    return sound and finite(_query_vector(state, settings, query)) and quantise(state.items, target.item)


class IPITF(FactorModel):
    """Incremental pairwise interaction tensor factorization: the paper's Algorithm 2.

    The score is a_u·t^U_i + Σ c·t^C_i, with a term for each context column. Events without context share one c,
    so a log without any gets BPR with a learned item bias. Each iteration draws another known item j,
    and with δ = 1 − σ(score(i) − score(j)):

        a_u ← a_u + η(δ(t^U_i − t^U_j) − λ·a_u)        c ← c + η(δ(t^C_i − t^C_j) − λ·c)
        t^U_i ← t^U_i + η(δ·a_u − λ·t^U_i)             t^C_i ← t^C_i + η(δ·Σc − λ·t^C_i)
        t^U_j ← t^U_j + η(−δ·a_u − λ·t^U_j)            t^C_j ← t^C_j + η(−δ·Σc − λ·t^C_j)

    >>> from hitstream import Event, Query
    >>> model = IPITF()
    >>> for visitor in range(20):
    ...     model.learn(Event(f"a{visitor}", "coffee", context={"hour": "8"}))
    ...     model.learn(Event(f"b{visitor}", "wine", context={"hour": "20"}))
    >>> model.recommend(Query("somebody new", context={"hour": "20"}), 1)
    ['wine']
    """

    kind = "ipitf"
    settings_type = IpitfSettings
    details = frozenset({"context"})
    operations = factor_operations(kind, _learn, _query_vector)

    def allocate(self, size: Sizes) -> State:
        factors = self.settings.factors
        return State(
            users=empty_vectors(size.users, factors),
            items=empty_catalogue(size.items, 2 * padded(factors)),
            contexts=empty_vectors(size.context_values + 1, factors),
            generator=seeded(self.settings.seed),
            scratch=Scratch(*np.zeros((2, 2 * padded(factors)), np.float32)),
        )
