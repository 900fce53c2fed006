"""The records of a results topic, as JSON. docs/metrics.md describes them.

A result is small, because there is one for each event and model. What all results of a consumer share is
in its status records, and each result points there by a fingerprint, `setup`.
"""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Annotated, Any, Final, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import force_setattr
from numpy.typing import NDArray

from hitstream.errors import HitstreamError
from hitstream.events import UNSCORED, Ranks
from hitstream.identity import Identity, Revision
from hitstream.protocol import MAX_CUTOFF, Protocol
from hitstream.scoreboard.preference import Preference
from hitstream.transport.blocks.events import is_block
from hitstream.transport.blocks.results import LATENCY, ResultBlock, decode_results
from hitstream.transport.records import MALFORMED, Id, Seq, Shard, Stream, Time

REPORT_SECONDS: Final = 5
"""Between two reports of the relay, or of a refit."""
LONGEST_REASON: Final = 500
Count = Annotated[int, Meta(ge=0, le=2**62)]
_TERMS: Final = {"stream": "stream", "model": "name", "start": "first event", "shards": "number of shards"}


class Setup(Struct, frozen=True, kw_only=True):
    """All that decides a model's ranks. The shards of one model have the same."""

    stream: Stream
    model: Id
    type: str
    """What the model is, under any name: `ipitf`, or `./mine.py:MyModel`."""
    settings: Mapping[str, Any]
    revision: Revision = None
    protocol: Any
    """A `Protocol`. If msgspec decoded it, a field that was not stored would get today's default."""
    start: Seq = 0
    """The first event that it learned."""
    shards: Shard = 1

    def __post_init__(self) -> None:
        if not isinstance(self.protocol, Protocol):
            fields = Protocol.stored(msgspec.convert(self.protocol, dict[str, Any])).as_dict()
            force_setattr(self, "protocol", msgspec.convert(fields, Protocol))
        if self.revision is None and ":" not in self.type:
            force_setattr(self, "revision", 1)  # 0.1.0 named none, and had the first of each built-in model

    @property
    def identity(self) -> Identity:
        return Identity(self.type, self.settings, self.revision, self.protocol)

    def conflict(self, stored: Setup) -> str | None:
        """Why this consumer cannot go on where `stored` left off, as a phrase; None if it can."""
        for term, said in _TERMS.items():
            if getattr(stored, term) != getattr(self, term):
                return f"the {said} is {getattr(stored, term)!r}, not {getattr(self, term)!r}"
        return self.identity.conflict(stored.identity)


class Complaint(Struct, frozen=True, kw_only=True):
    """What a consumer finds wrong with its stream. The text follows the model's name."""

    kind: str
    text: str
    advice: str


class Status(Setup, frozen=True, kw_only=True):
    """Who a consumer is and how far it has come. The last one of a replay is its end marker."""

    v: Literal[1]
    kind: Literal["status", "end"]
    setup: str
    shard: Shard
    seq: Seq
    """It has published the results of all its events before this one."""
    at: Time
    spec: str
    users: Count
    items: Count
    counts: dict[str, Count]
    waiting: Count | None = None
    """Events that the model has not learned yet."""
    incumbent: bool | None = None
    complaints: list[Complaint] = []

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.incumbent is None:
            force_setattr(self, "incumbent", self.type == "logged")  # 0.1.0 did not say, and knew no other
        if self.shard > self.shards or self.seq < self.start:
            raise ValueError("its shard or its seq is out of range")


class _Announcement(Struct, kw_only=True):
    v: Literal[1] = 1
    kind: str
    at: Time = msgspec.field(default_factory=lambda: round(time.time(), 3))

    @property
    def key(self) -> bytes:
        return self.kind.encode()

    def encode(self) -> bytes:
        return msgspec.json.encode(self)


class RelayReport(_Announcement, kw_only=True):
    """The relay's sign of life. Its counts may begin again when it does."""

    kind: Literal["relay"] = "relay"
    stream: Stream | None = None
    records: Count = 0
    """Read from the source."""
    events: Count = 0
    dead_letters: Count = 0
    skipped: dict[str, Count] = {}
    """Records that were left out on purpose, by reason."""
    lag: Count | None = None
    """Records of the source that are not read yet."""
    last_dead_letter: str | None = None
    waiting_for: str | None = None
    """A service without which it cannot go on, and why that is away."""
    stopped: bool = False

    def __post_init__(self) -> None:
        self.last_dead_letter = self.last_dead_letter and self.last_dead_letter[:LONGEST_REASON]


class Retirement(_Announcement, kw_only=True):
    """Takes a model out of the verdicts and the alerts for good."""

    kind: Literal["retire"] = "retire"
    stream: Stream
    model: Id


