"""A look at either end of a run's events topic: which stream it holds, and how far that has come."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Literal

from hitstream.transport import memory
from hitstream.transport.blocks.events import EventBlock, decode
from hitstream.transport.identity import Lost
from hitstream.transport.receiver import Receiver
from hitstream.transport.records import EventRecord, Marker
from hitstream.transport.topics import Run

Numbered = EventRecord | EventBlock | Marker


@dataclass(frozen=True)
class Tail:
    stream: str
    next_seq: int
    state: Literal["replaying", "open", "ended"]
    """`replaying` until a replay's marker; `open` while live events may follow."""
    time: float | None
    """Of the last event, if one is still kept."""
    live: bool = False
    """Whether that event was relayed."""
    kept: bool = True
    """False once retention has deleted every event. The rest then comes from the run's memory."""

    def is_of(self, log: str) -> bool:
        """Whether the stream began with the log of this fingerprint. Its random id ends in those digits."""
        return self.stream[8:] == log[:8]


def read_head(run: Run) -> Numbered | None:
    """The oldest numbered record. Its stream is the topic's stream, and records of any other are foreign."""
    return _look(run, _head)


def read_tail(run: Run) -> Tail | None:
    """None if the topic has never held a stream. One that was created again starts at offset 0, and has not."""
    with closing(short_reader(run, run.events)) as receiver:
        tail = _look_with(receiver, _tail)
        if (tail and tail.time is not None) or not receiver.span()[0]:
            return tail
    written = memory.latest(run, [memory.REPLAYED, memory.POSITION], memory.Written)
    if written is None or not written.next_seq or (tail and tail.stream != written.stream):
        return tail
    if tail:  # only a marker is left
        return replace(tail, time=written.time, kept=False)
    return Tail(written.stream, written.next_seq, written.state, written.time, kept=False)


def short_reader(run: Run, topic: str) -> Receiver:
    """A reader that leaves no trace of its progress, and fetches little ahead."""
    little = {"max.partition.fetch.bytes": "65536", "queued.min.messages": "1000", "fetch.wait.max.ms": "5"}
    little["queued.max.messages.kbytes"] = "2048"
    return Receiver(run.cluster, topic, run.group("glance"), follows=False, settings=little)


class TailWatcher:
    """`read_tail` again and again, on one connection. While the topic is idle, a look is one small request."""

    def __init__(self, run: Run) -> None:
        self._receiver = short_reader(run, run.events)
        self._receiver.rest()
        self._end: int | None = None
        self._tail: Tail | None = None

    def tail(self) -> Tail | None:
        """The last one seen, if retention has emptied the topic since."""
        self._receiver.check_topic()
        if (end := self._receiver.span()[1]) != self._end:
            self._tail, self._end = _look_with(self._receiver, _tail) or self._tail, end
            self._receiver.rest()
        return self._tail

    def close(self) -> None:
        self._receiver.close()


def _look[T](run: Run, look: Callable[[Receiver, int, int], T]) -> T:
    with closing(short_reader(run, run.events)) as receiver:
        return _look_with(receiver, look)


def _look_with[T](receiver: Receiver, look: Callable[[Receiver, int, int], T]) -> T:
    while True:
        span = receiver.span()
        try:
            return look(receiver, *span)
        except Lost:
            if receiver.span() == span:  # otherwise the oldest records were deleted as we looked
                raise


def _head(receiver: Receiver, oldest: int, end: int) -> Numbered | None:
    return next(_numbered(receiver, oldest, end), None)


def _tail(receiver: Receiver, oldest: int, end: int) -> Tail | None:
    head = _head(receiver, oldest, end)
    if head is None:
        return None
    reach = 16
    while True:
        start = max(oldest, end - reach)
        own = [record for record in _numbered(receiver, start, end) if record.stream == head.stream]
        events = [record for record in own if not isinstance(record, Marker)]
        if events or start == oldest:
            break
        reach *= 16
    last, time = own[-1], _last_time(events[-1]) if events else None
    if isinstance(last, Marker):
        return Tail(last.stream, last.seq, "ended" if last.kind == "end" else "open", time)
    next_seq = last.seq + (len(last) if isinstance(last, EventBlock) else 1)
    return Tail(last.stream, next_seq, "open" if last.live else "replaying", time, last.live)


def _last_time(record: EventRecord | EventBlock) -> float:
    return float(record.unpacked().time[-1]) if isinstance(record, EventBlock) else record.time


def _numbered(receiver: Receiver, start: int, end: int) -> Iterator[Numbered]:
    receiver.seek({0: start})
    for messages in receiver.read_to({0: end}, 1000):
        for message in messages:
            record = decode(message.value())
            if message.partition() == 0 and isinstance(record, Numbered):
                yield record
