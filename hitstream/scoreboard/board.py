"""The scoreboard joins models' ranks by event number, so no figure depends on how or when they arrived."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, Self

from hitstream import __version__
from hitstream.arrays import Arrays
from hitstream.errors import HitstreamError
from hitstream.events import Ranks
from hitstream.protocol import DEFAULT_CUTOFFS, Protocol
from hitstream.scoreboard import DEFAULT_WINDOW
from hitstream.scoreboard.groups import Groups
from hitstream.scoreboard.running import ModelStatistics, PairStatistics
from hitstream.scoreboard.storage import StoredRanks
from hitstream.scoreboard.summary import FORMAT, ModelFacts, ModelSummary, Pair, Standings, Summary
from hitstream.scoreboard.wording import conclusion, model_notes, statement

MAX_WINDOW: Final = 1_000_000


def checked_window(window: int) -> int:
    if not 1 <= window <= MAX_WINDOW:
        raise HitstreamError(f"--window must be from 1 to {MAX_WINDOW:,} events, not {window:,}.")
    return window


@dataclass(frozen=True)
class Entrant:
    incumbent: bool
    start: int
    protocol: Protocol
    statistics: ModelStatistics


class Scoreboard:
    """With a `folder`, ranks go to files there when they are many, and at each snapshot."""

    def __init__(
        self,
        cutoffs: Iterable[int] = DEFAULT_CUTOFFS,
        window: int = DEFAULT_WINDOW,
        folder: Path | None = None,
    ) -> None:
        self.window = checked_window(window)
        self._protocol = Protocol(cutoffs=tuple(cutoffs))
        self._folder = folder
        self._models: dict[str, Entrant] = {}
        self._pairs: dict[tuple[str, str], PairStatistics] = {}

    def join(
        self,
        model: str,
        *,
        incumbent: bool = False,
        start: int = 0,
        protocol: Protocol | None = None,
        shards: int = 1,
    ) -> None:
        """Enter a model that has learned from event `start` on."""
        protocol = protocol or self._protocol
        # Files go by number, since a model's name is its user's text.
        stored = StoredRanks(shards, self._folder and self._folder / f"model-{len(self._models)}")
        others = list(self._models)
        statistics = ModelStatistics(stored, protocol.cutoffs, self.window)
        self._models[model] = Entrant(
            incumbent=incumbent, start=start, protocol=protocol, statistics=statistics
        )
        for other in others:
            a, b = sorted((model, other))
            self._pairs[a, b] = PairStatistics(self._models[a].statistics, self._models[b].statistics)

    def add(self, model: str, first_seq: int, ranks: Ranks, groups: Groups | None = None) -> int:
        """Take a model's next ranks, or one shard's. Those already here are dropped; returns their count."""
        if model not in self._models:
            self.join(model, start=first_seq)
        return self.stored(model).add(first_seq, ranks, groups)

    def stored(self, model: str) -> StoredRanks:
        return self._models[model].statistics.stored

    def ranks(self, model: str) -> tuple[int, Ranks]:
        """The number of the first event that has a rank, and all ranks from there."""
        stored = self.stored(model)
        return stored.span().start, stored.read(stored.span())

    def groups(self, model: str) -> Groups:
        """The groups that came with those ranks, one for each."""
        stored = self.stored(model)
        return stored.read_groups(stored.span())

    def standings(self, retired: Set[str] = frozenset(), finished: bool = False) -> Standings:
        """`retired` models are in no pair, so they take no share of the verdicts' chance of error."""
        self._advance()
        models = {name: entrant.statistics.figures() for name, entrant in self._models.items()}
        compared = sorted(filter(retired.isdisjoint, self._pairs))
        pairs = [self._pair(a, b, len(compared), finished) for a, b in compared]
        return {"models": models, "pairs": pairs, "conclusion": conclusion(models, pairs, retired, finished)}

    def summary(
        self, facts: Mapping[str, ModelFacts], problems: Sequence[str] = (), finished: bool = False
    ) -> Summary:
        """The standings, with what else is known of each model."""
        standings = self.standings({name for name, model in facts.items() if model.retired}, finished)
        models, notes = dict[str, ModelSummary](), list[str]()
        for name, model in facts.items():
            notes += model_notes(name, model)
            models[name] = ModelSummary(
                **standings["models"][name],
                kind=model.kind,
                spec=model.spec,
                settings=dict(model.settings),
                incumbent=model.incumbent,
                retired=model.retired,
                protocol=self._models[name].protocol.as_dict(),
                revision=model.revision,
                revisions=[[event, revision] for event, revision in model.revisions],
                counts=dict(model.counts),
                seconds=model.rank_seconds + model.learn_seconds,
                rank_seconds=model.rank_seconds,
                learn_seconds=model.learn_seconds,
            )
        first = min((model["first"] for model in models.values()), default=0)
        return Summary(
            format=FORMAT,
            version=__version__,
            window=self.window,
            first=first,
            events=max((model["first"] + model["events"] for model in models.values()), default=0) - first,
            finished=finished,
            models=models,
            pairs=standings["pairs"],
            conclusion=standings["conclusion"],
            problems=list(problems),
            notes=notes,
        )

    def snapshot(self) -> tuple[dict[str, Any], Arrays]:
        """Sync the ranks to the folder, and give all else that `restore` needs."""
        self._advance()
        models = []
        for name, entrant in self._models.items():
            stored = entrant.statistics.stored
            models.append(
                {
                    "name": name,
                    "incumbent": entrant.incumbent,
                    "start": entrant.start,
                    "protocol": entrant.protocol.as_dict(),
                    "shards": stored.shards,
                    **stored.store(),
                }
            )
        arrays = {
            f"{key}.{part}": a.copy()
            for key, statistics in self._statistics()
            for part, a in statistics.state().items()
        }
        return {"window": self.window, "models": models}, arrays

    @classmethod
    def restore(
        cls, meta: Mapping[str, Any], arrays: Arrays, folder: Path, window: int | None = None
    ) -> Self:
        """Figures are worked out again from the ranks under another `window`, or if the snapshot lacks a part."""
        board = cls(window=meta["window"] if window is None else window, folder=folder)
        for model in meta["models"]:
            terms = {key: model[key] for key in ("incumbent", "start", "shards")}
            board.join(model["name"], protocol=Protocol.stored(model["protocol"]), **terms)
            board.stored(model["name"]).restore(model)
        for key, statistics in board._statistics():
            names = {part: f"{key}.{part}" for part in statistics.state()}
            if board.window == meta["window"] and all(name in arrays for name in names.values()):
                statistics.restore({part: arrays[name] for part, name in names.items()})
        return board

    def detach(self) -> None:
        """Write no more to the folder, whose files may be another process's."""
        self._folder = None
        for model in self._models:
            self.stored(model).detach()

    def _advance(self) -> None:
        """Done only when figures are wanted, so that it works on long arrays however small the batches."""
        for _, statistics in self._statistics():
            statistics.advance()

    def _statistics(self) -> Iterator[tuple[str, ModelStatistics | PairStatistics]]:
        for number, entrant in enumerate(self._models.values()):
            yield f"model{number}", entrant.statistics
        for number, statistics in enumerate(self._pairs.values()):
            yield f"pair{number}", statistics

    def _pair(self, a: str, b: str, pairs: int, finished: bool) -> Pair:
        one, other = self._models[a], self._models[b]
        pair = Pair(
            **self._pairs[a, b].figures(a, b, pairs),
            logged=one.incumbent or other.incumbent,
            differs=[term for term in ("start", "protocol") if getattr(one, term) != getattr(other, term)],
            statement="",
        )
        return pair | {"statement": statement(pair, finished)}
