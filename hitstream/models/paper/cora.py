from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from hitstream.arrays import Floats, Saved
from hitstream.events import Codes
from hitstream.kernels.jit import inlined
from hitstream.kernels.simd import dot
from hitstream.models.operations import CodedQuery, Target
from hitstream.models.paper.factors import (
    ONE,
    Vectors,
    add_scaled,
    empty_vectors,
    factor_operations,
    fill,
    item_to_learn,
    step_towards,
    vector_to_learn,
)
from hitstream.models.paper.raisgd import (
    RAISGD,
    RecencyModel,
    RecencySettings,
    announce_to_queue,
    recency_step,
)
from hitstream.models.tables.queue import Queue, empty_queue
from hitstream.models.tables.randomness import Generator, seeded
from hitstream.models.tables.vocabulary import Sizes, members
from hitstream.ranking.products import Catalogue, empty_catalogue, finite, padded, quantise

Weight = Annotated[float, Field(ge=0, le=100)]


class CoraSettings(RecencySettings):
    event_weight: Weight = 1.0
    """ω1, the weight of the event itself."""
    user_weight: Weight = 0.1
    """ω2, that of the user's attributes."""
    item_weight: Weight = 1.0
    """ω3, that of the item's attributes."""


class State(NamedTuple):
    users: Annotated[Vectors, Saved("users")]
    items: Annotated[Catalogue, Saved("items")]
    user_values: Annotated[Vectors, Saved("user_values")]
    item_values: Annotated[Vectors, Saved("item_values")]
    recency: Annotated[Queue, Saved("recency")]
    generator: Annotated[Generator, Saved("generator")]
    scratch: Floats


@inlined
def _fit_attributes(
    state: State, settings: Any, owner: Floats, vectors: Vectors, values: Codes, weight: Any, gradient: Floats
) -> bool:
    """Update the vectors of a user's or an item's attribute values, and add their pull on it to `gradient`."""
    share = ONE / np.float32(len(values))
    for value in values:
        attribute = vector_to_learn(vectors, value, settings.factors, state.generator)
        error = weight * share * (ONE - dot(owner, attribute))
        add_scaled(gradient, error, attribute)
        step_towards(attribute, error, owner, settings.learn_rate, share * settings.regularization)
        if not finite(attribute):
            return False
    return True


@inlined
def _learn(state: State, settings: Any, query: CodedQuery, target: Target) -> bool:
    user = vector_to_learn(state.users, query.user, settings.factors, state.generator)
    item = item_to_learn(state.items, query, target, settings.factors, state.generator)
    recency_step(state, settings, query, target.item, user)
    of_user = members(query.vocabulary.user_sets, query.user_attributes)
    of_item = members(query.vocabulary.item_sets, target.attributes)
    user_gradient, item_gradient = state.scratch[0], state.scratch[1]
    for _ in range(settings.iterations):
        error = settings.event_weight * (ONE - dot(user, item))
        fill(user_gradient, 0)
        fill(item_gradient, 0)
        add_scaled(user_gradient, error, item)
        add_scaled(item_gradient, error, user)
        if not (
            _fit_attributes(
                state, settings, user, state.user_values, of_user, settings.user_weight, user_gradient
            )
            and _fit_attributes(
                state, settings, item, state.item_values, of_item, settings.item_weight, item_gradient
            )
        ):
            return False
        step_towards(user, ONE, user_gradient, settings.learn_rate, settings.regularization)
        step_towards(item, ONE, item_gradient, settings.learn_rate, settings.regularization)
    return finite(user) and quantise(state.items, target.item)


class CORA(RecencyModel):
    """RAISGD that factorizes users' and items' attributes along with the events (Anyosa, Vinagre and Jorge, 2018).

    The score is a_u·b_i. After the recency step it descends the paper's equation 4, where x_g are the vectors of
    the user's attribute values G, and y_h those of the item's values H:

        ω1(1 − a_u·b_i)² + ω2·mean_G (1 − a_u·x_g)² + ω3·mean_H (1 − b_i·y_h)²
        + λ(|a_u|² + |b_i|² + mean_G |x_g|² + mean_H |y_h|²)

    >>> from hitstream import Event, Query
    >>> model = CORA()
    >>> for _ in range(20):
    ...     model.learn(Event("u1", "stilton", item_attributes={"aisle": ["cheese"]}))
    ...     model.learn(Event("u2", "sencha", item_attributes={"aisle": ["tea"]}))
    ...     model.learn(Event("u3", "assam", item_attributes={"aisle": ["tea"]}))
    >>> model.recommend(Query("u2", exclude={"sencha"}), 1)
    ['assam']
    """

    kind = "cora"
    settings_type = CoraSettings
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {
        **RAISGD.search_space,
        "user_weight": (0.0, 0.1, 0.3, 1.0),
        "item_weight": (0.0, 0.1, 0.3, 1.0, 3.0),
    }
    details = frozenset({"user_attributes", "item_attributes"})
    operations = factor_operations(kind, _learn, announce=announce_to_queue)

    def allocate(self, size: Sizes) -> State:
        factors = self.settings.factors
        return State(
            users=empty_vectors(size.users, factors),
            items=empty_catalogue(size.items, padded(factors)),
            user_values=empty_vectors(size.user_values, factors),
            item_values=empty_vectors(size.item_values, factors),
            recency=empty_queue(size.items),
            generator=seeded(self.settings.seed),
            scratch=np.zeros((2, padded(factors)), np.float32),
        )
