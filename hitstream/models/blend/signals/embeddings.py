"""A sequence model, trained online: it relates items that were never chosen together.

Each item has a vector e of length 1. With a learned vector p for each position, the user's latest items j give

    q = Σ_k p_k ∗ e(j_k), scaled to length 1

and a step lowers the softmax loss of SHARPNESS · q·e over the chosen item and NEGATIVES others. Each event gives one
step, and REPLAYS more go to events drawn from all users' histories. Comparing q with every item would take too long,
so each item keeps a row of its most similar items, which improves by looking at the rows of those.
"""

from typing import Annotated, Any, Final, NamedTuple

import numpy as np
from numpy import float32, uint32
from numpy.typing import NDArray

from hitstream.arrays import Floats, Saved, aligned_zeros
from hitstream.kernels.jit import inlined, int64, subroutine
from hitstream.kernels.layers import WIDE, add_multiple, add_products, wide_dot
from hitstream.models.blend import features
from hitstream.models.blend.candidates import CandidateFeatures, Visit, column_of, nominate, rough_exp
from hitstream.models.blend.signals.history import MOMENT, PAGE, History, unpack
from hitstream.models.paper.factors import fill
from hitstream.models.tables.compaction import Compaction, renumber_items_in
from hitstream.models.tables.randomness import Generator, draw_below, draw_normal, seeded

FACTORS: Final = WIDE
WINDOW: Final = 20
TAUGHT: Final = 10
"""Only so many of the latest items are moved by a step. The others have little weight, and cost as much."""
NEGATIVES: Final = 32
SIMILAR: Final = 16
CODE_OF_ONE: Final = float32(126)
SHARPNESS: Final = float32(7)
LEARN_RATE: Final = float32(0.6)
POSITION_RATE: Final = float32(0.02)
SMALLEST_ERROR: Final = float32(0.03)
"""Negatives that the softmax already gives less than this are left as they are, which spares most updates."""


class Work(NamedTuple):
    query: Floats
    gradient: Floats
    part: Floats
    moments: NDArray[Any]
    drawn: NDArray[np.uint32]
    odds: Floats
    closeness: Floats


class Embeddings(NamedTuple):
    vectors: Annotated[Floats, Saved("vectors")]
    codes: Annotated[NDArray[np.int8], Saved("codes")]
    """The vectors in eight bits, one cache line each, for comparing hundreds of items."""
    squares: Annotated[Floats, Saved("squares")]
    """AdaGrad's sum for each vector."""
    positions: Annotated[Floats, Saved("positions")]
    similar: Annotated[NDArray[np.uint32], Saved("similar")]
    generator: Annotated[Generator, Saved("generator")]
    scratch: Work


def empty_embeddings(count: int, items: int, seed: int) -> Embeddings:
    """`count` sequence models, along the first axis of each table."""
    positions = aligned_zeros((count, WINDOW, FACTORS), float32)
    positions[:] = 1 / np.sqrt(np.arange(1, WINDOW + 1))[:, None]
    work = Work(
        query=aligned_zeros((FACTORS,), float32),
        gradient=aligned_zeros((FACTORS,), float32),
        part=aligned_zeros((FACTORS,), float32),
        moments=np.zeros(WINDOW + 1, MOMENT),
        drawn=np.zeros(NEGATIVES + 1, uint32),
        odds=np.zeros(NEGATIVES + 1, float32),
        closeness=np.zeros(SIMILAR, float32),
    )
    return Embeddings(
        vectors=aligned_zeros((count, items, FACTORS), float32),
        codes=aligned_zeros((count, items, FACTORS), np.int8),
        squares=np.zeros((count, items), float32),
        positions=positions,
        similar=np.zeros((count, items, SIMILAR), uint32),
        generator=np.tile(seeded(seed + 1), (count, 1)),
        scratch=work,
    )


@renumber_items_in.register
def _renumber(embeddings: Embeddings, items: Compaction, learned: int) -> None:
    """An item stands in the free slots of its own row."""
    similar = items.new[embeddings.similar[:, :learned]]
    embeddings.similar[:, :learned] = np.where(similar == items.blank, np.arange(learned)[:, None], similar)


@inlined
def _normalise(vector: Floats) -> float32:
    """Returns what it was multiplied by."""
    scale = float32(1) / np.sqrt(wide_dot(vector, vector) + float32(1e-6))
    add_multiple(vector, scale - float32(1), vector)
    return scale  # type: ignore[no-any-return]


@inlined
def _settle(embeddings: Embeddings, item: Any) -> None:
    """Call this when an item's vector has changed."""
    vector, codes = embeddings.vectors[item], embeddings.codes[item]
    _normalise(vector)
    for factor in range(FACTORS):
        codes[factor] = np.int32(vector[factor] * CODE_OF_ONE + float32(128.5)) - np.int32(128)


@inlined
def _cosine(embeddings: Embeddings, vector: Floats, item: Any) -> float32:
    return wide_dot(vector, embeddings.codes[uint32(item)]) * (float32(1) / CODE_OF_ONE)  # type: ignore[no-any-return]


@subroutine
def _encode(embeddings: Embeddings, moments: NDArray[Any], without: int) -> float32:
    query = embeddings.scratch.query
    fill(query, 0)
    for back in range(len(moments)):
        if moments[back].item != without:
            add_products(
                query, float32(1), embeddings.positions[back], embeddings.vectors[moments[back].item]
            )
    return _normalise(query)


