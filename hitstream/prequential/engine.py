"""One model under one protocol: blocks of events go in, and each event's rank comes out."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.arrays import Arrays, under, within
from hitstream.errors import HitstreamError
from hitstream.events import UNSCORED, Announcement, Attributes, Block, Notice, Query, Ranking, Ranks
from hitstream.identity import Identity
from hitstream.models.built_in import Interface
from hitstream.models.specs import Spec
from hitstream.prequential.migrations import STATE_VERSION, migrated
from hitstream.prequential.planner import Planner
from hitstream.prequential.runners.base import CompiledRunner, Lists, LoggedRunner, Runner
from hitstream.prequential.runners.own import OwnRunner, RetrainedRunner, VectorRunner
from hitstream.prequential.runners.remote import RemoteRunner
from hitstream.prequential.steps import RANK, TIMES, Job, Steps
from hitstream.prequential.sweeps import pieces, sweep_before
from hitstream.protocol import Protocol
from hitstream.ranking.candidates import NONE_LISTED, NOTHING_SEEN
from hitstream.ranking.shortlist import empty_shortlist

RUNNERS: Final[dict[Interface, type[Runner]]] = {
    "compiled": CompiledRunner,
    "logged": LoggedRunner,
    "recommender": OwnRunner,
    "vectors": VectorRunner,
    "retrained": RetrainedRunner,
    "remote": RemoteRunner,
}
Choose = Callable[[NDArray[np.int64]], NDArray[np.int64]]
"""From the numbers of the events that a block ranks, those whose lists are wanted."""


class Outcome(NamedTuple):
    ranks: Ranks
    rank_seconds: float
    learn_seconds: float
    """CPU time. The two add up to the block's; their shares are estimated from a sample of its events."""
    top: Lists | None
    sample: dict[int, list[str] | None]
    """The chosen events' lists, as long as the largest cutoff."""


