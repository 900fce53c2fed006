"""A block of one consumer's results as one record. docs/metrics.md describes it."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Final, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from hitstream.events import MISS, UNSCORED
from hitstream.transport.blocks.events import MOST_BYTES
from hitstream.transport.records import Seq, Shard, Time

LATENCY: Final = np.dtype("<u8")
OUTCOMES: Final = [
    *(b'"scored":true,"rank":%d,"hit":%b' % (r, b"false" if r == MISS else b"true") for r in range(UNSCORED)),
    b'"scored":false,"rank":null,"hit":false',
]


class ResultBlock(Struct, kw_only=True, omit_defaults=True, gc=False):
    v: Literal[1]
    kind: Literal["results"]
    stream: str
    model: str
    setup: str
    shard: int
    seq: Seq
    """Of the first result. Each further one is `step` on."""
    step: Shard
    rank: Annotated[bytes, Meta(min_length=1)]
    group: bytes
    micros: Time
    learn_micros: Time
    at: Time
    latency_micros: bytes
    top: Sequence[Sequence[str] | None] | None = None

    def __post_init__(self) -> None:
        tops = len(self.rank if self.top is None else self.top)
        if not len(self.rank) == len(self.group) == len(self.latency_micros) / LATENCY.itemsize == tops:
            raise ValueError("its columns differ in length")

    def packed(self, most_bytes: int) -> Iterator[bytes]:
        """One record, or as many as keep each within `most_bytes`."""
        value, count = _encode(self), len(self.rank)
        if len(value) <= min(most_bytes, MOST_BYTES) or count == 1:
            yield value
        else:
            yield from self._cut(0, count // 2).packed(most_bytes)
            yield from self._cut(count // 2, count).packed(most_bytes)

    def singles(self) -> list[bytes]:
        """A JSON record for each result."""
        author = {name: getattr(self, name) for name in ("v", "stream", "model", "setup", "shard")}
        head = msgspec.json.encode(author)[:-1].replace(b"%", b"%%")
        shared = b'"micros":%.6g,"learn_micros":%.6g,"at":%.3f' % (self.micros, self.learn_micros, self.at)
        template = head + b',"seq":%d,"group":%d,%b,' + shared + b',"latency_micros":%d}'
        numbers = range(self.seq, self.seq + self.step * len(self.rank), self.step)
        latencies = np.frombuffer(self.latency_micros, LATENCY).tolist()
        rows = zip(numbers, self.group, map(OUTCOMES.__getitem__, self.rank), latencies, strict=True)
        records = list(map(template.__mod__, rows))
        if self.top is None:
            return records
        lists = map(msgspec.json.encode, self.top)
        return [b'%b,"top":%b}' % (record[:-1], items) for record, items in zip(records, lists, strict=True)]

    def _cut(self, start: int, end: int) -> ResultBlock:
        return replace(
            self,
            seq=self.seq + start * self.step,
            rank=self.rank[start:end],
            group=self.group[start:end],
            latency_micros=self.latency_micros[start * LATENCY.itemsize : end * LATENCY.itemsize],
            top=self.top and self.top[start:end],
        )


_encode: Final = msgspec.msgpack.Encoder().encode
decode_results: Final = msgspec.msgpack.Decoder(ResultBlock).decode
