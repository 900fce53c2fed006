"""What the exporter knows of the relay, and of each model besides its ranks."""

from typing import Final

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from hitstream.identity import CALL_COUNTS, Revision
from hitstream.scoreboard.summary import ModelFacts
from hitstream.transport.results import Author, RelayReport, ResultColumns, Setup, Status

BOUNDS: Final = np.array([float(f"{step}e{power}") for power in range(-7, 4) for step in (1, 2.5, 5)])
"""Upper bounds in seconds, from a tenth of a microsecond of learning to an hour's backlog."""
JUDGED_RECORDS: Final = 10
"""The relay is judged on its latest reports that together have this many events and dead letters."""
LEAST_UNREADABLE: Final = 5


class Histogram(Struct):
    counts: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS) + 1))
    total: float = 0.0

    def observe(self, seconds: NDArray[np.float64]) -> None:
        self.counts = (
            np.bincount(BOUNDS.searchsorted(seconds), None, len(BOUNDS) + 1) + self.counts
        ).tolist()
        self.total += float(seconds.sum())


class ModelHealth(Struct):
    status: Status
    """The first of the latest revision. It settles what the name stands for."""
    setups: dict[str, Revision] = {}
    """The revision behind each fingerprint whose results count. An upgrade gives a model a new fingerprint."""
    firsts: dict[str, int] = {}
    """The first event that was counted under each of them."""
    shards: dict[int, Status] = {}
    """The furthest status of each shard, by its number from 1."""
    last_results: dict[int, float] = {}
    ranking: Histogram = field(default_factory=Histogram)
    learning: Histogram = field(default_factory=Histogram)
    latency: Histogram = field(default_factory=Histogram)
    last_latency: float | None = None
    last_refit: float = 0.0
    """When it last said that its model is being fitted."""
    repeated: int = 0
    retired: bool = False

    def __post_init__(self) -> None:
        if not self.setups:
            self.setups[self.status.setup] = self.status.revision
        if self.last_results and not self.firsts:  # stored by 0.1.0
            self.firsts[self.status.setup] = self.status.start

    def conflict(self, setup: Setup) -> str | None:
        conflict = setup.conflict(self.status)
        # If it fits the other way round, it is a shard that has not been upgraded yet.
        return conflict if conflict and self.status.conflict(setup) else None

    def admit(self, status: Status) -> str | None:
        """Let this consumer's results count, or say why they cannot."""
        if status.setup not in self.setups:
            if conflict := self.conflict(status):
                return conflict
            self.setups[status.setup] = status.revision
            if not status.conflict(self.status):
                self.status = status
        return None

    def observe(self, author: Author, results: ResultColumns, new: slice) -> None:
        first = int(results.seq[new.start])
        self.firsts[author.setup] = min(first, self.firsts.get(author.setup, first))
        self.ranking.observe(results.rank_seconds[new])
        self.learning.observe(results.learn_seconds[new])
        self.latency.observe(results.latency[new])
        self.last_latency = float(results.latency[new].mean())
        self.last_results[author.shard] = results.at

    def facts(self) -> ModelFacts:
        since: dict[Revision, int] = {}
        for setup in sorted(self.firsts, key=self.firsts.__getitem__):
            since.setdefault(self.setups[setup], self.firsts[setup])
        first, *later = since or [self.status.revision]
        return ModelFacts(
            kind=self.status.type,
            settings=self.status.settings,
            spec=self.status.spec,
            incumbent=bool(self.status.incumbent),
            retired=self.retired,
            protocol=self.status.protocol,
            revision=first,
            revisions=[(since[revision], revision) for revision in later if revision is not None],
            rank_seconds=self.ranking.total,
            learn_seconds=self.learning.total,
            counts=self.counts,
        )

    @property
    def furthest(self) -> Status:
        """Every shard learns every event, so the one in front speaks for the model."""
        return max(self.shards.values(), key=lambda status: status.seq)

    @property
    def counts(self) -> dict[str, int]:
        """A shard counts these only for the events that it ranks."""
        own = ["unlisted", *(name for name in ("early_fit", *CALL_COUNTS) if name in self.furthest.counts)]
        sums = {name: sum(status.counts.get(name, 0) for status in self.shards.values()) for name in own}
        return self.furthest.counts | sums

    @property
    def last_heard(self) -> float:
        return max(min(self.last_results.values(), default=self.status.at), self.last_refit)

    @property
    def ended(self) -> bool:
        return sum(status.kind == "end" for status in self.shards.values()) == self.status.shards

    @property
    def unseen_shards(self) -> list[int]:
        return [shard for shard in range(1, self.status.shards + 1) if shard not in self.shards]


class Intake(Struct, kw_only=True):
    events: int
    dead_letters: int


class RelayHealth(Struct):
    report: RelayReport
    """The latest."""
    recent: list[Intake] = []
    """What each of the latest reports added, oldest first."""

    def observe(self, report: RelayReport) -> None:
        last, self.report = self.report, report
        new = Intake(events=report.events - last.events, dead_letters=report.dead_letters - last.dead_letters)
        if min(new.events, new.dead_letters) < 0:  # it has started again
            new = Intake(events=report.events, dead_letters=report.dead_letters)
        if new.events or new.dead_letters:
            self.recent.append(new)
        while sum(part.events + part.dead_letters for part in self.recent[1:]) >= JUDGED_RECORDS:
            del self.recent[0]

    @property
    def unreadable(self) -> bool:
        """Whether it has lately made more dead letters than events."""
        dead = sum(part.dead_letters for part in self.recent)
        return dead >= LEAST_UNREADABLE and dead > sum(part.events for part in self.recent)
