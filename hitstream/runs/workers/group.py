"""Membership of a consumer group whose partitions stand for work. Kafka decides who has which."""

import os
import socket
import time
from collections.abc import Callable, Mapping, Set
from typing import Any, Final

from confluent_kafka import Consumer, KafkaError, TopicPartition
from confluent_kafka.admin import MemberDescription  # type: ignore[attr-defined]

from hitstream.errors import HitstreamError
from hitstream.transport.cluster import Cluster, close

WORKERS: Final = "workers"
ALONE: Final = "up"
"""The endings of two groups: that of workers, and that of an `up` which shares nothing."""
SESSION_SECONDS: Final = 12
RENEW_SECONDS: Final = 2
Release = Callable[[Set[int], bool], None]
"""Is told the partitions to let go of, and whether they are still ours until it returns."""


class Member:
    def __init__(self, cluster: Cluster, group: str, topic: str, release: Release = lambda *_: None) -> None:
        self._cluster, self._group, self._topic, self._release = cluster, group, topic, release
        self.partitions = set[int]()
        self.lease = 0.0
        """The Unix time until which Kafka cannot have given them to another."""
        self.session = session_seconds(cluster)
        self._asked_at: float | None = None
        self._renew_at = 0.0
        self._refusal: KafkaError | None = None
        # Under this assignor, a job that stays where it is goes on through a change of members.
        needed = {"group.protocol": "classic", "partition.assignment.strategy": "cooperative-sticky"}
        tuning = {
            "client.id": f"hitstream-{socket.gethostname()}-{os.getpid()}",
            "session.timeout.ms": SESSION_SECONDS * 1000,
            "heartbeat.interval.ms": 1000,
            "max.poll.interval.ms": max(60_000, int(self.session * 1000)),
            "topic.metadata.refresh.interval.ms": 5000,  # for the partition of a model that was added
        }
        self._consumer = cluster.consumer(group, {**needed, "on_commit": self._confirmed}, tuning)
        self._consumer.subscribe(
            [topic], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._lost
        )

    @property
    def id(self) -> str:
        return self._consumer.memberid() or ""

    def poll(self, timeout: float = 0) -> None:
        """Changes of membership happen within this call."""
        while (message := self._consumer.poll(timeout)) is not None:
            self._judge(message.error())
        if self._refusal:
            raise self._cluster.failure(f"join the group {self._group}", self._refusal)

    def renew(self, offsets: Callable[[], Mapping[int, tuple[int, str]]]) -> None:
        """If it is due. Kafka takes a commit only from a present member, so each one extends the lease."""
        if self.partitions and self._asked_at is None and time.monotonic() >= self._renew_at:
            self._asked_at, self._renew_at = time.time(), time.monotonic() + RENEW_SECONDS
            self._consumer.commit(
                offsets=[
                    TopicPartition(self._topic, p, offset, note) for p, (offset, note) in offsets().items()
                ]
            )

    def close(self) -> None:
        """Leave, so that the others need not wait for the session to end."""
        close(self._consumer)

    def _confirmed(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        errors = [fault for fault in (error, *(p.error for p in partitions)) if fault]
        if self._asked_at and self.partitions and not errors:
            self.lease = self._asked_at + self.session
        self._asked_at = None
        for fault in errors:
            self._judge(fault)

    def _judge(self, error: KafkaError | None) -> None:
        """The client gets over all else by itself."""
        if error and (error.fatal() or "AUTHORIZATION" in error.name() or error.code() in _REFUSALS):
            self._refusal = error

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.incremental_assign([])  # there is nothing to fetch
        self.partitions |= {place.partition for place in partitions}
        self._renew_at = 0

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition], ours: bool = True) -> None:
        gone = {place.partition for place in partitions}
        self._release(gone, ours)
        self.partitions -= gone
        consumer.incremental_unassign([])

    def _lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.lease = 0
        self._revoked(consumer, partitions, ours=False)


_REFUSALS: Final = {
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.OFFSET_METADATA_TOO_LARGE,
}


def session_seconds(cluster: Cluster) -> float:
    try:
        return int(cluster.properties.get("session.timeout.ms", SESSION_SECONDS * 1000)) / 1000
    except ValueError:
        raise HitstreamError("session.timeout.ms in --kafka-config takes a whole number.") from None


def members_of(cluster: Cluster, group: str) -> list[MemberDescription]:
    def ask() -> Any:
        return cluster.admin.describe_consumer_groups([group], request_timeout=5 * cluster.patience)[
            group
        ].result()

    return list(cluster.persist(f"describe the group {group}", ask).members)
