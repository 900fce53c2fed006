"""What the models share that score only some items, by writing them on a sheet.

Such a model keeps a `Sheet` as `state.scratch.sheet`, and supplies `score(state, settings, ask, candidates,
depth)` beside its `learn`. The sheet is empty when `score` is called. Ranking leaves out the items that are not
allowed, so `score` needs `candidates` and `depth` only if it wants to stop early.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from hitstream.compiled import SUPPLIED, inlined_view, specialised
from hitstream.models.steps import Ask, make_loop, nothing_to_forget
from hitstream.ranking.candidates import Candidates
from hitstream.ranking.sheet import Sheet, clear_sheet, list_from_sheet, rank_on_sheet
from hitstream.ranking.shortlist import Shortlist

score = SUPPLIED


class Scratch(NamedTuple):
    """For a model that needs no other working space."""

    sheet: Sheet


def _rank(state: Any, settings: Any, ask: Ask, candidates: Candidates, item: int, depth: int) -> int:
    clear_sheet(state.scratch.sheet)
    score(state, settings, ask, candidates, depth)
    return rank_on_sheet(state.scratch.sheet, candidates, item, depth)


def _shortlist(state: Any, settings: Any, ask: Ask, candidates: Candidates, best: Shortlist) -> bool:
    clear_sheet(state.scratch.sheet)
    score(state, settings, ask, candidates, len(best.items))
    list_from_sheet(state.scratch.sheet, candidates, best)
    return True


def sparse_loop(
    name: str,
    learn: Callable[..., bool],
    score: Callable[..., None],
    forget: Callable[..., None] = nothing_to_forget,
    **more: Callable[..., None],
) -> Any:
    rank, shortlist = (
        inlined_view(specialised(template, name, score=score)) for template in (_rank, _shortlist)
    )
    return staticmethod(make_loop(name, learn=learn, forget=forget, rank=rank, shortlist=shortlist, **more))
