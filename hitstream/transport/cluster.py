"""A Kafka cluster: how its clients are set up, and what their errors mean."""

import logging
import re
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Any, Final

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from hitstream.errors import HitstreamError, Unreachable
from hitstream.transport.brokers import BrokerKind, kind_of, with_iam

log = logging.getLogger(__name__)

CONNECT_SECONDS: Final = 8
"""For the first contact. Twice that while nothing has failed, since the link may only be slow."""
MOST_PATIENCE: Final = 8
REMIND_SECONDS: Final = 30
STOP_SECONDS: Final = 3
"""How long a command that was asked to stop still waits for the cluster."""

# The user's properties override these three, but not what a caller needs for a guarantee.
COMMON: Final = {"client.id": "hitstream", "log_level": 0, "reconnect.backoff.max.ms": 2000}
PRODUCING: Final = {"linger.ms": 1, "compression.type": "lz4", "retry.backoff.ms": 10}
CONSUMING: Final = {"fetch.wait.max.ms": 500, "fetch.queue.backoff.ms": 10, "queued.min.messages": 50_000}

SECRET = re.compile(r"password|secret|passphrase|\.pem$|jaas|oauthbearer\.config")
REFUSED: Final = {KafkaError._AUTHENTICATION, KafkaError.SASL_AUTHENTICATION_FAILED, KafkaError._SSL}
PASSING: Final = {
    KafkaError._TRANSPORT,
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._DESTROY_BROKER,
    KafkaError._RESOLVE,
    KafkaError._WAIT_COORD,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.REQUEST_TIMED_OUT,
}
ADVICE: Final = {
    "AUTHORIZATION": "Ask for the permissions that docs/own-kafka.md lists.",
    "INVALID_RECORD": "Events have no key, so a compacted topic refuses them: set its cleanup.policy to delete.",
    "TOO_LARGE": "The topic's max.message.bytes is too small for it: raise that to 1048588, Kafka's default.",
}


class Stopped(HitstreamError):
    """The command was asked to stop while it waited."""


def read_properties(path: Path) -> dict[str, str]:
    """A librdkafka properties file. No message quotes it, since any line may hold a secret."""
    properties = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        name, equals, value = (part.strip() for part in line.partition("="))
        if name.startswith(("#", "!")) or not line.strip():
            continue
        if not (equals and re.fullmatch(r"[\w.]+", name)):
            raise HitstreamError(f"{path}, line {number}: write each Kafka property as name=value.")
        properties[name] = value
    return properties


