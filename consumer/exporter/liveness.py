"""Whether the relay lives and each model keeps up. Only this part of the exporter's figures depends on a clock."""

import time
from collections import deque
from typing import Final, NamedTuple

from hitstream.consumer.exporter.faults import interleaving_faults, model_faults, relay_faults
from hitstream.consumer.exporter.state import RunState
from hitstream.consumer.exporter.summary import (
    Fault,
    LiveModel,
    LiveSummary,
    ModelState,
    Progress,
    RelaySummary,
)
from hitstream.transport.results import JudgeReport, RelayReport

STALL_SECONDS: Final = 30
PACE_SECONDS: Final = 3


class _Mark(NamedTuple):
    at: float
    done: int
    last_refit: float


class _Heard:
    """When a part last reported. Its own clock may be wrong, so that dates only the report that we found."""

    def __init__(self) -> None:
        self._report: RelayReport | JudgeReport | None = None
        self.at = 0.0

    def note(self, report: RelayReport | JudgeReport | None, now: float) -> None:
        if report and report is not self._report:
            self._report, self.at = report, now - (0 if self._report else _age(report.at))


class Liveness:
    def __init__(self) -> None:
        self.events: int | None = None
        """How many the events topic had at the last look."""
        self._lags: dict[str, int] = {}
        self._well_at: dict[str, float] = {}
        """When a model last moved on, or had nothing left to do."""
        self._trails: dict[str, deque[_Mark]] = {}
        self._relay_heard, self._judge_heard = _Heard(), _Heard()
        self._now = 0.0

    def note_stream(self, run_state: RunState, events: int) -> None:
        """Lag is settled here: against an older look at the topic, a model would seem further than it is."""
        self.events = events
        for name, health in run_state.models.items():
            self._lags[name] = max(
                events - max(run_state.board.stored(name).span().stop, health.status.start), 0
            )

    def note_results(self, run_state: RunState, now: float) -> None:
        self._now = now
        self._relay_heard.note(run_state.relay.report if run_state.relay else None, now)
        self._judge_heard.note(run_state.judge, now)
        for name, health in run_state.models.items():
            done = len(run_state.board.stored(name).span())
            trail = self._trails.setdefault(name, deque())
            moved = not trail or done > trail[-1].done or health.last_refit != trail[-1].last_refit
            if moved or not self._lags.get(name):
                self._well_at[name] = now
            trail.append(_Mark(at=now, done=done, last_refit=health.last_refit))
            while len(trail) > 2 and trail[1].at <= now - PACE_SECONDS:
                trail.popleft()

    def backdate(self, run_state: RunState) -> None:
        """For one who has just begun to watch: take the models' word for when they last moved."""
        for name, health in run_state.models.items():
            self._well_at[name] -= _age(health.last_heard)

    def summary(self, run_state: RunState, saved: bool = True) -> LiveSummary:
        """Until all is `saved`, no model counts as ended."""
        summary, models = run_state.summary(), dict[str, LiveModel]()
        relay = self._relay(run_state)
        faults: list[Fault] = list(relay_faults(relay)) if relay else []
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
            faults += model_faults(name, model, health)
        silence = self._now - self._judge_heard.at
        faults += interleaving_faults(run_state.preferences, silence if silence > STALL_SECONDS else None)
        summary["problems"] += [f"{fault['text']} {fault['advice']}" for fault in faults]
        summary["events"] = self.events or summary["events"]
        return {
            **summary,
            "models": models,
            "stream": run_state.stream or None,
            "rejected": dict(run_state.rejected),
            "relay": relay,
            "interleaving": run_state.preferences,
            "faults": faults,
        }

    def figures(self, run_state: RunState, name: str, saved: bool = True) -> Progress:
        health, then, now = run_state.models[name], self._trails[name][0], self._trails[name][-1]
        pace = (now.done - then.done) / (now.at - then.at) if now.at > then.at else None
        state: ModelState = "running" if pace else "waiting"
        missing = health.unseen_shards
        if health.retired:
            state, missing = "retired", []
        elif health.ended:
            state = "ended" if saved else "waiting"
        elif now.at - self._well_at[name] > STALL_SECONDS:
            state, missing = "stalled", missing or _laggards(run_state, name)
        elif health.last_refit > max(health.last_results.values(), default=0):
            state = "refitting"
        return Progress(
            state=state,
            events_per_second=pace,
            lag=None if health.retired else 0 if health.ended else self._lags.get(name),
            last_result=min(health.last_results.values(), default=None),
            missing_shards=missing,
        )

    def _relay(self, run_state: RunState) -> RelaySummary | None:
        if not run_state.relay:
            return None
        report = run_state.relay.report
        relay = RelaySummary(
            state="running",
            age=self._now - self._relay_heard.at,
            records=report.records,
            events=report.events,
            dead_letters=report.dead_letters,
            skipped=report.skipped,
            lag=report.lag,
            last_dead_letter=report.last_dead_letter,
            waiting_for=report.waiting_for,
        )
        if relay["age"] > STALL_SECONDS:
            relay["state"] = "stopped" if report.stopped else "down"
        elif report.waiting_for:
            relay["state"] = "waiting"
        elif run_state.relay.unreadable:
            relay["state"] = "unreadable"
        return relay


def _age(at: float) -> float:
    return max(time.time() - at, 0)


def _laggards(run_state: RunState, name: str) -> list[int]:
    stored = run_state.board.stored(name)
    front = max(map(stored.next, stored.ranks))
    return [shard + 1 for shard in range(stored.shards) if stored.next(shard) + stored.shards <= front]
