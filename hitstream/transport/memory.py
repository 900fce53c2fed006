"""What a run must know after retention has emptied its events topic. A compacted topic keeps it.

| Key | Value |
|---|---|
| `history` | how the replayed log was read |
| `replayed`, `position` | how far the replay, and then the relay, has come; in one transaction with the events |
| `notices:…` | notices about items. Each key is used once, so compaction keeps every one |

A cluster may not let that topic be made. Then a run without a relay works, and remembers nothing.
"""

import logging
import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, Final, Literal

import msgspec
from confluent_kafka import Message
from msgspec import Struct

from hitstream.errors import HitstreamError
from hitstream.events import MAX_RECORD_BYTES, Notice
from hitstream.transport.cluster import Stopped
from hitstream.transport.receiver import Receiver, one_off_reader
from hitstream.transport.records import MALFORMED, NoticeRecord, as_notice, encode, notice_record
from hitstream.transport.sender import Sender
from hitstream.transport.topics import Run, ensure_topic, is_visible

HISTORY: Final = b"history"
REPLAYED: Final = b"replayed"
POSITION: Final = b"position"
NOTICES: Final = b"notices:"
say = logging.getLogger(__name__)


class History(Struct, kw_only=True):
    v: Literal[1] = 1
    stream: str
    reading: dict[str, Any]
    """The log's own, with its `options`, its `columns` and those that were `left_out`."""


class Written(Struct, kw_only=True):
    """How far a stream has come. A relay's position can be read as one."""

    v: Literal[1]
    stream: str
    next_seq: int
    state: Literal["replaying", "open", "ended"] = "open"
    time: float | None = None
    """Of its last event."""


class Notices(Struct, kw_only=True):
    v: Literal[1] = 1
    stream: str | None
    seq: int
    """At least so many events came before them."""
    notices: list[NoticeRecord]


def can_remember(run: Run, lost: str | None = None) -> bool:
    """Make the topic if need be. If the cluster refuses, warn of what is `lost`."""
    try:
        ensure_topic(run.cluster, run.positions, "compact")
    except Stopped:
        raise
    except HitstreamError as error:
        if lost:
            say.warning(f"{error} Without that topic, {lost}.")
        return False
    return True


def remember(run: Run, records: dict[bytes, bytes]) -> None:
    """Outside any transaction. Call `can_remember` first."""
    with closing(Sender(run.cluster, run.positions)) as sender:
        for key, value in records.items():
            sender.send([value], key)
        sender.flush()


def entries(run: Run) -> Iterator[tuple[bytes, bytes]]:
    """Keys and values, oldest first. A relay adds many a second, so stop as soon as you can."""
    if is_visible(run.cluster, run.positions):
        with closing(one_off_reader(run, run.positions)) as receiver:
            for messages in receiver.read_to({0: receiver.span()[1]}):
                yield from ((m.key() or b"", m.value() or b"") for m in messages if m.partition() == 0)


def latest[T](run: Run, keys: Sequence[bytes], shape: type[T]) -> T | None:
    if is_visible(run.cluster, run.positions):
        with closing(one_off_reader(run, run.positions)) as receiver:
            for message in newest_first(receiver):
                if message.key() in keys and (found := _decoded(message.value(), shape)):
                    return found
    return None


def read_history(run: Run, stream: str) -> History | None:
    for key, value in entries(run):
        if key == HISTORY and (history := _decoded(value, History)) and history.stream == stream:
            return history
        if key == POSITION and (written := _decoded(value, Written)) and written.stream == stream:
            break  # a relay comes after history
    return None


def notices_to_remember(notices: Sequence[Notice], stream: str | None, seq: int) -> dict[bytes, bytes]:
    """Never an erasure: a model that starts later has not met that user, and the id must not be kept."""
    kept = [notice for notice in notices if notice.kind != "erase"]
    if not kept:
        return {}
    value = encode(Notices(stream=stream, seq=seq, notices=list(map(notice_record, kept))))
    if len(value) <= MAX_RECORD_BYTES or len(kept) == 1:
        return {NOTICES + secrets.token_hex(8).encode(): value}
    half = len(kept) // 2
    return notices_to_remember(kept[:half], stream, seq) | notices_to_remember(kept[half:], stream, seq)


def earlier_notices(run: Run, stream: str, seq: int) -> list[Notice]:
    """For a model that starts at event `seq`: what the others were told about items before that, in order."""
    batches = (_decoded(value, Notices) for key, value in entries(run) if key.startswith(NOTICES))
    own = [batch for batch in batches if batch and batch.stream in (None, stream) and batch.seq <= seq]
    return [as_notice(record) for batch in own for record in batch.notices]


def newest_first(receiver: Receiver, before: int | None = None) -> Iterator[Message]:
    """The records in partition 0, backwards from its end or from an offset."""
    oldest, end = receiver.span()
    end, reach = end if before is None else min(end, before), 64
    while end > oldest:
        start = max(oldest, end - reach)
        receiver.seek({0: start})
        messages = [message for batch in receiver.read_to({0: end}) for message in batch]
        yield from (m for m in reversed(messages) if m.partition() == 0 and (m.offset() or 0) < end)
        end, reach = start, min(reach * 8, 100_000)


def _decoded[T](value: bytes | None, shape: type[T]) -> T | None:
    with suppress(*MALFORMED):
        return msgspec.json.decode(value or b"", type=shape)
    return None
