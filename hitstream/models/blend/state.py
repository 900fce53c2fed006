"""All of the model's tables, and the views of them that a query starts from."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.arrays import Floats, Saved
from hitstream.events import Codes
from hitstream.kernels.jit import inlined_view, int64
from hitstream.models.blend.candidates import MOST_CANDIDATES, Visit, empty_features, values_of
from hitstream.models.blend.network import Network, new_networks
from hitstream.models.blend.samples import Samples, empty_samples
from hitstream.models.blend.signals.attributes import AttributeTables, ItemAttributes, empty_attribute_tables
from hitstream.models.blend.signals.context import Contexts, empty_contexts
from hitstream.models.blend.signals.embeddings import Embeddings, empty_embeddings
from hitstream.models.blend.signals.habits import empty_habits
from hitstream.models.blend.signals.history import MOMENT, PAGE, History, empty_history, unpack
from hitstream.models.blend.signals.latent import Latent, empty_latents
from hitstream.models.blend.signals.together import Together, empty_together
from hitstream.models.blend.signals.trends import Trends, empty_trends
from hitstream.models.operations import CodedQuery
from hitstream.models.tables.vocabulary import Sizes
from hitstream.ranking.shortlist import Shortlist
from hitstream.ranking.sparse import SparseScores, empty_scores


class Scratch(NamedTuple):
    sparse: SparseScores
    features: Floats
    recent: NDArray[np.uint32]
    moments: NDArray[Any]
    habits: Floats
    """The user's, as `Query.recent` would leave them."""
    nominated: NDArray[np.int64]
    """One number: how many candidates there were before exclusions were made up for."""
    popular: Shortlist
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
    places: Annotated[Codes, Saved("places")]
    """See `learners`. The next three hold a learner at each place."""
    latents: Annotated[Latent, Saved("latent")]
    embeddings: Annotated[Embeddings, Saved("embeddings")]
    networks: Annotated[Network, Saved("network")]
    samples: Annotated[Samples, Saved("samples")]
    scratch: Scratch


@inlined_view
def visit_of(state: State, query: CodedQuery) -> Visit:
    """With the query's `recent` items as the user's latest, and the stream's usual pause after each."""
    user, scratch = state.history.users[query.user], state.scratch
    more = min(len(query.recent), len(scratch.moments))
    pause = min(max(query.time - user.time, 0.0), 1e10) if user.events else 0.0
    length = more + unpack(
        state.history, int64(user.page), (user.events - 1) % PAGE + 1, scratch.moments[more:]
    )
    for back in range(more - 1, -1, -1):
        moment = scratch.moments[back]
        moment.item, moment.pause, moment.context, moment.type = query.recent[back], pause, query.context, 0
        pause = np.exp(state.history.usual_pause[0])
    for back in range(length):
        scratch.recent[back] = scratch.moments[back].item
    return Visit(
        user=query.user,
        time=query.time,
        now=state.events[0],
        events=user.events + more,
        unlearned=more,
        pause=pause,
        recent=scratch.recent[:length],
        moments=scratch.moments[:length],
        context=values_of(query.vocabulary.contexts, query.context),
        user_values=values_of(query.vocabulary.user_sets, query.user_attributes),
    )


@inlined_view
def item_attributes_of(query: CodedQuery) -> ItemAttributes:
    return ItemAttributes(query.vocabulary.item_sets, query.vocabulary.set_of_item)


def empty_state(size: Sizes, memory: int, units: int, seed: int, places: Codes) -> State:
    learners = int(places.max()) + 1
    scratch = Scratch(
        sparse=empty_scores(size.items + 1),
        features=empty_features(),
        recent=np.zeros(memory + PAGE, np.uint32),
        moments=np.zeros(memory + PAGE, MOMENT),
        habits=empty_habits(1)[0],
        nominated=np.zeros(1, np.int64),
        popular=Shortlist(np.zeros(MOST_CANDIDATES, np.int32), np.zeros(MOST_CANDIDATES)),
        rarity=np.zeros(size.context_values, np.float32),
    )
    return State(
        events=np.zeros(1, np.int64),
        trends=empty_trends(size.items),
        history=empty_history(size, memory),
        together=empty_together(size.items),
        by_value=empty_attribute_tables(size.item_values),
        contexts=empty_contexts(size.items, size.context_values, size.user_values),
        habits=empty_habits(size.users),
        places=places,
        latents=empty_latents(learners, size.items, size.context_values, size.user_values, seed),
        embeddings=empty_embeddings(learners, size.items, seed),
        networks=new_networks(learners, units, seed),
        samples=empty_samples(size.samples + 1),
        scratch=scratch,
    )
