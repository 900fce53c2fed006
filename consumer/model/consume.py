"""One model on a run's events: test, train, publish."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

from hitstream.checkpoints import CheckpointFolder
from hitstream.consumer.exporter.collect import find_ties
from hitstream.consumer.folders import default_folder
from hitstream.consumer.model.checkpointing import Progress, last_saved
from hitstream.consumer.model.vitals import Vitals
from hitstream.errors import HitstreamError
from hitstream.events import Notice
from hitstream.models.specs import Spec
from hitstream.prequential.engine import Prequential
from hitstream.protocol import Protocol
from hitstream.scoreboard.groups import user_groups
from hitstream.transport.reader import Arrival, EventReader
from hitstream.transport.results import Complaint, ResultWriter, Setup
from hitstream.transport.sender import Sender
from hitstream.transport.topics import Run, refuse_compacted

STATUS_SECONDS: Final = 1
BATCH_SECONDS: Final = 0.2
"""Batches are sized to take about this long, so that a slow model still shows results and heeds a signal."""
MOST_EVENTS: Final = 4000
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpointing:
    folder: Path | None = None
    """By default, one keyed by stream, model and shard."""
    every: float | None = None
    """Seconds. By default, as often as costs little."""


def consume(
    run: Run,
    spec: Spec,
    protocol: Protocol,
    *,
    shard: tuple[int, int] = (0, 1),
    top: int = 0,
    inherit_ties: bool = False,
    checkpointing: Checkpointing | None = None,
    ready: Callable[[], None] = lambda: None,
) -> None:
    """Until a replay's end, or until `run.cluster.stop` is set. `ready` is called before the first read.

    With `inherit_ties`, those of the checkpoint, or else of the run's results, take the place of the protocol's.
    """
    index, shards = shard
    engine = Prequential(spec, protocol, shard, top)
    with ExitStack() as stack:

        def lock(path: Path) -> CheckpointFolder:
            return stack.enter_context(CheckpointFolder(path, log.warning))

        folder = lock(checkpointing.folder) if checkpointing and checkpointing.folder else None
        part = f"{index + 1}-of-{shards}"
        name = spec.name if shards == 1 else f"{spec.name}.{part}"
        reader = EventReader(run, f"consume.{name}", engine.details, may_hang=spec.interpreted)
        stack.callback(reader.close)
        sender = stack.enter_context(closing(Sender(run.cluster, run.results)))
        refuse_compacted(run.cluster, run.results)
        engine.warm_up()
        ready()

        if (origin := reader.begin()) is None:
            return
        if checkpointing:
            folder = folder or lock(default_folder(origin.stream, "consume", spec.name, part))
        saved = last_saved(folder) if folder else None
        if inherit_ties:
            ties = saved.setup.protocol.ties if saved else find_ties(run, origin.stream)
            if ties and ties != protocol.ties:
                log.info(f"{spec.name} keeps to --ties {ties}, under which its run began.")
                protocol = replace(protocol, ties=ties)
                engine = Prequential(spec, protocol, shard, top)
        setup = Setup(
            stream=origin.stream,
            model=spec.name,
            type=spec.kind,
            settings=spec.settings,
            revision=spec.revision,
            protocol=protocol,
            start=origin.next_seq,
            shards=shards,
        )
        progress = None
        if checkpointing and folder:
            progress = Progress(folder, engine, reader, checkpointing.every)
            setup = progress.take_up(saved, setup, index, origin)
        del saved  # as large as the model
        if setup.start:
            log.warning(f"{spec.name} starts from event {setup.start:,}, the oldest that Kafka still kept.")
        _Loop(
            run,
            engine,
            reader,
            sender,
            ResultWriter(setup, index, spec.text, spec.incumbent),
            progress,
            Vitals(engine, shard),
        ).work()


@dataclass
class _Loop:
    run: Run
    engine: Prequential
    reader: EventReader
    sender: Sender
    results: ResultWriter
    progress: Progress | None
    vitals: Vitals

    def work(self) -> None:
        limit, status_at, told = 16, time.monotonic() + STATUS_SECONDS, self._news()
        self._tell()
        while not self.reader.ended:
            parts = self.reader.read(limit)
            began = time.monotonic()
            events = sum(map(self._handle, parts))
            now = time.monotonic()
            if events:
                limit = int(min(MOST_EVENTS, 4 * limit, 1 + events * BATCH_SECONDS / max(now - began, 1e-6)))
            if self.run.cluster.stop.is_set():
                break
            if now >= status_at:
                self.sender.check()
                if told != self._news():
                    self._tell()
                status_at, told = now + STATUS_SECONDS, self._news()
            if self.progress and self.progress.due:
                self._save()
        if self.reader.ended:
            self._finish()
        self._tell()
        self._save()
        if self.reader.ended and (nonsense := self.engine.unmatched_types()):
            raise HitstreamError(nonsense)
        rejected = (
            f" It left out {sum(self.reader.counts.values()):,} records." if +self.reader.counts else ""
        )
        how = "has ended after" if self.reader.ended else "stopped before"
        log.info(
            f"{self.engine.spec.name} {how} event {self.reader.next_seq - self.reader.ended:,}.{rejected}"
        )

    def _finish(self) -> None:
        if self.progress:
            self.progress.note()
        self.engine.finish()

    def _handle(self, part: Arrival | Notice) -> int:
        if self.progress:
            self.progress.note(erasure=isinstance(part, Notice) and part.kind == "erase")
        if isinstance(part, Notice):
            self.engine.apply(part)
            return 0
        block = part.block
        ranks, rank_seconds, learn_seconds, top = self.engine.process(block)
        self.vitals.observe(block, ranks, part.live, time.monotonic())
        groups = block.user.spread(user_groups(block.user.values))
        records = self.results.results(
            block.first, ranks, groups, rank_seconds, learn_seconds, part.sent, top
        )
        self.sender.send(records, self.results.key)
        return len(ranks)

    def _news(self) -> tuple[int, int, dict[str, int], list[Complaint]]:
        counts = {**self.engine.counts, **self.reader.counts}
        return self.reader.next_seq, self.engine.users, counts, self.vitals.complaints(time.monotonic())

    def _tell(self) -> None:
        seq, users, counts, complaints = self._news()
        status = self.results.status(
            seq, users, self.engine.items, counts, self.reader.ended, self.engine.waiting, complaints
        )
        self.sender.send([status], self.results.key)

    def _save(self) -> None:
        # A checkpoint ahead of its results would lose them in a crash.
        self.sender.flush()
        if self.progress:
            self.progress.save()
