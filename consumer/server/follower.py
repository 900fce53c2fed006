"""Teaching a served model the events of a run: from a checkpoint to the stream's end, and then as they come."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Final

import msgspec

from hitstream import checkpoints
from hitstream.checkpoints import CheckpointFolder, InUse
from hitstream.consumer.folders import default_folder, file_name
from hitstream.consumer.freshness import EndWatcher, Freshness
from hitstream.consumer.model.checkpointing import (
    Progress,
    Saved,
    as_saved,
    last_saved,
    refuse_other,
    setup_of,
)
from hitstream.consumer.model.consume import BATCH_SECONDS, MOST_EVENTS
from hitstream.consumer.model.terms import known_protocol
from hitstream.consumer.server.saving import BackgroundFolder
from hitstream.consumer.server.served import ServedModel, serving
from hitstream.errors import HitstreamError, ModelError, Unreachable
from hitstream.events import Block, Notice
from hitstream.prequential.engine import Prequential
from hitstream.transport.ends import read_head, read_tail
from hitstream.transport.memory import earlier_notices
from hitstream.transport.reader import Arrival, EventReader, ReaderPosition
from hitstream.transport.topics import Run

SLICE_SECONDS: Final = 0.002
"""About the longest that a request waits for learning."""
GATHER_SECONDS: Final = 0.008
"""A slice has a fixed cost, so a busy server lets events gather."""
FEWEST_EVENTS: Final = 4
CAUGHT_UP_SECONDS: Final = 2
MOST_SHARDS: Final = 64
"""A consumer with more is found only if it is named."""
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Keeping:
    """Where a server's models come from, and where they are saved."""

    state: Path | None = None
    """By default, a folder keyed by stream and model."""
    start_from: Sequence[Path] = ()
    """Consumers' checkpoints. By default, those in their default folders."""
    shared: str | None = None
    """Where the consumers keep them instead, if anywhere."""
    every: float = 300
    saved: Callable[[int], None] = lambda _: None