class Prequential:
    """Test, then train. How the stream is cut into blocks changes no rank.

    Shard `(index, count)` learns every event, and ranks those whose number leaves `index` when divided by `count`.
    With `top`, an outcome also has that many recommended items for each scored event.
    """

    def __init__(
        self,
        spec: Spec,
        protocol: Protocol,
        shard: tuple[int, int] = (0, 1),
        top: int = 0,
        filters: bool = True,
    ) -> None:
        """Without `filters`, items' attributes are kept only for a model that reads them."""
        self.spec, self.protocol, self.top = spec, protocol, top
        self.runner = runner = RUNNERS[spec.interface](spec.name, spec.build(), protocol)
        numbered = runner.sets | runner.filters if filters else runner.sets
        self.planner = Planner(
            protocol, shard, runner.vocabulary, numbered, runner.takes_samples, runner.turns
        )
        runner.become_shard(*shard)
        self.details = self.runner.details | self.planner.details
        """What it reads of a block."""

    @property
    def users(self) -> int:
        return len(self.runner.vocabulary.users.numbers)

    @property
    def items(self) -> int:
        return self.runner.vocabulary.learned_items - self.runner.vocabulary.forgotten_items

    @property
    def waiting(self) -> int:
        """Events that were tested, and are not yet due to be learned."""
        return self.planner.waiting

    def unmatched_types(self) -> str | None:
        """At a stream's end: why `score_on` or `learn_on` made no sense on it, if so."""
        try:
            if self.planner.types is not None:
                self.protocol.check_types(self.planner.types)
        except HitstreamError as error:
            return str(error)
        return None

    def finish(self) -> None:
        """The stream has ended: learn what still waits."""
        self.process(Block.of([]), last=True)

    @property
    def counts(self) -> dict[str, int]:
        counts, dropped = self.runner.counts, self.runner.vocabulary.dropped_values
        return {"filtered": self.planner.filtered, **counts} | (
            {"dropped_values": dropped} if dropped else {}
        )

    def process(self, block: Block, last: bool = False, choose: Choose | None = None) -> Outcome:
        outcomes, started = [], self.runner.clock()
        for piece in pieces(block, self.planner):
            sweep_before(piece, self.planner, self.runner)
            ends = last and piece.first + len(piece) == block.first + len(block)
            outcomes.append(self._take(self.planner.plan(piece, ends), piece, started, choose))
            started += outcomes[-1].rank_seconds + outcomes[-1].learn_seconds
        return outcomes[0] if len(outcomes) == 1 else _joined(outcomes)

    def announce(self, items: Mapping[str, Attributes]) -> None:
        """Under a protocol with `announced_items`, these are candidates from now on."""
        if self.protocol.announced_items:
            self.runner.announced = items
            self._take(self.planner.announce(items), Block.of([]), 0)

    def _take(self, steps: Steps, block: Block, started: float, choose: Choose | None = None) -> Outcome:
        depth, listed = self.protocol.depth, np.full(len(block), self.top > 0)
        rows = (choose(steps["seq"][steps["acts"] & RANK != 0]) - block.first).tolist() if choose else []
        listed[rows], length = True, max(self.top, depth if rows else 0)
        job = Job(
            steps=steps,
            first=int(block.first),
            depth=depth,
            turns=self.runner.turns,
            restricted=bool(
                self.protocol.exclude_seen or self.runner.vocabulary.unavailable or self.planner.forgets_items
            ),
            seen=self.planner.state.seen,
            no_items=NONE_LISTED,
            ranks=np.full(len(block), UNSCORED, np.uint8),
            listed=listed,
            lists=np.empty((np.count_nonzero(listed), length), np.int32),
            list_scores=np.empty(length),
            shared_list=empty_shortlist(depth),
            times=np.zeros(1, TIMES),
        )
        lists: Lists = [None] * len(block) if length else []
        self.runner.run(job, block, lists or None)
        self.planner.release(job.steps)
        ranking, learning = job.times["ranking"].item(), job.times["learning"].item()
        seconds = self.runner.clock() - started
        learn_seconds = seconds * learning / max(ranking + learning, 1)
        sample = {job.first + row: (best := lists[row]) and best[:depth] for row in rows}
        top = [best and best[: self.top] for best in lists] if self.top else None
        return Outcome(job.ranks, seconds - learn_seconds, learn_seconds, top, sample)

    def recommend(self, query: Query, n: int) -> list[str]:
        """From what has been learned so far."""
        return self.runner.ranking(query, n, False, NOTHING_SEEN).items

    def serve(self, query: Query, n: int, explain: bool = False) -> Ranking:
        """From all that has been read: the user's events that wait count as `recent`.

        Under `exclude_seen`, what the user has had is left out.
        """
        seen, user = NOTHING_SEEN, self.runner.vocabulary.users.numbers.get(query.user)
        if user is not None and (waiting := self.planner.waiting_items(user)):
            query = replace(query, recent=[*waiting, *query.recent])
        if self.protocol.exclude_seen:
            query = replace(query, exclude={*query.exclude, *query.recent})
            seen = seen if user is None else self.planner.seen_by(user)
        return self.runner.ranking(query, n, explain, seen)

    def apply(self, notice: Notice) -> None:
        vocabulary = self.runner.vocabulary
        if notice.kind != "erase":
            vocabulary.set_available(notice.id, notice.kind == "available")
            if isinstance(notice, Announcement):
                self.announce({notice.id: notice.attributes})
            return
        if (user := vocabulary.users.numbers.get(notice.id)) is not None:
            self.runner.drop_waiting(self.planner.erase(user))
        self.runner.erase(notice.id)

    def snapshot(self) -> tuple[dict[str, Any], Arrays] | None:
        """Views of the live state: save them before the next block. None if an own model supplies no state."""
        if (model := self.runner.snapshot()) is None:
            return None
        identity = asdict(self.spec.identity(self.protocol)) | {"protocol": self.protocol.as_dict()}
        meta = {"version": STATE_VERSION, **identity, "name": self.spec.name, "counts": self.counts}
        vocabulary, planner = self.runner.vocabulary.snapshot(self.planner.orphans()), self.planner.snapshot()
        return meta, under("model", model) | under("ids", vocabulary) | under("protocol", planner)

    def restore(self, meta: dict[str, Any], arrays: Arrays) -> None:
        arrays = migrated(meta, arrays)
        stored = Identity(
            meta["kind"], meta["settings"], meta.get("revision"), Protocol.stored(meta["protocol"])
        )
        if conflict := self.spec.identity(self.protocol).conflict(stored):
            raise HitstreamError(f"This checkpoint is of another model: {conflict}.")
        self.runner.vocabulary.restore(within("ids", arrays))
        self.planner.restore(within("protocol", arrays))
        self.runner.restore(within("model", arrays))
        self.planner.filtered, self.runner.unlisted = meta["counts"]["filtered"], meta["counts"]["unlisted"]


def _joined(outcomes: list[Outcome]) -> Outcome:
    ranks, rank_seconds, learn_seconds, tops, samples = zip(*outcomes, strict=True)
    top = None if tops[0] is None else [best for part in tops for best in part]
    sample = {seq: best for part in samples for seq, best in part.items()}
    return Outcome(np.concatenate(ranks), sum(rank_seconds), sum(learn_seconds), top, sample)
