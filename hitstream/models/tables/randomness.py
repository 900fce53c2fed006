"""A seeded generator (SplitMix64) whose state is an array, so that it is saved with the model that owns it."""

from statistics import NormalDist
from typing import Final

import numpy as np
from numpy.typing import NDArray

from hitstream.kernels.jit import compiled, inlined

Generator = NDArray[np.uint64]
_BITS: Final = 12
_QUANTILES: Final = np.array(
    [NormalDist(0, 0.1).inv_cdf((step + 0.5) / 2**_BITS) for step in range(2**_BITS)], np.float32
)


def seeded(seed: int) -> Generator:
    return np.random.SeedSequence(seed).generate_state(1, np.uint64).astype(np.uint64)


@inlined
def _next(generator: Generator) -> np.uint64:
    generator[0] += np.uint64(0x9E3779B97F4A7C15)
    bits: np.uint64 = generator[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compiled
def draw_below(generator: Generator, limit: int) -> int:
    return np.int64(((_next(generator) >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))  # type: ignore[return-value]


@compiled
def draw_normal(generator: Generator, vector: NDArray[np.float32]) -> None:
    """Fill the vector from N(0, sd 0.1), by a table of its quantiles: several times quicker than a formula."""
    for factor in range(len(vector)):
        vector[factor] = _QUANTILES[_next(generator) >> np.uint64(64 - _BITS)]
