"""Writing records to a topic: in order, confirmed, and never faster than the embedded broker can take."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message

from hitstream.transport.cluster import Cluster, Wait
from hitstream.transport.flow_control import Gate
from hitstream.transport.identity import GONE, SameTopic
from hitstream.transport.topics import ensure_topic, topic_settings


class Sender:
    """Appends to partition 0 of a topic, which it creates if need be. An outage is waited out."""

    def __init__(self, cluster: Cluster, topic: str, settings: Mapping[str, Any] = {}) -> None:
        ensure_topic(cluster, topic)
        self._cluster, self._topic = cluster, topic
        self._doing = f"write to {topic}"
        self._same_topic = SameTopic(cluster, topic)
        self._errors: list[KafkaError] = []
        errors = self._errors

        def note(error: KafkaError | None, _: Message) -> None:
            if error:
                errors.append(error)

        largest = int(topic_settings(cluster, topic).get("max.message.bytes", 2**31))
        self.most_bytes = min(1_000_000, largest * 3 // 4)
        """Of a batch, which compression can make larger."""
        self.producer = cluster.producer(
            {"message.timeout.ms": 0, "on_delivery": note, "delivery.report.only.error": True, **settings},
            {"batch.size": self.most_bytes},
        )
        self._gate = Gate(cluster, topic) if cluster.kind.drops_unread else None

    def send(self, values: Sequence[bytes], key: bytes | None = None) -> None:
        """Queue records. Only `flush` says that they have arrived."""
        for part in self._gate.admit(values, key or b"", self.flush) if self._gate else [values]:
            self._produce(part, key)

    def flush(self) -> None:
        """Return once the cluster has acknowledged all that was sent."""
        wait = Wait(self._cluster, self._doing)
        while self._serve(self.producer.flush, 0.5):
            wait.go_on()

    def check(self) -> None:
        """Raise if a record has been refused."""
        self._serve(self.producer.poll, 0)

    def close(self) -> None:
        """Let go, dropping whatever was not flushed."""
        self.producer.purge(blocking=False)
        if self._gate:
            self._gate.close()

    def _serve(self, call: Callable[[float], int], timeout: float) -> int:
        result = 0
        try:
            result = call(timeout)
        except (KafkaException, SystemError) as error:
            # A fatal error comes as a SystemError's cause when delivery reports are served with it.
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            if not isinstance(cause, KafkaException):
                raise
            self._errors.insert(0, cause.args[0])
        if any(error.code() in GONE for error in self._errors):
            raise self._same_topic.deleted()
        if self._errors:
            raise self._cluster.failure(self._doing, self._errors[0]) from KafkaException(self._errors[0])
        self._same_topic.check()
        return result

    def _produce(self, values: Sequence[bytes], key: bytes | None) -> None:
        produce, topic = self.producer.produce, self._topic
        for value in values:
            while True:
                try:
                    produce(topic, value, key, 0)
                    break
                except BufferError:
                    self.flush()
                except KafkaException as error:
                    self._errors.append(error.args[0])
                    self.check()
        self.check()
