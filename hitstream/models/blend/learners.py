"""The parts of blend that learn by gradient: a network, with its latent factors and its sequence model.

They take most of the time. So there may be several such learners, which take turns with the events and all read the
same counts. A shard holds only those whose turn can come with an event that it ranks.
"""

from math import gcd
from typing import Any, Final, NamedTuple

import numpy as np

from hitstream.events import Codes
from hitstream.kernels.jit import inlined, inlined_view, int64
from hitstream.models.blend.network import Network
from hitstream.models.blend.signals.embeddings import Embeddings
from hitstream.models.blend.signals.latent import Latent
from hitstream.models.operations import UNNUMBERED, CodedQuery

ELSEWHERE: Final = -1


class Learner(NamedTuple):
    network: Network
    latent: Latent
    embeddings: Embeddings


def places_in_shard(networks: int, index: int, shards: int) -> Codes:
    """For each learner, its place along the first axis of the shard's tables, or ELSEWHERE."""
    step, places = gcd(networks, shards), np.full(networks, ELSEWHERE, np.int32)
    places[index % step :: step] = np.arange(networks // step)
    return places


@inlined
def place_for(state: Any, query: CodedQuery) -> int:
    """Of the learner whose turn it is. Outside a stream, those that are here take turns by what was learned."""
    if len(state.places) == 1:  # spares the default a division
        return 0
    if query.seq == UNNUMBERED:
        return state.events[0] % len(state.networks.weights)  # type: ignore[no-any-return]
    return int64(state.places[query.seq % len(state.places)])  # type: ignore[no-any-return]


@inlined_view
def learner_for(state: Any, query: CodedQuery) -> Learner:
    """A shard's checkpoint that was opened as a whole model ranks with what it has."""
    return learner_at(state, max(place_for(state, query), 0))


@inlined_view
def learner_at(state: Any, at: int) -> Learner:
    network, latent, embeddings = state.networks, state.latents, state.embeddings
    return Learner(
        Network(network.weights[at], network.squares[at], network.average[at], network.scratch),
        Latent(
            latent.items[at],
            latent.earlier[at],
            latent.context[at],
            latent.user[at],
            latent.pauses[at],
            latent.generator[at],
            latent.scratch,
        ),
        Embeddings(
            embeddings.vectors[at],
            embeddings.codes[at],
            embeddings.squares[at],
            embeddings.positions[at],
            embeddings.similar[at],
            embeddings.generator[at],
            embeddings.scratch,
        ),
    )
