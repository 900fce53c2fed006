"""Runners take the planned steps through one kind of model. This file has those of the built-in models."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from hitstream.events import MISS, UNSCORED, Block, Detail
from hitstream.identity import Revision
from hitstream.ids import Arrays
from hitstream.models.builtin import BuiltIn
from hitstream.models.steps import RANK, Job
from hitstream.models.vocabulary import Vocabulary
from hitstream.prequential.excluded import Excluded
from hitstream.ranking.shortlist import NOBODY

Lists = list[list[str] | None]


class Runner(ABC):
    details: frozenset[Detail] = frozenset()
    """What it reads of a block."""
    sets: frozenset[Detail] = frozenset()
    """The details that it needs as numbers, in the steps."""
    takes_samples = False
    unlisted = 0
    """Events that the protocol would score, but for which the model had no list."""

    def __init__(self, name: str, model: Any, vocabulary: Vocabulary) -> None:
        self.name, self.model, self.vocabulary = name, model, vocabulary

    @abstractmethod
    def run(self, job: Job, block: Block, lists: Lists | None) -> None:
        """Fill in the ranks, the `lists` if they are wanted, and the times in `job.clock`."""

    def erase(self, user: str) -> None:
        if (number := self.vocabulary.users.numbers.get(user)) is not None:
            self.vocabulary.users.release([number])
        for holders in self.vocabulary.holders.values():
            holders.erase(user)

    def snapshot(self) -> Arrays | None:
        """None if the model cannot be saved."""
        return {}

    def restore(self, arrays: Arrays, revision: Revision) -> None:  # noqa: B027 (a runner need not have state)
        pass


class CompiledRunner(Runner):
    model: BuiltIn

    def __init__(self, name: str, model: BuiltIn) -> None:
        super().__init__(name, model, model.vocabulary)
        self.details = self.sets = model.details
        self.takes_samples = model.takes_samples

    def run(self, job: Job, block: Block, lists: Lists | None) -> None:
        if (failed := self.model.run(job)) >= 0:
            raise self.model.diverged(f"Model {self.name} diverged at event {job.steps['seq'][failed]}")
        if lists is not None:
            names = self.vocabulary.items.names
            for row in np.flatnonzero(job.ranks != UNSCORED).tolist():
                lists[row] = [names[item] for item in job.lists[row].tolist() if item != NOBODY]

    def erase(self, user: str) -> None:
        self.model.forget(user)

    def snapshot(self) -> Arrays:
        return self.model.snapshot()

    def restore(self, arrays: Arrays, revision: Revision) -> None:
        self.model.restore(self.model.migrated(arrays, int(revision or 1)))


class LoggedRunner(Runner):
    """The block path of `logged`. It looks closely only at lists that hold the event's item."""

    details: frozenset[Detail] = frozenset({"served"})

    def run(self, job: Job, block: Block, lists: Lists | None) -> None:
        steps = job.steps[job.steps["acts"] & RANK != 0]
        served = [None] * len(block) if block.served is None else list(block.served)
        items, rows = list(block.item), steps["seq"] - job.first
        known = (steps["item"] >= 0) & (steps["item"] < steps["items"])
        ranks = []
        for row, candidate, visitor in zip(
            rows.tolist(), known.tolist(), steps["visitor"].tolist(), strict=True
        ):
            shown, rank = served[row], MISS
            if shown is None:
                rank = UNSCORED
            elif lists is not None or items[row] in shown:
                excluded = (
                    Excluded(self.vocabulary, job.seen, visitor, job.first + row) if job.restricted else ()
                )
                best = self.model.usable(shown, excluded)
                if candidate and items[row] in best[: job.depth]:
                    rank = best.index(items[row]) + 1
                if lists is not None:
                    lists[row] = best[: len(job.list_scores)]
            ranks.append(rank)
        job.ranks[rows] = ranks
        self.unlisted += ranks.count(UNSCORED)
