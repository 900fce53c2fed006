"""The one writer of a run's events topic."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from math import inf
from typing import Any, Final, Literal, Self

from confluent_kafka import KafkaError, KafkaException

from hitstream.errors import HitstreamError
from hitstream.events import DETAILS, Block, Notice
from hitstream.transport import memory
from hitstream.transport.blocks.events import pack
from hitstream.transport.ends import read_tail
from hitstream.transport.records import (
    EventRecord,
    Marker,
    as_block,
    encode,
    encode_block,
    encode_events,
    encode_notice,
)
from hitstream.transport.sender import Sender
from hitstream.transport.topics import Run

TRANSACTION_SECONDS: Final = 60
FENCE_SECONDS: Final = 10
FENCED: Final = {KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH}
PURGED: Final = {KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT}
EXPIRED: Final = {KafkaError._MSG_TIMED_OUT, KafkaError._TIMED_OUT, KafkaError.INVALID_PRODUCER_ID_MAPPING}


class Aborted(HitstreamError):
    """Kafka gave up on a transaction, as in a long outage. Open a new writer, and go on from its tail."""


class EventWriter:
    """Numbers events and appends them. Readers see nothing before `commit`.

    Opening one fences the run's earlier writer, so that no batch of a killed one can land after the tail was
    read. The embedded broker has no transactions: there, records show at once and nobody is fenced.

    `log` is the fingerprint of the log being replayed, or None for live events.
    """

    def __init__(self, run: Run, log: str | None = None) -> None:
        self._run, self._live = run, log is None
        self._fenced = run.cluster.kind.has_transactions
        self._began: float | None = None
        timeout = TRANSACTION_SECONDS * 1000
        settings = {
            "transactional.id": run.transactional_id,
            "transaction.timeout.ms": timeout,
            "message.timeout.ms": timeout,
            "retry.backoff.ms": 2,  # a transaction that follows another closely must often ask twice
        }
        self._sender = Sender(run.cluster, run.events, settings=settings if self._fenced else {})
        self._producer = self._sender.producer
        self._direct: Sender | None = None
        self._committed_at = -inf
        if self._fenced:
            self._persist("take over", lambda: self._producer.init_transactions(1))
        self.tail = read_tail(run)
        """What the topic held when this writer took over."""
        self.stream = self.tail.stream if self.tail else secrets.token_hex(4) + (log or "")[:8]
        self.next_seq = self.tail.next_seq if self.tail else 0
        self._written = memory.Written(
            v=1, stream=self.stream, next_seq=0, state="replaying", time=self.tail.time if self.tail else None
        )
        self._notices: list[Notice] = []
        lost = "a run cannot go on once retention has emptied its events topic"
        self.remembers = self._live or memory.can_remember(run, lost)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Abort what was not committed, so that readers need not wait for its timeout."""
        if self._began is not None:
            with suppress(KafkaException, SystemError):
                self._producer.abort_transaction(2)
        self._sender.close()
        if self._direct:
            self._direct.close()

    def write(self, part: Block | Notice) -> None:
        """A block's events get the next numbers, whatever its `first`."""
        if isinstance(part, Notice):
            self.write_notices([part])
        else:
            self._remember_notices()
            self._send(self._encoded(part))
            self.next_seq += len(part)
            if len(part):
                self._written.time = float(part.time[-1])

    def write_live(self, events: Sequence[EventRecord]) -> None:
        """As `write`, for events that are records already. They may be numbered in place."""
        if self._run.blocks:
            self._send(self._encoded(as_block(events, DETAILS)))
            self.next_seq += len(events)
            return
        stream = self.stream
        for seq, event in enumerate(events, self.next_seq):
            event.stream, event.seq, event.live = stream, seq, True
        self._send(encode_events(events, self.next_seq))
        self.next_seq += len(events)

    def write_notices(self, notices: Sequence[Notice]) -> None:
        self._send([encode_notice(notice, self.stream) for notice in notices])
        self._notices += notices

    def publish_repeatable(self, block: Block) -> None:
        """Write and commit without the milliseconds that a transaction takes, and so without its fence.

        Only for a stream in which any writer gives a number to the same event: a late batch is then a repeat,
        which readers drop. The first block and one every few seconds still go through the fence.
        """
        if not self._fenced or time.monotonic() - self._committed_at > FENCE_SECONDS:
            self.write(block)
            self.commit()
            return
        self._run.await_turn()
        self._direct = self._direct or Sender(self._run.cluster, self._run.events)
        self._direct.send(self._encoded(block))
        self._direct.flush()
        self.next_seq += len(block)
        self._written.time = float(block.time[-1])

    def mark(self, kind: Literal["end", "open"]) -> None:
        self._send([encode(Marker(1, self.stream, kind, self.next_seq))])
        self._written.state = "open" if kind == "open" else "ended"

    def remember(self, key: bytes, value: bytes) -> None:
        """Write to the run's memory in the same transaction."""
        if self.remembers:
            self.write_aside(self._run.positions, value, key=key, partition=0)

    def write_aside(self, topic: str, value: bytes | None, **fields: Any) -> None:
        """Write to another topic in the same transaction. `fields` are those of `Producer.produce`."""
        with self._transaction():
            if len(self._producer) > 10_000:
                self._sender.flush()
            self._persist(f"write to {topic} as", lambda: self._producer.produce(topic, value, **fields))

    def commit(self) -> None:
        """Publish what was written."""
        self._remember_notices()
        if self._fenced and not self._live:  # a relay's position says as much
            self._written.next_seq = self.next_seq
            self.remember(memory.REPLAYED, encode(self._written))
        with self._transaction():
            self._sender.flush()
            if self._fenced:
                self._persist("commit as", lambda: self._producer.commit_transaction(1))
                self._began, self._committed_at = None, time.monotonic()

    def _encoded(self, block: Block) -> list[bytes]:
        if self._run.blocks:
            return list(pack(block, self.stream, self.next_seq, self._live, self._sender.most_bytes))
        return encode_block(block, self.stream, self.next_seq, self._live)

    def _remember_notices(self) -> None:
        notices, self._notices = self._notices, []
        if self._fenced:  # the embedded broker would drop the rest of the memory to make room for them
            for key, value in memory.notices_to_remember(notices, self.stream, self.next_seq).items():
                self.remember(key, value)

    def _send(self, values: Sequence[bytes]) -> None:
        with self._transaction():
            self._sender.send(values)

    def _persist(self, doing: str, call: Callable[[], object]) -> None:
        def in_turn() -> None:
            self._run.await_turn()
            call()

        self._run.cluster.persist(f"{doing} the writer {self._run.transactional_id}", in_turn)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            if self._fenced and self._began is None:
                self._persist("begin as", self._producer.begin_transaction)
                self._began = time.monotonic()
            yield
        except HitstreamError as error:
            if not (self._fenced and isinstance(error.__cause__, KafkaException)):
                raise
            cause = self._true_cause(error.__cause__.args[0])
            # The broker also fences a writer whose transaction has run out of time.
            overdue = self._began is not None and time.monotonic() - self._began >= TRANSACTION_SECONDS
            if overdue or cause.code() in EXPIRED:
                raise Aborted(f"Kafka gave up on a write to {self._run.events}: {cause.str()}.") from error
            if cause.code() in FENCED or "fenced" in cause.str():
                raise HitstreamError(
                    f"Another replay or relay has taken over the run {self._run.name!r}, so this one stops."
                ) from error
            if cause is not error.__cause__.args[0]:
                raise self._run.cluster.failure(f"write to {self._run.events}", cause) from error
            raise

    def _true_cause(self, reported: KafkaError) -> KafkaError:
        """The records of a failed transaction only say that they were dropped. Its next call says why."""
        if reported.code() in PURGED:
            try:
                self._producer.begin_transaction()
            except KafkaException as error:
                reported = error.args[0]
        return reported
