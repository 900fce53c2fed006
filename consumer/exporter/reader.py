"""Following one run: its results topic into a state, and the state into checkpoints."""

import logging
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Final

from confluent_kafka import Message

from hitstream.checkpoints import CheckpointFolder, NotSaved
from hitstream.consumer.exporter.collect import check_stream, find_stream
from hitstream.consumer.exporter.liveness import STALL_SECONDS, Liveness
from hitstream.consumer.exporter.state import RunState
from hitstream.consumer.exporter.summary import Fault, LiveSummary
from hitstream.consumer.folders import default_folder
from hitstream.errors import HitstreamError
from hitstream.scoreboard.board import Scoreboard, checked_window
from hitstream.transport.cluster import Wait
from hitstream.transport.ends import Tail, TailWatcher
from hitstream.transport.identity import Lost
from hitstream.transport.receiver import Receiver
from hitstream.transport.results import read_results
from hitstream.transport.topics import Run, partitions_of

log = logging.getLogger(__name__)

BATCH: Final = 10_000
GATHER_SECONDS: Final = 0.02
"""A batch has a fixed cost for each model, so a trickle of results is left to gather."""
LOOK_SECONDS: Final = 3
EAGER_SECONDS: Final = 5
FETCH_WAIT: Final = {"fetch.wait.max.ms": "800"}
"""Kafka answers as soon as a record comes, so this only sets what an idle run costs."""
EMBEDDED_FETCH_WAIT: Final = {"fetch.wait.max.ms": str(int(GATHER_SECONDS * 1000))}


