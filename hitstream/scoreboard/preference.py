"""Which of two interleaved recommenders visitors prefer. Each impression is a paired outcome, as an event is in a
comparison, so it gets the same verdict."""

from collections.abc import Mapping, Sequence
from math import inf, log
from typing import Any, Final, Literal, TypedDict

import numpy as np

from hitstream.scoreboard.groups import user_groups
from hitstream.scoreboard.verdict import RHO, Evidence

BALANCE_ALPHA: Final = 1e-4
COUNTS: Final = ("wins", "losses", "ties", "erased", "cut_short", "a_first", "b_first", "timely", "mistimed")
FEWEST_MISTIMED: Final = 100


class Preference(TypedDict):
    a: str
    b: str
    wins: int
    """Impressions in which more of `a`'s items were chosen than of `b`'s."""
    losses: int
    ties: int
    open: int
    """Impressions that an event may still credit."""
    erased: int
    """Those that were open when their user was erased. They have no outcome."""
    cut_short: int
    """Those that got their outcome before their window had passed, since too many were open."""
    a_first: int
    """Drafts in which `a` picked first."""
    b_first: int
    timely: int
    """Events that credited a list."""
    mistimed: int
    """Those that would have, but for their own time."""
    balanced: bool
    """False if the draft or the clocks favour a side."""
    difference: float | None
    """Wins less losses, over all outcomes."""
    interval: list[float] | None
    winner: str | None
    lacks: Literal["events", "users"] | None
    statement: str


class Tally:
    def __init__(self, counts: dict[str, int] | None = None, evidence: Evidence | None = None) -> None:
        self.counts = dict.fromkeys((*COUNTS, "open"), 0) | (counts or {})
        self.evidence = evidence or Evidence.empty(1)

    def add(self, outcomes: Sequence[int], users: Sequence[str]) -> None:
        """1 is a win for `a`, -1 a loss and 0 a tie."""
        for name, outcome in (("wins", 1), ("losses", -1), ("ties", 0)):
            self.counts[name] += outcomes.count(outcome)
        self.evidence.extend(np.array([outcomes], np.int8), user_groups(users))

    def preference(self, a: str, b: str, pairs: int) -> Preference:
        evidence, counts = self.evidence, self.counts
        difference, margin = evidence.difference().item(), np.maximum(*evidence.margins(pairs)).item()
        balanced = is_balanced(counts["a_first"], counts["b_first"]) and not clocks_disagree(counts)
        found: Preference = Preference(
            a=a,
            b=b,
            **counts,  # type: ignore[typeddict-item]
            balanced=balanced,
            difference=difference if evidence.events else None,
            interval=[difference - margin, difference + margin] if margin < inf else None,
            winner=None if abs(difference) <= margin or not balanced else a if difference > 0 else b,
            lacks=evidence.lacks(),
            statement="",
        )
        found["statement"] = _statement(found, evidence.events_needed)
        return found


def is_balanced(heads: int, tails: int) -> bool:
    """Whether a fair coin could have fallen so, at some look. The bound is the verdict's, for a known variance."""
    n = heads + tails
    return (heads - tails) ** 2 <= (n + RHO) * log((n + RHO) / (RHO * BALANCE_ALPHA**2))


def clocks_disagree(counts: Mapping[str, Any]) -> bool:
    """A click that seems older than its list goes to an earlier list or to none, which favours the steadier side."""
    return bool(counts["mistimed"] >= max(FEWEST_MISTIMED, counts["timely"] / 2))


def side(name: str) -> str:
    return "production" if name == "served" else name


def _statement(found: Preference, needed: int) -> str:
    a, b, wins, losses = side(found["a"]), side(found["b"]), found["wins"], found["losses"]
    judged, interval = wins + losses + found["ties"], found["interval"]
    if clocks_disagree(found):
        return (
            f"There is no verdict between {a} and {b}, at {wins:,} wins to {losses:,}: {found['mistimed']:,} of "
            f"{found['mistimed'] + found['timely']:,} choices of a listed item have a time that does not "
            "fit their list's."
        )
    if not found["balanced"]:
        firsts = f"{a} picked first in {found['a_first']:,} lists, and {b} in {found['b_first']:,}"
        return f"The draft is not balanced, so it gives no verdict: {firsts}."
    if losses > wins:
        a, b, wins, losses, interval = b, a, losses, wins, interval and sorted(-bound for bound in interval)
    score = f"{wins:,} wins to {losses:,} in {judged:,} interleaved lists"
    if interval:
        score += f"; the lead in 100 lists is {100 * interval[0]:.2f} to {100 * interval[1]:.2f}"
    else:
        score += f"; a verdict needs {f'{needed:,} lists' if found['lacks'] == 'events' else 'more users'}"
    if found["winner"]:
        return f"Visitors prefer {a} to {b}: {score}."
    return f"It is too early to tell whether visitors prefer {a} to {b}: {score}."
