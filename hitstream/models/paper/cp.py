from typing import Annotated, Any, NamedTuple

import numpy as np

from hitstream.arrays import Floats, Saved
from hitstream.kernels.jit import inlined, inlined_view
from hitstream.kernels.simd import dot
from hitstream.models.operations import CodedQuery, Target
from hitstream.models.paper.factors import (
    ONE,
    FactorModel,
    FactorSettings,
    Regularization,
    Vectors,
    empty_vectors,
    factor_operations,
    fill,
    item_to_learn,
    step_towards,
    vector_to_learn,
)
from hitstream.models.tables.randomness import Generator, seeded
from hitstream.models.tables.vocabulary import Sizes, members
from hitstream.ranking.products import Catalogue, empty_catalogue, finite, padded, quantise


class CpSettings(FactorSettings):
    # A product of three small vectors has almost no gradient, so the pull must be weak. With none, it can diverge.
    regularization: Regularization = 0.001


class State(NamedTuple):
    users: Annotated[Vectors, Saved("users")]
    items: Annotated[Catalogue, Saved("items")]
    contexts: Annotated[Vectors, Saved("contexts")]
    generator: Annotated[Generator, Saved("generator")]
    scratch: Floats


@inlined
def _multiply(product: Floats, left: Floats, right: Floats) -> None:
    for f in range(len(product)):
        product[f] = left[f] * right[f]


@inlined_view
def _query_vector(state: State, settings: Any, query: CodedQuery) -> Floats:
    query_vector: Floats = state.users.rows[query.user]
    into = 0
    for value in members(query.vocabulary.contexts, query.context):
        if state.contexts.drawn[value]:
            _multiply(state.scratch[into], query_vector, state.contexts.rows[value])
            query_vector, into = state.scratch[into], 1 - into
    return query_vector


@inlined
def _learn(state: State, settings: Any, query: CodedQuery, target: Target) -> bool:
    rate, regularization = settings.learn_rate, settings.regularization
    user = vector_to_learn(state.users, query.user, settings.factors, state.generator)
    item = item_to_learn(state.items, query, target, settings.factors, state.generator)
    context = members(query.vocabulary.contexts, query.context)
    for value in context:
        vector_to_learn(state.contexts, value, settings.factors, state.generator)
    # Each vector's gradient is the product of all the others: of those before it, times those after it.
    gradient, after, spare, before = state.scratch[0], state.scratch[1], state.scratch[2], state.scratch[3:]
    for _ in range(settings.iterations):
        _multiply(before[0], user, item)
        for place, value in enumerate(context):
            _multiply(before[place + 1], before[place], state.contexts.rows[value])
        fill(after, 1)
        error = ONE - dot(before[len(context)], after)
        for place in range(len(context) - 1, -1, -1):
            vector = state.contexts.rows[context[place]]
            _multiply(gradient, before[place], after)
            _multiply(spare, after, vector)
            after, spare = spare, after
            step_towards(vector, error, gradient, rate, regularization)
        _multiply(gradient, item, after)
        _multiply(spare, user, after)
        step_towards(user, error, gradient, rate, regularization)
        step_towards(item, error, spare, rate, regularization)
    return (
        finite(user) and finite(_query_vector(state, settings, query)) and quantise(state.items, target.item)
    )


class CP(FactorModel):
    """Incremental CANDECOMP/PARAFAC tensor factorization: "incten", the paper's negative result.

    The score is Σ_f a_uf·b_if·c_f, with a further factor for each further context column. A value that was never
    learned is left out. With e = 1 − score, and ∗ for the product factor by factor (the paper's equation 7):

        a_u ← a_u + η(e·b_i∗c − λ·a_u)      b_i ← b_i + η(e·a_u∗c − λ·b_i)      c ← c + η(e·a_u∗b_i − λ·c)

    >>> from hitstream import Event, Query
    >>> model = CP()
    >>> for _ in range(100):
    ...     model.learn(Event("u1", "coffee", context={"hour": "8"}))
    ...     model.learn(Event("u2", "wine", context={"hour": "20"}))
    >>> model.recommend(Query("u2", context={"hour": "20"}), 1)
    ['wine']
    """

    kind = "cp"
    settings_type = CpSettings
    details = frozenset({"context"})
    operations = factor_operations(kind, _learn, _query_vector)

    def allocate(self, size: Sizes) -> State:
        factors = self.settings.factors
        return State(
            users=empty_vectors(size.users, factors),
            items=empty_catalogue(size.items, padded(factors)),
            contexts=empty_vectors(size.context_values, factors),
            generator=seeded(self.settings.seed),
            scratch=np.zeros((4 + size.widest, padded(factors)), np.float32),
        )
