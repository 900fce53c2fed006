from typing import Annotated, Any, NamedTuple

from hitstream.arrays import Floats, Saved
from hitstream.kernels.jit import inlined
from hitstream.kernels.simd import dot
from hitstream.models.operations import CodedQuery, Target
from hitstream.models.paper.factors import (
    ONE,
    FactorModel,
    FactorSettings,
    Vectors,
    empty_vectors,
    factor_operations,
    item_to_learn,
    vector_to_learn,
)
from hitstream.models.tables.randomness import Generator, seeded
from hitstream.models.tables.vocabulary import Sizes
from hitstream.ranking.products import Catalogue, empty_catalogue, finite, padded, quantise


class State(NamedTuple):
    users: Annotated[Vectors, Saved("users")]
    items: Annotated[Catalogue, Saved("items")]
    generator: Annotated[Generator, Saved("generator")]


@inlined
def fit_pair(user: Floats, item: Floats, settings: Any) -> None:
    """The paper's equation 2, `iterations` times."""
    keep = ONE - settings.learn_rate * settings.regularization
    for _ in range(settings.iterations):
        pull = settings.learn_rate * (ONE - dot(user, item))
        for f in range(len(user)):
            user[f], item[f] = keep * user[f] + pull * item[f], keep * item[f] + pull * user[f]


@inlined
def _learn(state: State, settings: Any, query: CodedQuery, target: Target) -> bool:
    user = vector_to_learn(state.users, query.user, settings.factors, state.generator)
    fit_pair(user, item_to_learn(state.items, query, target, settings.factors, state.generator), settings)
    return finite(user) and quantise(state.items, target.item)


class ISGD(FactorModel):
    """Incremental matrix factorization on positive events (Vinagre, Jorge and Gama, 2014).

    The score is a_u·b_i. With the error e = 1 − a_u·b_i:

        a_u ← a_u + η(e·b_i − λ·a_u)
        b_i ← b_i + η(e·a_u − λ·b_i)

    >>> from hitstream import Event, Query
    >>> model = ISGD()
    >>> for _ in range(5):
    ...     model.learn(Event("u1", "tea"))
    ...     model.learn(Event("u2", "jam"))
    >>> model.recommend(Query("u2"), 2)
    ['jam', 'tea']
    """

    kind = "isgd"
    settings_type = FactorSettings
    operations = factor_operations(kind, _learn)

    def allocate(self, size: Sizes) -> State:
        factors = self.settings.factors
        items = empty_catalogue(size.items, padded(factors))
        return State(
            users=empty_vectors(size.users, factors), items=items, generator=seeded(self.settings.seed)
        )
