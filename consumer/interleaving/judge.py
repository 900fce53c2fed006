"""Reading a run's events and impressions in step, checkpointing the join, and publishing its tallies.

The two topics are written apart, so an event waits here until all impressions that were sent before it have been
read. Then the outcomes are the same whenever, and however often, the judge is started.
"""

import logging
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from itertools import compress, count
from pathlib import Path
from typing import Final

import msgspec
import numpy as np
from msgspec import Struct

from hitstream.checkpoints import CheckpointFolder, Checkpoints, NotSaved, SharedCheckpoints
from hitstream.checkpoints.stores import open_store
from hitstream.consumer.folders import default_folder, file_name
from hitstream.consumer.freshness import EndWatcher, Freshness
from hitstream.consumer.interleaving.credit import Choice, Credits
from hitstream.consumer.interleaving.impressions import DELIVERY_SECONDS, PROBE, decode_impression
from hitstream.consumer.model.checkpointing import WORK_PER_SAVE
from hitstream.consumer.model.terms import known_protocol
from hitstream.errors import HitstreamError
from hitstream.transport.cluster import Stopped
from hitstream.transport.reader import Arrival, EventReader, ReaderPosition
from hitstream.transport.receiver import Receiver
from hitstream.transport.results import JudgeReport
from hitstream.transport.sender import Sender
from hitstream.transport.topics import Run, partitions_of

VERSION: Final = 1
GRACE_SECONDS: Final = DELIVERY_SECONDS + 1
MOST_WAITING: Final = 500_000
REPORT_SECONDS: Final = 5
BATCH: Final = 5000
MANY: Final = 200
log = logging.getLogger(__name__)


class Waiting(Struct, array_like=True):
    """Events, or the erasure of a user with the number of events before it."""

    earliest: float
    latest: float
    """Of the times at which they were sent."""
    choices: list[Choice] = []
    erased: tuple[str, int] | None = None


def judge(run: Run, state: Path | None, shared: str | None = None) -> None:
    """Until `run.cluster.stop` is set. It reads nothing before a server has made the impressions topic."""
    while not partitions_of(run.cluster, run.impressions):
        if run.cluster.stop.wait(2):
            return
    with ExitStack() as stack:
        reader = stack.enter_context(closing(EventReader(run, "judge", {"type"})))
        if (origin := reader.begin()) is None:
            return
        folder: Checkpoints
        if shared:
            folder = SharedCheckpoints(open_store(shared, file_name(origin.stream), "judge"), log.warning)
        else:
            folder = stack.enter_context(
                CheckpointFolder(state or default_folder(origin.stream, "judge"), log.warning)
            )
        receiver = stack.enter_context(closing(Receiver(run.cluster, run.impressions, run.group("judge"))))
        sender = stack.enter_context(closing(Sender(run.cluster, run.results)))
        pool = stack.enter_context(ThreadPoolExecutor(2))
        stack.callback(run.cluster.stop.set)
        ends = [EndWatcher(run, topic) for topic in (run.events, run.impressions)]
        log.info(
            f"The judge reads {run.impressions} beside the events, and keeps checkpoints in {folder.path}."
        )
        _Judge(run, reader, receiver, ends, folder, sender).work([pool.submit(one.watch) for one in ends])


