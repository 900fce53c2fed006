"""A block of events as one record. docs/records.md describes it."""

from collections.abc import Iterator, Sequence, Set
from itertools import accumulate, chain
from math import ceil
from typing import Any, Final, Literal

import msgspec
import numpy as np
from msgspec import Struct

from hitstream.events import DETAILS, Block, Codes, Column, Detail
from hitstream.transport import records
from hitstream.transport.records import MALFORMED, EventRecord, Id, Record, Seq, Stream, Value, Values

PARTS: Final = ("user", "item", *sorted(DETAILS))
MOST_BYTES: Final = 256_000
LEAST_CODED: Final = 64
"""Events. In a shorter block, checking codes would cost a reader more than they save."""
TIME, CODE = np.dtype("<f8"), np.dtype("<i4")


class PackedColumn[T](Struct, omit_defaults=True, gc=False):
    values: list[T]
    codes: bytes | None = None

    def check(self, events: int) -> None:
        """Models number ids in the order of `values`, so any other order would change their ranks."""
        if self.codes is None:
            sound = len(self.values) == events
        else:
            highest = np.maximum.accumulate(np.frombuffer(self.codes, "<u4"))
            sound = len(highest) == events and highest[0] == 0 and highest[-1] == len(self.values) - 1
            sound = sound and np.count_nonzero(highest[1:] != highest[:-1]) == highest[-1]
        if not sound:
            raise ValueError("a column lacks a value for each event, or its values are out of order")

    def unpacked(self) -> Column[T]:
        codes = None if self.codes is None else np.frombuffer(self.codes, CODE).astype(np.int32)
        return Column(self.values, codes)


class EventBlock(Struct, omit_defaults=True, gc=False):
    v: Literal[1]
    kind: Literal["events"]
    stream: Stream
    seq: Seq
    """Of its first event."""
    time: bytes
    user: PackedColumn[Id]
    item: PackedColumn[Id]
    context: PackedColumn[dict[str, Value] | None] | None = None
    user_attributes: PackedColumn[dict[str, Values] | None] | None = None
    item_attributes: PackedColumn[dict[str, Values] | None] | None = None
    type: PackedColumn[Value | None] | None = None
    served: PackedColumn[Values | None] | None = None
    live: bool = False

    def __len__(self) -> int:
        return len(self.time) // TIME.itemsize

    def check(self) -> None:
        if not (self.time and np.isfinite(np.frombuffer(self.time, TIME)).all()):
            raise ValueError("a block needs at least one event, and finite times")
        for name in PARTS:
            if column := getattr(self, name):
                column.check(len(self))

    def unpacked(self, details: Set[Detail] = DETAILS) -> Block:
        columns = {
            name: column.unpacked() for name in ("user", "item", *details) if (column := getattr(self, name))
        }
        return Block(self.seq, np.frombuffer(self.time, TIME).astype(np.float64), **columns)


_encode: Final = msgspec.msgpack.Encoder().encode
_decode: Final = msgspec.msgpack.Decoder(EventBlock).decode


def is_block(value: bytes | None) -> bool:
    """Whether it begins as a MessagePack map does, which JSON never can."""
    return bool(value and (0x80 <= value[0] <= 0x8F or value[0] in (0xDE, 0xDF)))


def decode(value: bytes | None) -> Record | EventBlock | str:
    """A record of the events topic in either form, or why it is none."""
    if not (value and is_block(value)):
        return records.decode(value)
    try:
        block = _decode(value)
        block.check()
    except (*MALFORMED, ValueError) as error:
        return str(error)
    return block


def events_in(record: Record | EventBlock | str) -> list[EventRecord]:
    if isinstance(record, EventBlock):
        return list(records.as_records(record.unpacked(), record.stream, record.seq, record.live))
    return [record] if isinstance(record, EventRecord) else []


def pack(block: Block, stream: str, first: int, live: bool, most_bytes: int) -> Iterator[bytes]:
    """One record, or as many as keep each within `most_bytes`."""
    if not len(block):
        return
    columns: dict[str, Any] = {name: _packed(getattr(block, name), len(block)) for name in PARTS}
    value = _encode(
        EventBlock(1, "events", stream, first, block.time.astype(TIME).tobytes(), **columns, live=live)
    )
    if len(value) <= min(most_bytes, MOST_BYTES):
        yield value
    elif len(block) == 1:
        yield from records.encode_block(block, stream, first, live)  # which knows the limit of one event
    else:
        step = ceil(len(block) / ceil(len(value) / min(most_bytes, MOST_BYTES)))
        for start in range(0, len(block), step):
            yield from pack(
                block.slice(start, min(start + step, len(block))), stream, first + start, live, most_bytes
            )


def join(blocks: Sequence[Block]) -> Block:
    """Of blocks that follow one another."""
    if len(blocks) == 1:
        return blocks[0]
    columns: dict[str, Any] = {
        name: _joined([getattr(block, name) or Column([None] * len(block)) for block in blocks])
        for name in PARTS
        if any(getattr(block, name) for block in blocks)
    }
    return Block(blocks[0].first, np.concatenate([block.time for block in blocks]), **columns)


def _joined[T](columns: Sequence[Column[T]]) -> Column[T]:
    values = list(chain.from_iterable(column.values for column in columns))
    if all(column.codes is None for column in columns):
        return Column(values)
    starts = accumulate((len(column.values) for column in columns), initial=0)
    codes = [
        column.spread(np.arange(start, start + len(column.values), dtype=np.int32))
        for column, start in zip(columns, starts, strict=False)
    ]
    return Column(values, np.concatenate(codes))


def _packed(column: Column[Any] | None, events: int) -> PackedColumn[Any] | None:
    if column is None or all(value is None for value in column.values):
        return None
    if events < LEAST_CODED:
        return PackedColumn(list(column))
    values, codes = _distinct(column.values) if column.codes is None else (list(column.values), column.codes)
    return PackedColumn(values, None if len(values) == events else codes.astype(CODE).tobytes())


def _distinct(values: Sequence[Any]) -> tuple[list[Any], Codes]:
    """Contexts and attributes cannot be hashed, but the events of a batch share the object of an equal one."""
    keys = values if isinstance(values[0], str) else list(map(id, values))
    distinct = dict(zip(keys, values, strict=True))
    numbers = dict(zip(distinct, range(len(distinct)), strict=True))
    return list(distinct.values()), np.fromiter(map(numbers.__getitem__, keys), np.int32, len(keys))
