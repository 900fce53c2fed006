"""Reading a topic from known offsets, without ever skipping what Kafka has deleted."""

import time
from collections.abc import Iterator, Mapping
from typing import Final

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from hitstream.errors import HitstreamError
from hitstream.transport.cluster import PASSING, REFUSED, Cluster, Wait, close
from hitstream.transport.flow_control import Bookmark
from hitstream.transport.identity import GONE, Lost, SameTopic
from hitstream.transport.topics import Run, ensure_topic

COMMIT_SECONDS: Final = 1
STUCK_SECONDS: Final = 30
BATCH_BYTES: Final = 4 << 20
"""About the most that one `receive` gives, since a record may be a block of thousands of events."""


class Receiver:
    """Reads every partition of a topic, which it creates if need be. An outage is waited out.

    A partition that `offsets` leaves out is read from its oldest record. A receiver that `follows` commits
    its progress to `group`, for lag tools only, and holds back the writers of an embedded broker.
    """

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        group: str,
        offsets: Mapping[int, int] = {},
        follows: bool = True,
        settings: Mapping[str, str] = {},
    ) -> None:
        partitions = ensure_topic(cluster, topic)
        self._cluster, self._topic, self._follows = cluster, topic, follows
        self._doing = f"read {topic} in the group {group}"
        self._same_topic = SameTopic(cluster, topic)
        self._denied: list[KafkaError] = []
        denied = self._denied

        def note(error: KafkaError | None, _: object) -> None:
            if error and "AUTHORIZATION" in error.name():
                denied.append(error)

        self.consumer = cluster.consumer(group, {"on_commit": note, **cluster.kind.consuming, **settings})
        holds_back = follows and cluster.kind.drops_unread
        self._bookmark = Bookmark(cluster, topic, offsets.get(0, 0)) if holds_back else None
        self._assigned = {p: offsets[p] if p in offsets else self.span(p)[0] for p in partitions}
        self._committed, self._commit_at = dict[int, int](), time.monotonic() + COMMIT_SECONDS
        self._record_bytes = 1
        self.seek({})

    @property
    def offsets(self) -> dict[int, int]:
        """For each partition, where the next `receive` goes on."""
        reached = self.consumer.position([TopicPartition(self._topic, p) for p in self._assigned])
        return {p.partition: p.offset if p.offset >= 0 else self._assigned[p.partition] for p in reached}

    def span(self, partition: int = 0) -> tuple[int, int]:
        """The oldest offset kept, and the end of what is committed."""

        def ask() -> tuple[int, int]:
            patience = self._cluster.patience
            try:
                return self.consumer.get_watermark_offsets(TopicPartition(self._topic, partition), patience)
            except KafkaException as error:
                # Left alone, the client would go on asking a leader that has died.
                found = self.consumer.list_topics(self._topic, patience).topics[self._topic]
                if error.args[0].code() in GONE and partition in found.partitions:
                    # After an outage, the client has forgotten the topic for a moment.
                    raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE)) from error
                raise

        return self._cluster.persist(self._doing, ask)

    def seek(self, offsets: Mapping[int, int]) -> None:
        self._assigned = {**self.offsets, **offsets}
        self.consumer.unassign()
        self.consumer.assign([TopicPartition(self._topic, *place) for place in self._assigned.items()])

    def receive(self, limit: int = 10_000, timeout: float = 0.2) -> list[Message]:
        """Whatever has arrived. It waits only while there is nothing."""
        if self._follows:
            self._show_progress()
        first = self.consumer.poll(timeout)
        messages = []
        if first is not None:
            more = min(limit - 1, BATCH_BYTES // max(self._record_bytes, len(first)))
            messages = [first, *self.consumer.consume(more, 0)]
            sample = messages[:: len(messages) // 16 + 1]
            self._record_bytes = 1 + sum(map(len, sample)) // len(sample)
        if any(map(Message.error, messages)):
            for error in filter(None, map(Message.error, messages)):
                self._judge(error)
            messages = [message for message in messages if not message.error()]
        if self._denied:
            raise self._cluster.failure(self._doing, self._denied[0])
        self.check_topic()
        self._cluster.watch()
        return messages

    def read_to(self, ends: Mapping[int, int], limit: int = 10_000) -> Iterator[list[Message]]:
        """Until each of these partitions has come to its offset. Some brokers name an end that no reader reaches."""
        reached, wait, deadline = None, None, 0.0
        while short := {p: offset for p, offset in self.offsets.items() if offset < ends.get(p, 0)}:
            if wait is None or short != reached:
                reached, wait = short, Wait(self._cluster, self._doing)
                deadline = time.monotonic() + STUCK_SECONDS
            elif self._cluster.is_down:
                deadline = time.monotonic() + STUCK_SECONDS
            elif time.monotonic() > deadline:
                partition, offset = min(short.items())
                raise HitstreamError(
                    f"Cannot read {self._topic} to its end: partition {partition} should reach offset "
                    f"{ends[partition]:,}, but has given nothing after {offset:,} for {STUCK_SECONDS} seconds. "
                    "Check the broker's health, and its support for transactions (docs/hosted.md)."
                )
            wait.go_on()
            yield self.receive(limit, timeout=0.02)

    def check_topic(self) -> None:
        """Raise if it has been deleted, or created again."""
        self._same_topic.check()

    def rest(self) -> None:
        """Fetch nothing until the next `seek`."""
        self._assigned = self.offsets
        self.consumer.unassign()

    def close(self) -> None:
        if self._follows:
            self._commit_at = 0
            self._show_progress()
        if self._bookmark:
            self._bookmark.close()
        close(self.consumer)

    def _show_progress(self) -> None:
        if self._bookmark:
            self._bookmark.move(self.offsets[0])
        if time.monotonic() >= self._commit_at and (offsets := self.offsets) != self._committed:
            self._committed, self._commit_at = offsets, time.monotonic() + COMMIT_SECONDS
            self.consumer.commit(offsets=[TopicPartition(self._topic, *place) for place in offsets.items()])

    def _judge(self, error: KafkaError) -> None:
        if error.code() in GONE:
            raise self._same_topic.deleted()
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            for partition, offset in self.offsets.items():
                self._check_kept(partition, offset)
            self.seek({})  # it was about a place that a seek has left since
        elif not (error.retriable() or error.code() in PASSING | REFUSED):
            raise self._cluster.failure(self._doing, error)

    def _check_kept(self, partition: int, offset: int) -> None:
        oldest, end = self.span(partition)
        if offset < oldest:
            raise Lost(
                f"Kafka has deleted records of {self._topic} that were not read yet: partition "
                f"{partition} now starts at offset {oldest:,}, but {offset:,} is needed next. "
                "Raise the topic's retention. To go on without them, use an empty --state folder."
            )
        if offset > end:
            raise Lost(
                f"The topic {self._topic} ends before what was already read of it: it was deleted and "
                "created again, or truncated. Start again with an empty --state folder."
            )


def one_off_reader(run: Run, topic: str, offsets: Mapping[int, int] = {}) -> Receiver:
    """For reading what a topic holds now. It leaves no trace of its progress."""
    quick = {"fetch.wait.max.ms": "5"}  # a question about the topic's end queues behind a waiting fetch
    return Receiver(run.cluster, topic, run.group("glance"), offsets, follows=False, settings=quick)
