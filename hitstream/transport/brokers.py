"""All in which a broker may differ from plain Kafka: the one inside librdkafka, and Amazon's sign-in."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Final

from confluent_kafka import Producer

from hitstream.errors import HitstreamError, Unreachable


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


_MECHANISM: Final = ("sasl.mechanism", "sasl.mechanisms")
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


def with_iam(properties: Mapping[str, str], broker: str) -> dict[str, Any]:
    """librdkafka does not know `sasl.mechanism=AWS_MSK_IAM`, which is OAUTHBEARER with a token that we sign."""
    if "AWS_MSK_IAM" not in map(properties.get, _MECHANISM):
        return dict(properties)
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
    except ImportError:
        raise HitstreamError("AWS_MSK_IAM needs an extra: pip install 'hitstream[msk]'.") from None
    named = re.search(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com", broker)
    region = properties.get("aws.region") or (named[1] if named else os.environ.get("AWS_REGION"))
    if not region:
        raise HitstreamError("AWS_MSK_IAM needs the cluster's region. Add aws.region=… to --kafka-config.")

    def sign(_: str) -> tuple[str, float]:
        token, expiry_ms = generate_auth_token(region)
        return token, expiry_ms / 1000

    try:
        sign("")  # the client would hide the cause, and only time out
    except Exception as error:
        # Without credentials, the signer fails on a None.
        cause = "no credentials were found" if isinstance(error, AttributeError) else error
        raise Unreachable(
            f"Cannot sign in with AWS_MSK_IAM: {cause}. Give AWS credentials as you would to the AWS CLI."
        ) from None
    rest = {name: value for name, value in properties.items() if name not in (*_MECHANISM, "aws.region")}
    return {"security.protocol": "SASL_SSL", **rest, "sasl.mechanism": "OAUTHBEARER", "oauth_cb": sign}
