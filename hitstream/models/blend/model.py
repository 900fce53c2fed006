from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, ClassVar, Final

import numpy as np
from pydantic import Field

from hitstream.arrays import Arrays
from hitstream.events import Codes, Query, Ranking
from hitstream.kernels.jit import inlined_view, int64, subroutine
from hitstream.kernels.layers import BATCH
from hitstream.models.blend.candidates import CandidateFeatures, column_of
from hitstream.models.blend.learners import ELSEWHERE, learner_at, learner_for, place_for, places_in_shard
from hitstream.models.blend.migrations import first_learner, from_one_learner, from_revision_1
from hitstream.models.blend.reasons import Reasons
from hitstream.models.blend.samples import erase_samples, keep_sample, train_on_sample
from hitstream.models.blend.scoring import assess, make_up_for_exclusions, nominate_all, traits_of
from hitstream.models.blend.signals.attributes import announce_attributes, count_attributes
from hitstream.models.blend.signals.context import count_context
from hitstream.models.blend.signals.embeddings import draw_embedding, train_embeddings
from hitstream.models.blend.signals.habits import count_habits
from hitstream.models.blend.signals.history import PAGE, count_history, forget_history, used_pages
from hitstream.models.blend.signals.latent import draw_item
from hitstream.models.blend.signals.together import count_together
from hitstream.models.blend.signals.trends import announce_trends, count_trends
from hitstream.models.blend.state import State, empty_state, item_attributes_of, visit_of
from hitstream.models.compiled import CompiledModel
from hitstream.models.operations import CodedQuery, Target
from hitstream.models.paper.factors import Seed, fill
from hitstream.models.settings import Settings
from hitstream.models.sparse import sparse_operations
from hitstream.models.tables.compaction import Compaction
from hitstream.models.tables.state import lasting
from hitstream.models.tables.vocabulary import STRANGER, Sizes
from hitstream.ranking.candidates import Candidates
from hitstream.ranking.sparse import clear_scores

ONE_MEETING: Final = 1.0
"""Two items that were chosen together only once count no more than this."""


class BlendSettings(Settings):
    units: int = Field(48, ge=BATCH, le=256, multiple_of=BATCH)
    """The width of the network."""
    learn_rate: float = Field(0.1, gt=0, le=1)
    """The size of the network's first steps."""
    memory: int = Field(128, ge=8, le=512)
    """The most events, and the most favourite items before those, that are kept for a user."""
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
    embeddings: bool = True
    """Use the sequence model."""
    replays: int = Field(2, ge=0, le=100)
    """How many earlier events the sequence model learns again with each new one."""
    networks: int = Field(1, ge=1, le=64)
    """So many networks each rank and learn one event in that many. Set it to the number of shards."""


@inlined_view
def _score(state: State, settings: Any, query: CodedQuery, candidates: Candidates, depth: int) -> None:
    visit = visit_of(state, query)
    nominate_all(state, settings, query, visit, int64(1))
    state.scratch.nominated[0] = state.scratch.sparse.entries[0]
    make_up_for_exclusions(state, settings, query, visit, candidates, depth)
    assess(state, settings, query, visit)


@inlined_view
def _sample(state: State, settings: Any, query: CodedQuery, target: Target) -> None:
    sparse, nominated, visit = state.scratch.sparse, state.scratch.nominated, visit_of(state, query)
    if place_for(state, query) == ELSEWHERE:
        return
    if not target.ranked:
        clear_scores(sparse)
        nominate_all(state, settings, query, visit, int64(1))
        nominated[0] = sparse.entries[0]
    if 0 < column_of(sparse, target.item) <= nominated[0]:
        if not target.ranked:
            assess(state, settings, query, visit)
        described = CandidateFeatures(sparse, state.scratch.features)
        network = learner_for(state, query).network
        keep_sample(state.samples, target.sample, described, network, visit, target.item, nominated[0] + 1)


@subroutine
def _learn(state: State, settings: Any, query: CodedQuery, target: Target) -> bool:
    visit, item, table = visit_of(state, query), target.item, state.scratch.features
    for place in range(0 if state.trends.items[item].events else len(state.networks.weights)):
        each = learner_at(state, place)
        if item == query.items:
            draw_item(each.latent, item)
        draw_embedding(each.embeddings, item, visit.moments)
    learner, items = learner_for(state, query), max(query.items, item + 1)
    if settings.embeddings and place_for(state, query) != ELSEWHERE:
        train_embeddings(learner.embeddings, state.history, visit, item, items, settings.replays)
    if state.samples.heads[target.sample].length:
        train_on_sample(state.samples, target.sample, table, learner.network, learner.latent, visit, settings)
    traits = traits_of(state, item_attributes_of(query), visit, item, target.attributes)
    count_habits(state.habits[query.user], visit, traits)
    count_trends(state.trends, visit, item, query.items, traits.repeat, traits.like_last)
    count_together(state.together, visit, item)
    count_attributes(state.by_value, item_attributes_of(query), visit, item, target.attributes)
    count_context(state.contexts, visit, item)
    count_history(state.history, visit, item, query.context, target.type, settings.memory)
    state.events[0] += 1
    return True  # features are bounded, and so is each step of AdaGrad


