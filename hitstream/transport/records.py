"""The records of the events topic, as JSON. docs/records.md describes them."""

from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import repeat
from operator import attrgetter
from typing import Annotated, Any, Final, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from hitstream.errors import HitstreamError
from hitstream.events import (
    MAX_CELL_VALUES,
    MAX_ID_BYTES,
    MAX_RECORD_BYTES,
    Announcement,
    Block,
    Column,
    Detail,
    Notice,
)

Value = Annotated[str, Meta(max_length=MAX_ID_BYTES)]
Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_BYTES)]
Values = Annotated[tuple[Value, ...], Meta(max_length=MAX_CELL_VALUES)]
Stream = Annotated[str, Meta(min_length=1, max_length=64)]
Seq = Annotated[int, Meta(ge=0, le=2**62)]
MAX_SHARDS: Final = 1024
Shard = Annotated[int, Meta(ge=1, le=MAX_SHARDS)]
Time = Annotated[float, Meta(ge=0, le=1e18)]
MALFORMED: Final = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class EventRecord(Struct, omit_defaults=True, gc=False):
    v: Literal[1]
    stream: Stream
    seq: Seq
    time: float
    user: Id
    item: Id
    context: dict[str, Value] | None = None
    user_attributes: dict[str, Values] | None = None
    item_attributes: dict[str, Values] | None = None
    type: Value | None = None
    served: Values | None = None
    live: bool = False
    """Relayed, not replayed: whatever history the stream began with is complete."""
    kind: None = None


class Marker(Struct):
    """A replay is complete after `seq` events. After `open`, live events may follow."""

    v: Literal[1]
    stream: Stream
    kind: Literal["end", "open"]
    seq: Seq


class NoticeRecord(Struct, omit_defaults=True):
    v: Literal[1]
    kind: Literal["unavailable", "available", "erase"]
    id: Id
    stream: Stream | None = None
    attributes: dict[str, Values] | None = None
    """Of an item that is announced."""


class _Kind(Struct):
    kind: str | None = None


Record = EventRecord | Marker | NoticeRecord
encode: Final = msgspec.json.Encoder().encode
decode_event: Final = msgspec.json.Decoder(EventRecord).decode


def decode(value: bytes | None) -> Record | str:
    """The record, or why it is none."""
    try:
        kind = msgspec.json.decode(value or b"", type=_Kind).kind
        shape: Any = EventRecord if kind is None else Marker if kind in ("end", "open") else NoticeRecord
        record: Record = msgspec.json.decode(value or b"", type=shape)
    except MALFORMED as error:
        return str(error)
    return record


def notice_record(notice: Notice, stream: str | None = None) -> NoticeRecord:
    record = NoticeRecord(v=1, kind=notice.kind, id=notice.id, stream=stream)
    if isinstance(notice, Announcement):
        record.attributes = {name: tuple(values) for name, values in notice.attributes.items()}
    return record


def as_notice(record: NoticeRecord) -> Notice:
    if record.kind == "available" and record.attributes is not None:
        return Announcement(record.kind, record.id, record.attributes)
    return Notice(record.kind, record.id)


def encode_notice(notice: Notice, stream: str | None = None) -> bytes:
    return encode(notice_record(notice, stream))


def as_records(block: Block, stream: str = "", first: int = 0, live: bool = False) -> Iterator[EventRecord]:
    """By position, in the order of `EventRecord`'s fields: keywords would take several times as long."""
    details = (block.context, block.user_attributes, block.item_attributes, block.type, block.served)
    columns: list[Iterable[Any]] = [
        *(repeat(1), repeat(stream), range(first, first + len(block))),
        *(block.time.tolist(), block.user, block.item),
        *(repeat(None) if column is None else column for column in details),
        repeat(live),
    ]
    return map(EventRecord, *columns, strict=False)


def encode_block(block: Block, stream: str, first: int, live: bool = False) -> list[bytes]:
    return encode_events(as_records(block, stream, first, live), first)


def encode_events(events: Iterable[EventRecord], first: int) -> list[bytes]:
    values = list(map(encode, events))
    if values and len(largest := max(values, key=len)) > MAX_RECORD_BYTES:
        raise HitstreamError(
            f"Event {first + values.index(largest):,} takes {len(largest):,} bytes as JSON, "
            f"and the limit is {MAX_RECORD_BYTES:,}. Leave out its largest column."
        )
    return values


def as_block(records: Sequence[EventRecord], details: Set[Detail]) -> Block:
    columns: dict[str, Any] = {
        name: Column(list(map(attrgetter(name), records))) for name in ("user", "item", *details)
    }
    times = np.fromiter(map(attrgetter("time"), records), np.float64, len(records))
    return Block(records[0].seq, times, **columns)
