"""All of the model's tables, and the views of them that a query starts from."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.arrays import Floats, Saved
from hitstream.kernels.jit import inlined_view
from hitstream.models.blend.attributes import AttributeTables, ItemAttributes, empty_attribute_tables
from hitstream.models.blend.candidates import Visit, empty_features, values_of
from hitstream.models.blend.context import Contexts, empty_contexts
from hitstream.models.blend.habits import empty_habits
from hitstream.models.blend.history import History, empty_history
from hitstream.models.blend.latent import Latent, empty_latent
from hitstream.models.blend.network import Network, new_network
from hitstream.models.blend.samples import Samples, empty_samples
from hitstream.models.blend.together import Together, empty_together
from hitstream.models.blend.trends import Trends, empty_trends
from hitstream.models.operations import CodedQuery
from hitstream.models.tables.trails import latest, trail_length
from hitstream.models.tables.vocabulary import Sizes
from hitstream.ranking.sparse import SparseScores, empty_scores


class Scratch(NamedTuple):
    sparse: SparseScores
    features: Floats
    recent: NDArray[np.uint32]
    rarity: Floats
    """For each context value: see `mark_rarity`. All zeros between queries."""


class State(NamedTuple):
    events: Annotated[NDArray[np.int64], Saved("events")]
    trends: Annotated[Trends, Saved("trends")]
    history: Annotated[History, Saved("history")]
    together: Annotated[Together, Saved("together")]
    by_value: Annotated[AttributeTables, Saved("shelves")]
    contexts: Annotated[Contexts, Saved("contexts")]
    habits: Annotated[Floats, Saved("habits")]
    latent: Annotated[Latent, Saved("latent")]
    network: Annotated[Network, Saved("network")]
    samples: Annotated[Samples, Saved("samples")]
    scratch: Scratch


@inlined_view
def visit_of(state: State, query: CodedQuery) -> Visit:
    trails, user = state.history.trails, query.user
    recent = state.scratch.recent[: trail_length(trails, user)]
    for back in range(len(recent)):
        recent[back] = latest(trails, user, back)
    pause = min(max(query.time - state.history.last_time[user], 0.0), 1e10) if len(recent) else 0.0
    context = values_of(query.vocabulary.contexts, query.context)
    user_values = values_of(query.vocabulary.user_sets, query.user_attributes)
    return Visit(user, query.time, state.events[0], trails.events[user], pause, recent, context, user_values)


@inlined_view
def item_attributes_of(query: CodedQuery) -> ItemAttributes:
    return ItemAttributes(query.vocabulary.item_sets, query.vocabulary.set_of_item)


def empty_state(size: Sizes, memory: int, units: int, seed: int) -> State:
    recent, rarity = np.zeros(memory, np.uint32), np.zeros(size.context_values, np.float32)
    return State(
        events=np.zeros(1, np.int64),
        trends=empty_trends(size.items),
        history=empty_history(size.users, memory),
        together=empty_together(size.items),
        by_value=empty_attribute_tables(size.item_values),
        contexts=empty_contexts(size.items, size.context_values, size.user_values),
        habits=empty_habits(size.users),
        latent=empty_latent(size.items, size.context_values, size.user_values, seed),
        network=new_network(units, seed),
        samples=empty_samples(size.samples + 1),
        scratch=Scratch(
            sparse=empty_scores(size.items + 1), features=empty_features(), recent=recent, rarity=rarity
        ),
    )