@inlined_view
def _announce(state: State, settings: Any, query: CodedQuery, target: Target) -> None:
    for place in range(len(state.networks.weights)):
        draw_item(learner_at(state, place).latent, target.item)
    announce_trends(state.trends, target.item, state.events[0])
    announce_attributes(state.by_value, item_attributes_of(query), target.item, target.attributes)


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
    earlier_defaults: ClassVar[Mapping[str, Any]] = {"units": 32, "learn_rate": 0.15}
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {
        "units": (16, 32, 48, 64),
        "learn_rate": (0.05, 0.1, 0.15, 0.25),
        "replays": (0, 2, 8),
        "memory": (64, 128, 256),
    }
    details = frozenset({"context", "user_attributes", "item_attributes", "type"})
    operations = sparse_operations(
        kind, _score, learn=_learn, forget=_forget, sample=_sample, announce=_announce
    )

    _places: Codes | None = None

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.turns, self._places = self.settings.networks, self.state.places
        self._attributes |= {"turns", "_places"}

    @classmethod
    def advice_on_shards(cls, settings: Mapping[str, Any], shards: int) -> str | None:
        if settings["networks"] % shards == 0:
            return None
        return (
            f"With networks={settings['networks']}, {shards} shards of blend repeat each other's work. "
            f"Name the model as blend,networks={shards} to divide it, at a slightly lower hit rate."
        )

    def allocate(self, size: Sizes) -> State:
        settings = self.settings
        places = places_in_shard(settings.networks, 0, 1) if self._places is None else self._places
        return empty_state(size, settings.memory, settings.units, settings.seed, places)

    def become_shard(self, index: int, shards: int) -> None:
        self._places = places_in_shard(self.turns, index, shards)
        self.state = self.allocate(self._room)

    def sizes(self, steps: int = 0) -> Sizes:
        pool, sizes = self.state.history.pool[0], super().sizes()
        pages, rows = int(pool["pages"]), int(pool["rows"])
        # A step takes a page at most, and a row only for a user who has many pages.
        most_rows = max(rows, (pages + steps) * PAGE // self.settings.memory)
        return sizes._replace(pages=pages + steps, long_histories=min(rows + steps, most_rows))

    def reserve(self, steps: int) -> None:
        history = self.state.history
        if history.pool["pages"][0] + steps >= len(history.pages) or history.pool["rows"][0] + steps >= len(
            history.next_free_row
        ):
            self._make_room(steps)

    def renumber_sets(self, kind: str, sets: Compaction, values: Compaction) -> None:
        super().renumber_sets(kind, sets, values)
        if kind == "context":
            pages = used_pages(self.state.history)
            pages["context"] = sets.new[pages["context"]]

    def restore(self, arrays: Arrays) -> None:
        self.state.history.pool[:], self._places = arrays["history.pool"], arrays["places"]
        super().restore(arrays)

    def migrated(self, arrays: Arrays, revision: int) -> Arrays:
        if "places" in arrays:
            return arrays
        fresh = dict(lasting(self.allocate(self.sizes())))
        if revision == 1:
            arrays = from_revision_1(arrays, first_learner(fresh), self.settings.seed)
        return from_one_learner(arrays, self.state.places)

    def similar(self, query: Query, n: int) -> Ranking:
        """The item's neighbours come first. Where orders are learned whole, the network knows only what follows days
        later, which is much the same for every item."""
        vocabulary, neighbours = self.vocabulary, self.state.together.neighbours
        with self._lock:
            best: dict[str, float] = {}
            for item in self._recent(query)[:1]:
                used, only = neighbours.heads["used"][item], vocabulary.filtered(query)
                items, counts = neighbours.items[item, :used], neighbours.counts[item, :used]
                fit = (counts > ONE_MEETING) & ~vocabulary.coded().hidden[items]
                fit &= only is None or np.isin(items, only)
                found = zip(vocabulary.names_of(items[fit]), counts[fit].tolist(), strict=True)
                best = dict(islice(((name, count) for name, count in found if name not in query.exclude), n))
            if len(best) < n:
                rest = self.ranking(replace(query, exclude={*query.exclude, *best}), n - len(best))
                best |= dict.fromkeys(rest.items, 0.0)
        return Ranking(list(best), list(best.values()))

    def _reasons(self, query: Query, items: list[str]) -> list[str]:
        if not items:
            return []
        user = self.vocabulary.users.numbers.get(query.user, STRANGER)
        events = self.state.history.users["events"][user].item() + len(self._recent(query))
        return Reasons(self.state, self.vocabulary, query, events).strongest(items)

    def _erase(self, user: int) -> None:
        # Not in the compiled `forget`, where it would cost a search each time: an idle user has no sample waiting.
        erase_samples(self.state.samples, user)
        super()._erase(user)
