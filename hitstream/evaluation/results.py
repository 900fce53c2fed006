"""What a comparison leaves: every model's rank for every event, and how they came about."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Final, Self

import numpy as np
import polars as pl

from hitstream import __version__
from hitstream.errors import HitstreamError, suggest
from hitstream.evaluation.breakdown import break_down
from hitstream.evaluation.caveats import ties_notes, useless_lists
from hitstream.evaluation.leaks import find_leaks, leak_warnings
from hitstream.events import UNSCORED, Ranks
from hitstream.logs.breakdown import breakdown_columns
from hitstream.logs.describe import describe
from hitstream.logs.log import Log
from hitstream.protocol import Protocol
from hitstream.scoreboard import DEFAULT_WINDOW
from hitstream.scoreboard.board import Scoreboard
from hitstream.scoreboard.breakdown import Flags
from hitstream.scoreboard.groups import NO_GROUP, Groups, user_groups
from hitstream.scoreboard.lists import Lists
from hitstream.scoreboard.preference import Preference
from hitstream.scoreboard.statistics import quality, rank_counts
from hitstream.scoreboard.summary import Breakdown, ModelFacts, Summary
from hitstream.scoreboard.wording import model_notes

if TYPE_CHECKING:
    from hitstream.evaluation.trained import Trained

LEFT_OUT: Final = {
    "filtered": "Events filtered out by their type",
    "unlisted": "Events not scored because they had no served list",
    "early_fit": "Events ranked by a fit that knew under a tenth of the history (shorten `every`, or warm up longer)",
    "rejected": "Records of the events topic that could not be read",
    "dropped_values": "Context values dropped because there were too many (a column may hold ids)",
}


class ResultsSummary(Summary, Breakdown):
    """The summary of a finished comparison."""

    seconds: float
    failed: dict[str, str]
    leaks: list[str]
    leak_kappas: dict[str, float | None]
    protocol: dict[str, Any]
    experiment: Mapping[str, Any] | None
    fingerprint: str
    reading: Mapping[str, Any]
    command: str | None
    interleaving: list[Preference]


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """What results say of the log that they came from."""

    reading: Mapping[str, Any]
    fingerprint: str
    leaks: Mapping[str, float | None]
    """The context columns and user attributes that give the item away, each with its κ."""
    description: Mapping[str, Any]
    titles: Mapping[str, str] = field(default_factory=dict)
    """Of items, for people to read."""


class LogProvenance:
    """The same, each worked out when it is first asked for: they can take longer than a quick model."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.reading = log.reading

    @property
    def fingerprint(self) -> str:
        return self.log.fingerprint

    @property
    def titles(self) -> Mapping[str, str]:
        return self.log.labels

    @cached_property
    def leaks(self) -> Mapping[str, float | None]:
        return find_leaks(self.log)

    @cached_property
    def description(self) -> Mapping[str, Any]:
        return describe(self.log)


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelResult(ModelFacts):
    ranks: Ranks = field(repr=False)
    """For the events from number `first` on."""
    first: int = 0
    groups: Groups | None = field(default=None, repr=False)
    """The users' groups, one for each rank, for events whose users are no longer known."""
    lists: Lists = field(default_factory=dict, repr=False)
    """A sample of them."""
    trained: Trained | None = field(default=None, repr=False)

    def hit_rate(self, cutoff: int) -> float | None:
        """None if no event was scored."""
        return quality(rank_counts(self.ranks), [cutoff])["hit_rate"][str(cutoff)]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Results:
    models: Mapping[str, ModelResult]
    events: pl.DataFrame
    """`time`, `user`, `item` and any `value.NAME` and `segment.NAME`, from event number `first` on. Null where
    Kafka no longer had the event."""
    first: int = 0
    protocol: Protocol
    window: int = DEFAULT_WINDOW
    finished: bool = True
    """False for a look at a run that goes on."""
    seconds: float = 0.0
    failed: Mapping[str, str] = field(default_factory=dict)
    """The models that did not finish, and why. They are not among `models`."""
    problems: Sequence[str] = ()
    """What else a reader of the figures must know."""
    source: Provenance | LogProvenance
    version: str = __version__
    command: str | None = None
    experiment: Mapping[str, Any] | None = None
    """From `reproduce`: the figures of its `tuning`, `noise` and `context`."""
    interleaving: Sequence[Preference] = ()
    """From a run whose server interleaves lists."""

    @classmethod
    def of_log(cls, log: Log, protocol: Protocol, models: Mapping[str, ModelResult], **more: Any) -> Self:
        events = log.frame.select("time", "user", "item", *breakdown_columns(log.frame))
        return cls(models=models, events=events, protocol=protocol, source=LogProvenance(log), **more)

    def summary(self) -> ResultsSummary:
        """What `--json` prints."""
        return deepcopy(self._summary)

    @cached_property
    def _summary(self) -> ResultsSummary:
        board = Scoreboard(self.protocol.cutoffs, self.window)
        for name, model in self.models.items():
            protocol = model.protocol or self.protocol
            board.join(name, incumbent=model.incumbent, start=model.first, protocol=protocol)
            board.add(name, model.first, model.ranks, self.groups[self._rows(model)])
        summary = board.summary(self.models, [*self.problems, *self._regrouped()], self.finished)
        ranks = {name: self.ranks_of(name) for name in self.models}
        return {
            **summary,
            **break_down(summary, ranks, self.events, self.groups, self.repeated, self.protocol.depth),
            "version": self.version,
            "first": self.first,
            "events": len(self.events),
            "notes": self.notes(),
            "seconds": self.seconds,
            "failed": dict(self.failed),
            "leaks": list(self.source.leaks),
            "leak_kappas": dict(self.source.leaks),
            "protocol": self.protocol.as_dict(),
            "experiment": self.experiment,
            "fingerprint": self.source.fingerprint,
            "reading": self.source.reading,
            "command": self.command,
            "interleaving": list(self.interleaving),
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
        return [*found, *self.notes(), *self.problems, *self._regrouped()]

    def notes(self) -> list[str]:
        """How events of equal time were treated, if they are many, and what became of each model."""
        protocols = {name: model.protocol or self.protocol for name, model in self.models.items()}
        found = list(ties_notes(self.events, protocols))
        for name, model in self.models.items():
            found += model_notes(name, model)
            if model.lists and not model.hit_rate(protocols[name].depth):
                found += useless_lists(name, model.lists, self.events["item"])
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

    @cached_property
    def repeated(self) -> Flags:
        """Whether an earlier event has the same user and item. Two lines of one order are no repurchase."""
        user, item = (pl.col(name).to_physical().cast(pl.Int64) for name in ("user", "item"))
        pair, time = user * 2**32 + item, pl.col("time")
        later = time != time.first().over(pair) if self.protocol.waits else ~pair.is_first_distinct()
        again = pl.col("user").is_not_null() & later
        return self.events.select(again).to_series().to_numpy()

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

    def check_name(self, name: str) -> None:
        if name not in self.models:
            why = self.failed.get(name) or suggest(str(name), self.models)
            raise HitstreamError(f"These results have no model {name!r}. {why}")

    def model(self, name: str) -> Any:
        """The model as `evaluate` left it, ready for `recommend` and `learn`."""
        self.check_name(name)
        if (trained := self.models[name].trained) is None:
            raise HitstreamError(
                "Stored results hold no models. Ask those that `evaluate` returns, or `load` a saved model."
            )
        return trained.model

    def ranks(self) -> pl.DataFrame:
        """A row for each event: `seq`, then each model's rank; 0 for a miss, null where it was not scored."""
        columns = [pl.Series(name, self.ranks_of(name)) for name in self.models]
        seq = pl.int_range(self.first, self.first + len(self.events), eager=True).alias("seq")
        return pl.DataFrame([seq, *(column.set(column == UNSCORED, None) for column in columns)])

    def lists(self) -> pl.DataFrame:
        """The sampled lists, with a row for each place: `model`, the event's `seq`, `rank` and `item`.

        An empty list has one row, without an item.
        """
        return self._lists.clone()

    @cached_property
    def _lists(self) -> pl.DataFrame:
        schema = {"model": pl.String, "seq": pl.Int64, "item": pl.String}
        parts = [pl.DataFrame(schema=schema)]
        for name, model in self.models.items():
            lists: dict[int, Sequence[str | None]] = {
                seq: items or [None] for seq, items in model.lists.items() if items is not None
            }
            seq = np.repeat(np.array([*lists], np.int64), [*map(len, lists.values())])
            parts.append(
                pl.DataFrame([[name] * len(seq), seq, [*chain(*lists.values())]], schema, orient="col")
            )
        rank = pl.int_range(1, pl.len() + 1).over("model", "seq")
        return pl.concat(parts).select("model", "seq", rank.alias("rank"), "item")

    def ranks_of(self, name: str) -> Ranks:
        """A model's ranks, one for each row of `events`."""
        model = self.models[name]
        before = model.first - self.first
        after = len(self.events) - before - len(model.ranks)
        return (
            np.pad(model.ranks, (before, after), constant_values=UNSCORED) if before or after else model.ranks
        )

    def _regrouped(self) -> list[str]:
        """The exporter knows no user, so it judges results that came without groups by another rule."""
        names = [
            name
            for name, model in self.models.items()
            if model.groups is not None and (model.groups != self.groups[self._rows(model)]).any()
        ]
        text = (
            f"Results of {', '.join(names)} came without groups of users. Here they were taken from the events, "
            "so these verdicts go by time and users. The exporter cannot do that, and its verdicts may differ."
        )
        return [text] if names and len(self.models) > 1 else []

    def _rows(self, model: ModelResult) -> slice:
        return slice(model.first - self.first, model.first - self.first + len(model.ranks))

    def __repr__(self) -> str:
        return f"<Results of {len(self.events):,} events. {self.summary()['conclusion']}>"