class ResultsReader:
    """`follow` and `watch` each take a thread. Others may read the state while they hold `lock`."""

    def __init__(self, run: Run, state: Path | None, window: int, checkpoint_seconds: float) -> None:
        self.run, self.lock = run, threading.RLock()
        self.run_state: RunState | None = None
        self.failure: str | None = None
        self._state, self._checkpoint_seconds = state, checkpoint_seconds
        self._window = checked_window(window)
        self._liveness = Liveness()
        self._began = self._looked_at = time.monotonic()
        self._save_at = self._looked_at + checkpoint_seconds
        self.saved: dict[int, int] | None = None
        """The offsets of the last checkpoint."""
        self._unsaved: str | None = None
        self._watcher: TailWatcher | None = None
        self._tail: Tail | None = None
        self._foreign: str | None = None
        self._knows_lag = self._deleted = False

    def follow(self) -> None:
        if (stream := find_stream(self.run) or self._await_stream()) is None:
            return
        path = (self._state or default_folder(stream, "export")) / self.run.name
        with CheckpointFolder(path, log.warning) as folder:
            if saved := folder.latest():
                run_state = RunState.restore(*saved, path, self._window)
                check_stream(run_state, stream, path)
            else:
                run_state = RunState(stream, Scoreboard(window=self._window, folder=path))
            receiver = self._receiver(run_state.offsets)
            with closing(receiver):
                with self.lock:
                    self._liveness = Liveness()
                    self._liveness.note_results(run_state, time.monotonic())
                    self.run_state = run_state
                self._read(receiver, run_state, folder)

    def watch(self) -> None:
        """Look at the end of the events topic, apart from the reading: a look can take a while."""
        try:
            while not self.failure:
                self._look()
                if self.run.cluster.stop.wait(LOOK_SECONDS if self._knows_lag else self._pause):
                    return
        finally:
            self._close_watcher()

    def trouble(self) -> str | None:
        """Why the figures may be out of date or lost, if they may."""
        silent = time.monotonic() - self._looked_at
        outage = f"Kafka has not answered for {silent:.0f} seconds." if silent > STALL_SECONDS else None
        return self.failure or outage or self._foreign or self._unsaved

    def has_ended(self, models: Collection[str]) -> bool:
        with self.lock:
            known = self.run_state.models if self.run_state else {}
            return not self._unsaved and all(
                name in known and (known[name].ended or known[name].retired) for name in models
            )

    def summary(self) -> LiveSummary | None:
        """None until the run's stream is known, or its relay has reported."""
        with self.lock:
            if self.run_state is None:
                return None
            summary = self._liveness.summary(self.run_state, saved=not self._unsaved)
            if trouble := self.trouble():
                advice = "See the exporter's output."
                summary["faults"].append(Fault(kind="exporter", model=None, text=trouble, advice=advice))
                summary["problems"].append(trouble)
            return summary

    @property
    def _pause(self) -> float:
        """Between looks for the stream. The embedded broker keeps little for a reader that comes late."""
        eager = self.run.cluster.kind.drops_unread or time.monotonic() - self._began < EAGER_SECONDS
        return 0.2 if eager else LOOK_SECONDS

    def _await_stream(self) -> str | None:
        """Meanwhile the relay's reports are shown: it may be unable to read any record. None if stopped."""
        cluster, early = self.run.cluster, RunState("", Scoreboard(window=self._window))
        wait = Wait(cluster, f"see the first event of {self.run.events}", STALL_SECONDS)
        with ExitStack() as stack:
            receiver = None
            while not (self._tail or self.failure or cluster.stop.wait(self._pause)):
                wait.go_on()
                if receiver is None and partitions_of(cluster, self.run.results):
                    receiver = stack.enter_context(closing(self._receiver({}, follows=False)))
                values = [message.value() for message in receiver.receive(BATCH, 0)] if receiver else []
                if read_results(values).statuses:
                    return find_stream(self.run)
                with self.lock:
                    early.take(values)
                    self._liveness.note_results(early, time.monotonic())
                    self.run_state = early if early.relay else None
        return self._tail.stream if self._tail else None

    def _receiver(self, offsets: Mapping[int, int], follows: bool = True) -> Receiver:
        run = self.run
        settings = EMBEDDED_FETCH_WAIT if run.cluster.kind.consuming else FETCH_WAIT
        return Receiver(run.cluster, run.results, run.group("export"), offsets, follows, settings)

    def _look(self) -> None:
        # Reading a topic creates it, and one that was deleted should stay so.
        if self._watcher or partitions_of(self.run.cluster, self.run.events):
            self._watcher = self._watcher or TailWatcher(self.run)
            try:
                self._tail = self._watcher.tail()
            except HitstreamError as error:
                if not isinstance(error, Lost) and partitions_of(self.run.cluster, self.run.events):
                    raise
                self._close_watcher()
        self._looked_at = time.monotonic()
        with self.lock:
            if not (self.run_state and self.run_state.stream):
                return
            self._knows_lag, self._foreign = True, None
            if self._tail and self._tail.stream == self.run_state.stream:
                self._liveness.note_stream(self.run_state, self._tail.next_seq)
            elif self._tail:
                change = f"it held the stream {self.run_state.stream!r} and now holds {self._tail.stream!r}"
                if self._deleted:
                    raise Lost(
                        f"The topic {self.run.events} was deleted and created again: {change}. "
                        "Start the exporter again."
                    )
                self._foreign = (
                    f"A writer has started over in {self.run.events}: {change}. "
                    "The figures are those of the first. Give the new stream a --run of its own."
                )

    def _close_watcher(self) -> None:
        if self._watcher:
            self._watcher.close()
            self._watcher, self._deleted = None, True

    def _read(self, receiver: Receiver, run_state: RunState, folder: CheckpointFolder) -> None:
        stop, told = self.run.cluster.stop, set[str]()
        while not (stop.is_set() or self.failure):
            try:
                messages = receiver.receive(BATCH)
            except HitstreamError:
                self._save(run_state, folder)  # Kafka may no longer have what was read
                raise
            with self.lock:
                ended = _ended(run_state)
                run_state.take(map(Message.value, messages))
                run_state.offsets = receiver.offsets
                self._liveness.note_results(run_state, now := time.monotonic())
                # Under the lock, so that whoever sees a model as ended finds all its ranks in the folder.
                if now >= self._save_at or _ended(run_state) > ended:
                    self._save(run_state, folder)
            for about in run_state.notes.keys() - told:
                log.warning("%s: %s", self.run.name, run_state.notes[about])
            told = set(run_state.notes)
            if len(messages) < BATCH // 10:
                stop.wait(GATHER_SECONDS)
        self._save(run_state, folder)

    def _save(self, run_state: RunState, folder: CheckpointFolder) -> None:
        with self.lock:
            try:
                if run_state.offsets != self.saved:
                    folder.save(*run_state.snapshot())
                self.saved, self._unsaved = run_state.offsets, None
            except (NotSaved, OSError) as error:
                self._unsaved = f"The exporter's last checkpoint failed. {error}"
                log.warning("%s", self._unsaved)
        self._save_at = time.monotonic() + self._checkpoint_seconds


def _ended(run_state: RunState) -> int:
    return sum(health.ended for health in run_state.models.values())
