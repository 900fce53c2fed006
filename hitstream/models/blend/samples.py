"""Training samples: an event's candidates as they looked at its test, kept until the event may be learned.

By then the user's history holds the earlier lines of the same basket. A network that was trained on that view would
trust signals that it never has when it is tested.
"""

from typing import Annotated, Any, Final, NamedTuple

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from hitstream.arrays import Floats, Saved
from hitstream.kernels.jit import inlined, record_type, subroutine
from hitstream.models.blend.candidates import CandidateFeatures, Visit, column_of
from hitstream.models.blend.features import FEATURES
from hitstream.models.blend.network import (
    DRAWN,
    RIVALS,
    Network,
    draw_rivals,
    score_columns,
    teach,
    update_gradients,
)
from hitstream.models.blend.signals.habits import SITUATION
from hitstream.models.blend.signals.latent import WINDOW, Latent, add_latent, teach_latent
from hitstream.models.paper.factors import fill
from hitstream.models.tables.compaction import Compaction, renumber_items_in

AVERAGING: Final = 0.0003
"""The share of each step's weights in their running mean, once the stream is long enough."""
HEAD: Final = record_type(
    [
        ("now", "i8"),
        ("events", "i8"),
        ("pause", "f8"),
        ("user", "i4"),
        ("length", "i4"),  # 0 in a free slot
        ("odds", "f4"),
        ("ahead", "f4"),
    ]
)


class Samples(NamedTuple):
    """A row for each slot. A free one is all zeros, so that nothing of a user outlasts their sample."""

    heads: Annotated[NDArray[Any], Saved("heads")]
    drawn: Annotated[NDArray[Any], Saved("drawn")]
    features: Annotated[Floats, Saved("features")]
    situations: Annotated[Floats, Saved("situations")]
    recent: Annotated[NDArray[np.uint32], Saved("recent")]
    scratch: NDArray[np.int32]


def empty_samples(slots: int) -> Samples:
    return Samples(
        heads=np.zeros(slots, HEAD),
        drawn=np.zeros((slots, RIVALS + 1), DRAWN),
        features=np.zeros((slots, RIVALS + 1, FEATURES), float32),
        situations=np.zeros((slots, SITUATION), float32),
        recent=np.zeros((slots, WINDOW), np.uint32),
        scratch=np.zeros(RIVALS + 1, np.int32),
    )


@renumber_items_in.register
def _renumber(samples: Samples, items: Compaction, learned: int) -> None:
    samples.drawn["item"], samples.recent[:] = items.new[samples.drawn["item"]], items.new[samples.recent]


def erase_samples(samples: Samples, user: int) -> None:
    slots = np.flatnonzero(samples.heads["user"] == user)
    for table in (samples.heads, samples.drawn, samples.features, samples.situations, samples.recent):
        table[slots] = 0


@subroutine
def keep_sample(
    samples: Samples,
    slot: int,
    described: CandidateFeatures,
    network: Network,
    visit: Visit,
    item: int,
    columns: int,
) -> None:
    """The query must just have been assessed, with the item among its candidates."""
    head, drawn, sparse = samples.heads[slot], samples.drawn[slot], described.sparse
    head.now, head.events, head.pause, head.user = visit.now, visit.events, visit.pause, visit.user
    draw_rivals(network.scratch, columns, column_of(sparse, item), visit.now, head, drawn)
    for place, candidate in enumerate(drawn[: head.length]):
        candidate.item = sparse.items[candidate.column - 1]
        for feature in range(FEATURES):
            samples.features[slot, place, feature] = described.features[feature, candidate.column]
    for place in range(SITUATION):
        samples.situations[slot, place] = network.scratch.situation[place]
    for back, earlier in enumerate(visit.recent[:WINDOW]):
        samples.recent[slot, back] = earlier


@subroutine
def train_on_sample(
    samples: Samples, slot: int, table: Floats, network: Network, latent: Latent, visit: Visit, settings: Any
) -> None:
    """Then the slot is free. `visit` is the event as it is learned, and `table` is working space."""
    head, scores = samples.heads[slot], network.scratch.scores
    drawn, recent = samples.drawn[slot, : head.length], samples.recent[slot, : min(head.events, WINDOW)]
    then = Visit(
        visit.user,
        visit.time,
        head.now,
        head.events,
        0,
        head.pause,
        recent,
        visit.moments,
        visit.context,
        visit.user_values,
    )
    for place in range(SITUATION):
        network.scratch.situation[place] = samples.situations[slot, place]
    for place, candidate in enumerate(drawn):
        samples.scratch[place] = candidate.item
        for feature in range(FEATURES):
            table[feature, place] = samples.features[slot, place, feature]
    score_columns(network.weights, network.scratch, table, len(drawn))
    if settings.latent:
        add_latent(samples.scratch[: len(drawn)], scores, latent, then)
    update_gradients(scores, head, drawn)
    # The lines of one basket are much alike, so each counts less than the one before.
    weight = float32(1 / np.sqrt(1 + visit.events - head.events))
    for candidate in drawn:
        candidate.score_gradient *= weight
    averaging = max(AVERAGING, 1 / (1 + 0.05 * visit.now / settings.networks))
    teach(network, table, drawn, settings.learn_rate, float32(averaging))
    if settings.latent:
        teach_latent(drawn, latent, then)
    _free(samples, slot)


@inlined
def _free(samples: Samples, slot: int) -> None:
    head = samples.heads[slot]
    for place, candidate in enumerate(samples.drawn[slot, : head.length]):
        candidate.column = candidate.item = candidate.score_gradient = candidate.odds = 0
        fill(samples.features[slot, place], 0)
    fill(samples.situations[slot], 0)
    for back in range(WINDOW):
        samples.recent[slot, back] = 0
    head.now = head.events = head.pause = head.user = head.length = head.odds = head.ahead = 0
