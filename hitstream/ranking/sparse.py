"""Exact ranks and lists where a model scores some items and has no opinion on the rest.

The scored items come first, by score. The others tie behind them, so they follow in order of age.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.events import MISS
from hitstream.kernels.jit import compiled, inlined
from hitstream.ranking.candidates import Candidates, allowed, beats, count_possible, possible
from hitstream.ranking.shortlist import Shortlist, offer


class SparseScores(NamedTuple):
    entries: NDArray[np.int64]
    """One number: how many of `items` and `scores` are in use."""
    items: NDArray[np.int32]
    scores: NDArray[np.float64]
    entry_of: NDArray[np.int32]
    """For each item, its entry plus one; 0 when it has no score."""


def empty_scores(items: int) -> SparseScores:
    return SparseScores(
        entries=np.zeros(1, np.int64),
        items=np.zeros(items, np.int32),
        scores=np.zeros(items),
        entry_of=np.zeros(items, np.int32),
    )


@inlined
def entry_for(sparse: SparseScores, item: Any) -> int:
    """The item's entry. A new one starts at a score of zero."""
    if sparse.entry_of[item] == 0:
        sparse.items[sparse.entries[0]], sparse.scores[sparse.entries[0]] = item, 0.0
        sparse.entries[0] += 1
        sparse.entry_of[item] = sparse.entries[0]
    return sparse.entry_of[item] - 1  # type: ignore[no-any-return]


@inlined
def add_score(sparse: SparseScores, item: Any, amount: Any) -> None:
    sparse.scores[entry_for(sparse, item)] += amount


@inlined
def clear_scores(sparse: SparseScores) -> None:
    for entry in range(sparse.entries[0]):
        sparse.entry_of[sparse.items[entry]] = 0
    sparse.entries[0] = 0


@compiled
def rank_by_scores(sparse: SparseScores, candidates: Candidates, item: int, depth: int) -> int:
    """The rank of `item`, or MISS beyond `depth`."""
    listed = sparse.entry_of[item] != 0
    score = sparse.scores[sparse.entry_of[item] - 1] if listed else -np.inf
    ahead = 0
    for entry in range(sparse.entries[0]):
        if beats(sparse.scores[entry], sparse.items[entry], score, item) and allowed(
            candidates, sparse.items[entry]
        ):
            ahead += 1
            if ahead == depth:
                return MISS
    for older in range(0 if listed else item):
        if sparse.entry_of[older] == 0 and allowed(candidates, older):
            ahead += 1
            if ahead == depth:
                return MISS
    return ahead + 1


@compiled
def list_by_scores(sparse: SparseScores, candidates: Candidates, shortlist: Shortlist) -> None:
    offered = 0
    for entry in range(sparse.entries[0]):
        if allowed(candidates, sparse.items[entry]):
            offer(shortlist, sparse.items[entry], sparse.scores[entry])
            offered += 1
    for place in range(count_possible(candidates)):
        item = possible(candidates, place)
        if offered >= len(shortlist.items):
            break
        if sparse.entry_of[item] == 0 and allowed(candidates, item):
            offer(shortlist, item, -np.inf)
            offered += 1
