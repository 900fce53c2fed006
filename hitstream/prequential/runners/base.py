"""The one interface through which the engine runs any model, and the runners of the built-in ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain, islice, repeat
from time import thread_time
from typing import Any

import numpy as np

from hitstream.arrays import Arrays
from hitstream.errors import ModelError
from hitstream.events import MISS, UNSCORED, Attributes, Block, Detail, Query, Ranking
from hitstream.models.compiled import CompiledModel
from hitstream.models.tables.compaction import Compaction, compaction, renumber_items_in
from hitstream.models.tables.top_counts import empty_top_counts
from hitstream.models.tables.vocabulary import Vocabulary
from hitstream.prequential.loop import take_steps
from hitstream.prequential.runners.excluded import Excluded
from hitstream.prequential.steps import FORGET_ITEM, RANK, Job
from hitstream.protocol import Protocol
from hitstream.ranking.candidates import EVER, NOTHING_SEEN, Seen

Lists = list[list[str] | None]


class Runner(ABC):
    details: frozenset[Detail] = frozenset()
    """What it reads of a block."""
    sets: frozenset[Detail] = frozenset()
    """The details that it needs as numbers, in the steps."""
    takes_samples = False
    turns = 1
    filters: frozenset[Detail] = frozenset({"item_attributes"})
    """Those that it needs as numbers to honour `Query.where`."""
    announced: Mapping[str, Attributes] = {}
    """What the ANNOUNCE steps of the next job stand for."""
    unlisted = 0
    """Events that the protocol would score, but for which the model had no list."""
    clock = staticmethod(thread_time)
    """What its time is measured by."""
    while_refitting: Callable[[], AbstractContextManager[object]] = nullcontext
    """Entered around each fit of a retrained model, so that its watchers do not take it for a hang."""

    def __init__(self, name: str, model: Any, protocol: Protocol) -> None:
        self.name, self.model, self.vocabulary = name, model, Vocabulary()

    @property
    def counts(self) -> dict[str, int]:
        return {"unlisted": self.unlisted}

    @abstractmethod
    def run(self, job: Job, block: Block, lists: Lists | None) -> None:
        """Fill in the job's ranks and times, and the `lists` if they are wanted."""

    def ranking(self, query: Query, n: int, explain: bool, seen: Seen) -> Ranking:
        """The best `n` items that the query allows, none of them unavailable or `seen`.

        A model need only know `exclude`: what the filters leave out is in there too.
        """
        vocabulary = self.vocabulary
        excluded = frozenset(chain(Excluded(vocabulary, *seen, EVER), query.exclude))
        time = vocabulary.latest_time if query.time is None else query.time
        if (only := vocabulary.filtered(query)) is None:
            return self._ask(replace(query, time=time, exclude=excluded), n)
        allowed = dict.fromkeys(item for item in vocabulary.names_of(only) if item not in excluded)
        excluded = excluded.union(vocabulary.items.numbers.keys() - allowed)
        best, scores, _ = self._ask(replace(query, time=time, exclude=excluded), n)
        items = list(dict.fromkeys(item for item in chain(best, allowed) if item in allowed))[:n]
        if scores is None:
            return Ranking(items)
        by_item, last = dict(zip(best, scores, strict=True)), min([0.0, *scores])
        return Ranking(items, [by_item.get(item, last) for item in items])

    def _ask(self, query: Query, n: int) -> Ranking:
        return Ranking(checked_list(self.model.recommend(query, n), query.exclude, n))

    def similar(self, query: Query, n: int) -> Ranking:
        """See `CompiledModel.similar`."""
        return self.ranking(query, n, False, NOTHING_SEEN)

    def model_alone(self) -> Any:
        """For use outside its stream."""
        return self.model

    @property
    def is_due(self) -> bool:
        """Whether learning was put off until the next query."""
        return False

    def catch_up(self) -> None:  # noqa: B027 (a runner need not put anything off)
        """Do that learning now. After `warm_up_queries`, queries may go on meanwhile."""

    def grow_ahead(self, steps: int, queries: AbstractContextManager[Any]) -> None:  # noqa: B027
        """See `CompiledModel.grow_ahead`."""

    def become_shard(self, index: int, shards: int) -> None:  # noqa: B027
        """See `CompiledModel.become_shard`."""

    def warm_up(self) -> None:
        """Compile what an empty block does not."""
        self.vocabulary.holders["context"].erase("")

    def warm_up_queries(self) -> None:
        """Build and compile what the first query would. No own model is asked for a list."""
        vocabulary = self.vocabulary
        vocabulary.items_by_value(), vocabulary.users.numbers, vocabulary.items.numbers

    def renumber_items(self, items: Compaction) -> None:  # noqa: B027 (a runner need not keep numbers)
        """Follow the vocabulary, which has just compacted them."""

    def renumber_sets(self, kind: str, sets: Compaction, values: Compaction) -> None:  # noqa: B027
        """Likewise."""

    def drop_waiting(self, events: list[int]) -> None:  # noqa: B027 (a runner need not keep events)
        """The events with these numbers will not be learned."""

    def erase(self, user: str) -> None:
        if (number := self.vocabulary.users.numbers.get(user)) is not None:
            self.vocabulary.users.release([number])
        for holders in self.vocabulary.holders.values():
            holders.erase(user)

    def snapshot(self) -> Arrays | None:
        """None if the model cannot be saved."""
        return {}

    def restore(self, arrays: Arrays) -> None:  # noqa: B027 (a runner need not have state)
        pass

    def _exclusions(self, job: Job) -> Iterator[Set[str]]:
        """For each step that ranks. Each is good until the next is asked for, since items are forgotten between."""
        steps = job.steps[job.steps["acts"] & (RANK | FORGET_ITEM) != 0]
        if not (job.restricted and (self.vocabulary.unavailable or steps["lifetime"].any())):
            yield from repeat(frozenset(), int(np.count_nonzero(steps["acts"] & RANK)))
            return
        for acts, item, lifetime, seq in steps[["acts", "item", "lifetime", "seq"]].tolist():
            if acts & RANK:
                yield Excluded(self.vocabulary, job.seen, lifetime, seq)
            else:
                self.vocabulary.forget_items([item])


