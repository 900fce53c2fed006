"""Whether each model keeps up with its stream. Only this part of the exporter's figures depends on a clock."""

from collections import deque
from typing import Any, Final

from hitstream.consumer.exporter.ledger import Ledger

STALL_SECONDS: Final = 30
PACE_SECONDS: Final = 3


class Liveness:
    def __init__(self) -> None:
        self.events: int | None = None
        """How many the events topic had at the last look."""
        self._lags: dict[str, int] = {}
        self._well_at: dict[str, float] = {}
        """When a model last moved on, or had nothing left to do."""
        self._trails: dict[str, deque[tuple[float, int]]] = {}

    def note_stream(self, ledger: Ledger, events: int) -> None:
        """Lag is settled here: against an older look at the topic, a model would seem further than it is."""
        self.events = events
        for name, account in ledger.models.items():
            self._lags[name] = max(
                events - max(ledger.board.track(name).span().stop, account.status.start), 0
            )

    def note_models(self, ledger: Ledger, now: float) -> None:
        for name in ledger.models:
            done = len(ledger.board.track(name).span())
            trail = self._trails.setdefault(name, deque())
            if not trail or done > trail[-1][1] or not self._lags.get(name):
                self._well_at[name] = now
            trail.append((now, done))
            while len(trail) > 2 and trail[1][0] <= now - PACE_SECONDS:
                trail.popleft()

    def figures(self, ledger: Ledger, name: str) -> dict[str, Any]:
        account, trail = ledger.models[name], self._trails[name]
        (then, earlier), (now, done) = trail[0], trail[-1]
        pace = (done - earlier) / (now - then) if now > then else None
        if account.ended:
            state = "ended"
        elif now - self._well_at[name] > STALL_SECONDS:
            state = "stalled"
        else:
            state = "running" if pace else "waiting"
        return {
            "state": state,
            "events_per_second": pace,
            "lag": 0 if account.ended else self._lags.get(name),
            "last_result": min(account.last_results.values(), default=None),
            "missing_shards": account.unseen_shards
            or (_laggards(ledger, name) if state == "stalled" else []),
        }


def _laggards(ledger: Ledger, name: str) -> list[int]:
    track = ledger.board.track(name)
    front = max(map(track.next, track.tapes))
    return [shard + 1 for shard in range(track.shards) if track.next(shard) + track.shards <= front]
