"""What a comparison leaves: every model's rank for every event, and how they came about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from typing import Any, Final, Self

import numpy as np
import polars as pl

from hitstream import __version__
from hitstream.evaluation.leaks import leak_warning
from hitstream.evaluation.source import LogSource, Source
from hitstream.events import UNSCORED, Ranks
from hitstream.logs.log import Log
from hitstream.protocol import Protocol
from hitstream.scoreboard import DEFAULT_WINDOW
from hitstream.scoreboard.board import Scoreboard
from hitstream.scoreboard.groups import Groups
from hitstream.scoreboard.statistics import quality, rank_counts

FORMAT: Final = 1
"""Of summaries and result folders. Raise it only for a change that earlier releases would misread."""
LEFT_OUT: Final = {
    "filtered": "Events filtered out by their type",
    "unlisted": "Events not scored because they had no served list",
    "rejected": "Records of the events topic that could not be read",
}


@dataclass(frozen=True, eq=False)
class ModelResult:
    ranks: Ranks = field(repr=False)
    """For the events from number `first` on."""
    kind: str
    settings: Mapping[str, Any]
    spec: str
    rank_seconds: float = 0.0
    learn_seconds: float = 0.0
    counts: Mapping[str, int] = field(default_factory=dict)
    first: int = 0
    protocol: Protocol | None = None
    """Where it is not that of the other models."""
    revision: int | str | None = None
    """Of the model's code at event `first`. None where 0.1.0 made the results."""
    revisions: Sequence[tuple[int, int | str]] = ()
    """Each later revision, after the number of the event from which it applied."""
    groups: Groups | None = field(default=None, repr=False)
    """The users' groups, one for each rank, for events whose users are no longer known."""

    def hit_rate(self, cutoff: int) -> float | None:
        """None if no event was scored."""
        rate: float | None = quality(rank_counts(self.ranks), [cutoff])["hit_rate"][str(cutoff)]
        return rate


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Results:
    models: Mapping[str, ModelResult]
    events: pl.DataFrame
    """`time`, `user` and `item`, from event number `first` on. Null where Kafka no longer had the event."""
    first: int = 0
    protocol: Protocol
    window: int = DEFAULT_WINDOW
    seconds: float = 0.0
    failed: Mapping[str, str] = field(default_factory=dict)
    """The models that did not finish, and why. They are not among `models`."""
    problems: Sequence[str] = ()
    """What else a reader of the figures must know."""
    source: Source | LogSource
    version: str = __version__
    command: str | None = None
    experiment: Mapping[str, Any] | None = None
    """From `reproduce`: the figures of its `tuning`, `noise` and `context`."""

    @classmethod
    def of_log(cls, log: Log, protocol: Protocol, models: Mapping[str, ModelResult], **more: Any) -> Self:
        events = log.frame.select("time", "user", "item")
        return cls(models=models, events=events, protocol=protocol, source=LogSource(log), **more)

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        board = Scoreboard(self.protocol.cutoffs, self.window)
        for name, model in self.models.items():
            board.join(name, kind=model.kind, start=model.first, protocol=model.protocol or self.protocol)
            board.add(name, model.first, model.ranks, model.groups)
        figures = board.summary()
        for name, model in self.models.items():
            figures["models"][name] |= {
                "seconds": model.rank_seconds + model.learn_seconds,
                "rank_seconds": model.rank_seconds,
                "learn_seconds": model.learn_seconds,
                "kind": model.kind,
                "settings": dict(model.settings),
                "spec": model.spec,
                "counts": dict(model.counts),
                "protocol": model.protocol and model.protocol.as_dict(),
            }
        return {
            "format": FORMAT,
            "first": self.first,
            "events": len(self.events),
            "seconds": self.seconds,
            **figures,
            "failed": dict(self.failed),
            "leaks": list(self.source.leaks),
            "leak_kappas": dict(self.source.leaks),
            "problems": list(self.problems),
            "protocol": self.protocol.as_dict(),
            "window": self.window,
            "experiment": self.experiment,
            "fingerprint": self.source.fingerprint,
            "reading": self.source.reading,
            "version": self.version,
            "command": self.command,
        }

    def warnings(self) -> list[str]:
        """All that qualifies the figures, in words."""
        found = [*starmap(leak_warning, self.source.leaks.items()), *self.source.reading.get("remarks", ())]
        for key, what in LEFT_OUT.items():
            counts = {name: count for name, model in self.models.items() if (count := model.counts.get(key))}
            if len(counts) == len(self.models) and len(set(counts.values())) == 1:
                counts = {"every model": max(counts.values())}
            found += [f"{what}, for {name}: {count:,}." for name, count in counts.items()]
        return [*found, *self.problems]

    def failure(self) -> str:
        """Which models failed, and why."""
        total = len(self.models) + len(self.failed)
        heading = f"{len(self.failed)} of {total} models failed: {', '.join(self.failed)}."
        return "\n".join([heading, *self.failed.values()])

    def frame(self) -> pl.DataFrame:
        """A row for each model, with its figures over the whole stream."""
        return pl.DataFrame(
            {"model": name, "scored": model["scored"]}
            | {
                f"{measure}@{cutoff}": value
                for measure in ("hit_rate", "mrr", "ndcg")
                for cutoff, value in model[measure].items()
            }
            | {"seconds": model["seconds"]}
            for name, model in self.summary()["models"].items()
        )

    def ranks(self) -> pl.DataFrame:
        """A row for each event: `seq`, then each model's rank; 0 for a miss, null where it was not scored."""
        columns = [pl.Series(name, self.ranks_of(name)) for name in self.models]
        seq = pl.int_range(self.first, self.first + len(self.events), eager=True).alias("seq")
        return pl.DataFrame([seq, *(column.set(column == UNSCORED, None) for column in columns)])

    def ranks_of(self, name: str) -> Ranks:
        """A model's ranks, one for each row of `events`."""
        model = self.models[name]
        before = model.first - self.first
        after = len(self.events) - before - len(model.ranks)
        return (
            np.pad(model.ranks, (before, after), constant_values=UNSCORED) if before or after else model.ranks
        )

    def __repr__(self) -> str:
        return f"<Results of {len(self.events):,} events. {self.summary()['conclusion']}>"
