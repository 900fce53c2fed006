"""The state of one run: which records of its results topic count, and what they add up to."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Final, Self

import msgspec
import numpy as np

from hitstream import checkpoints
from hitstream.arrays import Arrays, packed, unpacked
from hitstream.checkpoints import Meta
from hitstream.consumer.exporter.health import ModelHealth, RelayHealth
from hitstream.errors import HitstreamError
from hitstream.events import UNSCORED
from hitstream.scoreboard.board import Scoreboard
from hitstream.scoreboard.groups import GROUPS, NO_GROUP
from hitstream.scoreboard.lists import ListSample
from hitstream.scoreboard.preference import Preference
from hitstream.scoreboard.storage import Gap
from hitstream.scoreboard.summary import Summary
from hitstream.transport.results import (
    Author,
    JudgeReport,
    Refit,
    RelayReport,
    ResultColumns,
    Retirement,
    SampledLists,
    Setup,
    Status,
    read_results,
)

if TYPE_CHECKING:
    from hitstream.evaluation.results import ModelResult

VERSION: Final = 2
MAX_MODELS: Final = 100
"""The pairs of more would not fit in a scrape."""
REASONS: Final = ("malformed", "stream", "unannounced", "conflict", "gap")
NO_RANKS: Final = np.empty(0, np.uint8)


class RunState:
    """Counts each result of `stream` once. The first consumer to announce a name keeps it."""

    def __init__(self, stream: str, board: Scoreboard) -> None:
        self.stream, self.board = stream, board
        self.models: dict[str, ModelHealth] = {}
        self.samples: defaultdict[str, ListSample] = defaultdict(ListSample)
        self.relay: RelayHealth | None = None
        self.judge: JudgeReport | None = None
        self.offsets: dict[int, int] = {}
        """Where the reading of the topic goes on."""
        self.rejected = Counter(dict.fromkeys(REASONS, 0))
        self.notes: dict[str, str] = {}
        """The latest rejection of each sort, in words."""

    def take(self, values: Iterable[bytes | None]) -> None:
        batch = read_results(values)
        for fault in batch.malformed:
            self._reject("malformed", f"A record on the results topic could not be read: {fault:.200}.")
        statuses = [status for status in batch.statuses if self._admit(status)]
        for author, results in batch.results.items():
            self._credit(author, results)
        for status in statuses:
            self._note_progress(status)
        for sampled in filter(self._counts, batch.samples):
            self.samples[sampled.model].add(sampled.lists)
        for refit in filter(self._counts, batch.refits):
            self.models[refit.model].last_refit = refit.at
        for retirement in batch.retirements:
            self._retire(retirement)
        for judgement in batch.judgements:
            if judgement.stream == self.stream:
                self.judge = judgement
            else:
                self._reject("stream", f"A judge reports on another stream, {judgement.stream!r}.")
        for report in batch.reports:
            # Whatever its stream: a relay that has written no event yet makes up a new one at each start.
            self.relay = self.relay or RelayHealth(RelayReport())
            self.relay.observe(report)

    def refusal(self, setup: Setup) -> str | None:
        """Why this consumer's results would not take part in the comparison, and what to do."""
        name, rename = setup.model, "add name=… to its SPEC"
        if (health := self.models.get(name)) is None:
            return _no_room(name) if len(self.models) == MAX_MODELS else None
        if health.retired:
            return f"{name} is retired. To compare this model again, {rename}."
        if conflict := health.conflict(setup):
            return (
                f"The run has another {name}, in which {conflict}. Start this one like that one, or {rename}."
            )
        return None

    def latest_activity(self) -> float | None:
        """Unix time, by the clocks of the run's parts."""
        times = [status.at for health in self.models.values() for status in health.shards.values()]
        return max([*times, self.relay.report.at] if self.relay else times, default=None)

    def problems(self) -> list[str]:
        """What a reader of the figures should know, in sentences."""
        found = []
        for name, health in self.models.items():
            if health.retired:
                continue
            found += [f"Shard {n}/{health.status.shards} of {name} is missing." for n in health.unseen_shards]
            if (first := self.board.stored(name).span().start) > health.status.start:
                found.append(f"Kafka had deleted the results of {name} before event {first:,}.")
        if counts := ", ".join(f"{reason} {count:,}" for reason, count in (+self.rejected).items()):
            found.append(f"Records were left out of the figures: {counts}.")
        if self.judge and self.judge.rejected:
            found.append(f"The judge left out {self.judge.rejected:,} unreadable or repeated impressions.")
        return [*found, *self.notes.values()]

    @property
    def preferences(self) -> list[Preference]:
        return self.judge.preferences if self.judge else []

    @property
    def finished(self) -> bool:
        ended = [health.ended for health in self.models.values() if not health.retired]
        return bool(ended) and all(ended)

    def summary(self) -> Summary:
        return self.board.summary(
            {name: model.facts() for name, model in self.models.items()}, self.problems(), self.finished
        )

    def result(self, name: str) -> ModelResult:
        from hitstream.evaluation.results import ModelResult  # with polars, which no consumer should load

        first, ranks = self.board.ranks(name)
        lists = {
            seq: items for seq, items in self.samples[name].lists.items() if 0 <= seq - first < len(ranks)
        }
        return ModelResult(
            ranks=ranks,
            groups=self.board.groups(name),
            lists=lists,
            first=first,
            **vars(self.models[name].facts()),
        )

    def snapshot(self) -> tuple[Meta, Arrays]:
        board, arrays = self.board.snapshot()
        arrays["lists"] = packed({name: [*sample.lists.items()] for name, sample in self.samples.items()})
        own = {"stream": self.stream, "offsets": list(self.offsets.items()), "rejected": self.rejected}
        own["relay"], own["judge"] = msgspec.to_builtins((self.relay, self.judge))
        models = msgspec.to_builtins(self.models, str_keys=True)
        return {"exporter": VERSION, **own, "notes": self.notes, "models": models, "board": board}, arrays

    @classmethod
    def restore(cls, meta: Meta, arrays: Arrays, folder: Path, window: int | None = None) -> Self:
        if meta.get("exporter") not in range(1, VERSION + 1):
            raise HitstreamError(f"{folder} is not the state of an exporter, or is that of a later version.")
        models = msgspec.convert(meta["models"], dict[str, ModelHealth], str_keys=True)
        for entrant in meta["board"]["models"]:
            entrant.setdefault("incumbent", models[entrant["name"]].status.incumbent)  # not stored by 0.1.0
        run_state = cls(meta["stream"], Scoreboard.restore(meta["board"], arrays, folder, window))
        run_state.models, run_state.relay = models, msgspec.convert(meta.get("relay"), RelayHealth | None)
        for name, lists in (unpacked(arrays["lists"]) if "lists" in arrays else {}).items():
            run_state.samples[name].add(dict(lists))
        run_state.judge = msgspec.convert(meta.get("judge"), JudgeReport | None)
        # An exporter of 0.1.0 refuses consumers that were upgraded before it, so their results are read again.
        if meta["exporter"] > 1 or not meta["rejected"]["conflict"]:
            run_state.offsets, run_state.notes = dict(meta["offsets"]), meta["notes"]
            run_state.rejected.update(meta["rejected"])
        return run_state

    @classmethod
    def open(cls, state: Path, run: str, window: int | None = None) -> Self:
        """A view, which writes nothing, of what `export --state` last saved. The exporter may be running."""
        run_state = cls.restore(*checkpoints.load(state / run), state / run, window)
        run_state.board.detach()
        return run_state

    def _admit(self, status: Status) -> bool:
        name = status.model
        if status.stream != self.stream:
            return self._reject("stream", f"{name!r} reports on another stream, {status.stream!r}.")
        if name not in self.models:
            if len(self.models) == MAX_MODELS:
                return self._reject("conflict", _no_room(name))
            self.models[name] = ModelHealth(status)
            terms = {term: getattr(status, term) for term in ("incumbent", "start", "protocol", "shards")}
            self.board.join(name, **terms)
        health = self.models[name]
        if conflict := health.admit(status):
            advice = "Its results are refused. Start it like the first, or add name=… to its SPEC."
            note = f"A consumer called {name!r} differs from the first, in which {conflict}. {advice}"
            return self._reject("conflict", note, about=name)
        if status.shard not in health.shards:
            health.shards[status.shard] = status
            self.board.add(name, status.seq + (status.shard - 1 - status.seq) % status.shards, NO_RANKS)
        return True

    def _counts(self, record: SampledLists | Refit) -> bool:
        """Whether its author's results do. If not, their rejection tells of it."""
        health = self.models.get(record.model)
        return record.stream == self.stream and health is not None and record.setup in health.setups

    def _credit(self, author: Author, results: ResultColumns) -> None:
        health, count = self.models.get(author.model), len(results.seq)
        if author.stream != self.stream:
            self.rejected["stream"] += count
        elif health and author.setup not in health.setups:
            self.rejected["conflict"] += count
        elif not health or author.shard not in health.shards:
            self.rejected["unannounced"] += count
        else:
            shards, depth = health.status.shards, health.status.protocol.depth
            sound = (results.seq % shards == author.shard - 1) & (results.groups < GROUPS)
            sound &= (results.ranks <= depth) | (results.ranks == UNSCORED)
            # A consumer that restarts goes back, so results come in runs. A stray one is a run of its own.
            breaks = np.flatnonzero((np.diff(results.seq) != shards) | ~sound[1:] | ~sound[:-1]) + 1
            for start, stop in pairwise([0, *breaks.tolist(), count]):
                if sound[start]:
                    self._credit_run(health, author, results, start, stop)
                else:
                    self._reject(
                        "malformed", f"A result of {author.model!r} has an impossible rank, group or shard."
                    )

    def _credit_run(
        self, health: ModelHealth, author: Author, results: ResultColumns, start: int, stop: int
    ) -> None:
        name, about = author.model, f"{author.model}/{author.shard}"
        stored = self.board.stored(name)
        given = results.groups[start:stop]
        groups = np.where(given < 0, NO_GROUP, given).astype(np.uint8) if given.max() >= 0 else None
        try:
            repeats = stored.add(int(results.seq[start]), results.ranks[start:stop], groups)
        except Gap as gap:
            self._reject("gap", f"Results of {name!r} are missing: {gap}.", about, stop - start)
            return
        early = int(results.seq[start:stop].searchsorted(stored.ranks[author.shard - 1].first))
        self.rejected["unannounced"] += early
        health.repeated += repeats - early
        if start + repeats < stop:
            health.observe(author, results, slice(start + repeats, stop))
            self.notes.pop(f"gap {about}", None)

    def _note_progress(self, status: Status) -> None:
        shards = self.models[status.model].shards
        known, due = shards[status.shard], self.board.stored(status.model).next(status.shard - 1)
        if status.seq > due:
            note = f"The results of {status.model!r} from event {due:,} to {status.seq - 1:,} are missing."
            self._reject("gap", note, f"{status.model}/{status.shard}")
        elif (status.seq, status.kind == "end") >= (known.seq, known.kind == "end"):
            shards[status.shard] = status

    def _retire(self, retirement: Retirement) -> None:
        name = retirement.model
        if retirement.stream != self.stream:
            self._reject("stream", f"{name!r} was retired on another stream, {retirement.stream!r}.")
        elif name not in self.models:
            self._reject("unannounced", f"{name!r} cannot be retired: the run has no such model.", "retired")
        else:
            self.models[name].retired = True

    def _reject(self, reason: str, note: str, about: str = "", count: int = 1) -> bool:
        self.rejected[reason] += count
        self.notes[f"{reason} {about}"] = note
        return False


def _no_room(name: str) -> str:
    return f"A run takes {MAX_MODELS} models; {name!r} is left out. Start another run for it."
