"""What a comparison leaves: every model's rank for every event, and how they came about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Final, Self

import numpy as np
import polars as pl

from hitstream import __version__
from hitstream.evaluation.leaks import leak_warnings
from hitstream.evaluation.source import LogSource, Source
from hitstream.events import UNSCORED, Ranks
from hitstream.identity import Revision
from hitstream.logs.log import Log
from hitstream.protocol import Protocol
from hitstream.scoreboard import DEFAULT_WINDOW
from hitstream.scoreboard.board import Scoreboard
from hitstream.scoreboard.groups import NO_GROUP, Groups, user_groups
from hitstream.scoreboard.statistics import quality, rank_counts
from hitstream.scoreboard.wording import revision_changes

FORMAT: Final = 1
"""Of summaries and result folders. Raise it only for a change that earlier releases would misread."""
MANY_TIES: Final = 0.05
"""From this share of events with the time of the one before, the summary says how they were treated."""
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
    revision: Revision = None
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
            board.add(name, model.first, model.ranks, self.groups[self._rows(model)])
        figures = board.summary()
        for name, model in self.models.items():
            figures["models"][name] |= {
                "seconds": model.rank_seconds + model.learn_seconds,
                "rank_seconds": model.rank_seconds,
                "learn_seconds": model.learn_seconds,
                "kind": model.kind,
                "settings": dict(model.settings),
                "spec": model.spec,
                "revision": model.revision,
                "revisions": [list(change) for change in model.revisions],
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
            "notes": self.notes(),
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
        found = [
            *leak_warnings(self.source.leaks, self.source.reading),
            *self.source.reading.get("remarks", ()),
        ]
        for key, what in LEFT_OUT.items():
            counts = {name: count for name, model in self.models.items() if (count := model.counts.get(key))}
            if len(counts) == len(self.models) and len(set(counts.values())) == 1:
                counts = {"every model": max(counts.values())}
            found += [f"{what}, for {name}: {count:,}." for name, count in counts.items()]
        return [*found, *self.notes(), *self.problems]

    def notes(self) -> list[str]:
        """How events of equal time were treated, if they are many, and where a model's revision changed."""
        share = int((self.events["time"].diff() == 0).sum()) / max(len(self.events), 1)
        found = []
        if share >= MANY_TIES:
            protocols = {name: model.protocol or self.protocol for name, model in self.models.items()}
            treatments = {name: ties_treatment(protocol) for name, protocol in protocols.items()}
            for treatment in dict.fromkeys(treatments.values()):
                names = [name for name in treatments if treatments[name] == treatment]
                whom = f"For {', '.join(names)}: " * (len(names) < len(treatments))
                found.append(f"{whom}{share:.0%} of events have the time of the one before. {treatment}")
        for name, model in self.models.items():
            found += revision_changes(name, model.revision, model.revisions)
        return found

    @cached_property
    def groups(self) -> Groups:
        """The group of each event's user: from its id, or else from the results of any model."""
        users = self.events["user"]
        distinct = users.unique().drop_nulls()
        codes = distinct.to_physical().to_numpy()
        unknown = int(codes.max(initial=0)) + 1
        by_code = np.full(unknown + 1, NO_GROUP, np.uint8)
        by_code[codes] = user_groups(distinct.cast(pl.String).to_list())
        groups: Groups = by_code[users.to_physical().fill_null(unknown).to_numpy()]
        for model in self.models.values():
            if model.groups is not None:
                groups[self._rows(model)] = np.minimum(groups[self._rows(model)], model.groups)
        return groups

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

    def _rows(self, model: ModelResult) -> slice:
        return slice(model.first - self.first, model.first - self.first + len(model.ranks))

    def __repr__(self) -> str:
        return f"<Results of {len(self.events):,} events. {self.summary()['conclusion']}>"


def ties_treatment(protocol: Protocol) -> str:
    """What became of events that share a time, and the other choice."""
    if protocol.learn_delay:
        return (
            "They were tested together, as --learn-delay holds them back; "
            "--ties in-order without a delay learns each before the next."
        )
    if protocol.ties == "together":
        return (
            "They were tested together, before any was learned; --ties in-order learns each before the next."
        )
    return "Each was learned before the next, so a basket can predict itself; --ties together prevents that."
