"""The reader of a run's events topic, which checks that it sees one stream, whole and in order."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
from confluent_kafka import Message
from numpy.typing import NDArray

from hitstream.events import DETAILS, Block, Detail, Notice
from hitstream.transport.cluster import Wait
from hitstream.transport.ends import read_head
from hitstream.transport.identity import Lost
from hitstream.transport.read_ahead import ReadAhead
from hitstream.transport.receiver import Receiver
from hitstream.transport.records import (
    MALFORMED,
    EventRecord,
    Marker,
    NoticeRecord,
    as_block,
    as_notice,
    decode,
    decode_event,
)
from hitstream.transport.topics import Run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReaderPosition:
    """Where a reader goes on. Offsets have gaps, so the next event's number is kept beside them."""

    stream: str
    next_seq: int
    offsets: Sequence[tuple[int, int]]
    ended: bool = False


@dataclass(frozen=True)
class Arrival:
    block: Block
    sent: NDArray[np.float64]
    """When each event was written to Kafka, in Unix seconds."""
    live: bool = False
    """Whether the last was relayed."""


class EventReader:
    """Reads from the oldest event kept, or from where it is told to `resume`, until a replay's end marker."""

    def __init__(self, run: Run, reader: str, details: Set[Detail] = DETAILS, may_hang: bool = False) -> None:
        """A reader that `may_hang` does not hold up the others on the embedded broker when it does."""
        self._run, self.details = run, details
        receiver = Receiver(run.cluster, run.events, run.group(reader))
        self._receiver = ReadAhead(receiver) if may_hang and run.cluster.kind.drops_unread else receiver
        self.stream, self._expected, self._at_end = "", 0, False
        self.counts = Counter(rejected=0, repeated=0)
        self._foreign: set[str] = set()
        self._held: list[Arrival | Notice] = []

    @property
    def position(self) -> ReaderPosition:
        """Just after all that `read` has returned."""
        return ReaderPosition(self.stream, self.next_seq, list(self._receiver.offsets.items()), self.ended)

    @property
    def next_seq(self) -> int:
        return self._expected - sum(isinstance(part, Arrival) for part in self._held)

    @property
    def ended(self) -> bool:
        return self._at_end and not self._held

    def begin(self) -> ReaderPosition | None:
        """Wait for the oldest event, which `read` will return, and say where it is. None if stopped first."""
        start = self.position
        wait = Wait(self._run.cluster, f"read the first event of {self._run.events}", quiet_seconds=2)
        while not self.stream:
            if self._run.cluster.stop.is_set():
                return None
            wait.go_on()
            try:
                self._held += self._sift(self._receiver.receive(1))
            except Lost:  # what was the oldest has just been deleted
                self._receiver.seek({0: self._receiver.span()[0]})
                start, self._held = self.position, []
        return ReaderPosition(self.stream, self.next_seq, start.offsets)

    def resume(self, position: ReaderPosition, counts: Mapping[str, int]) -> None:
        self.stream, self._expected, self._at_end = position.stream, position.next_seq, position.ended
        self.counts, self._held = Counter(counts), []
        self._receiver.seek(dict(position.offsets))

    def read(self, limit: int = 10_000, timeout: float = 0.2) -> list[Arrival | Notice]:
        """Whatever has arrived, in order. It waits only while there is nothing."""
        if self._held or self._at_end:
            parts, self._held = self._held, []
            return parts
        messages = self._receiver.receive(limit, timeout)
        if records := self._plain(messages):
            self._expected += len(records)
            return [self._arrival(records, messages)]
        return list(self._sift(messages))

    def close(self) -> None:
        self._receiver.close()

    def _plain(self, messages: list[Message]) -> list[EventRecord] | None:
        """The usual batch, checked in bulk: nothing but the next events."""
        values: Iterator[Any] = map(Message.value, messages)
        try:
            records = list(map(decode_event, values))
        except (*MALFORMED, TypeError):
            return None
        expected = list(range(self._expected, self._expected + len(records)))
        in_order = list(map(attrgetter("seq"), records)) == expected
        own = set(map(attrgetter("stream"), records)) == {self.stream}
        return records if in_order and own and not any(map(Message.partition, messages)) else None

    def _sift(self, messages: list[Message]) -> Iterator[Arrival | Notice]:
        records: list[EventRecord] = []
        kept: list[Message] = []
        for message in messages:
            record = self._admit(message)
            if isinstance(record, EventRecord):
                records.append(record)
                kept.append(message)
            elif isinstance(record, NoticeRecord):
                if records:
                    yield self._arrival(records, kept)
                    records, kept = [], []
                yield as_notice(record)
            elif record and record.kind == "end":
                self._at_end = True
                break
        if records:
            yield self._arrival(records, kept)

    def _admit(self, message: Message) -> EventRecord | Marker | NoticeRecord | None:
        record = "it is not in partition 0" if message.partition() else decode(message.value())
        if isinstance(record, str):
            self._count("rejected", message, record)
            return None
        if not self.stream and not isinstance(record, NoticeRecord):
            self.stream, self._expected = record.stream, record.seq
        if self.stream and record.stream and record.stream != self.stream:
            self._check_topic(record.stream)
            self._count("rejected", message, "it is of another stream")
            return None
        if isinstance(record, NoticeRecord):
            return record
        if record.seq < self._expected:
            self._count("repeated", message, f"event {record.seq:,} was read before")
            return None
        if record.seq > self._expected:
            raise Lost(
                f"Events {self._expected:,} to {record.seq - 1:,} are missing from {self._run.events} before "
                f"offset {message.offset()}. No model may skip events: replay into a new --run."
            )
        self._expected += isinstance(record, EventRecord)
        return record

    def _check_topic(self, other: str) -> None:
        """A stray record of another stream is harmless. A topic that begins with one is a new topic."""
        if other not in self._foreign:
            head = read_head(self._run)
            if head and head.stream != self.stream:
                trimmed = self._receiver.span()[0] > 0
                how = (
                    "was emptied by retention, and begun anew" if trimmed else "was deleted and created again"
                )
                raise Lost(
                    f"The topic {self._run.events} {how}: it held the stream "
                    f"{self.stream!r} and now holds {other!r}. Start again, with an empty --state folder."
                )
            self._foreign.add(other)

    def _count(self, what: str, message: Message, reason: str) -> None:
        self.counts[what] += 1
        count = self.counts[what]
        if count <= 5 or count.bit_count() == 1:
            place = f"{self._run.events}, partition {message.partition()}, offset {message.offset()}"
            log.warning("Left out the record at %s: %.200s (%d %s so far).", place, reason, count, what)

    def _arrival(self, records: list[EventRecord], messages: list[Message]) -> Arrival:
        sent = np.array([stamp for _, stamp in map(Message.timestamp, messages)], np.float64) / 1000
        return Arrival(as_block(records, self.details), sent, records[-1].live)
