"""Latent factors. The inner product of a query with an item's vector is added to the network's score.

The query is the sum of a vector for each context value, each user value and the kind of pause, and of one for each of
the user's latest items, which count less as they lie further back. Users have no vector of their own.
"""

from typing import Annotated, Any, Final, NamedTuple

import numpy as np
from numpy import float32, uint32
from numpy.typing import NDArray

from hitstream.arrays import Floats, Saved
from hitstream.kernels.jit import inlined, subroutine
from hitstream.kernels.layers import BATCH, add_multiple
from hitstream.kernels.simd import dot
from hitstream.models.blend.candidates import Visit
from hitstream.models.blend.signals.context import PAUSES, kind_of_pause
from hitstream.models.paper.factors import fill
from hitstream.models.tables.randomness import Generator, draw_normal, seeded

FACTORS: Final = 2 * BATCH
"""A row has one number more: AdaGrad's sum of squared gradients."""
LEARN_RATE: Final = 0.025
WINDOW: Final = 8
DECAY: Final = float32(0.8)


class Directions(NamedTuple):
    query: Floats
    gradient: Floats


class Latent(NamedTuple):
    items: Annotated[Floats, Saved("items")]
    earlier: Annotated[Floats, Saved("earlier")]
    """Items as parts of a query."""
    context: Annotated[Floats, Saved("context")]
    user: Annotated[Floats, Saved("user")]
    pauses: Annotated[Floats, Saved("pauses")]
    generator: Annotated[Generator, Saved("generator")]
    scratch: Directions


def empty_latents(count: int, items: int, context_values: int, user_values: int, seed: int) -> Latent:
    """`count` of them, along the first axis of each table."""

    def vectors(rows: int) -> Floats:
        return np.zeros((count, rows, FACTORS + 1), float32)

    scratch = Directions(query=np.zeros(FACTORS, float32), gradient=np.zeros(FACTORS, float32))
    return Latent(
        items=vectors(items),
        earlier=vectors(items),
        context=vectors(context_values),
        user=vectors(user_values),
        pauses=vectors(PAUSES),
        generator=np.tile(seeded(seed), (count, 1)),
        scratch=scratch,
    )


@inlined
def draw_item(latent: Latent, item: int) -> None:
    vector = latent.items[item, :FACTORS]
    draw_normal(latent.generator, vector)
    for factor in range(FACTORS):
        vector[factor] /= 2


@subroutine
def add_latent(items: NDArray[np.int32], scores: Floats, latent: Latent, visit: Visit) -> None:
    query = latent.scratch.query
    fill(query, 0)
    _visit_parts(latent, visit, False)
    for place, item in enumerate(items):
        scores[place] += dot(query, latent.items[uint32(item)])


@subroutine
def teach_latent(drawn: NDArray[Any], latent: Latent, visit: Visit) -> None:
    """Call this after `add_latent`."""
    query, gradient = latent.scratch.query, latent.scratch.gradient
    fill(gradient, 0)
    for candidate in drawn:
        vector = latent.items[candidate.item]
        add_multiple(gradient, candidate.score_gradient, vector)
        _descend(vector, candidate.score_gradient, query)
    _visit_parts(latent, visit, True)


@inlined
def _visit_parts(latent: Latent, visit: Visit, learning: bool) -> None:
    weight = float32(1)
    _visit(latent.pauses[kind_of_pause(visit)], weight, latent.scratch, learning)
    for value in visit.context:
        _visit(latent.context[value], weight, latent.scratch, learning)
    for value in visit.user_values:
        _visit(latent.user[value], weight, latent.scratch, learning)
    for item in visit.recent[:WINDOW]:
        _visit(latent.earlier[item], weight, latent.scratch, learning)
        weight *= DECAY


@inlined
def _visit(part: Floats, weight: float32, scratch: Directions, learning: bool) -> None:
    if learning:
        _descend(part, weight, scratch.gradient)
    else:
        add_multiple(scratch.query, weight, part)


@inlined
def _descend(vector: Floats, weight: float32, direction: Floats) -> None:
    vector[FACTORS] += weight * weight * dot(direction, direction) / FACTORS
    add_multiple(vector[:FACTORS], float32(-LEARN_RATE * weight / np.sqrt(vector[FACTORS] + 0.01)), direction)
