"""One model on a run's events: test, train, publish."""

import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from hitstream.checkpoints import CheckpointFolder, Checkpoints, SharedCheckpoints
from hitstream.checkpoints.stores import open_store
from hitstream.consumer.exporter.collect import find_stream, refusal
from hitstream.consumer.folders import default_folder, file_name
from hitstream.consumer.model.checkpointing import Progress, last_saved, refuse_other, setup_of
from hitstream.consumer.model.refits import heartbeat
from hitstream.consumer.model.terms import adopt, described, settle_protocol
from hitstream.consumer.model.vitals import Vitals
from hitstream.errors import HitstreamError
from hitstream.events import Notice
from hitstream.models.specs import Spec
from hitstream.prequential.engine import Prequential
from hitstream.prequential.preparing import prepare
from hitstream.protocol import Protocol
from hitstream.scoreboard.groups import user_groups
from hitstream.scoreboard.lists import ListSample
from hitstream.transport.identity import Lost
from hitstream.transport.memory import earlier_notices
from hitstream.transport.reader import Arrival, EventReader
from hitstream.transport.results import Complaint, ResultWriter, Setup
from hitstream.transport.sender import Sender
from hitstream.transport.topics import Run, refuse_compacted

STATUS_SECONDS: Final = 1
BATCH_SECONDS: Final = 0.2
"""Batches are sized to take about this long, so that a slow model still shows results and heeds a signal."""
LISTS_BYTES: Final = 32_000
MOST_EVENTS: Final = 8192
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpointing:
    folder: Path | None = None
    """By default, one keyed by stream, model and shard."""
    every: float | None = None
    """Seconds. By default, as often as costs little."""
    shared: str | None = None
    """A folder or an `s3://` prefix to keep them beneath, where another machine can go on from them."""


