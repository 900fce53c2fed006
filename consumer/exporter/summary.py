"""What the exporter's /summary adds to the summary. docs/metrics.md describes it."""

from collections.abc import Mapping
from typing import Literal, TypedDict

from hitstream.identity import Revision
from hitstream.scoreboard.summary import ModelSummary, Overview


class Progress(TypedDict):
    """The part that depends on a clock."""

    state: Literal["running", "waiting", "stalled", "ended", "failed"]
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


class LiveSummary(Overview):
    models: Mapping[str, LiveModel]
    stream: str
    rejected: dict[str, int]
