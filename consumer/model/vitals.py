"""Noticing a stream on which a model works in vain: events arrive, and none is scored or none is learned."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from hitstream.errors import is_misspelt
from hitstream.events import UNSCORED, Block, Ranks
from hitstream.prequential.engine import Prequential
from hitstream.transport.results import Complaint

IN_A_ROW: Final = 500
PATIENCE_SECONDS: Final = 20
"""A complaint needs both, so that neither a burst nor a trickle of odd events makes one."""
RAREST_TYPE: Final = 100_000
"""A type that has not come once among this many events is taken for a mistake."""


@dataclass
class _Streak:
    events: int = 0
    began: float = 0.0
    latest: float = 0.0

    def add(self, events: int, now: float) -> None:
        if events:
            self.began = self.began if self.events else now
            self.events, self.latest = self.events + events, now

    def is_long(self, now: float) -> bool:
        return self.events >= IN_A_ROW and now - self.began >= PATIENCE_SECONDS


class Vitals:
    """Counts only what the protocol means to be scored or learned: no warm-up, and no event of another type."""

    def __init__(self, engine: Prequential, shard: tuple[int, int] = (0, 1)) -> None:
        self._engine, (self._shard, self._shards) = engine, shard
        self._arrived, self._tested = _Streak(), _Streak()
        self._unscored, self._unlearned = _Streak(), _Streak()
        self._waiting, self._time = engine.waiting, np.inf

    def observe(self, block: Block, ranks: Ranks, live: bool, now: float) -> None:
        """After the engine has processed the block."""
        protocol, to_score = self._engine.protocol, _of_types(block, self._engine.protocol.score_on)
        self._arrived.add(len(block), now)
        self._tested.add(int(to_score.sum()), now)
        if ranks.min() != UNSCORED:
            self._unscored = _Streak()
        elif live or not self._engine.spec.incumbent:  # a history seldom has the lists that were served
            seq = block.first + np.arange(len(block))
            to_score &= (seq >= protocol.score_from) & (seq % self._shards == self._shard)
            if protocol.score_from_time is not None:
                to_score &= block.time >= protocol.score_from_time
            self._unscored.add(int(to_score.sum()), now)

        to_learn = int(_of_types(block, protocol.learn_on).sum())
        learned = to_learn + self._waiting - self._engine.waiting
        # Under a delay, events are on their way to being learned for as long as time moves on.
        if learned > 0 or (protocol.learn_delay and (np.diff(block.time, prepend=self._time) > 0).any()):
            self._unlearned = _Streak()
        else:
            self._unlearned.add(to_learn, now)
        self._waiting, self._time = self._engine.waiting, block.time[-1]

    def complaints(self, now: float) -> list[Complaint]:
        return [*self._of_scoring(now), *self._of_learning(now)]

    def _of_scoring(self, now: float) -> Iterator[Complaint]:
        protocol = self._engine.protocol
        if absent := self._absent(protocol.score_on, now, needed=False):
            advice = "Check --score-on, and the field that --type names."
            yield Complaint(kind="nothing_scored", text=f"scores nothing: {absent}.", advice=advice)
        elif self._unscored.is_long(now):
            causes = {
                "that --served names the list in each record": self._engine.spec.incumbent,
                "that --user names an id that comes again, since a new user is not scored": protocol.score
                != "all",
                "that context values come again": protocol.score == "known-context",
                "that users choose new items, as --exclude-seen needs": protocol.exclude_seen,
            }
            yield Complaint(
                kind="nothing_scored",
                text=f"scores nothing: none of the last {self._unscored.events:,} events that it should test.",
                advice=f"Check {'; and '.join(filter(causes.get, causes)) or 'its output'}.",
            )

    def _of_learning(self, now: float) -> Iterator[Complaint]:
        # A large basket, or a history's last day, rightly waits through a pause. Then no more arrive.
        until = self._unlearned.latest if self._engine.items else now
        if absent := self._absent(self._engine.protocol.learn_on, now, needed=self._tested.is_long(now)):
            advice = "Check --learn-on, and the field that --type names."
            yield Complaint(kind="nothing_learned", text=f"learns nothing: {absent}.", advice=advice)
        elif self._unlearned.is_long(until):
            yield Complaint(
                kind="nothing_learned",
                text=f"learns nothing: {self._engine.waiting:,} events wait, and their times do not move on.",
                advice="Check that --time names a field that grows with each event.",
            )

    def _absent(self, wanted: tuple[str, ...], now: float, needed: bool) -> str | None:
        """Says that no event had any of these types, once that is more likely a mistake than a rare type."""
        seen = self._engine.planner.types
        if not wanted or seen is None or not seen.isdisjoint(wanted) or not self._arrived.is_long(now):
            return None
        if not (types := sorted(filter(None, seen))):
            return "no event has a type"
        if (
            needed
            or self._arrived.events >= RAREST_TYPE
            or any(is_misspelt(a, b) for a in wanted for b in types)
        ):
            return f"no event has had the type {' or '.join(map(repr, wanted))}, only {', '.join(types):.200}"
        return None


def _of_types(block: Block, types: tuple[str, ...]) -> NDArray[np.bool_]:
    if not (types and block.type):
        return np.full(len(block), not types)
    return block.type.spread(np.fromiter(map(types.__contains__, block.type.values), np.bool_))