@subroutine
def draw_embedding(embeddings: Embeddings, item: int, moments: NDArray[Any]) -> None:
    """A new item starts near what its first user had before."""
    vector = embeddings.vectors[item]
    draw_normal(embeddings.generator, vector)
    _encode(embeddings, moments[:WINDOW], int64(item))
    add_multiple(vector, float32(1), embeddings.scratch.query)
    _settle(embeddings, item)
    for slot in range(SIMILAR):
        embeddings.similar[item, slot] = item


@subroutine
def train_embeddings(
    embeddings: Embeddings, history: History, visit: Visit, item: int, items: int, replays: int
) -> None:
    _step(embeddings, history, visit.moments[:WINDOW], int64(item), items)
    moments = embeddings.scratch.moments
    for _ in range(replays if history.pool[0].pages else 0):
        for _ in range(4):  # slots that are free, or that begin a history, teach nothing
            page, slot = divmod(PAGE + draw_below(embeddings.generator, PAGE * history.pool[0].pages), PAGE)
            count = unpack(history, page, slot + 1, moments) if history.pages[page, slot].used else 0
            if count > 1:
                _step(embeddings, history, moments[1:count], int64(moments[0].item), items)
                break
    _improve_row(embeddings, visit, item)


@subroutine
def _step(embeddings: Embeddings, history: History, moments: NDArray[Any], item: int, items: int) -> None:
    work, vectors = embeddings.scratch, embeddings.vectors
    query, gradient, part, drawn, odds = work.query, work.gradient, work.part, work.drawn, work.odds
    # Counts see to repeats. Here the item would only learn to be like itself.
    scale = _encode(embeddings, moments, item)
    if scale > 100:  # the history has nothing else
        return
    drawn[0] = item
    for place in range(1, len(drawn)):
        drawn[place] = draw_below(embeddings.generator, items)
        if place <= NEGATIVES // 2:  # these are as likely as they are popular
            page, slot = divmod(draw_below(embeddings.generator, PAGE * history.pool[0].pages + PAGE), PAGE)
            drawn[place] = history.pages[page, slot].item if history.pages[page, slot].used else drawn[place]
    for place in range(len(drawn)):
        odds[place] = _cosine(embeddings, query, drawn[place])
    total = float32(0)
    for place in range(len(drawn)):
        odds[place] = rough_exp(SHARPNESS * odds[place]) if place == 0 or drawn[place] != item else 0
        total += odds[place]
    fill(gradient, 0)
    for place in range(len(drawn)):
        error = odds[place] / total - float32(place == 0)
        if abs(error) > SMALLEST_ERROR:
            add_multiple(gradient, error, vectors[drawn[place]])
            _descend(embeddings, drawn[place], error, query, error * error)
    add_multiple(gradient, -wide_dot(gradient, query), query)
    for back in range(min(len(moments), TAUGHT)):
        earlier = moments[back].item
        if earlier != item:
            vector, position = vectors[earlier], embeddings.positions[back]
            fill(part, 0)
            add_products(part, float32(1), position, gradient)
            add_products(position, -POSITION_RATE * scale, vector, gradient)
            _descend(embeddings, earlier, scale, part, scale * scale * wide_dot(part, part))


@inlined
def _descend(embeddings: Embeddings, item: Any, weight: Any, direction: Floats, square: Any) -> None:
    embeddings.squares[item] = float32(0.999) * embeddings.squares[item] + square
    rate = LEARN_RATE / np.sqrt(embeddings.squares[item] + float32(1))
    add_multiple(embeddings.vectors[item], float32(-rate * weight), direction)
    _settle(embeddings, item)


@inlined
def _least(values: Floats) -> int:
    least = 0
    for place in range(len(values)):
        least = place if values[place] < values[least] else least
    return least


@subroutine
def _improve_row(embeddings: Embeddings, visit: Visit, item: int) -> None:
    row, closeness = embeddings.similar[item], embeddings.scratch.closeness
    vector = embeddings.vectors[item]
    for slot in range(SIMILAR):
        closeness[slot] = _cosine(embeddings, vector, row[slot]) if row[slot] != item else -1
    worst = _least(closeness)
    for source in range(3):
        via = row[draw_below(embeddings.generator, SIMILAR)]
        via = visit.recent[0] if source == 0 and len(visit.recent) else via
        for slot in range(SIMILAR + 1):
            other = embeddings.similar[via, slot] if slot < SIMILAR else via
            close = _cosine(embeddings, vector, other)
            if other != item and close > closeness[worst]:
                known = False
                for kept in row:
                    known |= kept == other
                if not known:
                    row[worst], closeness[worst] = other, close
                    worst = _least(closeness)


@subroutine
def consult_embeddings(
    described: CandidateFeatures, reach: int, embeddings: Embeddings, visit: Visit
) -> None:
    sparse, table = described.sparse, described.features
    if reach:
        for item in visit.recent[: 3 * reach]:
            nominate(sparse, embeddings.similar[item])
        return
    _encode(embeddings, visit.moments[:WINDOW], int64(-1))
    query, last = embeddings.scratch.query, embeddings.vectors[visit.recent[0]]
    for entry in range(sparse.entries[0]):
        item = uint32(sparse.items[entry])
        table[features.LIKE_HISTORY, entry + 1] = _cosine(embeddings, query, item)
        table[features.LIKE_LAST, entry + 1] = _cosine(embeddings, last, item)
    for feature in (features.LIKE_HISTORY, features.LIKE_LAST):
        values = table[feature]
        for column in range(sparse.entries[0] + 1):
            # The network takes the logarithm of this.
            values[column] = rough_exp(float32(6) * values[column] + float32(1))
        for item in visit.recent[:WINDOW]:  # it is not taught repeats, and was just moved towards these
            values[column_of(sparse, item)] = 0
