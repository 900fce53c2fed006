"""Noticing that a topic was deleted, or created again. A client alone would go on with the new one."""

import time
from concurrent.futures import Future
from typing import Any, Final

from confluent_kafka import KafkaError, KafkaException, TopicCollection

from hitstream.errors import HitstreamError
from hitstream.transport.cluster import Cluster

GONE: Final = {KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_PARTITION, KafkaError._UNKNOWN_TOPIC}
LOOK_SECONDS: Final = 2
ABSENCES: Final = 3
"""In a row. One may come from a broker that has yet to hear of a new topic."""


class Lost(HitstreamError):
    """Records that are needed are no longer in the topic."""


def topic_id(cluster: Cluster, topic: str) -> str:
    """Kafka gives each creation of a topic another id. The embedded broker has none, and deletes no topic."""
    if not cluster.kind.manages_topics:
        return ""
    return cluster.persist(f"describe {topic}", lambda: str(_describe(cluster, topic).result().topic_id))


class SameTopic:
    """`check` never waits: it asks now and then, and takes the answer at a later call."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster, self._topic = cluster, topic
        self._asked = _describe(cluster, topic) if cluster.kind.manages_topics else None
        self._id: str | None = None
        self._next_look, self._absences = 0.0, 0

    def check(self) -> None:
        if self._asked is None or time.monotonic() < self._next_look or not self._asked.done():
            return
        answer, self._asked = self._asked, _describe(self._cluster, self._topic)
        self._next_look = time.monotonic() + LOOK_SECONDS
        try:
            found = str(answer.result().topic_id)
        except KafkaException as error:  # an outage is for others to tell
            self._absences += error.args[0].code() in GONE
            gone = self._absences >= ABSENCES
        else:
            self._id, self._absences = self._id or found, 0
            gone = found != self._id
        if gone:
            raise self.deleted()

    def deleted(self) -> Lost:
        return Lost(f"The topic {self._topic} was deleted while it was in use. Start the run again.")


def _describe(cluster: Cluster, topic: str) -> Future[Any]:
    return cluster.admin.describe_topics(TopicCollection([topic]), request_timeout=5 * cluster.patience)[
        topic
    ]