class CompiledRunner(Runner):
    model: CompiledModel

    def __init__(self, name: str, model: CompiledModel, protocol: Protocol) -> None:
        self.name, self.model, self.vocabulary = name, model, model.vocabulary
        self.details = self.sets = model.details
        self.takes_samples, self.turns = model.operations.takes_samples, model.turns

    def run(self, job: Job, block: Block, lists: Lists | None) -> None:
        self.model.reserve(len(job.steps))
        if (failed := self.model.call(take_steps, job)) >= 0:
            raise self.model.diverged(f"Model {self.name} diverged at event {job.steps['seq'][failed]}")
        if lists is not None:
            rows = np.flatnonzero(job.listed & (job.ranks != UNSCORED)).tolist()
            for row, best in zip(rows, job.lists, strict=False):
                lists[row] = self.vocabulary.names_of(best)

    def ranking(self, query: Query, n: int, explain: bool, seen: Seen) -> Ranking:
        return self.model.ranking(query, n, explain, seen)

    def similar(self, query: Query, n: int) -> Ranking:
        return self.model.similar(query, n)

    def grow_ahead(self, steps: int, queries: AbstractContextManager[Any]) -> None:
        self.model.grow_ahead(steps, queries)

    def become_shard(self, index: int, shards: int) -> None:
        self.model.become_shard(index, shards)

    def warm_up(self) -> None:
        super().warm_up()
        self.model.compile_erasure()
        renumber_items_in(empty_top_counts(0, 1), compaction(np.ones(1, np.bool_)), 0)

    def renumber_items(self, items: Compaction) -> None:
        self.model.renumber_items(items)

    def renumber_sets(self, kind: str, sets: Compaction, values: Compaction) -> None:
        self.model.renumber_sets(kind, sets, values)

    def warm_up_queries(self) -> None:
        super().warm_up_queries()
        self.model.compile_queries()

    def erase(self, user: str) -> None:
        self.model.forget(user)

    def snapshot(self) -> Arrays:
        return self.model.snapshot() | {"revision": np.array(self.model.revision)}

    def restore(self, arrays: Arrays) -> None:
        self.model.restore(self.model.migrated(arrays, arrays["revision"].item()))


class LoggedRunner(Runner):
    """The block path of `logged`. It looks closely only at lists that hold the event's item."""

    details: frozenset[Detail] = frozenset({"served"})
    filters: frozenset[Detail] = frozenset()

    def run(self, job: Job, block: Block, lists: Lists | None) -> None:
        steps = job.steps[job.steps["acts"] & RANK != 0]
        served = [None] * len(block) if block.served is None else list(block.served)
        items, rows = list(block.item), steps["seq"] - job.first
        known = (steps["item"] >= 0) & (steps["item"] < steps["items"])
        ranks = []
        for row, candidate, excluded, listed in zip(
            rows.tolist(), known.tolist(), self._exclusions(job), job.listed[rows].tolist(), strict=True
        ):
            shown, rank = served[row], MISS
            if shown is None:
                rank = UNSCORED
            elif listed or items[row] in shown:
                best = self.model.usable(shown, excluded)
                if candidate and items[row] in best[: job.depth]:
                    rank = best.index(items[row]) + 1
                if listed and lists is not None:
                    lists[row] = best[: len(job.list_scores)]
            ranks.append(rank)
        job.ranks[rows] = ranks
        self.unlisted += ranks.count(UNSCORED)


def checked_list(answer: Sequence[str], excluded: Set[str], n: int) -> list[str]:
    if answer is None or isinstance(answer, str | Set):
        raise ModelError(f"recommend() returned {answer!r:.60}, not a list of item ids, best first")
    best = list(islice(answer, n))
    for item in best:
        if not isinstance(item, str):
            raise ModelError(f"recommend() returned {item!r:.60}; item ids are text, as in the events")
        if item in excluded:
            raise ModelError(f"recommend() returned {item!r}, which is in query.exclude")
    if len(set(best)) < len(best):
        raise ModelError(f"recommend() returned {next(i for i in best if best.count(i) > 1)!r} twice")
    return best
