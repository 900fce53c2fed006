"""The reader of a run's events topic, which checks that it sees one stream, whole and in order."""

import logging
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Any, Final, NamedTuple

import numpy as np
from confluent_kafka import Message
from numpy.typing import NDArray

from hitstream.events import DETAILS, Block, Detail, Notice
from hitstream.transport.blocks.events import EventBlock, decode, join
from hitstream.transport.cluster import Wait
from hitstream.transport.ends import Numbered, read_head
from hitstream.transport.identity import Lost
from hitstream.transport.read_ahead import ReadAhead
from hitstream.transport.receiver import Receiver
from hitstream.transport.records import (
    MALFORMED,
    EventRecord,
    NoticeRecord,
    as_block,
    as_notice,
    decode_event,
)
from hitstream.transport.topics import Run

MOST_RECORDS: Final = 1024
"""At once. The objects of many more would outgrow the processor's cache, and cost twice as much to make and free."""
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReaderPosition:
    """Where a reader goes on. Offsets have gaps, so the next event's number is kept beside them.

    That event may be in the middle of the block at the offset.
    """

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


class _Single(NamedTuple):
    record: EventRecord
    message: Message


class _OpenBlock(NamedTuple):
    """One that has events left to return."""

    block: Block
    live: bool
    message: Message


