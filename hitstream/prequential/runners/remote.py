"""Takes a block's queries to a remote model all at once, since no answer depends on the events before it."""

from time import perf_counter
from typing import Final

from hitstream.arrays import Arrays, packed, unpacked
from hitstream.errors import ModelError
from hitstream.events import MISS, Block, Detail
from hitstream.identity import CALL_COUNTS
from hitstream.models.own.remote import Remote
from hitstream.prequential.runners.base import Lists, Runner
from hitstream.prequential.steps import RANK, Job
from hitstream.protocol import Protocol

HOPELESS: Final = 100
"""If so many calls fail before any is answered, the address or the settings are wrong."""


class RemoteRunner(Runner):
    model: Remote
    details: frozenset[Detail] = frozenset({"context", "user_attributes"})
    clock = staticmethod(perf_counter)

    def __init__(self, name: str, model: Remote, protocol: Protocol) -> None:
        super().__init__(name, model, protocol)
        self._calls = dict.fromkeys(CALL_COUNTS, 0)

    @property
    def counts(self) -> dict[str, int]:
        return super().counts | self._calls

    def run(self, job: Job, block: Block, lists: Lists | None) -> None:
        steps, events = job.steps[job.steps["acts"] & RANK != 0], list(block)
        rows, calls = (steps["seq"] - job.first).tolist(), self._calls
        queries = (
            events[row].query(frozenset(excluded))
            for row, excluded in zip(rows, self._exclusions(job), strict=True)
        )
        answers = self.model.answers(queries, max(job.depth, len(job.list_scores)))
        try:
            for row, item, items, answer in zip(rows, steps["item"], steps["items"], answers, strict=True):
                calls["calls"] += 1
                calls["retries"] += answer.retries
                calls["failed_calls"] += answer.failure is not None
                if calls["failed_calls"] == calls["calls"] >= HOPELESS:
                    raise ModelError(
                        f"Model {self.name} failed: {self.model.url} answered none of its first {HOPELESS} "
                        f"calls. The last: {answer.failure}."
                    )
                best, name = answer.items[: job.depth], events[row].item
                hit = 0 <= item < items and name not in self.vocabulary.unavailable and name in best
                job.ranks[row] = best.index(name) + 1 if hit else MISS
                if lists is not None:
                    lists[row] = answer.items
        finally:
            answers.close()  # calls that have not begun are not made

    def snapshot(self) -> Arrays:
        return {"calls": packed(self._calls)}

    def restore(self, arrays: Arrays) -> None:
        self._calls = unpacked(arrays["calls"])
