"""An 8-bit copy of the item vectors, which tells for 32 items at once who can beat a score.

An item's row is stored as `scale · (codes + error)`, with `codes` of length 127 and each error at most ½; the
query likewise. By Cauchy–Schwarz, the product of the codes is then within `slack` of the true one. So the sketch
only filters: what it cannot decide goes to the canonical dot product, and ranks stay exact.
"""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.arrays import Floats, aligned_zeros
from hitstream.kernels.jit import inlined
from hitstream.kernels.simd import TILE, compare_tile, dot

ITEM_LENGTH: Final = 127
LARGEST_QUERY_CODE: Final = 63
"""Keeps the sum of two products within 16 bits."""
OFFSET: Final = 64
"""Added to the query's codes, because the processor multiplies unsigned bytes by signed ones."""
SMALLEST_SCALE: Final = np.float32(1e-15)
"""Smaller vectors round to zero and are left to the canonical product, whose underflow the bound ignores."""


class Sketch(NamedTuple):
    tiles: NDArray[np.uint16]
    """By tile, pair of factors and item: two codes."""
    starts: NDArray[np.int16]
    """By tile and item: where a sum starts, so that the query's offset cancels. Sums may wrap around on the way."""
    scales: Floats
    codes: NDArray[np.int8]
    code_pairs: NDArray[np.uint16]
    """The same memory as `codes`."""
    query_pairs: NDArray[np.uint32]
    """Each pair of the query's codes twice over, which is the quickest to spread across a register."""
    errors: Floats
    close_calls: NDArray[np.int64]
    """Room for tiles, each with the mask of the items that the sketch could not decide."""


class Probe(NamedTuple):
    """A query as the sketch needs it."""

    pairs: NDArray[np.uint32]
    slack: np.float32
    scale: np.float32


def empty_sketch(items: int, width: int) -> Sketch:
    tiles = -(-items // TILE)
    codes = np.zeros(width, np.int8)
    return Sketch(
        tiles=aligned_zeros((tiles, width // 2, TILE), np.uint16),
        starts=np.zeros((tiles, TILE), np.int16),
        scales=np.zeros((tiles, TILE), np.float32),
        codes=codes,
        code_pairs=codes.view(np.uint16),
        query_pairs=np.zeros(width // 2, np.uint32),
        errors=np.zeros(width, np.float32),
        close_calls=np.zeros((24, 2), np.int64),
    )


@inlined
def _rounded(value: np.float32) -> np.int32:
    return np.int32(np.int32(value + np.float32(128.5)) - 128)


@inlined
def draw_sketch(sketch: Sketch, item: int, row: Floats, squared_length: np.float32) -> None:
    scale = max(np.sqrt(squared_length) * np.float32(1 / ITEM_LENGTH), SMALLEST_SCALE)
    inverse, total = np.float32(1) / scale, np.int32(0)
    for factor in range(len(row)):
        sketch.codes[factor] = code = _rounded(row[factor] * inverse)
        total = np.int32(total + code)
    tile, lane = np.uint32(item) // np.uint32(TILE), np.uint32(item) % np.uint32(TILE)
    sketch.starts[tile, lane], sketch.scales[tile, lane] = -OFFSET * total, scale
    pairs = sketch.tiles[tile]
    for pair in range(len(pairs)):
        pairs[pair, lane] = sketch.code_pairs[pair]


@inlined
def make_probe(sketch: Sketch, query: Floats, length: np.float32) -> Probe:
    largest_bits = np.int32(0)  # as integers, which order like the floats and which the compiler vectorises
    for factor in range(len(query)):
        largest_bits = max(largest_bits, np.float32(abs(query[factor])).view(np.int32))
    rounding = np.float32(0.501) * np.sqrt(np.float32(len(query)))  # the longest error vector
    room = np.float32(32000) / (np.float32(ITEM_LENGTH) + rounding) - rounding  # so the score fits 16 bits
    largest = np.int32(largest_bits).view(np.float32)
    scale = max(length / room, largest * np.float32(1 / LARGEST_QUERY_CODE), SMALLEST_SCALE)
    inverse = np.float32(1) / scale
    for factor in range(len(query)):
        exact = query[factor] * inverse
        code = _rounded(exact)
        sketch.codes[factor], sketch.errors[factor] = code + OFFSET, exact - np.float32(code)
    pairs = sketch.query_pairs[: len(query) // 2]
    for pair in range(len(pairs)):
        pairs[pair] = np.uint32(sketch.code_pairs[pair]) * np.uint32(0x10001)
    error = np.sqrt(dot(sketch.errors[: len(query)], sketch.errors))
    # The last term covers the rounding of 32-bit floats, here and in the canonical product.
    slack = (length * inverse + error) * rounding + error * np.float32(ITEM_LENGTH) + np.float32(4)
    return Probe(pairs, slack, scale)


@inlined
def contenders(sketch: Sketch, probe: Probe, tile: int, items: int, score: np.float32) -> tuple[int, int]:
    """Bit masks of the tile's items (among the first `items`) that may reach `score`, and that surely beat it."""
    maybe, surely = compare_tile(
        sketch.tiles[tile],
        sketch.scales[tile],
        probe.pairs,
        sketch.starts[tile],
        probe.slack,
        score / probe.scale,
    )
    present = (1 << min(items - tile * TILE, TILE)) - 1
    return maybe & present, surely & present
