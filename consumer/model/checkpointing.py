"""A model consumer's checkpoints: what they hold, whose they are, and when the next is due."""

import logging
import time
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from math import inf
from pathlib import Path
from typing import Any, Final, NamedTuple

import msgspec

from hitstream.arrays import Arrays
from hitstream.checkpoints import Checkpoints, Meta, NotSaved, SharedCheckpoints
from hitstream.checkpoints.shared import RETRY_SECONDS
from hitstream.errors import HitstreamError
from hitstream.models.specs import Spec
from hitstream.prequential.engine import Prequential
from hitstream.protocol import Protocol
from hitstream.transport.reader import EventReader, ReaderPosition
from hitstream.transport.results import Setup

VERSION: Final = 2
SHORTEST_SECONDS: Final = 10
WORK_PER_SAVE: Final = 40
"""Unless told otherwise, work this many times as long as a checkpoint takes before the next one."""
ERASURE_SECONDS: Final = 10
log = logging.getLogger(__name__)


class Saved(NamedTuple):
    setup: Setup
    meta: Meta
    arrays: Arrays


class Folder(typing.Protocol):
    """What `Progress` needs of one."""

    @property
    def path(self) -> str | Path: ...

    def save(self, meta: Meta, arrays: Arrays, *, keep_previous: bool = True) -> None: ...


def setup_of(
    spec: Spec, protocol: Protocol, origin: ReaderPosition, last: Saved | None, shards: int
) -> Setup:
    return Setup(
        stream=origin.stream,
        model=spec.name,
        type=spec.kind,
        settings=spec.settings,
        revision=spec.revision,
        protocol=protocol,
        start=last.setup.start if last else origin.next_seq,
        shards=shards,
    )


def last_saved(folder: Checkpoints) -> Saved | None:
    return as_saved(*found, folder.path) if (found := folder.latest()) else None


def as_saved(meta: Meta, arrays: Arrays, where: str | Path) -> Saved:
    if meta.get("consumer") not in range(1, VERSION + 1):
        raise HitstreamError(f"{where} is not a consumer's, or is of a later version.")
    return Saved(msgspec.convert(meta["setup"], Setup), meta, arrays)


def refuse_other(where: str | Path, saved: Saved, setup: Setup, shard: int) -> None:
    conflict = setup.conflict(saved.setup)
    if not conflict and saved.meta["shard"] != shard:
        conflict = f"the shard is {saved.meta['shard'] + 1}, not {shard + 1}"
    if conflict:
        raise HitstreamError(
            f"The checkpoint in {where} is of another consumer: {conflict}. "
            "It is left untouched. Start this one like that one, or give it an empty folder, "
            "and a name=… of its own if it is to run beside the earlier one."
        )


class Progress:
    """Saves an engine together with its reader's position. The caller confirms results first."""

    def __init__(
        self,
        folder: Folder,
        engine: Prequential,
        reader: EventReader,
        every: float | None,
        saved: Callable[[int], None],
    ) -> None:
        self._folder, self._engine, self._reader, self._every = folder, engine, reader, every
        self._terms: dict[str, Any] = {}
        self._due, self._saved = 0.0, saved
        self._offsets: Sequence[tuple[int, int]] = ()
        self._unsaved = self._erased = False

    def take_up(self, saved: Saved | None, setup: Setup, shard: int, origin: ReaderPosition) -> None:
        """Go on from the folder's checkpoint, or write its first."""
        if isinstance(self._folder, SharedCheckpoints):
            self._folder.take_over()
        counts: Mapping[str, int] = dict.fromkeys(self._reader.counts, 0)
        if saved:
            if saved.meta["model"]:
                self._engine.restore(saved.meta["model"], saved.arrays)
            origin, counts = ReaderPosition(**saved.meta["position"]), saved.meta["counts"]
            self._reader.resume(origin, counts)
        self._terms = {"consumer": VERSION, "setup": msgspec.to_builtins(setup), "shard": shard}
        learned = saved and saved.meta["model"]
        if saved:
            again = "" if learned else ", learning again since no state of the model was saved"
            log.info(f"{setup.model} resumes at event {origin.next_seq:,} from {self._folder.path}{again}.")
        if learned:
            # A crash may have come between an erasure's checkpoint and the removal of the one before it.
            self._unsaved, self._due = True, time.monotonic() + self._interval(0)
        else:
            # A restart must begin at the same event, even if Kafka's oldest has changed by then.
            self._write(None, {}, origin, counts, time.monotonic())

    def note(self, erasure: bool = False) -> None:
        """The engine has changed."""
        self._unsaved = True
        if erasure:
            self._erased, self._due = True, min(self._due, time.monotonic() + ERASURE_SECONDS)

    def tidy(self) -> None:
        """Delete the late checkpoints of a process that was taken over from, or learn that this one was."""
        if isinstance(self._folder, SharedCheckpoints):
            self._folder.tidy()

    @property
    def due(self) -> bool:
        if time.monotonic() < self._due:
            return False
        # Also past a mere transaction marker: once retention took that, it would pass for a lost record.
        self._unsaved |= self._reader.position.offsets != self._offsets
        return self._unsaved

    def save(self) -> None:
        """A model that supplies no state keeps its first checkpoint, and so learns again from its start."""
        began = time.monotonic()
        if self._unsaved and (snapshot := self._engine.snapshot()):
            self._write(*snapshot, self._reader.position, self._reader.counts, began)
        else:
            self._unsaved, self._due = False, time.monotonic() + self._interval(0)
        self._offsets = self._reader.position.offsets
        self._saved(dict(self._offsets)[0])

    def _write(
        self,
        model: Meta | None,
        arrays: Arrays,
        position: ReaderPosition,
        counts: Mapping[str, int],
        began: float,
    ) -> None:
        meta = {"model": model, "position": asdict(position), "counts": dict(counts)}
        try:
            self._folder.save(self._terms | meta, arrays, keep_previous=not self._erased)
            self._unsaved = self._erased = False
            longest = inf
        except NotSaved as error:
            log.warning(f"{error} Going on without this checkpoint.")
            longest = RETRY_SECONDS
        now = time.monotonic()
        self._due = now + min(self._interval(now - began), longest)

    def _interval(self, cost: float) -> float:
        return max(SHORTEST_SECONDS, WORK_PER_SAVE * cost) if self._every is None else self._every