class _Judge:
    def __init__(
        self,
        run: Run,
        reader: EventReader,
        receiver: Receiver,
        ends: list[EndWatcher],
        folder: Checkpoints,
        sender: Sender,
    ) -> None:
        self._run, self._reader, self._receiver, self._folder, self._sender = (
            run,
            reader,
            receiver,
            folder,
            sender,
        )
        self._protocol = known_protocol(run)
        self._fresh_events = Freshness(ends[0], lambda: dict(reader.position.offsets)[0])
        self._fresh_impressions = Freshness(ends[1], lambda: receiver.offsets[0])
        self._credits, self._waiting, self._rejected = Credits(), deque[Waiting](), 0
        self._events_until = self._impressions_until = 0.0
        """All that was sent before these times has been read."""
        self._has_erased, self._last_sent = False, 0.0
        self._saved: object = None
        if saved := folder.latest():
            meta, arrays = saved
            if meta.get("judge") != VERSION or meta["position"]["stream"] != reader.stream:
                raise HitstreamError(
                    f"{folder.path} is not of this run's judge. Give it an empty --state folder."
                )
            self._credits, self._rejected = Credits.restored(arrays), meta["rejected"]
            self._waiting += msgspec.json.decode(arrays["waiting"].data, type=list[Waiting])
            self._has_erased = True  # a crash may have come before an older checkpoint was removed
            reader.resume(ReaderPosition(**meta["position"]), reader.counts)
            receiver.seek(dict(meta["impressions"]))
            log.info(f"The judge resumes at event {reader.next_seq:,}.")
        if isinstance(folder, SharedCheckpoints):
            run.await_turn()
            folder.take_over()
        self._waiting_choices = sum(len(waiting.choices) for waiting in self._waiting)

    def work(self, watchers: list[Future[None]]) -> None:
        stop, report_at, save_at = self._run.cluster.stop, 0.0, 0.0
        while not stop.is_set():
            is_busy = self._read_events() | self._read_impressions()
            self._credit()
            if (now := time.monotonic()) >= save_at:
                self._save()
                save_at = now + max(REPORT_SECONDS, WORK_PER_SAVE * (time.monotonic() - now))
            if now >= report_at:
                self._protocol = self._protocol or known_protocol(self._run)  # the first consumer settles it
                self._report()
                if isinstance(self._folder, SharedCheckpoints):
                    self._folder.tidy()
                report_at = now + REPORT_SECONDS
            for watcher in filter(Future.done, watchers):
                with suppress(Stopped):
                    watcher.result()
            stop.wait(0 if is_busy else 0.1)
        self._save()

    def _read_events(self) -> bool:
        reader = self._reader
        if self._waiting_choices > MOST_WAITING:
            return False
        first = seq = reader.next_seq
        for part in reader.read(BATCH, 0):
            if isinstance(part, Arrival):
                seq += len(part.block)
                self._queue(part)
            elif (
                part.kind == "erase"
            ):  # a notice has no time, so it takes that of the stream's end or of an event
                sent = time.time() if time.time() - self._events_until < GRACE_SECONDS else self._last_sent
                self._waiting.append(Waiting(self._last_sent, sent, erased=(part.id, seq)))
        current_at = time.monotonic() if reader.ended else self._fresh_events.current_at()
        self._events_until = max(self._events_until, _unix(current_at))
        return seq - first >= MANY

    def _queue(self, arrival: Arrival) -> None:
        block, sent = arrival.block, arrival.sent.tolist()
        choices: Iterator[Choice] = map(
            Choice, count(block.first), block.time.tolist(), sent, block.user, block.item
        )
        if self._protocol and (types := self._protocol.score_on):
            choices = compress(choices, map(types.__contains__, block.type or ()))
        self._last_sent = min(*sent, now := time.time())  # a writer's clock may be ahead
        self._waiting.append(Waiting(self._last_sent, min(max(sent), now), list(choices)))
        self._waiting_choices += len(self._waiting[-1].choices)

    def _read_impressions(self) -> bool:
        if self._impressions_until > (self._waiting[0].latest if self._waiting else self._events_until):
            return False
        messages, sent = self._receiver.receive(BATCH, 0), []
        for message in messages:
            sent.append(message.timestamp()[1] / 1000)
            if message.value() != PROBE:
                impression = decode_impression(message.value())
                self._rejected += not (impression and self._credits.add(impression, sent[-1]))
        # One server's clock may be ahead, so it takes many impressions to show that a time has come.
        by_batch = min(*sent, time.time()) if len(sent) >= MANY else 0
        until = max(by_batch, _unix(self._fresh_impressions.current_at())) - GRACE_SECONDS
        self._impressions_until = max(self._impressions_until, until)
        return len(sent) >= MANY

    def _credit(self) -> None:
        credits, waiting = self._credits, self._waiting
        while waiting and waiting[0].latest < self._impressions_until:
            due = waiting.popleft()
            credits.close_before(due.earliest - GRACE_SECONDS)
            for choice in due.choices:
                credits.credit(choice)
            self._waiting_choices -= len(due.choices)
            if due.erased:
                credits.erase(*due.erased)
                self._has_erased = True
        credits.close_before((waiting[0].earliest if waiting else self._events_until) - GRACE_SECONDS)

    def _save(self) -> None:
        meta = {
            "judge": VERSION,
            "position": asdict(self._reader.position),
            "impressions": list(self._receiver.offsets.items()),
            "rejected": self._rejected,
        }
        if (state := (meta, len(self._waiting), self._credits.preferences())) == self._saved:
            return
        waiting = np.frombuffer(msgspec.json.encode(list(self._waiting)), np.uint8)
        try:
            self._folder.save(
                meta, self._credits.snapshot() | {"waiting": waiting}, keep_previous=not self._has_erased
            )
            self._saved, self._has_erased = state, False
        except NotSaved as error:
            log.warning(f"{error} Going on without this checkpoint.")

    def _report(self) -> None:
        found = self._credits.preferences()
        report = JudgeReport(stream=self._reader.stream, preferences=found, rejected=self._rejected)
        self._sender.send([report.encode()], report.key)


def _unix(monotonic: float | None) -> float:
    return 0 if monotonic is None else time.time() - (time.monotonic() - monotonic)
