"""Flow control, which keeps writers from overflowing the embedded broker.

That broker keeps 5 MiB of a partition and silently drops what is older. So each topic has a second one, its
control topic, where writers post how many bytes they have added and readers post how far they have come.
"""

import os
import secrets
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Final

import msgspec
import psutil
from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from hitstream.transport.cluster import Cluster, Wait, close
from hitstream.transport.topics import ensure_topic

UNREAD_BYTES: Final = 3_500_000
"""Writers stop here. The rest of the 5 MiB is for what they have sent and not yet posted."""
POST_BYTES: Final = 64_000
SLICE_BYTES: Final = 256_000
"""The most that a writer sends between two looks at the control topic, but for one record."""
BATCH_OVERHEAD: Final = 64
RECORD_OVERHEAD: Final = 12


class Wrote(msgspec.Struct, tag=True):
    author: str
    size: int
    end: int
    """An offset past all of those bytes."""


class Read(msgspec.Struct, tag=True):
    author: str
    offset: int
    pid: int | None
    """None once the reader has left. The broker is on loopback, so every process is on this machine."""


class _Control:
    def __init__(self, cluster: Cluster, topic: str) -> None:
        # The name is that of 0.1.0, whose processes may share the broker.
        self._name, self._author = f"{topic}.ledger", secrets.token_hex(4)
        ensure_topic(cluster, self._name)
        self._producer = cluster.producer({"linger.ms": 0, "enable.idempotence": False})

    def close(self) -> None:
        self._producer.flush(1)
        self._producer.purge()

    def _post(self, entry: Wrote | Read) -> None:
        self._producer.produce(self._name, msgspec.json.encode(entry), partition=0)
        self._producer.poll(0)


class Bookmark(_Control):
    """A reader's place, which holds writers back for as long as its process lives."""

    def __init__(self, cluster: Cluster, topic: str, offset: int) -> None:
        super().__init__(cluster, topic)
        self._place = Read(self._author, offset, os.getpid())
        self._post(self._place)
        self._producer.flush(10)

    def move(self, offset: int) -> None:
        if offset != self._place.offset:
            self._place.offset = offset
            self._post(self._place)

    def close(self) -> None:
        self._place.pid = None
        self._post(self._place)
        super().close()


class Gate(_Control):
    """Holds a writer back to the slowest live reader; with none, to the furthest that any reader came."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        super().__init__(cluster, topic)
        self._cluster, self._topic = cluster, topic
        self._written: deque[Wrote] = deque(maxlen=10 * UNREAD_BYTES // POST_BYTES)
        self._readers: dict[str, Read] = {}
        self._furthest = self._heard = 0
        self._decode = msgspec.json.Decoder(Wrote | Read).decode
        # Two clients, since a question to this broker would queue behind the listener's waiting fetch.
        self._asker = cluster.consumer("flow")
        self._listener = cluster.consumer("flow", {"auto.offset.reset": "earliest", "fetch.wait.max.ms": 40})
        self._listener.assign([TopicPartition(self._name, 0, OFFSET_BEGINNING)])
        self._must_hear: int | None = None
        self._unposted, self._has_room = 0, False

    def admit(
        self, values: Sequence[bytes], key: bytes, flush: Callable[[], None]
    ) -> Iterator[Sequence[bytes]]:
        """The values in slices, each once there is room for it. The caller sends one before it asks for the next."""
        for part, size in _slices(values, RECORD_OVERHEAD + len(key)):
            if not self._has_room:
                self._wait_for_room()
                self._has_room = True
            yield part
            self._unposted += size
            if self._unposted >= POST_BYTES:
                flush()
                self._written.append(Wrote(self._author, self._unposted, self._end_of(self._topic)))
                self._post(self._written[-1])
                self._unposted, self._has_room = 0, False

    def _wait_for_room(self) -> None:
        if self._must_hear is None:
            self._must_hear = self._end_of(self._name)
        why = "the embedded broker keeps only 5 MiB, and they wait for a reader"
        wait = Wait(self._cluster, f"add to the records of {self._topic}: {why} (consume, or export)", 3)
        self._listen(0)
        while self._heard < self._must_hear or self._unread_bytes() > UNREAD_BYTES:
            self._listen(0.2)
            wait.go_on()

    def close(self) -> None:
        super().close()
        close(self._asker)
        close(self._listener)

    def _end_of(self, topic: str) -> int:
        ask = self._asker.get_watermark_offsets
        return self._cluster.persist(f"find the end of {topic}", lambda: ask(TopicPartition(topic, 0), 1))[1]

    def _listen(self, timeout: float) -> None:
        while (message := self._listener.poll(timeout)) is not None:
            timeout = 0
            if message.error():
                continue
            self._heard = (message.offset() or 0) + 1
            entry = self._decode(message.value() or b"")
            if isinstance(entry, Read):
                self._readers[entry.author] = entry
                self._furthest = max(self._furthest, entry.offset)
            elif entry.author != self._author:
                self._written.append(entry)

    def _unread_bytes(self) -> int:
        slowest = self._furthest
        for read in sorted(self._readers.values(), key=attrgetter("offset")):
            if _lives(read.pid):
                slowest = read.offset
                break
            del self._readers[read.author]
        return sum(wrote.size for wrote in self._written if wrote.end > slowest)


def _lives(pid: int | None) -> bool:
    try:
        return pid is not None and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _slices(values: Sequence[bytes], overhead: int) -> Iterator[tuple[Sequence[bytes], int]]:
    """Runs of records, each with the most that it can weigh on the broker."""
    size = BATCH_OVERHEAD + sum(map(len, values)) + overhead * len(values)
    if size <= SLICE_BYTES or len(values) == 1:
        yield values, size
    else:
        yield from _slices(values[: len(values) // 2], overhead)
        yield from _slices(values[len(values) // 2 :], overhead)