def consume(
    run: Run,
    spec: Spec,
    protocol: Protocol,
    *,
    shard: tuple[int, int] = (0, 1),
    top: int = 0,
    given: Collection[str] | None = None,
    checkpointing: Checkpointing | None = None,
    ready: Callable[[], None] = lambda: None,
    saved: Callable[[int], None] = lambda _: None,
    while_refitting: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> None:
    """Until a replay's end, or until `run.cluster.stop` is set. `ready` is called before the first read.

    Only the `given` options of the protocol are insisted on; by default, all. The rest is that of the checkpoint,
    or else the run's. `saved` is told the offset of each checkpoint.
    """
    index, shards = shard
    engine = Prequential(spec, protocol, shard, top)
    with ExitStack() as stack:

        def lock(path: Path) -> CheckpointFolder:
            return stack.enter_context(CheckpointFolder(path, log.warning))

        folder: Checkpoints | None = (
            lock(checkpointing.folder) if checkpointing and checkpointing.folder else None
        )
        part = f"{index + 1}-of-{shards}"
        name = spec.name if shards == 1 else f"{spec.name}.{part}"
        reader = EventReader(run, f"consume.{name}", engine.details, may_hang=spec.interpreted)
        stack.callback(reader.close)
        sender = stack.enter_context(closing(Sender(run.cluster, run.results)))
        refuse_compacted(run.cluster, run.results)
        if (given is None or given) and find_stream(run) is None:
            settle_protocol(run, protocol, given)  # before a consumer that was told nothing can settle it
        prepare([spec], log.info)
        ready()

        if (origin := reader.begin()) is None:
            return
        keys = (origin.stream, "consume", spec.name, part)
        if checkpointing and checkpointing.shared:
            folder = SharedCheckpoints(open_store(checkpointing.shared, *map(file_name, keys)), log.warning)
        elif checkpointing:
            folder = folder or lock(default_folder(*keys))
        last = last_saved(folder) if folder else None
        # Consumers of 0.1.0 could differ within a run, and each goes on as it began.
        settled = (
            adopt(last.setup.protocol, protocol, given) if last else settle_protocol(run, protocol, given)
        )
        spec = spec.going_on_from(last.setup.settings) if last else spec
        if (spec, settled) != (engine.spec, protocol):
            protocol, engine = settled, Prequential(spec, settled, shard, top)
            reader.details = engine.details
            reader.resume(origin, dict.fromkeys(reader.counts, 0))  # the first event, with those details
        setup = setup_of(spec, protocol, origin, last, shards)
        if last and folder:
            refuse_other(folder.path, last, setup, index)
        _check_welcome(run, setup)
        is_new, is_blank, progress = not last, not (last and last.meta["model"]), None
        if checkpointing and folder:
            progress = Progress(folder, engine, reader, checkpointing.every, saved)
            run.await_turn()
            progress.take_up(last, setup, index, origin)
        del last  # as large as the model
        if setup.start:
            log.warning(f"{spec.name} starts from event {setup.start:,}, the oldest that Kafka still kept.")
        if is_blank and (setup.start or dict(origin.offsets)[0]):
            for notice in earlier_notices(run, setup.stream, setup.start):
                engine.apply(notice)
        if (
            index == 0
            and not spec.own
            and (advice := spec.model_type.advice_on_shards(spec.settings, shards))
        ):
            log.warning(advice)
        kept = f"checkpoints in {folder.path}" if folder else "no checkpoints"
        log.info(
            f"{spec.name} reads {run.events} from event {reader.next_seq:,} under {described(protocol)}, "
            f"writes to {run.results}, and keeps {kept}."
        )
        results = ResultWriter(
            setup, index, spec.text, spec.incumbent, sender.most_bytes if run.blocks else None
        )
        loop = _Loop(run, engine, reader, sender, results, progress, Vitals(engine, shard))
        engine.runner.while_refitting = lambda: loop.refitting(while_refitting())
        loop.tell()
        if is_new:  # another of this name may have started at the same moment
            sender.flush()
            _check_welcome(run, setup)
        loop.work()


def _check_welcome(run: Run, setup: Setup) -> None:
    with suppress(Lost):  # results that Kafka has deleted are for the exporter to tell of
        if reason := refusal(run, setup):
            raise HitstreamError(reason)


@dataclass
class _Loop:
    run: Run
    engine: Prequential
    reader: EventReader
    sender: Sender
    results: ResultWriter
    progress: Progress | None
    vitals: Vitals
    sample: ListSample = field(default_factory=ListSample)
    unsent: set[int] = field(default_factory=set)
    """The events that have entered the sample since its lists were last sent."""

    def work(self) -> None:
        limit, status_at, told = 16, time.monotonic() + STATUS_SECONDS, self._news()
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
                if self.progress:
                    self.progress.tidy()
                if told != self._news():
                    self.tell()
                status_at, told = now + STATUS_SECONDS, self._news()
            if self.progress and self.progress.due:
                self._save()
        if self.reader.ended:
            self._finish()
        self.tell()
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

    @contextmanager
    def refitting(self, watchers: AbstractContextManager[object]) -> Iterator[None]:
        with watchers, heartbeat(lambda: self.sender.send([self.results.refit()], self.results.key)):
            yield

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
        ranks, rank_seconds, learn_seconds, top, lists = self.engine.process(block, choose=self.sample.choose)
        self.sample.add(lists)
        self.unsent.update(lists)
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

    def _send_lists(self) -> None:
        if self.unsent:
            lists = {seq: items for seq, items in self.sample.lists.items() if seq in self.unsent}
            self.sender.send(
                self.results.lists(lists, min(self.sender.most_bytes, LISTS_BYTES)), self.results.key
            )
            self.unsent.clear()

    def tell(self) -> None:
        self._send_lists()
        seq, users, counts, complaints = self._news()
        status = self.results.status(
            seq, users, self.engine.items, counts, self.reader.ended, self.engine.waiting, complaints
        )
        self.sender.send([status], self.results.key)

    def _save(self) -> None:
        # A checkpoint ahead of its results would lose them in a crash.
        self._send_lists()
        self.sender.flush()
        if self.progress:
            self.progress.save()
