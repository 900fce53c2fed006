"""Following one run: its results topic into a state, and the state into checkpoints."""

import logging
import threading
import time
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import Final

from confluent_kafka import Message

from hitstream.checkpoints import CheckpointFolder, NotSaved
from hitstream.consumer.exporter.collect import check_stream, find_stream
from hitstream.consumer.exporter.liveness import STALL_SECONDS, Liveness
from hitstream.consumer.exporter.state import RunState
from hitstream.consumer.exporter.summary import LiveSummary
from hitstream.consumer.folders import default_folder
from hitstream.errors import HitstreamError
from hitstream.scoreboard.board import Scoreboard, checked_window
from hitstream.transport.cluster import Wait
from hitstream.transport.ends import read_tail
from hitstream.transport.identity import Lost
from hitstream.transport.receiver import Receiver
from hitstream.transport.topics import Run, partitions_of

log = logging.getLogger(__name__)

BATCH: Final = 10_000
GATHER_SECONDS: Final = 0.02
"""A batch has a fixed cost for each model, so a trickle of results is left to gather."""
LOOK_SECONDS: Final = 3


class ResultsReader:
    """`follow` and `watch` each take a thread. Others may read the state while they hold `lock`."""

    def __init__(self, run: Run, state: Path | None, window: int, checkpoint_seconds: float) -> None:
        self.run, self.lock = run, threading.RLock()
        self.run_state: RunState | None = None
        self.failure: str | None = None
        self._state, self._checkpoint_seconds = state, checkpoint_seconds
        self._window = checked_window(window)
        self._liveness = Liveness()
        self._looked_at = time.monotonic()
        self._save_at = self._looked_at + checkpoint_seconds
        self.saved: dict[int, int] | None = None
        """The offsets of the last checkpoint."""
        self._unsaved: str | None = None

    def follow(self) -> None:
        wait = Wait(self.run.cluster, f"see the first event of {self.run.events}", STALL_SECONDS)
        while (stream := find_stream(self.run)) is None:
            if self.run.cluster.stop.wait(0.2):
                return
            wait.go_on()
            self._looked_at = time.monotonic()
        path = (self._state or default_folder(stream, "export")) / self.run.name
        with CheckpointFolder(path, log.warning) as folder:
            if saved := folder.latest():
                run_state = RunState.restore(*saved, path, self._window)
                check_stream(run_state, stream, path)
            else:
                run_state = RunState(stream, Scoreboard(window=self._window, folder=path))
            receiver = Receiver(
                self.run.cluster, self.run.results, self.run.group("export"), run_state.offsets
            )
            with closing(receiver):
                with self.lock:
                    self._liveness.note_results(run_state, time.monotonic())
                    self.run_state = run_state
                self._read(receiver, run_state, folder)

    def watch(self) -> None:
        """Look at the end of the events topic, apart from the reading: a look can take a while."""
        while not self.failure:
            if run_state := self.run_state:
                self._look(run_state)
            if self.run.cluster.stop.wait(LOOK_SECONDS if run_state else 0.2):
                return

    def trouble(self) -> str | None:
        """Why the figures may be out of date or lost, if they may."""
        silent = time.monotonic() - self._looked_at
        outage = f"Kafka has not answered for {silent:.0f} seconds." if silent > STALL_SECONDS else None
        return self.failure or outage or self._unsaved

    def has_ended(self, models: Collection[str]) -> bool:
        with self.lock:
            known = self.run_state.models if self.run_state else {}
            return not self._unsaved and all(name in known and known[name].ended for name in models)

    def summary(self) -> LiveSummary | None:
        """None until the run's stream is known."""
        with self.lock:
            if self.run_state is None:
                return None
            summary = self._liveness.summary(self.run_state, saved=not self._unsaved)
            summary["problems"] += filter(None, [self.trouble()])
            return summary

    def _look(self, run_state: RunState) -> None:
        # Reading a topic creates it, and one that was deleted should stay so.
        tail = read_tail(self.run) if partitions_of(self.run.cluster, self.run.events) else None
        self._looked_at = time.monotonic()
        if tail and tail.stream != run_state.stream:
            raise Lost(
                f"The topic {self.run.events} was deleted and created again: it held the stream "
                f"{run_state.stream!r} and now holds {tail.stream!r}. Start the exporter again."
            )
        if tail:
            with self.lock:
                self._liveness.note_stream(run_state, tail.next_seq)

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