class _OfConsumer(_Announcement, kw_only=True):
    stream: Stream
    model: Id
    setup: str
    shard: Shard


class SampledLists(_OfConsumer, kw_only=True):
    """Some lists for the sample that reports show, by event number."""

    kind: Literal["lists"] = "lists"
    lists: dict[Seq, Annotated[list[str], Meta(max_length=MAX_CUTOFF)] | None]


class Refit(_OfConsumer, kw_only=True):
    """The sign of life of a consumer whose model is being fitted."""

    kind: Literal["refit"] = "refit"


class JudgeReport(_Announcement, kw_only=True):
    """The outcomes of all interleaved lists so far, so a report that comes twice counts nothing twice."""

    kind: Literal["judge"] = "judge"
    stream: Stream
    preferences: list[Preference]
    rejected: Count = 0
    """Records of the impressions topic that were left out."""


class _Kind(Struct):
    kind: str


class _Result(Struct, gc=False):
    v: Literal[1]
    stream: str
    model: str
    setup: str
    shard: int
    seq: Seq
    rank: Annotated[int, Meta(ge=0, le=MAX_CUTOFF)] | None
    micros: Time
    learn_micros: Time
    at: Time
    latency_micros: Time
    group: Annotated[int, Meta(ge=0, le=255)] = -1
    kind: None = None


class Author(NamedTuple):
    stream: str
    model: str
    setup: str
    shard: int


class ResultColumns(NamedTuple):
    """Results of one author as columns, in the order of the topic. Times are in seconds."""

    seq: NDArray[np.int64]
    ranks: Ranks
    groups: NDArray[np.int16]
    """Of the events' users; -1 where a record has none."""
    rank_seconds: NDArray[np.float64]
    learn_seconds: NDArray[np.float64]
    latency: NDArray[np.float64]
    at: float
    """When the last was made."""


@dataclass
class Batch:
    statuses: list[Status] = field(default_factory=list)
    results: dict[Author, ResultColumns] = field(default_factory=dict)
    reports: list[RelayReport] = field(default_factory=list)
    judgements: list[JudgeReport] = field(default_factory=list)
    retirements: list[Retirement] = field(default_factory=list)
    samples: list[SampledLists] = field(default_factory=list)
    refits: list[Refit] = field(default_factory=list)
    malformed: list[str] = field(default_factory=list)
    """For each record that is none of these, what is wrong with it."""


class ResultWriter:
    """Makes one consumer's records. Its first must be a status, or readers cannot place the results."""

    def __init__(
        self,
        setup: Setup,
        shard: int = 0,
        spec: str = "",
        incumbent: bool = False,
        block_bytes: int | None = None,
    ) -> None:
        """`shard` counts from 0 here, and from 1 in records, as on the command line.

        With `block_bytes`, results come in blocks of up to that size.
        """
        self.key = f"{setup.model}/{shard + 1}".encode()
        self._setup, self._shard, self._spec, self._incumbent = setup, shard, spec, incumbent
        fingerprint = hashlib.sha256(msgspec.json.encode(setup, order="sorted")).hexdigest()[:12]
        self._author: dict[str, Any] = {"v": 1} | Author(
            stream=setup.stream, model=setup.model, setup=fingerprint, shard=shard + 1
        )._asdict()
        self._block_bytes = block_bytes
        self._ranking = self._learning = 0.0

    def results(
        self,
        first: int,
        ranks: Ranks,
        groups: NDArray[np.uint8],
        rank_seconds: float,
        learn_seconds: float,
        produced: NDArray[np.float64],
        top: Sequence[Sequence[str] | None] | None = None,
    ) -> list[bytes]:
        """This shard's results of a block. `produced` is the Unix time at which each event was sent."""
        own = slice((self._shard - first) % self._setup.shards, None, self._setup.shards)
        self._ranking += rank_seconds
        self._learning += learn_seconds
        if not (numbers := range(first, first + len(ranks))[own]):
            return []
        now, each = time.time(), 1e6 / len(numbers)
        block = ResultBlock(
            **self._author,
            kind="results",
            seq=numbers.start,
            step=numbers.step,
            rank=ranks[own].tobytes(),
            group=groups[own].tobytes(),
            micros=(self._ranking + self._learning) * each,
            learn_micros=self._learning * each,
            at=now,
            latency_micros=(np.maximum(now - produced[own], 0) * 1e6).astype(LATENCY).tobytes(),
            top=None if top is None else top[own],
        )
        self._ranking = self._learning = 0.0
        return list(block.packed(self._block_bytes)) if self._block_bytes else block.singles()

    def lists(self, lists: Mapping[int, Any], most_bytes: int) -> list[bytes]:
        """In as many records as it takes. A list that fits no record is sent as none."""
        record = SampledLists(**self._author, lists=dict(lists)).encode()
        if len(record) <= most_bytes or not any(lists.values()):
            return [record] * bool(lists)
        entries = list(lists.items())
        parts = (entries[::2], entries[1::2]) if entries[1:] else ([(entries[0][0], None)],)
        return [record for part in parts for record in self.lists(dict(part), most_bytes)]

    def refit(self) -> bytes:
        return Refit(**self._author).encode()

    def status(
        self,
        seq: int,
        users: int,
        items: int,
        counts: Mapping[str, int],
        end: bool = False,
        waiting: int = 0,
        complaints: Sequence[Complaint] = (),
    ) -> bytes:
        """`seq` is the number of the next event."""
        progress = {"kind": "end" if end else "status", "seq": seq, "at": round(time.time(), 3)}
        state = {
            "spec": self._spec,
            "incumbent": self._incumbent,
            "users": users,
            "items": items,
            "counts": dict(counts),
            "waiting": waiting,
            "complaints": complaints,
        }
        return msgspec.json.encode(self._author | progress | msgspec.structs.asdict(self._setup) | state)


