"""What the exporter's /summary adds to the summary. docs/metrics.md describes it."""

from collections.abc import Mapping
from typing import Literal, TypedDict

from hitstream.identity import Revision
from hitstream.scoreboard.preference import Preference
from hitstream.scoreboard.summary import ModelSummary, Overview

ModelState = Literal["running", "waiting", "refitting", "stalled", "ended", "retired", "failed"]


class Progress(TypedDict):
    """The part that depends on a clock."""

    state: ModelState
    events_per_second: float | None
    lag: int | None
    last_result: float | None
    missing_shards: list[int]


class LiveModel(ModelSummary, Progress):
    latest_revision: Revision
    start: int
    shards: int
    users: int
    items: int
    waiting: int | None
    repeated: int
    latency: float | None


class RelaySummary(TypedDict):
    """Its last report."""

    state: Literal["running", "waiting", "unreadable", "stopped", "down"]
    age: float
    records: int
    events: int
    dead_letters: int
    skipped: dict[str, int]
    lag: int | None
    last_dead_letter: str | None
    waiting_for: str | None


class Fault(TypedDict):
    """Something that is wrong now."""

    kind: str
    model: str | None
    text: str
    advice: str


class LiveSummary(Overview):
    models: Mapping[str, LiveModel]
    stream: str | None
    """None until the run has an event."""
    relay: RelaySummary | None
    interleaving: list[Preference]
    faults: list[Fault]
    rejected: dict[str, int]