@dataclass(eq=False)
class Cluster:
    """Makes the clients of one process, and hears of their trouble. Nothing connects until it is used."""

    broker: str
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    stop: threading.Event = field(default_factory=threading.Event, repr=False)
    """Set it to end every wait."""
    patience: float = field(default=1, init=False)
    """Seconds to wait for one answer. Few, so that a stop is heeded, and more on a link that has proved slow."""
    known_topic: str = field(default="hitstream", init=False)
    """What to ask about to see whether the cluster answers. A question without a name fetches every topic."""
    is_down: bool = field(default=False, init=False)
    longest_wait: float = field(default=inf, init=False)
    """Seconds. A command that must answer sets it, rather than wait an outage out."""
    _id: str | None = field(default=None, init=False)
    _trouble: KafkaError | None = field(default=None, init=False)
    _said: float | None = field(default=None, init=False)

    def producer(self, needed: Mapping[str, Any] = {}, tuning: Mapping[str, Any] = {}) -> Producer:
        return self._client(
            Producer, {**PRODUCING, **tuning}, {"enable.idempotence": True, "acks": "all", **needed}
        )

    def consumer(
        self, group: str, needed: Mapping[str, Any] = {}, tuning: Mapping[str, Any] = {}
    ) -> Consumer:
        """One that commits nothing by itself, sees only committed records, and never skips lost ones."""
        safe = {
            "group.id": group,
            "enable.auto.commit": False,
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
        }
        return self._client(Consumer, {**CONSUMING, **tuning}, {**safe, **needed})

    @cached_property
    def admin(self) -> AdminClient:
        return self._client(AdminClient, {}, {"allow.auto.create.topics": False})

    @cached_property
    def asking_admin(self) -> AdminClient:
        """For asking about a topic, which on some brokers is the only way to make it."""
        inviting = {"allow.auto.create.topics": True}
        return self.admin if self.kind.manages_topics else self._client(AdminClient, {}, inviting)

    @property
    def kind(self) -> BrokerKind:
        return kind_of(self.connect())

    def connect(self) -> str:
        """The cluster's id. The first contact fails fast, with the cause; later outages are waited out."""
        began = time.monotonic()
        while self._id is None:
            try:
                self._id = self.admin.cluster_id(0.5)  # a timeout ends our wait, not the client's attempt
                break
            except KafkaException as error:
                self.admin.poll(0)
                cause = self._trouble or error.args[0]
            late = time.monotonic() - began > CONNECT_SECONDS * (1 if self._trouble else 2)
            if cause.code() in REFUSED or late or self.stop.is_set():
                raise (HitstreamError if cause.code() in REFUSED else Unreachable)(
                    f"Cannot connect to Kafka at {self.broker}: {self._redact(cause.str())}. "
                    "Check --broker, and the security settings in --kafka-config."
                )
        return self._id

    def persist[T](self, doing: str, call: Callable[[], T]) -> T:
        """Repeat a call, whose timeout is `patience`, for as long as its errors are those of an outage."""
        wait = Wait(self, doing)
        while True:
            try:
                result = call()
            except KafkaException as error:
                if not (error.args[0].retriable() or error.args[0].code() in PASSING):
                    raise self.failure(doing, error.args[0]) from error
                self._allow_for(error.args[0])
                self.admin.poll(0.05)
                wait.go_on()
            else:
                return result

    def failure(self, doing: str, error: KafkaError) -> HitstreamError:
        advice = next((f" {said}" for part, said in ADVICE.items() if part in error.name()), "")
        return HitstreamError(
            f"Cannot {doing} on {self.broker}: {self._redact(error.str())} ({error.name()}).{advice}"
        )

    def watch(self) -> None:
        """Call it whenever a client has had nothing to show. It tells of an outage, and of its end."""
        if not self.is_down:
            return
        try:
            self.admin.list_topics(self.known_topic, timeout=self.patience)
        except KafkaException as error:
            self._allow_for(error.args[0])
            self.admin.poll(0)
            if not self.kind.comes_back and self._trouble and "refused" in self._trouble.str():
                raise HitstreamError(f"The embedded broker at {self.broker} has stopped.") from None
            if self._said is None or time.monotonic() - self._said > REMIND_SECONDS:
                self._said = time.monotonic()
                cause = self._redact(self._trouble.str()) if self._trouble else "no answer"
                log.warning("Kafka at %s is unreachable (%s). Waiting for it.", self.broker, cause)
        else:
            if self._said is not None:
                log.warning("Kafka at %s is back.", self.broker)
            self.is_down, self._said = False, None

    def _allow_for(self, error: KafkaError) -> None:
        if error.code() == KafkaError._TIMED_OUT:
            self.patience = min(2 * self.patience, MOST_PATIENCE)

    @cached_property
    def _settings(self) -> dict[str, Any]:
        settings = with_iam(self.properties, self.broker)
        return {k: v for k, v in settings.items() if k not in ("group.id", "transactional.id")}

    def _hear(self, error: KafkaError) -> None:
        self.is_down = True
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._trouble = error

    def _client[T](self, kind: Callable[..., T], tuning: Mapping[str, Any], needed: Mapping[str, Any]) -> T:
        own = {"bootstrap.servers": self.broker, "error_cb": self._hear}
        try:
            return kind({**COMMON, **tuning, **self._settings, **needed, **own})
        except KafkaException as error:
            reason = self._redact(error.args[0].str())
            raise HitstreamError(
                f"The Kafka client refuses its settings (--kafka-config): {reason}"
            ) from None

    def _redact(self, text: str) -> str:
        for name, value in self.properties.items():
            if value and SECRET.search(name):
                text = text.replace(value, "[hidden]")
        return text


class Wait:
    """A wait, as a rule without a limit, which shows when it is long and ends when the command is asked to stop."""

    def __init__(self, cluster: Cluster, doing: str, quiet_seconds: float = 10) -> None:
        self._cluster, self._doing = cluster, doing
        self._began = time.monotonic()
        self._say_at = self._began + quiet_seconds

    def go_on(self) -> None:
        now = time.monotonic()
        if self._cluster.stop.is_set() and now - self._began > STOP_SECONDS:
            raise Stopped(f"Stopped while waiting to {self._doing}.")
        if now - self._began > self._cluster.longest_wait:
            raise Unreachable(f"Gave up waiting to {self._doing} on {self._cluster.broker}.")
        self._cluster.watch()
        if now > self._say_at:
            self._say_at = now + REMIND_SECONDS
            log.info("Waiting to %s.", self._doing)


def close(consumer: Consumer) -> None:
    """Closing waits for commits, which never end while the cluster is away."""
    closing = threading.Thread(target=consumer.close, daemon=True)
    closing.start()
    closing.join(STOP_SECONDS)