class Follower:
    def __init__(self, run: Run, served: ServedModel, ends: EndWatcher, keeping: Keeping) -> None:
        self._run, self._served, self._keeping = run, served, keeping
        self._spec = served.engine.spec
        self._reader = EventReader(run, f"serve.{served.name}", may_hang=self._spec.interpreted)
        self._freshness = Freshness(ends, lambda: dict(self._reader.position.offsets)[0])

    def follow(self) -> None:
        """Until a replay's end, or until the command is stopped."""
        served = self._served
        with closing(self._reader):
            if (origin := self._origin()) is None:
                return
            served.current_at = time.monotonic()
            with self._own_folder(origin.stream) as folder:
                self._folder = BackgroundFolder(folder, self._keeping.saved)
                try:
                    self._progress = self._take_up(origin, folder)
                    self._read()
                finally:
                    self._folder.wait()

    def _origin(self) -> ReaderPosition | None:
        """None if the command is stopped before the stream begins."""
        if read_head(self._run) is None:
            if (tail := read_tail(self._run)) is None:
                log.warning(
                    f"The run {self._run.name!r} has no event yet, so lists are empty. Is --run right?"
                )
                self._served.become_ready()
            elif not tail.kept:  # retention has emptied the topic, which must not hold up a checkpoint
                origin = ReaderPosition(tail.stream, tail.next_seq, self._reader.position.offsets)
                self._reader.resume(origin, self._reader.counts)
                return origin
        return self._reader.begin()

    def _own_folder(self, stream: str) -> CheckpointFolder:
        """Replicas on one machine each take the first default folder that is free."""
        if state := self._keeping.state:
            return CheckpointFolder(state / file_name(self._spec.name), log.warning)
        for replica in count(1):
            with suppress(InUse):
                return CheckpointFolder(
                    default_folder(stream, "serve", self._spec.name, str(replica)), log.warning
                )
        raise AssertionError

    def _take_up(self, origin: ReaderPosition, folder: CheckpointFolder) -> Progress:
        spec, served = self._spec, self._served
        source: str | Path = folder.path
        last = last_saved(folder)
        if not (last and last.meta["model"]):
            source, last = next(self._consumers_checkpoints(origin.stream), (source, last))
        spec = spec.going_on_from(last.setup.settings) if last else spec
        protocol = last.setup.protocol if last else known_protocol(self._run) or served.engine.protocol
        setup = setup_of(spec, serving(protocol), origin, last, shards=1)
        if last:
            last = _as_served(last)
            try:
                refuse_other(source, last, setup, 0)
            except HitstreamError as error:  # which is no reason to stop serving the other models
                raise ModelError(str(error)) from None
        engine = Prequential(spec, setup.protocol)
        self._reader.details = engine.details
        progress = Progress(self._folder, engine, self._reader, self._keeping.every, lambda _: None)
        progress.take_up(last, setup, 0, origin)
        if not (last and last.meta["model"]):
            for notice in earlier_notices(self._run, setup.stream, setup.start):
                engine.apply(notice)
        if setup.start:
            log.warning(
                f"{spec.name} lacks the {setup.start:,} events that Kafka had deleted before its start."
            )
        self._folder.write()
        if source != folder.path:
            log.info(f"That is the state of the consumer in {source}.")
        served.start_from(engine, self._reader.next_seq)
        return progress

    def _consumers_checkpoints(self, stream: str) -> Iterator[tuple[str | Path, Saved]]:
        """One that the user names must suit, if it has this model's name. Any other is passed over if it does not."""
        named, name = self._keeping.start_from, self._spec.name
        for path in named or self._usual_places(stream):
            try:
                last = as_saved(*checkpoints.load(path, log.warning), path)
            except (HitstreamError, OSError) as error:
                if named:
                    raise
                if isinstance(error, Unreachable):
                    return
                continue
            if last.setup.model != name or not last.meta["model"]:
                continue
            spec = self._spec.going_on_from(last.setup.settings)
            conflict = spec.identity(last.setup.protocol).conflict(last.setup.identity)
            if named or not conflict:
                yield path, last
            else:
                log.warning(f"This {name} is not the one that the run compares: {conflict}.")
        if named:
            log.warning(f"No --start-from holds a state of {name}, which starts from the first event.")

    def _usual_places(self, stream: str) -> Iterator[str | Path]:
        """Every shard learns every event, so the first will do, however many there are."""
        for shards in range(1, MOST_SHARDS + 1):
            keys, shared = (stream, "consume", self._spec.name, f"1-of-{shards}"), self._keeping.shared
            yield "/".join([shared.rstrip("/"), *map(file_name, keys)]) if shared else default_folder(*keys)

    def _read(self) -> None:
        served, reader, limit = self._served, self._reader, 16
        while not (reader.ended or self._run.cluster.stop.is_set()):
            parts = reader.read(limit)
            began = time.monotonic()
            events = sum(map(self._take, parts))
            seconds, is_behind = time.monotonic() - began, events >= limit
            self._note_progress()
            if is_behind or seconds > 2 * SLICE_SECONDS:
                budget = SLICE_SECONDS if served.ready else BATCH_SECONDS
                limit = int(min(MOST_EVENTS, 4 * limit, FEWEST_EVENTS + events * budget / max(seconds, 1e-6)))
            if not self._folder.is_busy and self._progress.due:
                self._save()
            if parts and served.is_in_demand:
                time.sleep(min(seconds, 0.1) if is_behind else GATHER_SECONDS)
        if reader.ended:
            self._progress.note()
            served.take(Block.of([]), last=True)
            served.current_at = None
            self._become_ready()
        self._folder.wait()
        self._save()

    def _take(self, part: Arrival | Notice) -> int:
        self._progress.note(erasure=isinstance(part, Notice) and part.kind == "erase")
        self._served.take(part if isinstance(part, Notice) else part.block)
        return 0 if isinstance(part, Notice) else len(part.block)

    def _note_progress(self) -> None:
        if current_at := self._freshness.current_at():
            self._served.current_at = current_at
            if self._served.staleness < CAUGHT_UP_SECONDS:
                self._become_ready()

    def _become_ready(self) -> None:
        if not self._served.ready:
            self._served.become_ready()
            log.info(f"{self._served.name} has caught up, after {self._served.seq:,} events.")

    def _save(self) -> None:
        if self._folder.refused:
            self._progress.note()
        with self._served.lock:
            self._progress.save()
        self._folder.write()


def _as_served(last: Saved) -> Saved:
    """A consumer's checkpoint suits a server whatever its shard, its delay and its rule for ties."""
    protocol, model = serving(last.setup.protocol), last.meta["model"]
    return Saved(
        msgspec.structs.replace(last.setup, protocol=protocol, shards=1),
        last.meta | {"shard": 0, "model": model and model | {"protocol": protocol.as_dict()}},
        last.arrays,
    )
