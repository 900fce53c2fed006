"""A run's names on a cluster, and the creation of its topics."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, Self

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, NewPartitions, NewTopic, ResourceType  # type: ignore[attr-defined]

from hitstream.errors import HitstreamError
from hitstream.transport.cluster import Cluster, Wait

CLUSTER_DEFAULT: Final = -1
COMPACTED_SEGMENT_BYTES: Final = 64 << 20
"""Kafka compacts only full segments, and its default of 1 GiB would be slow to read through."""


@dataclass(frozen=True)
class Run:
    """One comparison: a stream of events, and the results of the models that read it."""

    cluster: Cluster
    name: str
    events: str
    results: str
    group_prefix: str
    transactional_id: str
    positions: str
    """The compacted topic of what outlasts retention: see `memory`."""
    blocks: bool = False
    """Whether this process writes events and results in blocks. Readers take either form."""
    is_ours: Callable[[], bool] = lambda: True
    """False while another worker may have been given this process's job."""

    @classmethod
    def named(
        cls,
        cluster: Cluster,
        name: str,
        events: str | None = None,
        results: str | None = None,
        group_prefix: str | None = None,
        transactional_id: str | None = None,
        positions: str | None = None,
    ) -> Self:
        """`{run}` in any of the other names stands for `name`."""
        _check("A run's name", name, 100)
        events, results, group_prefix, transactional_id = (
            (given or f"hitstream.{{run}}{ending}").replace("{run}", name)
            for given, ending in [
                (events, ".events"),
                (results, ".results"),
                (group_prefix, ""),
                (transactional_id, ".writer"),
            ]
        )
        for topic in (events, results):
            _check("A topic's name", topic, 240)
        if events == results:
            raise HitstreamError(f"Events and results need a topic each, but both are {events!r}.")
        positions = (positions or f"{events}.position").replace("{run}", name)
        if positions in (events, results):
            raise HitstreamError(f"--position-topic needs a topic of its own, not {positions!r}.")
        return cls(cluster, name, events, results, group_prefix, transactional_id, positions)

    @property
    def impressions(self) -> str:
        return f"{self.events}.impressions"

    @property
    def jobs(self) -> str:
        return f"{self.events}.jobs"

    def await_turn(self) -> None:
        """Call it before whatever would fence another process, or would be wrong after that one has taken over."""
        if not self.is_ours():
            wait = Wait(self.cluster, "hear that this worker is still in its group")
            while not self.is_ours():
                time.sleep(0.05)
                wait.go_on()

    def group(self, reader: str) -> str:
        return f"{self.group_prefix}.{reader}"


def _check(what: str, name: str, longest: int) -> None:
    if not re.fullmatch(rf"(?!\.+$)[A-Za-z0-9._-]{{1,{longest}}}", name):
        raise HitstreamError(f"{what} takes 1 to {longest} letters, digits, '.', '_' or '-', not {name!r}.")


def partitions_of(cluster: Cluster, topic: str) -> list[int]:
    """Empty if there is no such topic. The embedded broker makes any topic that is asked about."""

    cluster.known_topic = topic

    def ask() -> list[int]:
        found = cluster.asking_admin.list_topics(topic, timeout=cluster.patience).topics[topic]
        if found.error and found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise KafkaException(found.error)
        return sorted(found.partitions)

    return cluster.persist(f"describe the topic {topic}", ask)


def is_visible(cluster: Cluster, topic: str) -> bool:
    """Whether it exists, and we may know that."""
    try:
        return bool(partitions_of(cluster, topic))
    except HitstreamError as error:
        if "AUTHORIZATION" not in str(error):
            raise
    return False


def ensure_topic(cluster: Cluster, topic: str, policy: str = "delete", count: int = 1) -> list[int]:
    """The topic's partitions. A missing topic is made with `count`; one is what keeps one order."""

    def create() -> None:
        small = {"segment.bytes": str(COMPACTED_SEGMENT_BYTES)} if policy == "compact" else {}
        # A cluster that compacts by default would keep one result of each model.
        wanted = NewTopic(topic, count, CLUSTER_DEFAULT, config={"cleanup.policy": policy, **small})
        try:
            cluster.admin.create_topics([wanted], request_timeout=5 * cluster.patience)[topic].result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise

    while not (partitions := partitions_of(cluster, topic)):
        cluster.persist(f"create the missing topic {topic}", create)
        time.sleep(0.05)
    return partitions


def add_partitions(cluster: Cluster, topic: str, count: int) -> None:
    """Until it has at least `count`."""

    def add() -> None:
        try:
            asked = [NewPartitions(topic, count)]
            cluster.admin.create_partitions(asked, request_timeout=5 * cluster.patience)[topic].result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.INVALID_PARTITIONS:  # another has added them
                raise

    if len(partitions_of(cluster, topic)) < count:
        cluster.persist(f"give {topic} {count} partitions", add)


def topic_settings(cluster: Cluster, topic: str) -> dict[str, str]:
    """Empty where the cluster does not tell: that takes a permission which hitstream does not insist on."""
    if not cluster.kind.manages_topics:
        return {}
    asked = ConfigResource(ResourceType.TOPIC, topic)
    try:
        found = cluster.admin.describe_configs([asked], request_timeout=3 * cluster.patience)[asked].result()
    except KafkaException:
        return {}
    return {name: entry.value for name, entry in found.items() if entry.value is not None}


def refuse_compacted(cluster: Cluster, topic: str) -> None:
    if "compact" in topic_settings(cluster, topic).get("cleanup.policy", ""):
        raise HitstreamError(
            f"The topic {topic} is compacted, so Kafka would drop all but the last record of each key. "
            "Set its cleanup.policy to delete."
        )
