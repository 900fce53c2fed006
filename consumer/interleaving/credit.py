"""The join of impressions with their users' later events. It has no clock: the caller says how far time has come.

An event credits one impression: the latest of its user's that holds its item and that it follows, within the
window, in time, in the stream and into Kafka. The side of which more distinct items were chosen wins.
"""

from collections import defaultdict
from heapq import heapify, heappop, heappush
from typing import Final, NamedTuple, Self

import msgspec
import numpy as np
from msgspec import Struct

from hitstream.arrays import Arrays, packed, under, unpacked, within
from hitstream.consumer.interleaving.impressions import Impression
from hitstream.scoreboard.preference import Preference, Tally
from hitstream.scoreboard.verdict import Evidence

LATENESS: Final = 300
"""Seconds after an impression's window in which an event of that window may still reach Kafka. At most a window."""
MOST_OPEN: Final = 500_000
MOST_OPEN_OF_A_USER: Final = 1000
MOST_EXPERIMENTS: Final = 20


class Choice(NamedTuple):
    """An event of a scored type."""

    seq: int
    time: float
    sent: float
    """When it was written to Kafka."""
    user: str
    item: str


class Open(Struct, array_like=True, gc=False):
    impression: Impression
    sent: float
    chosen: int = 0
    """A bit for each place of the list."""

    @property
    def deadline(self) -> float:
        return self.sent + self.impression.window + min(self.impression.window, LATENESS)

    def could_explain(self, choice: Choice) -> bool:
        """By all but the event's own time."""
        shown = self.impression
        return (
            shown.seq <= choice.seq
            and self.sent <= choice.sent <= self.deadline
            and choice.item in shown.items
        )

    def outcome(self) -> int:
        teams = (
            [team for place, team in enumerate(self.impression.teams) if self.chosen >> place & 1]
            if self.chosen
            else []
        )
        lead = teams.count("A") - teams.count("B")
        return (lead > 0) - (lead < 0)


class Credits:
    def __init__(self) -> None:
        self.tallies: dict[tuple[str, str], Tally] = {}
        self._open: dict[str, Open] = {}
        self._of_user: dict[str, list[Open]] = {}
        self._deadlines: list[tuple[float, str]] = []
        self._closed: defaultdict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)

    def add(self, impression: Impression, sent: float) -> bool:
        """False if it is left out, as a repeat or as one experiment too many."""
        sides = impression.a, impression.b
        if impression.id in self._open or (
            sides not in self.tallies and len(self.tallies) == MOST_EXPERIMENTS
        ):
            return False
        if sides not in self.tallies:
            self.tallies[sides] = Tally()
        counts = self.tallies[sides].counts
        counts["open"] += 1
        if (first := impression.teams.lstrip("=")[:1]).isupper():
            counts[f"{first.lower()}_first"] += 1
        self._hold(Open(impression, sent))
        if len(theirs := self._of_user[impression.user]) > MOST_OPEN_OF_A_USER:
            self._close(theirs[0], "cut_short")
        while len(self._open) > MOST_OPEN:
            self._close_next("cut_short")
        return True

    def credit(self, choice: Choice) -> None:
        latest = mistimed = None
        for held in self._of_user.get(choice.user, ()):
            if not held.could_explain(choice):
                continue
            if 0 < (after := choice.time - held.impression.time) <= held.impression.window:
                latest = held if latest is None or held.impression.time >= latest.impression.time else latest
            elif after <= 0 or choice.time > choice.sent + 1:  # otherwise it merely came after the window
                mistimed = held
        if latest:
            latest.chosen |= 1 << latest.impression.items.index(choice.item)
        if counted := latest or mistimed:
            self.tallies[counted.impression.a, counted.impression.b].counts[
                "timely" if latest else "mistimed"
            ] += 1

    def erase(self, user: str, seq: int) -> None:
        """`seq` events came before the erasure. A list that a server drew after it is a stranger's."""
        for held in [held for held in self._of_user.get(user, ()) if held.impression.seq <= seq]:
            self._let_go(held)["erased"] += 1

    def close_before(self, time: float) -> None:
        """Call it once all events that were sent by then have been credited."""
        while self._deadlines and self._deadlines[0][0] < time:
            self._close_next()
        for sides, closed in self._closed.items():
            self.tallies[sides].add(*zip(*closed, strict=True))
        self._closed.clear()
        if len(self._deadlines) > 2 * len(self._open) + 1000:  # most were cut short
            self._deadlines = [(held.deadline, key) for key, held in self._open.items()]
            heapify(self._deadlines)

    def preferences(self) -> list[Preference]:
        return [tally.preference(a, b, len(self.tallies)) for (a, b), tally in self.tallies.items()]

    def snapshot(self) -> Arrays:
        self.close_before(-np.inf)
        arrays = {
            "open": np.frombuffer(msgspec.json.encode(list(self._open.values())), np.uint8),
            "counts": packed([(*sides, tally.counts) for sides, tally in self.tallies.items()]),
        }
        for place, tally in enumerate(self.tallies.values()):
            arrays |= under(f"evidence.{place}", vars(tally.evidence))
        return arrays

    @classmethod
    def restored(cls, arrays: Arrays) -> Self:
        credits = cls()
        for place, (a, b, counts) in enumerate(unpacked(arrays["counts"])):
            credits.tallies[a, b] = Tally(counts, Evidence(**within(f"evidence.{place}", arrays)))
        for held in msgspec.json.decode(arrays["open"].data, type=list[Open]):
            credits._hold(held)
        return credits

    def _hold(self, held: Open) -> None:
        self._open[held.impression.id] = held
        self._of_user.setdefault(held.impression.user, []).append(held)
        heappush(self._deadlines, (held.deadline, held.impression.id))

    def _close_next(self, why: str | None = None) -> None:
        if held := self._open.get(heappop(self._deadlines)[1]):
            self._close(held, why)

    def _close(self, held: Open, why: str | None) -> None:
        shown, counts = held.impression, self._let_go(held)
        if why:
            counts[why] += 1
        self._closed[shown.a, shown.b].append((held.outcome(), shown.user))

    def _let_go(self, held: Open) -> dict[str, int]:
        shown = held.impression
        del self._open[shown.id]
        (theirs := self._of_user[shown.user]).remove(held)
        if not theirs:
            del self._of_user[shown.user]
        counts = self.tallies[shown.a, shown.b].counts
        counts["open"] -= 1
        return counts
