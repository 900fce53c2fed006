from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

from numpy.typing import NDArray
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
    add_shares,
    count_in,
    empty_top_counts,
    fading,
)
from hitstream.models.tables.trails import (
    Trails,
    empty_trails,
    extend_trail,
    forget_trail,
    latest,
)
from hitstream.models.tables.vocabulary import Sizes
from hitstream.ranking.candidates import Candidates
from hitstream.ranking.sparse import empty_scores


class ItemKNNSettings(Settings):
    window: int = Field(5, ge=1, le=100)
    """How many of the user's latest items count as being together."""
    decay: float = Field(0.8, ge=0.5, le=1)
    """The weight of each of those items, relative to the one after it."""
    half_life: HalfLife = Field(
        300, description="Pairs with an item after which a count has halved; none for never."
    )
    slots: Slots = 48
    """How many neighbours are kept for each item."""


class State(NamedTuple):
    trails: Annotated[Trails, Saved("trails")]
    neighbours: Annotated[TopCounts, Saved("neighbours")]
    scratch: Scratch


@inlined
def count_pairs(
    neighbours: TopCounts, latest_items: NDArray[Any], item: int, decay: Any, half_life: Any
) -> None:
    keep, weight = fading(1, half_life), 1.0
    for earlier in latest_items:
        count_in(neighbours, earlier, item, weight, keep)
        count_in(neighbours, item, earlier, weight, keep)
        weight *= decay


@inlined
def _learn(state: State, settings: Any, query: CodedQuery, target: Target) -> bool:
    items = latest(state.trails, query.user, query.recent)
    count_pairs(state.neighbours, items, target.item, settings.decay, settings.half_life)
    extend_trail(state.trails, query.user, target.item)
    return True


@inlined
def _score(state: State, settings: Any, query: CodedQuery, candidates: Candidates, depth: int) -> None:
    weight = 1.0
    for item in latest(state.trails, query.user, query.recent):
        add_shares(state.neighbours, item, state.scratch.sparse, weight)
        weight *= settings.decay


class ItemKNN(CompiledModel):
    """The items that were chosen together with the user's latest items, over all users.

    Let j_0, j_1, … be the user's last `window` items, latest first. Choosing i adds decay^k to both n(j_k, i) and
    n(i, j_k). Each addition first fades its row by 2^(−1 / half_life). With n(j) the faded total of row j:

        score(i) = Σ_k decay^k · n(j_k, i) / n(j_k)

    When an item's `slots` are full, a new neighbour takes the place of the weakest.

    >>> from hitstream import Event, Query
    >>> model = ItemKNN()
    >>> for user, item in [("u1", "oats"), ("u2", "jam"), ("u2", "tea"), ("u3", "tea")]:
    ...     model.learn(Event(user, item))
    >>> model.recommend(Query("u3"), 1)
    ['jam']
    """

    kind = "itemknn"
    settings_type = ItemKNNSettings
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {
        "window": (2, 3, 5, 8, 16),
        "decay": (0.5, 0.65, 0.8, 0.9, 1.0),
        "half_life": (None, 100, 300, 1000, 3000),
        "slots": (32, 64, 128, 256),
    }
    baseline = True
    operations = sparse_operations(kind, _score, learn=_learn, forget=forget_trail)

    def allocate(self, size: Sizes) -> State:
        trails = empty_trails(size.users, self.settings.window)
        return State(
            trails=trails,
            neighbours=empty_top_counts(size.items, self.settings.slots),
            scratch=Scratch(empty_scores(size.items)),
        )
