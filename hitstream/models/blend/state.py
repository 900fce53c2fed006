"""All of the model's tables, and the views of them that a query starts from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.compiled import inlined_view
from hitstream.models.blend.attributes import Labels, Shelves, empty_shelves
from hitstream.models.blend.context import Contexts, empty_contexts
from hitstream.models.blend.habits import empty_habits
from hitstream.models.blend.history import History, empty_history
from hitstream.models.blend.latent import Latent, empty_latent
from hitstream.models.blend.network import Network, new_network
from hitstream.models.blend.samples import Samples, empty_samples
from hitstream.models.blend.slate import Visit, empty_features, values_of
from hitstream.models.blend.together import Together, empty_together
from hitstream.models.blend.trends import Trends, empty_trends
from hitstream.models.steps import Ask
from hitstream.models.trails import latest, trail_length
from hitstream.models.vocabulary import Sizes
from hitstream.ranking.sheet import Sheet, empty_sheet
from hitstream.ranking.sketch import Floats


class Scratch(NamedTuple):
    sheet: Sheet
    features: Floats
    recent: NDArray[np.uint32]
    rarity: Floats
    """For each context value: see `mark_rarity`. All zeros between queries."""


class State(NamedTuple):
    events: NDArray[np.int64]
    trends: Trends
    history: History
    together: Together
    shelves: Shelves
    contexts: Contexts
    habits: Floats
    latent: Latent
    network: Network
    samples: Samples
    scratch: Scratch


@inlined_view
def visit_of(state: State, ask: Ask) -> Visit:
    trails, user = state.history.trails, ask.user
    recent = state.scratch.recent[: trail_length(trails, user)]
    for back in range(len(recent)):
        recent[back] = latest(trails, user, back)
    pause = min(max(ask.time - state.history.last_time[user], 0.0), 1e10) if len(recent) else 0.0
    context = values_of(ask.world.contexts, ask.context)
    user_values = values_of(ask.world.user_sets, ask.user_attributes)
    return Visit(user, ask.time, state.events[0], trails.events[user], pause, recent, context, user_values)


@inlined_view
def labels_of(ask: Ask) -> Labels:
    return Labels(ask.world.item_sets, ask.world.set_of_item)


def empty_state(size: Sizes, memory: int, units: int, seed: int) -> State:
    recent, rarity = np.zeros(memory, np.uint32), np.zeros(size.context_values, np.float32)
    return State(
        np.zeros(1, np.int64),
        empty_trends(size.items),
        empty_history(size.users, memory),
        empty_together(size.items),
        empty_shelves(size.item_values),
        empty_contexts(size.items, size.context_values, size.user_values),
        empty_habits(size.users),
        empty_latent(size.items, size.context_values, size.user_values, seed),
        new_network(units, seed),
        empty_samples(size.samples + 1),
        Scratch(empty_sheet(size.items + 1), empty_features(), recent, rarity),
    )
