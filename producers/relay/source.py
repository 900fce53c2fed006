"""Somebody's live topic, read as one sequence of events in order of time."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Final

import numpy as np
from confluent_kafka import Message, TopicPartition

from hitstream.errors import HitstreamError
from hitstream.producers.relay.merge import MARK, Merge
from hitstream.producers.relay.rows import Row, Rows
from hitstream.transport.brokers import KAFKA
from hitstream.transport.cluster import Cluster
from hitstream.transport.identity import Lost, topic_id
from hitstream.transport.receiver import Receiver
from hitstream.transport.topics import partitions_of

BATCH_RECORDS: Final = 5000
WAIT_SECONDS: Final = 0.1
GATHER_SECONDS: Final = 0.01
"""A trickle is gathered for this long, so that each record does not cost a transaction."""
STALL_SECONDS: Final = 30
"""The longest wait for a partition that has more records but delivers none."""
HELD_BYTES: Final = 32 << 20
_partition: Any = Message.partition
say = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class LiveTopic:
    cluster: Cluster
    topic: str
    group: str
    max_wait: float = 0.5
    read_uncommitted: bool = False

    def identity(self) -> str:
        """Differs for a topic of the same name on another cluster, or one that was created again."""
        self.cluster.connect()
        if not partitions_of(self.cluster, self.topic):
            raise HitstreamError(f"There is no topic {self.topic!r} on {self.cluster.broker}.")
        return f"{self.topic} ({topic_id(self.cluster, self.topic)})"


class SourceReader:
    def __init__(
        self,
        source: LiveTopic,
        read: Callable[[list[Message], Sequence[float]], Rows],
        offsets: Mapping[int, int],
        since: float | None,
    ) -> None:
        """`read` gets records and Kafka's timestamps. `since` is the time that the topic should reach back to."""
        self._source, self._read, self._since = source, read, since
        settings = {"isolation.level": "read_uncommitted"} if source.read_uncommitted else {}
        if source.cluster.kind is KAFKA:
            # Kafka answers at once when a record comes. Until then, each request and answer lists every partition.
            count = len(partitions_of(source.cluster, source.topic))
            settings["fetch.wait.max.ms"] = str(min(500 + 100 * count, 10_000))
        follows = not source.cluster.kind.drops_unread  # nobody else's writers can be held back
        self._receiver = Receiver(source.cluster, source.topic, source.group, offsets, follows, settings)
        self.partitions = sorted(self._receiver.offsets)
        self._merge = Merge[Row](self.partitions, source.max_wait)
        self._trimmed = {p for p, start in self._receiver.offsets.items() if start and p not in offsets}
        self._paused: set[int] = set()
        self._expected_since = dict.fromkeys(self.partitions, time.monotonic())
        self._next_look = 0.0
        self.offsets = self._receiver.offsets
        """Just after all that `read` has returned."""

    def read(self) -> list[Row]:
        self._source.cluster.stop.wait(self._next_look - time.monotonic())
        try:
            messages = self._receiver.receive(BATCH_RECORDS, WAIT_SECONDS)
        except Lost as error:
            raise HitstreamError(
                f"{self._source.topic} no longer has the records that the relay needs next: Kafka has deleted "
                "them, or the topic. No event may be skipped, so start a new --run."
            ) from error
        now = time.monotonic()
        self._next_look = now + GATHER_SECONDS * (0 < len(messages) < BATCH_RECORDS)
        if messages:
            self._hold(messages, now)
        released = self._merge.release(self._catching_up(now), now)
        self.offsets = self._receiver.offsets | self._merge.first_held()
        self._bound_memory()
        return released

    def lag(self) -> int | None:
        """How many offsets lie beyond `offsets`, as of the last fetch. None until each partition has had one."""
        ends = {partition: self._end(partition) for partition in self.partitions}
        if min(ends.values()) < 0:
            return None
        return sum(max(0, end - self.offsets[partition]) for partition, end in ends.items())

    def close(self) -> None:
        self._receiver.close()

    def _hold(self, messages: list[Message], now: float) -> None:
        messages.sort(key=_partition)
        sent = [stamp / 1000 for _, stamp in map(Message.timestamp, messages)]
        read, marks = self._read(messages, sent), np.empty(len(messages), MARK)
        marks["time"] = read.times
        marks["sent"], marks["arrived"] = sent, now
        marks["offset"], marks["bytes"] = list(map(Message.offset, messages)), list(map(len, messages))
        start = 0
        for partition, own in groupby(map(_partition, messages)):
            end = start + len(list(own))
            self._merge.add(partition, read.rows[start:end], marks[start:end])
            self._check_reach(partition, marks["time"][start])
            self._expected_since[partition], start = now, end

    def _check_reach(self, partition: int, first_time: float) -> None:
        if partition in self._trimmed and self._since is not None and first_time > self._since:
            say.warning(
                f"Kafka has deleted the start of {self._source.topic}, partition {partition}. What is left begins "
                f"{first_time - self._since:,.0f} seconds after the cut-over, so events may be missing."
            )
        self._trimmed.discard(partition)

    def _catching_up(self, now: float) -> list[int]:
        """The partitions that had more records at the last fetch, or have not been fetched yet."""
        waited_for = []
        for partition, offset in self._receiver.offsets.items():
            behind = not 0 <= self._end(partition) <= offset
            if not behind or partition in self._paused:
                self._expected_since[partition] = now
            if behind and now - self._expected_since[partition] < STALL_SECONDS:
                waited_for.append(partition)
        return waited_for

    def _end(self, partition: int) -> int:
        where = TopicPartition(self._source.topic, partition)
        _, end = self._receiver.consumer.get_watermark_offsets(where, cached=True)
        return end

    def _bound_memory(self) -> None:
        """Stop fetching the partitions that are far ahead."""
        held = self._merge.bytes_held()
        share, full = HELD_BYTES / len(held), sum(held.values()) > HELD_BYTES
        paused = {
            p
            for p, size in held.items()
            if (size > share / 2 if p in self._paused else full and size > share)
        }
        consumer = self._receiver.consumer
        for change, partitions in (
            (consumer.pause, paused - self._paused),
            (consumer.resume, self._paused - paused),
        ):
            if partitions:
                change([TopicPartition(self._source.topic, partition) for partition in partitions])
        self._paused = paused
