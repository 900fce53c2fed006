"""The summary of a comparison, as docs/statistics.md describes it. A figure with no data yet is None."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Final, Literal, TypedDict

from hitstream.identity import Revision
from hitstream.protocol import Protocol

FORMAT: Final = 1
"""Of summaries and result folders. Raise it only for a change that earlier releases would misread."""


class Quality(TypedDict):
    """Each mapping is by cutoff."""

    scored: int
    hits: dict[str, int]
    hit_rate: dict[str, float | None]
    mrr: dict[str, float | None]
    ndcg: dict[str, float | None]


class ModelFigures(Quality):
    first: int
    events: int
    window: Quality


class ModelSummary(ModelFigures):
    kind: str
    spec: str
    settings: dict[str, Any]
    incumbent: bool
    retired: bool
    protocol: dict[str, Any]
    revision: Revision
    revisions: list[list[int | str]]
    counts: dict[str, int]
    seconds: float
    rank_seconds: float
    learn_seconds: float


class PairAtCutoff(TypedDict):
    n10: int
    n01: int
    mcnemar: float
    significant: bool
    leader: str | None
    difference: float | None
    interval: list[float] | None
    winner: str | None
    rests_on_few_users: bool


class PairFigures(PairAtCutoff):
    a: str
    b: str
    scored: int
    cutoff: int
    cutoffs: dict[str, PairAtCutoff]
    lacks: Literal["events", "users"] | None
    rule: Literal["time and users", "time alone"]
    events_needed: int
    groups: int
    largest_group: float
    ungrouped: int


class Pair(PairFigures):
    logged: bool
    """One of the two is an incumbent."""
    differs: list[str]
    statement: str


class Standings(TypedDict):
    """What follows from the ranks alone."""

    models: Mapping[str, ModelFigures]
    pairs: list[Pair]
    conclusion: str


class Overview(TypedDict):
    format: int
    version: str
    window: int
    first: int
    events: int
    finished: bool
    """No more results will come."""
    pairs: list[Pair]
    conclusion: str
    problems: list[str]
    notes: list[str]


class Summary(Overview):
    """What a finished comparison and a live one both give. Each adds fields of its own."""

    models: Mapping[str, ModelSummary]


Role = Literal["incumbent", "baseline", "runner-up"]


class Lift(TypedDict):
    """The best model against one other, on the events that both scored."""

    against: str
    role: Role
    cutoff: int
    scored: int
    hit_rate: float
    against_hit_rate: float
    lift: float | None
    """0.25 is a quarter more hits. None if the other has no hit."""
    interval: list[float] | None
    winner: str | None


class Part(TypedDict):
    """Some of the events that all models scored, at the largest cutoff. Each mapping is by model."""

    events: int
    hits: dict[str, int]
    hit_rate: dict[str, float | None]
    leader: str | None
    winner: str | None
    """The leader, if its lead over every other model is beyond chance."""


class Segment(Part):
    segment: str
    tested: bool
    """It has enough events, users and time to tell a difference from chance."""
    against_rest: float | None
    """The best model's hit rate here, less that on all other events."""
    interval: list[float] | None


class ValueOfModel(TypedDict):
    value: float
    share: float
    interval: list[float] | None
    lead: float | None
    lead_interval: list[float] | None


class Value(TypedDict):
    column: str
    events: int
    total: float
    largest_share: float
    against: str | None
    models: dict[str, ValueOfModel]
    leader: str | None
    winner: str | None


class Breakdown(TypedDict):
    """What needs the events as well as the ranks."""

    best: str | None
    lift: Lift | None
    repeats: Part | None
    discoveries: Part | None
    value: Value | None
    segments: dict[str, list[Segment]]


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelFacts:
    """What a summary says of a model that does not follow from its ranks."""

    kind: str
    settings: Mapping[str, Any]
    spec: str
    incumbent: bool = False
    retired: bool = False
    """It keeps its figures, and is in no pair."""
    rank_seconds: float = 0.0
    learn_seconds: float = 0.0
    counts: Mapping[str, int] = field(default_factory=dict)
    protocol: Protocol | None = None
    """Where it is not that of the other models."""
    revision: Revision = None
    """Of the model's code at its first result. None where 0.1.0 made the results."""
    revisions: Sequence[tuple[int, int | str]] = ()
    """Each later revision, after the number of the event from which it applied."""
