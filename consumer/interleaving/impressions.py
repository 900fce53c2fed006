"""The impressions topic: a record for each interleaved list that was shown. docs/records.md describes it."""

import logging
import threading
from collections.abc import Callable
from typing import Annotated, Final, Literal

import msgspec
from confluent_kafka import KafkaError, KafkaException, Message, Producer
from msgspec import Meta, Struct

from hitstream.errors import HitstreamError
from hitstream.events import MAX_CELL_VALUES, MAX_RECORD_BYTES
from hitstream.transport.cluster import Stopped
from hitstream.transport.records import MALFORMED, Id, Seq, Value, encode
from hitstream.transport.topics import Run, ensure_topic

SERVED: Final = "served"
DELIVERY_SECONDS: Final = 5
"""By then an impression is in the topic, or is given up."""
PROBE_SECONDS: Final = 1
PROBE: Final = b'{"v":1,"kind":"probe"}'
"""Tries whether the topic can be written. Readers pass over it."""
LONGEST_WINDOW: Final = 7 * 86400
log = logging.getLogger(__name__)


class Impression(Struct, kw_only=True, gc=False):
    v: Literal[1]
    id: Id
    time: float
    seq: Seq
    """The server had read so many events."""
    window: Annotated[float, Meta(gt=0, le=LONGEST_WINDOW)]
    user: Id
    a: Id
    """The challenger."""
    b: Id
    """`SERVED`, or the second model."""
    items: Annotated[list[Value], Meta(max_length=MAX_CELL_VALUES)]
    teams: Annotated[str, Meta(pattern="^[ABab=]*$")]
    """See `Draft`."""


_decode: Final = msgspec.json.Decoder(Impression).decode


def decode_impression(value: bytes | None) -> Impression | None:
    try:
        impression = _decode(value or b"")
    except MALFORMED:
        return None
    return impression if len(impression.items) == len(impression.teams) else None


class ImpressionWriter:
    """`send` never waits. From a failed delivery until a probe gets through, the writer is not sound."""

    def __init__(self, run: Run, count_lost: Callable[[], None]) -> None:
        self._run, self._count_lost = run, count_lost
        self.is_sound = self._has_warned = False
        self._producer: Producer | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def send(self, impression: Impression) -> bool:
        """False if the client would not take it."""
        return len(value := encode(impression)) <= MAX_RECORD_BYTES and self._produce(value, self._note_lost)

    def close(self) -> None:
        self._closed.set()
        self._thread.join(DELIVERY_SECONDS + PROBE_SECONDS)

    def _work(self) -> None:
        while not self._closed.is_set():
            try:
                self._deliver()
            except Stopped:
                return
            except (
                HitstreamError,
                KafkaException,
                SystemError,
            ) as error:  # the last two: a client's fatal error
                self._fail(str(error))
                self._closed.wait(DELIVERY_SECONDS)

    def _deliver(self) -> None:
        ensure_topic(self._run.cluster, self._run.impressions)
        self._producer = producer = self._run.cluster.producer(
            {"message.timeout.ms": 1000 * DELIVERY_SECONDS, "delivery.report.only.error": True},
            {"linger.ms": 5},
        )
        while not self._closed.is_set():
            if self.is_sound:
                producer.poll(0.05)
            elif self._probe(producer):
                if self._has_warned:
                    log.warning("Impressions can be written again, so interleaving goes on.")
                self.is_sound, self._has_warned = True, False
            else:
                self._closed.wait(PROBE_SECONDS)
        producer.flush(DELIVERY_SECONDS)

    def _probe(self, producer: Producer) -> bool:
        errors: list[KafkaError] = []
        sent = self._produce(PROBE, lambda error, _: errors.append(error))
        producer.flush()
        for error in errors:
            self._fail(error.str())
        return sent and not errors

    def _produce(self, value: bytes, on_failure: Callable[[KafkaError, Message], None]) -> bool:
        assert self._producer is not None
        try:
            self._producer.produce(self._run.impressions, value, partition=0, on_delivery=on_failure)  # type: ignore[arg-type]
        except (BufferError, KafkaException) as error:
            self._fail(str(error))
            return False
        return True

    def _note_lost(self, error: KafkaError, _: Message) -> None:
        self._count_lost()
        self._fail(error.str())

    def _fail(self, cause: str) -> None:
        if not self._has_warned:
            log.warning(
                f"Cannot write to {self._run.impressions}, so visitors get production's list: {cause}"
            )
        self.is_sound, self._has_warned = False, True
