"""Team draft (Radlinski, Kurup and Joachims, 2008): one list from two, with each place credited to a side.

In each round a coin says which side picks first, and each side takes its best item that is not in the list yet. So
a visitor who chooses by place alone credits both sides alike. Only the lists' common prefix earns no credit: leaving
out other shared items would favour a side.
"""

from collections.abc import Sequence
from typing import Final, NamedTuple

BOTH: Final = "="


class Draft(NamedTuple):
    items: list[str]
    teams: str
    """A letter for each item. `A` and `B` earn credit. `=` is the common prefix, and `a` and `b` fill up for the
    other side once that has run out."""


def team_draft(a: Sequence[str], b: Sequence[str], n: int, coins: int) -> Draft:
    """Neither list may repeat an item. `coins` are `n` random bits."""
    teams: dict[str, str] = {}
    for ours, theirs in zip(a[:n], b, strict=False):
        if ours != theirs:
            break
        teams[ours] = BOTH
    left = {team: dict.fromkeys(items[len(teams) :]) for team, items in (("A", a), ("B", b))}
    while len(teams) < n and _both_can_pick(left["A"], left["B"], n - len(teams)):
        for team in ("AB" if coins & 1 else "BA")[: n - len(teams)]:
            teams[item := next(iter(left[team]))] = team
            left["A"].pop(item, None)
            left["B"].pop(item, None)
        coins >>= 1
    for team, items in left.items():
        for item in items:
            if len(teams) < n:
                teams.setdefault(item, team.lower())
    return Draft(list(teams), "".join(teams.values()))


def _both_can_pick(a: dict[str, None], b: dict[str, None], places: int) -> bool:
    """Whichever goes first. A round that counted only under one fall of its coin would favour a side."""
    if not (a and b):
        return False
    return places == 1 or min(len(a), len(b)) > 1 or next(iter(a)) != next(iter(b))
