from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from pydantic import Field

from hitstream.compiled import inlined_view, int64
from hitstream.events import as_id
from hitstream.models.blend.history import forget_history
from hitstream.models.blend.learning import take_in
from hitstream.models.blend.samples import erase_samples, keep_sample
from hitstream.models.blend.scoring import assess
from hitstream.models.blend.slate import Slate, column_of
from hitstream.models.blend.state import State, empty_state, visit_of
from hitstream.models.blend.vector import BATCH
from hitstream.models.builtin import BuiltIn
from hitstream.models.factors import Seed, fill
from hitstream.models.settings import Settings
from hitstream.models.sparse import sparse_loop
from hitstream.models.steps import Ask, Choice
from hitstream.models.vocabulary import Sizes
from hitstream.ranking.candidates import Candidates
from hitstream.ranking.sheet import clear_sheet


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
def _score(state: State, settings: Any, ask: Ask, candidates: Candidates, depth: int) -> None:
    assess(state, settings, ask, int64(-1))


@inlined_view
def _sample(state: State, settings: Any, ask: Ask, choice: Choice) -> None:
    sheet = state.scratch.sheet
    if not choice.ranked:
        clear_sheet(sheet)
        assess(state, settings, ask, choice.item)
    if column_of(sheet, choice.item):
        slate = Slate(sheet, state.scratch.features)
        keep_sample(state.samples, choice.sample, slate, state.network, visit_of(state, ask), choice.item)


@inlined_view
def _learn(state: State, settings: Any, ask: Ask, choice: Choice) -> bool:
    take_in(state, settings, ask, choice)
    return True  # features are bounded, and so is each step of AdaGrad


@inlined_view
def _forget(state: State, user: int) -> None:
    forget_history(state.history, user)
    fill(state.habits[user], 0)


class Blend(BuiltIn):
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
    takes_samples = True
    loop = sparse_loop(kind, _learn, _score, _forget, sample=_sample)

    def allocate(self, size: Sizes) -> State:
        return empty_state(size, self.settings.memory, self.settings.units, self.settings.seed)

    def forget(self, user: str) -> None:
        # Not in the loop's `forget`, where it would cost a search each time: an idle user has no sample waiting.
        if (number := self.vocabulary.users.numbers.get(as_id(user))) is not None:
            erase_samples(self.state.samples, number)
        super().forget(user)
