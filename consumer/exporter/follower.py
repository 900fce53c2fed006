"""Following one run: its results topic into a ledger, and the ledger into checkpoints."""

import logging
import threading
import time
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import Any, Final

from confluent_kafka import Message

from hitstream.checkpoints import CheckpointFolder, NotSaved
from hitstream.consumer.exporter.collect import check_stream, find_stream
from hitstream.consumer.exporter.ledger import Ledger
from hitstream.consumer.exporter.liveness import STALL_SECONDS, Liveness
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


class Follower:
    """`follow` and `watch` each take a thread. Others may read the ledger while they hold `lock`."""

    def __init__(self, run: Run, state: Path | None, window: int, checkpoint_seconds: float) -> None:
        self.run, self.lock = run, threading.RLock()
        self.ledger: Ledger | None = None
        self.failure: str | None = None
        self._state, self._checkpoint_seconds = state, checkpoint_seconds
        self._window = checked_window(window)
        self._liveness = Liveness()
        self._looked_at = time.monotonic()
        self._save_at = self._looked_at + checkpoint_seconds
        self._saved: dict[int, int] | None = None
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
                ledger = Ledger.restore(*saved, path, self._window)
                check_stream(ledger, stream, path)
            else:
                ledger = Ledger(stream, Scoreboard(window=self._window, folder=path))
            receiver = Receiver(self.run.cluster, self.run.results, self.run.group("export"), ledger.offsets)
            with closing(receiver):
                with self.lock:
                    self._liveness.note_models(ledger, time.monotonic())
                    self.ledger = ledger
                self._read(receiver, ledger, folder)

    def watch(self) -> None:
        """Look at the end of the events topic, apart from the reading: a look can take a while."""
        while not self.failure:
            if ledger := self.ledger:
                self._look(ledger)
            if self.run.cluster.stop.wait(LOOK_SECONDS if ledger else 0.2):
                return

    def trouble(self) -> str | None:
        """Why the figures may be out of date or lost, if they may."""
        silent = time.monotonic() - self._looked_at
        outage = f"Kafka has not answered for {silent:.0f} seconds." if silent > STALL_SECONDS else None
        return self.failure or outage or self._unsaved

    def has_ended(self, models: Collection[str]) -> bool:
        with self.lock:
            accounts = self.ledger.models if self.ledger else {}
            return not self._unsaved and all(name in accounts and accounts[name].ended for name in models)

    def summary(self) -> dict[str, Any] | None:
        """None until the run's stream is known."""
        with self.lock:
            if self.ledger is None:
                return None
            summary = self.ledger.summary()
            summary["events"] = self._liveness.events
            for name, model in summary["models"].items():
                model |= self._liveness.figures(self.ledger, name)
                if model["state"] == "ended" and self._unsaved:
                    model["state"] = "waiting"
                if model["state"] == "stalled":
                    shards = "".join(f" It waits for shard {n}." for n in model["missing_shards"])
                    summary["problems"].append(f"{name} has stalled, {model['lag']:,} events behind.{shards}")
            summary["problems"] += filter(None, [self.trouble()])
            return summary

    def _look(self, ledger: Ledger) -> None:
        # Reading a topic creates it, and one that was deleted should stay so.
        tail = read_tail(self.run) if partitions_of(self.run.cluster, self.run.events) else None
        self._looked_at = time.monotonic()
        if tail and tail.stream != ledger.stream:
            raise Lost(
                f"The topic {self.run.events} was deleted and created again: it held the stream "
                f"{ledger.stream!r} and now holds {tail.stream!r}. Start the exporter again."
            )
        if tail:
            with self.lock:
                self._liveness.note_stream(ledger, tail.next_seq)

    def _read(self, receiver: Receiver, ledger: Ledger, folder: CheckpointFolder) -> None:
        stop, told = self.run.cluster.stop, set[str]()
        while not (stop.is_set() or self.failure):
            try:
                messages = receiver.receive(BATCH)
            except HitstreamError:
                self._save(ledger, folder)  # Kafka may no longer have what was read
                raise
            with self.lock:
                ended = _ended(ledger)
                ledger.take(map(Message.value, messages))
                ledger.offsets = receiver.offsets
                self._liveness.note_models(ledger, now := time.monotonic())
                # Under the lock, so that whoever sees a model as ended finds all its ranks in the folder.
                if now >= self._save_at or _ended(ledger) > ended:
                    self._save(ledger, folder)
            for about in ledger.notes.keys() - told:
                log.warning("%s: %s", self.run.name, ledger.notes[about])
            told = set(ledger.notes)
            if len(messages) < BATCH // 10:
                stop.wait(GATHER_SECONDS)
        self._save(ledger, folder)

    def _save(self, ledger: Ledger, folder: CheckpointFolder) -> None:
        with self.lock:
            try:
                if ledger.offsets != self._saved:
                    folder.save(*ledger.snapshot())
                self._saved, self._unsaved = ledger.offsets, None
            except (NotSaved, OSError) as error:
                self._unsaved = f"The exporter's last checkpoint failed. {error}"
                log.warning("%s", self._unsaved)
        self._save_at = time.monotonic() + self._checkpoint_seconds


def _ended(ledger: Ledger) -> int:
    return sum(account.ended for account in ledger.models.values())
