"""Whether each model keeps up with its stream. Only this part of the exporter's figures depends on a clock."""

from collections import deque
from typing import Final, NamedTuple

from hitstream.consumer.exporter.state import RunState
from hitstream.consumer.exporter.summary import LiveModel, LiveSummary, Progress

STALL_SECONDS: Final = 30
PACE_SECONDS: Final = 3


class _Mark(NamedTuple):
    at: float
    done: int


class Liveness:
    def __init__(self) -> None:
        self.events: int | None = None
        """How many the events topic had at the last look."""
        self._lags: dict[str, int] = {}
        self._well_at: dict[str, float] = {}
        """When a model last moved on, or had nothing left to do."""
        self._trails: dict[str, deque[_Mark]] = {}

    def note_stream(self, run_state: RunState, events: int) -> None:
        """Lag is settled here: against an older look at the topic, a model would seem further than it is."""
        self.events = events
        for name, health in run_state.models.items():
            self._lags[name] = max(
                events - max(run_state.board.stored(name).span().stop, health.status.start), 0
            )

    def note_models(self, run_state: RunState, now: float) -> None:
        for name in run_state.models:
            done = len(run_state.board.stored(name).span())
            trail = self._trails.setdefault(name, deque())
            if not trail or done > trail[-1].done or not self._lags.get(name):
                self._well_at[name] = now
            trail.append(_Mark(at=now, done=done))
            while len(trail) > 2 and trail[1].at <= now - PACE_SECONDS:
                trail.popleft()

    def summary(self, run_state: RunState, saved: bool = True) -> LiveSummary:
        """Until all is `saved`, no model counts as ended."""
        summary, models = run_state.summary(), dict[str, LiveModel]()
        for name, health in run_state.models.items():
            status = health.furthest
            models[name] = model = LiveModel(
                **summary["models"][name],
                **self.figures(run_state, name, saved),
                latest_revision=health.status.revision,
                start=status.start,
                shards=status.shards,
                users=status.users,
                items=status.items,
                waiting=status.waiting,
                repeated=health.repeated,
                latency=health.last_latency,
            )
            if model["state"] == "stalled":
                shards = "".join(f" It waits for shard {n}." for n in model["missing_shards"])
                summary["problems"].append(f"{name} has stalled, {model['lag']:,} events behind.{shards}")
        summary["events"] = self.events or summary["events"]
        return {**summary, "models": models, "stream": run_state.stream, "rejected": dict(run_state.rejected)}

    def figures(self, run_state: RunState, name: str, saved: bool = True) -> Progress:
        health, then, now = run_state.models[name], self._trails[name][0], self._trails[name][-1]
        pace = (now.done - then.done) / (now.at - then.at) if now.at > then.at else None
        stalled = not health.ended and now.at - self._well_at[name] > STALL_SECONDS
        working = pace and not health.ended
        return Progress(
            state="ended"
            if health.ended and saved
            else "stalled"
            if stalled
            else "running"
            if working
            else "waiting",
            events_per_second=pace,
            lag=0 if health.ended else self._lags.get(name),
            last_result=min(health.last_results.values(), default=None),
            missing_shards=health.unseen_shards or (_laggards(run_state, name) if stalled else []),
        )


def _laggards(run_state: RunState, name: str) -> list[int]:
    stored = run_state.board.stored(name)
    front = max(map(stored.next, stored.ranks))
    return [shard + 1 for shard in range(stored.shards) if stored.next(shard) + stored.shards <= front]
