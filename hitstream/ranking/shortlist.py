"""The best few of many scored items: a heap with the worst of them on top."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.kernels.jit import compiled, inlined
from hitstream.ranking.candidates import beats

NOBODY = np.iinfo(np.int32).max
"""Fills the places for which there is no candidate."""


class Shortlist(NamedTuple):
    items: NDArray[np.int32]
    scores: NDArray[np.float64]


def empty_shortlist(length: int) -> Shortlist:
    return Shortlist(np.empty(length, np.int32), np.empty(length))


@inlined
def start_shortlist(shortlist: Shortlist) -> None:
    for place in range(len(shortlist.items)):
        shortlist.items[place], shortlist.scores[place] = NOBODY, -np.inf


@inlined
def offer(shortlist: Shortlist, item: Any, score: Any) -> None:
    if beats(score, item, shortlist.scores[0], shortlist.items[0]):
        replace_worst(shortlist, len(shortlist.items), np.int32(item), np.float64(score))


@compiled
def sort_shortlist(shortlist: Shortlist) -> None:
    """Best first."""
    items, scores = shortlist.items, shortlist.scores
    for last in range(len(items) - 1, 0, -1):
        item, score = items[last], scores[last]
        items[last], scores[last] = items[0], scores[0]
        replace_worst(shortlist, last, item, score)


@compiled
def replace_worst(shortlist: Shortlist, length: int, item: np.int32, score: np.float64) -> None:
    items, scores = shortlist.items, shortlist.scores
    place = 0
    while 2 * place + 1 < length:
        child = 2 * place + 1
        if child + 1 < length and beats(scores[child], items[child], scores[child + 1], items[child + 1]):
            child += 1
        if not beats(score, item, scores[child], items[child]):
            break
        items[place], scores[place] = items[child], scores[child]
        place = child
    items[place], scores[place] = item, score
