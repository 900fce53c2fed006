"""The two kinds of broker, and all in which the one inside librdkafka differs from Kafka."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Final

from confluent_kafka import Producer


@dataclass(frozen=True)
class BrokerKind:
    name: str
    has_transactions: bool = True
    manages_topics: bool = True
    """Whether it creates, describes and deletes topics. Otherwise one appears when it is asked about, and stays."""
    drops_unread: bool = False
    """Whether it keeps so little that writers must wait for readers: see `flow_control`."""
    comes_back: bool = True
    """Whether an outage is worth waiting out."""
    consuming: Mapping[str, int] = field(default_factory=dict)


KAFKA: Final = BrokerKind("Kafka")
EMBEDDED: Final = BrokerKind(
    "the embedded broker",
    has_transactions=False,
    manages_topics=False,
    drops_unread=True,
    comes_back=False,
    consuming={"fetch.wait.max.ms": 5},  # it sits out a fetch's whole wait, even if records arrive
)


def kind_of(cluster_id: str) -> BrokerKind:
    return EMBEDDED if cluster_id.startswith("mockCluster") else KAFKA


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Serve on a free loopback port until the block ends. Gives the address."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    try:
        (broker,) = host.list_topics(timeout=30).brokers.values()
        yield f"{broker.host}:{broker.port}"
    finally:
        host.close()
