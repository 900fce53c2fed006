"""What the models share that score only some items.

Such a model keeps a `SparseScores` as `state.scratch.sparse`, and supplies `score(state, settings, query, candidates,
depth)` beside its `learn`. They are empty when `score` is called. Ranking leaves out the items that are not
allowed, so `score` needs `candidates` and `depth` only if it wants to stop early.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from hitstream.kernels.jit import SUPPLIED, inlined_view, specialised
from hitstream.models.operations import CodedQuery, Operations
from hitstream.ranking.candidates import Candidates
from hitstream.ranking.shortlist import Shortlist
from hitstream.ranking.sparse import SparseScores, clear_scores, list_by_scores, rank_by_scores

score = SUPPLIED


class Scratch(NamedTuple):
    """For a model that needs no other working space."""

    sparse: SparseScores


def _rank(state: Any, settings: Any, query: CodedQuery, candidates: Candidates, item: int, depth: int) -> int:
    clear_scores(state.scratch.sparse)
    score(state, settings, query, candidates, depth)
    return rank_by_scores(state.scratch.sparse, candidates, item, depth)


def _shortlist(state: Any, settings: Any, query: CodedQuery, candidates: Candidates, best: Shortlist) -> bool:
    clear_scores(state.scratch.sparse)
    score(state, settings, query, candidates, len(best.items))
    list_by_scores(state.scratch.sparse, candidates, best)
    return True


def sparse_operations(name: str, score: Callable[..., None], **others: Callable[..., Any]) -> Operations:
    rank = inlined_view(specialised(_rank, name, score=score))
    shortlist = inlined_view(specialised(_shortlist, name, score=score))
    return Operations(name, rank=rank, shortlist=shortlist, **others)