class EventReader:
    """Reads from the oldest event kept, or from where it is told to `resume`, until a replay's end marker."""

    def __init__(self, run: Run, reader: str, details: Set[Detail] = DETAILS, may_hang: bool = False) -> None:
        """A reader that `may_hang` does not hold up the others on the embedded broker when it does."""
        self._run, self.details = run, details
        receiver = Receiver(run.cluster, run.events, run.group(reader))
        self._receiver = ReadAhead(receiver) if may_hang and run.cluster.kind.drops_unread else receiver
        self.stream, self.next_seq, self.ended = "", 0, False
        self.counts = Counter(rejected=0, repeated=0)
        self._foreign: set[str] = set()
        self._unread: deque[Message] = deque()
        self._open: _OpenBlock | None = None
        self._resumed_at: int | None = None

    @property
    def position(self) -> ReaderPosition:
        """Just after all that `read` has returned."""
        held = [*([self._open.message] if self._open else []), *self._unread]
        offsets = self._receiver.offsets | {m.partition() or 0: m.offset() or 0 for m in reversed(held)}
        return ReaderPosition(self.stream, self.next_seq, list(offsets.items()), self.ended)

    def begin(self) -> ReaderPosition | None:
        """Wait for the oldest event, which `read` will return, and say where it is. None if stopped first."""
        start = self.position
        wait = Wait(self._run.cluster, f"read the first event of {self._run.events}", quiet_seconds=2)
        while not self.stream:
            if self._run.cluster.stop.is_set():
                return None
            wait.go_on()
            try:
                for message in self._receiver.receive(1):
                    self._unread.append(message)
                    if not message.partition() and isinstance(record := decode(message.value()), Numbered):
                        self.stream, self.next_seq = record.stream, record.seq
            except Lost:  # what was the oldest has just been deleted
                self._receiver.seek({0: self._receiver.span()[0]})
                self._unread.clear()
                start = self.position
        return ReaderPosition(self.stream, self.next_seq, start.offsets)

    def resume(self, position: ReaderPosition, counts: Mapping[str, int]) -> None:
        self.stream, self.next_seq, self.ended = position.stream, position.next_seq, position.ended
        self.counts, self._unread, self._open = Counter(counts), deque(), None
        self._resumed_at = dict(position.offsets).get(0)
        self._receiver.seek(dict(position.offsets))

    def read(self, limit: int = 10_000, timeout: float = 0.2) -> list[Arrival | Notice]:
        """Whatever has arrived, in order, up to `limit` events. It waits only while there is nothing."""
        if not (self._open or self._unread or self.ended):
            messages = self._receiver.receive(min(limit, MOST_RECORDS), timeout)
            if records := self._plain(messages):
                self.next_seq += len(records)
                return [self._arrival(records, messages)]
            self._unread += messages
        parts: list[Arrival | Notice] = []
        for kind, run in groupby(self._sift(limit), type):
            alike: list[Any] = list(run)
            if kind is _Single:
                parts.append(self._arrival([one.record for one in alike], [one.message for one in alike]))
            elif kind is Arrival:  # a slow stream's blocks are too short to be worth a call to the model each
                sent = np.concatenate([one.sent for one in alike])
                parts.append(Arrival(join([one.block for one in alike]), sent, alike[-1].live))
            else:
                parts += alike
        return parts

    def close(self) -> None:
        self._receiver.close()

    def _plain(self, messages: list[Message]) -> list[EventRecord] | None:
        """The usual batch, checked in bulk: nothing but the next events."""
        values: Iterator[Any] = map(Message.value, messages)
        try:
            records = list(map(decode_event, values))
        except (*MALFORMED, TypeError):
            return None
        expected = list(range(self.next_seq, self.next_seq + len(records)))
        in_order = list(map(attrgetter("seq"), records)) == expected
        own = set(map(attrgetter("stream"), records)) == {self.stream}
        return records if in_order and own and not any(map(Message.partition, messages)) else None

    def _sift(self, limit: int) -> Iterator[_Single | Arrival | Notice]:
        room = limit
        while self._open or self._unread:
            if self._open:
                block, live, message = self._open
                done = self.next_seq - block.first
                if room < min(len(block) - done, limit):
                    return  # cutting costs, so the next call may as well have it whole
                piece = (
                    block
                    if not done and room >= len(block)
                    else block.slice(done, min(done + room, len(block)))
                )
                self._open = self._open if done + room < len(block) else None
                self.next_seq, room = self.next_seq + len(piece), room - len(piece)
                yield Arrival(piece, np.full(len(piece), message.timestamp()[1] / 1000), live)
            elif not room:
                return
            elif record := self._admit(message := self._unread.popleft()):
                if isinstance(record, EventRecord):
                    self.next_seq, room = self.next_seq + 1, room - 1
                    yield _Single(record, message)
                elif isinstance(record, EventBlock):
                    self._open = _OpenBlock(record.unpacked(self.details), record.live, message)
                elif isinstance(record, NoticeRecord):
                    yield as_notice(record)
                elif record.kind == "end":
                    self.ended = True
                    self._unread.clear()

    def _admit(self, message: Message) -> Numbered | NoticeRecord | None:
        record = "it is not in partition 0" if message.partition() else decode(message.value())
        if isinstance(record, str):
            self._count("rejected", message, record)
            return None
        if not self.stream and not isinstance(record, NoticeRecord):
            self.stream, self.next_seq = record.stream, record.seq
        if self.stream and record.stream and record.stream != self.stream:
            self._check_topic(record.stream)
            self._count("rejected", message, "it is of another stream")
            return None
        if isinstance(record, NoticeRecord):
            return record
        if record.seq < self.next_seq:
            length = len(record) if isinstance(record, EventBlock) else 1
            has_news = record.seq + length > self.next_seq
            if not (has_news and message.offset() == self._resumed_at):
                known = min(length, self.next_seq - record.seq)
                self._count("repeated", message, f"event {record.seq:,} was read before", known)
            return record if has_news else None
        if record.seq > self.next_seq:
            raise Lost(
                f"Events {self.next_seq:,} to {record.seq - 1:,} are missing from {self._run.events} before "
                f"offset {message.offset()}. No model may skip events: replay into a new --run."
            )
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

    def _count(self, what: str, message: Message, reason: str, more: int = 1) -> None:
        self.counts[what] += more
        count = self.counts[what]
        if count <= 5 or count.bit_length() > (count - more).bit_length():
            place = f"{self._run.events}, partition {message.partition()}, offset {message.offset()}"
            log.warning("Left out the record at %s: %.200s (%d %s so far).", place, reason, count, what)

    def _arrival(self, records: list[EventRecord], messages: list[Message]) -> Arrival:
        sent = np.array([stamp for _, stamp in map(Message.timestamp, messages)], np.float64) / 1000
        return Arrival(as_block(records, self.details), sent, records[-1].live)