def read_results(values: Iterable[Any]) -> Batch:
    """Sort the values of Kafka records by kind and author."""
    batch = Batch()
    groups: defaultdict[tuple[str, str, str, int], list[Any]] = defaultdict(list)
    for value in values:
        try:
            result = decode_results(value) if is_block(value) else _decode_result(value)
        except (*MALFORMED, TypeError) as fault:
            try:
                match msgspec.json.decode(value, type=_Kind).kind:
                    case "relay":
                        batch.reports.append(msgspec.json.decode(value, type=RelayReport))
                    case "judge":
                        batch.judgements.append(msgspec.json.decode(value, type=JudgeReport))
                    case "retire":
                        batch.retirements.append(msgspec.json.decode(value, type=Retirement))
                    case "lists":
                        batch.samples.append(msgspec.json.decode(value, type=SampledLists))
                    case "refit":
                        batch.refits.append(msgspec.json.decode(value, type=Refit))
                    case _:
                        batch.statuses.append(_decode_status(value))
            except (*MALFORMED, TypeError, HitstreamError) as other:
                batch.malformed.append(str(other if b'"kind"' in (value or b"") else fault))
        else:
            groups[result.stream, result.model, result.setup, result.shard].append(result)
    batch.results = {Author(*author): _columns(group) for author, group in groups.items()}
    return batch


def _columns(group: list[Any]) -> ResultColumns:
    parts = [
        (_of_singles if form is _Result else _of_blocks)(list(run)) for form, run in groupby(group, type)
    ]
    if len(parts) == 1:
        return parts[0]
    arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in ResultColumns._fields[:-1])
    return ResultColumns._make([*arrays, parts[-1].at])


def _of_blocks(blocks: list[ResultBlock]) -> ResultColumns:
    counts = np.array([len(block.rank) for block in blocks])

    def joined(name: str, kind: Any) -> NDArray[Any]:
        return np.frombuffer(b"".join(map(attrgetter(name), blocks)), kind)

    def each(name: str) -> NDArray[Any]:
        return np.array(list(map(attrgetter(name), blocks)))

    both, learning, steps = each("micros") / 1e6, each("learn_micros") / 1e6, each("step")
    origins = each("seq") - steps * (counts.cumsum() - counts)
    return ResultColumns(
        seq=origins.repeat(counts) + steps.repeat(counts) * np.arange(counts.sum()),
        ranks=joined("rank", np.uint8),
        groups=joined("group", np.uint8).astype(np.int16),
        rank_seconds=np.maximum(both - learning, 0).repeat(counts),
        learn_seconds=learning.repeat(counts),
        latency=joined("latency_micros", LATENCY) / 1e6,
        at=blocks[-1].at,
    )


def _of_singles(group: list[_Result]) -> ResultColumns:
    def column(name: str, kind: type[Any] = np.float64) -> NDArray[Any]:
        return np.fromiter(map(attrgetter(name), group), kind, len(group))

    ranks = np.frombuffer(bytes([UNSCORED if r.rank is None else r.rank for r in group]), np.uint8)
    both, learning, latency = (column(name) / 1e6 for name in ("micros", "learn_micros", "latency_micros"))
    ranking = np.maximum(both - learning, 0)
    return ResultColumns(
        seq=column("seq", np.int64),
        ranks=ranks,
        groups=column("group", np.int16),
        rank_seconds=ranking,
        learn_seconds=learning,
        latency=latency,
        at=group[-1].at,
    )


_decode_result: Final = msgspec.json.Decoder(_Result).decode
_decode_status: Final = msgspec.json.Decoder(Status).decode
