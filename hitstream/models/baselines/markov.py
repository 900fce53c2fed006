from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import Field

from hitstream.arrays import Saved
from hitstream.kernels.jit import inlined
from hitstream.models.baselines.popular import HalfLife
from hitstream.models.compiled import CompiledModel
from hitstream.models.operations import CodedQuery, Target
from hitstream.models.settings import Settings
from hitstream.models.sparse import Scratch, sparse_operations
from hitstream.models.tables.top_counts import (
    Slots,
    TopCounts,
    count_in,
    empty_top_counts,
    fading,
    score_heaviest,
)
from hitstream.models.tables.trails import Trails, empty_trails, extend_trail, forget_trail, latest
from hitstream.models.tables.vocabulary import Sizes
from hitstream.ranking.candidates import Candidates
from hitstream.ranking.sparse import empty_scores


class MarkovSettings(Settings):
    half_life: HalfLife = Field(
        200, description="Steps from an item after which a count has halved; none for never."
    )
    slots: Slots = 64
    """How many followers are kept for each item."""


class State(NamedTuple):
    trails: Annotated[Trails, Saved("trails")]
    followers: Annotated[TopCounts, Saved("followers")]
    scratch: Scratch


@inlined
def _learn(state: State, settings: Any, query: CodedQuery, target: Target) -> bool:
    for last in latest(state.trails, query.user, query.recent):
        count_in(state.followers, last, target.item, 1, fading(1, settings.half_life))
    extend_trail(state.trails, query.user, target.item)
    return True


@inlined
def _score(state: State, settings: Any, query: CodedQuery, candidates: Candidates, depth: int) -> None:
    for last in latest(state.trails, query.user, query.recent):
        score_heaviest(state.followers, last, state.scratch.sparse, candidates, depth)


class Markov(CompiledModel):
    """The items that most often came next after the user's last item, over all users.

    A step j → i that lies `age` steps from j back counts 2^(−age / half_life).
    When an item's `slots` are full, a new follower takes the place of the weakest.

    >>> from hitstream import Event, Query
    >>> model = Markov()
    >>> for user, item in [("u1", "oats"), ("u1", "tea"), ("u1", "jam"), ("u2", "tea")]:
    ...     model.learn(Event(user, item))
    >>> model.recommend(Query("u2"), 1)
    ['jam']
    """

    kind = "markov"
    settings_type = MarkovSettings
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {
        "half_life": (None, 10, 30, 100, 300, 1000),
        "slots": (32, 64, 128, 256),
    }
    baseline = True
    operations = sparse_operations(kind, _score, learn=_learn, forget=forget_trail)

    def allocate(self, size: Sizes) -> State:
        followers = empty_top_counts(size.items, self.settings.slots)
        return State(
            trails=empty_trails(size.users, 1), followers=followers, scratch=Scratch(empty_scores(size.items))
        )
