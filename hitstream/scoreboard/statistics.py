"""The measures of one model and the paper's test of two, from ranks."""

from collections.abc import Sequence
from typing import Final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hitstream.events import UNSCORED, Ranks
from hitstream.scoreboard.summary import Quality

ALPHA: Final = 0.01
CRITICAL: Final = 6.635
"""McNemar's statistic is significant at ALPHA above this: chi-squared with one degree of freedom."""

Counts = NDArray[np.int64]
Differences = NDArray[np.int8]
"""A row for each cutoff, a column for each event: 1 where only `a` hit, -1 where only `b` did, else 0."""


def rank_counts(ranks: Ranks) -> Counts:
    """How many scored events have each rank. Misses are at 0."""
    return np.bincount(ranks, minlength=UNSCORED)[:UNSCORED]


def quality(counts: Counts, cutoffs: Sequence[int]) -> Quality:
    """Hits, hit rate, MRR and NDCG at each cutoff. The means are None while nothing is scored."""
    scored = int(counts.sum())
    rank = np.arange(1, UNSCORED)
    hits = np.cumsum(counts[1:])

    def means(gains: NDArray[np.number]) -> dict[str, float | None]:
        return {str(cutoff): float(gains[cutoff - 1] / scored) if scored else None for cutoff in cutoffs}

    return Quality(
        scored=scored,
        hits={str(cutoff): int(hits[cutoff - 1]) for cutoff in cutoffs},
        hit_rate=means(hits),
        mrr=means(np.cumsum(counts[1:] / rank)),
        # An event has one relevant item, so its ideal DCG is 1.
        ndcg=means(np.cumsum(counts[1:] / np.log2(rank + 1))),
    )


def is_hit(ranks: Ranks, cutoff: ArrayLike) -> NDArray[np.bool_]:
    # In one byte, a miss less one wraps round to 255, which is past every cutoff.
    return ranks - np.uint8(1) < np.asarray(cutoff, np.uint8)


def both_scored(a: Ranks, b: Ranks) -> NDArray[np.bool_]:
    return np.maximum(a, b) < UNSCORED


def differences(a: Ranks, b: Ranks, cutoffs: Sequence[int]) -> Differences:
    """Who hit, on the events that both scored. `a` and `b` are ranks of the same events."""
    both = both_scored(a, b)
    column = np.array(cutoffs)[:, None]
    return is_hit(a[both], column).view(np.int8) - is_hit(b[both], column).view(np.int8)


def mcnemar(n10: Counts, n01: Counts) -> NDArray[np.float64]:
    """M = (n10 − n01)² / (n10 + n01), without continuity correction; 0 where there is no disagreement."""
    return np.asarray(np.square(n10 - n01, dtype=np.float64) / np.maximum(n10 + n01, 1))
