from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from hitstream.kernels.jit import inlined_view, int64, subroutine
from hitstream.kernels.layers import BATCH
from hitstream.models.blend.attributes import ItemAttributes, count_attributes, likeness
from hitstream.models.blend.candidates import CandidateFeatures, Visit, column_of, squashed
from hitstream.models.blend.context import count_context
from hitstream.models.blend.habits import Traits, count_habits
from hitstream.models.blend.history import count_history, forget_history
from hitstream.models.blend.latent import draw_item
from hitstream.models.blend.samples import erase_samples, keep_sample, train_on_sample
from hitstream.models.blend.scoring import assess
from hitstream.models.blend.state import State, empty_state, item_attributes_of, visit_of
from hitstream.models.blend.together import count_together
from hitstream.models.blend.trends import count_trends
from hitstream.models.compiled import CompiledModel
from hitstream.models.operations import CodedQuery, Target
from hitstream.models.paper.factors import Seed, fill
from hitstream.models.settings import Settings
from hitstream.models.sparse import sparse_operations
from hitstream.models.tables.top_counts import holds
from hitstream.models.tables.vocabulary import Sizes
from hitstream.ranking.candidates import Candidates
from hitstream.ranking.sparse import clear_scores


class BlendSettings(Settings):
    units: int = Field(32, ge=BATCH, le=256, multiple_of=BATCH)
    """The width of the network."""
    learn_rate: float = Field(0.15, gt=0, le=1)
    """The size of the network's first steps."""
    memory: int = Field(128, ge=8, le=512)
    """How many events, and how many favourite items, are kept for each user."""
    seed: Seed = 0
    trends: bool = True
    """Use each item's popularity and age."""
    history: bool = True
    """Use the user's own items."""
    sequence: bool = True
    """Use what came right after and before the user's latest items."""
    neighbours: bool = True
    """Use what was chosen around them."""
    attributes: bool = True
    """Use the items' attributes."""
    context: bool = True
    """Use what suits the context, the user's attributes and the kind of moment."""
    habits: bool = True
    """Let the user's pause and habits decide which signals to trust."""
    latent: bool = True
    """Use latent factors."""


@inlined_view
def _score(state: State, settings: Any, query: CodedQuery, candidates: Candidates, depth: int) -> None:
    assess(state, settings, query, int64(-1))


@inlined_view
def _sample(state: State, settings: Any, query: CodedQuery, target: Target) -> None:
    sparse = state.scratch.sparse
    if not target.ranked:
        clear_scores(sparse)
        assess(state, settings, query, target.item)
    if column_of(sparse, target.item):
        described = CandidateFeatures(sparse, state.scratch.features)
        keep_sample(
            state.samples, target.sample, described, state.network, visit_of(state, query), target.item
        )


@subroutine
def _learn(state: State, settings: Any, query: CodedQuery, target: Target) -> bool:
    visit, item, table = visit_of(state, query), target.item, state.scratch.features
    if item == query.items:
        draw_item(state.latent, item)
    if state.samples.heads[target.sample].length:
        train_on_sample(state.samples, target.sample, table, state.network, state.latent, visit, settings)
    traits = _traits(state, item_attributes_of(query), visit, target, item == query.items)
    count_habits(state.habits[query.user], visit, traits)
    count_trends(state.trends, visit, item, query.items, traits.repeat, traits.like_last)
    count_together(state.together, state.history.trails, visit, item)
    count_attributes(state.by_value, item_attributes_of(query), visit, item, target.attributes)
    count_context(state.contexts, visit, item)
    count_history(state.history, visit, item, query.context)
    state.events[0] += 1
    return True  # features are bounded, and so is each step of AdaGrad


@inlined_view
def _traits(state: State, item_attributes: ItemAttributes, visit: Visit, target: Target, new: bool) -> Traits:
    item, slow = target.item, state.trends.speeds.slow
    follower = like_last = familiar = distance = 0.0
    for back, earlier in enumerate(visit.recent):
        if back < 32 and familiar < 1 and target.attributes:
            familiar = max(familiar, likeness(item_attributes, target.attributes, earlier))
        if back == 0:
            follower, like_last = holds(state.together.followers, earlier, item), familiar
        if earlier == item and not distance:
            distance = back + 1
    age = 0 if new else visit.now - state.trends.items[item].first
    return Traits(
        repeat=1.0 * holds(state.history.own, visit.user, item),
        distance=np.float64(squashed(distance)),
        follower=follower,
        like_last=like_last,
        familiar=familiar,
        popularity=np.float64(squashed(slow.counts[item] / slow.weight[0])),
        novelty=np.float64(squashed(1e5 / (age + 1000))),
        pause=0.4 * np.float64(squashed(visit.pause / 10)),
    )


@inlined_view
def _forget(state: State, user: int) -> None:
    forget_history(state.history, user)
    fill(state.habits[user], 0)


class Blend(CompiledModel):
    """Gathers candidates from popularity, history, sequence, attributes and context, and learns how to weigh them.

    Each signal nominates candidates from its own small tables, and describes every candidate by a few numbers. A
    network of one hidden layer turns those into a score, to which latent factors add theirs. Both learn from each
    event whose item was a candidate. docs/blend.md explains the signals, and measures what each one adds.

    >>> from hitstream import Event, Query
    >>> model = Blend()
    >>> for user in range(30):
    ...     for item in ["oats", "tea", "jam"]:
    ...         model.learn(Event(f"u{user}", item))
    >>> model.learn(Event("new", "tea"))
    >>> model.recommend(Query("new"), 1)
    ['jam']
    """

    kind = "blend"
    revision = 2
    settings_type = BlendSettings
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {
        "units": (16, 32, 64),
        "learn_rate": (0.05, 0.1, 0.15, 0.25),
        "memory": (64, 128, 256),
    }
    details = frozenset({"context", "user_attributes", "item_attributes"})
    operations = sparse_operations(kind, _score, learn=_learn, forget=_forget, sample=_sample)

    def allocate(self, size: Sizes) -> State:
        return empty_state(size, self.settings.memory, self.settings.units, self.settings.seed)

    def _erase(self, user: int) -> None:
        # Not in the compiled `forget`, where it would cost a search each time: an idle user has no sample waiting.
        erase_samples(self.state.samples, user)
        super()._erase(user)
