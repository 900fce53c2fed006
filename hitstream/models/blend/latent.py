"""Latent factors. The inner product of a query with an item's vector is added to the network's score.

The query is the sum of a vector for each context value, each user value and the kind of pause, and of one for each of
the user's latest items, which count less as they lie further back. Users have no vector of their own.
"""

from typing import Any, Final, NamedTuple

import numpy as np
from numpy import float32, uint32
from numpy.typing import NDArray

from hitstream.compiled import inlined, subroutine
from hitstream.models.blend.context import PAUSES, kind_of_pause
from hitstream.models.blend.slate import Visit
from hitstream.models.blend.vector import BATCH, add_multiple
from hitstream.models.factors import fill
from hitstream.models.randomness import Generator, draw_normal, seeded
from hitstream.ranking.simd import dot
from hitstream.ranking.sketch import Floats

FACTORS: Final = BATCH
"""A row has one number more: AdaGrad's sum of squared gradients."""
LEARN_RATE: Final = 0.05
WINDOW: Final = 8
DECAY: Final = float32(0.8)


class Latent(NamedTuple):
    items: Floats
    earlier: Floats
    """Items as parts of a query."""
    context: Floats
    user: Floats
    pauses: Floats
    generator: Generator
    scratch: Floats
    """The query, and its gradient."""


def empty_latent(items: int, context_values: int, user_values: int, seed: int) -> Latent:
    def vectors(rows: int) -> Floats:
        return np.zeros((rows, FACTORS + 1), float32)

    tables = vectors(items), vectors(items), vectors(context_values), vectors(user_values), vectors(PAUSES)
    return Latent(*tables, seeded(seed), np.zeros((2, FACTORS), float32))


@inlined
def draw_item(latent: Latent, item: int) -> None:
    vector = latent.items[item, :FACTORS]
    draw_normal(latent.generator, vector)
    for factor in range(FACTORS):
        vector[factor] /= 2


@subroutine
def add_latent(items: NDArray[np.int32], scores: Floats, latent: Latent, visit: Visit) -> None:
    query = latent.scratch[0]
    fill(query, 0)
    _visit_parts(latent, visit, False)
    for place, item in enumerate(items):
        scores[place] += dot(query, latent.items[uint32(item)])


@subroutine
def teach_latent(drawn: NDArray[Any], latent: Latent, visit: Visit) -> None:
    """Call this after `add_latent`."""
    query, gradient = latent.scratch[0], latent.scratch[1]
    fill(gradient, 0)
    for candidate in drawn:
        vector = latent.items[candidate.item]
        add_multiple(gradient, candidate.slope, vector)
        _descend(vector, candidate.slope, query)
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
def _visit(part: Floats, weight: float32, scratch: Floats, learning: bool) -> None:
    if learning:
        _descend(part, weight, scratch[1])
    else:
        add_multiple(scratch[0], weight, part)


@inlined
def _descend(vector: Floats, weight: float32, direction: Floats) -> None:
    vector[FACTORS] += weight * weight * dot(direction, direction) / FACTORS
    add_multiple(vector[:FACTORS], float32(-LEARN_RATE * weight / np.sqrt(vector[FACTORS] + 0.01)), direction)
