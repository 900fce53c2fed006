"""What the exporter knows of one model besides its ranks."""

from typing import Final

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from hitstream.identity import Revision
from hitstream.scoreboard.summary import ModelFacts
from hitstream.transport.results import Author, ResultColumns, Status

BOUNDS: Final = np.array([float(f"{step}e{power}") for power in range(-7, 4) for step in (1, 2.5, 5)])
"""Upper bounds in seconds, from a tenth of a microsecond of learning to an hour's backlog."""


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
    repeated: int = 0

    def __post_init__(self) -> None:
        if not self.setups:
            self.setups[self.status.setup] = self.status.revision
        if self.last_results and not self.firsts:  # stored by 0.1.0
            self.firsts[self.status.setup] = self.status.start

    def admit(self, status: Status) -> str | None:
        """Let this consumer's results count, or say why they cannot."""
        if status.setup not in self.setups:
            conflict = status.conflict(self.status)
            # The other way round, it is a shard that has not been upgraded yet.
            if conflict and self.status.conflict(status):
                return conflict
            self.setups[status.setup] = status.revision
            if not conflict:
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
        """A shard finds a served list lacking only among the events that it ranks."""
        unlisted = sum(status.counts.get("unlisted", 0) for status in self.shards.values())
        return self.furthest.counts | {"unlisted": unlisted}

    @property
    def ended(self) -> bool:
        return sum(status.kind == "end" for status in self.shards.values()) == self.status.shards

    @property
    def unseen_shards(self) -> list[int]:
        return [shard for shard in range(1, self.status.shards + 1) if shard not in self.shards]
