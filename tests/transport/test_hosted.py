"""What a cluster that is somebody else's may do: be far, be set up oddly, or want Amazon's sign-in."""

import base64
import json
import os
import secrets
import time
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import pytest
from confluent_kafka.admin import NewTopic

from hitstream.errors import HitstreamError
from hitstream.events import Block, Event
from hitstream.transport import receiver
from hitstream.transport.brokers import with_iam
from hitstream.transport.cluster import Cluster
from hitstream.transport.ends import TailWatcher, read_tail, short_reader
from hitstream.transport.topics import Run, partitions_of
from tests.kafka.fixtures import own_cluster
from tests.support import hitstream
from tests.transport.support import block, read_all, until, where, write

IAM = {"sasl.mechanism": "AWS_MSK_IAM"}


def create(run, topic, settings):
    run.cluster.admin.create_topics([NewTopic(topic, 1, config=settings)])[topic].result()
    until(lambda: partitions_of(run.cluster, topic))


def test_a_compacted_events_topic_is_named_as_the_cause(kafka_run):
    create(kafka_run, kafka_run.events, {"cleanup.policy": "compact"})
    with pytest.raises(HitstreamError, match=r"compacted.*cleanup\.policy"):
        write(kafka_run, block(3))


@pytest.mark.long
def test_a_compacted_results_topic_is_refused_before_it_loses_results(kafka_run):
    create(kafka_run, kafka_run.results, {"cleanup.policy": "compact"})
    assert "results is compacted" in hitstream("consume", "popular", *where(kafka_run), status=1).stderr


def test_batches_fit_a_small_message_limit_and_a_record_that_cannot_is_named(kafka_run):
    create(kafka_run, kafka_run.events, {"max.message.bytes": "4000"})
    with pytest.raises(HitstreamError, match=r"max\.message\.bytes"):
        write(kafka_run, Block.of([Event("u", "i", served=tuple(secrets.token_hex(999) for _ in range(9)))]))
    write(kafka_run, block(5000))
    assert read_all(kafka_run) == list(block(5000))


def test_reading_to_an_end_that_never_comes_has_a_deadline(embedded_run, monkeypatch):
    monkeypatch.setattr(receiver, "STUCK_SECONDS", 0.2)
    with (
        closing(short_reader(embedded_run, embedded_run.events)) as reader,
        pytest.raises(HitstreamError, match="should reach offset 5"),
    ):
        list(reader.read_to({0: 5}))


def test_a_watcher_follows_the_tail(run):
    with closing(TailWatcher(run)) as watcher:
        assert watcher.tail() is None
        for count in (3, 6):
            write(run, block(3), end=False)
            until(lambda count=count: (tail := watcher.tail()) and tail.next_seq == count)


@pytest.fixture
def made_up_credentials(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    made_up = {"ACCESS_KEY_ID": "MADEUP", "SECRET_ACCESS_KEY": "made-up", "EC2_METADATA_DISABLED": "true"}
    for name, value in (made_up | {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}).items():
        monkeypatch.setenv(f"AWS_{name}", value)


def signed(token):
    """The token is a signed URL, which only the broker would ever open."""
    return parse_qs(urlsplit(base64.urlsafe_b64decode(token + "==").decode()).query)


def test_the_iam_token_is_signed_for_the_region_in_the_brokers_name(made_up_credentials):
    token, expiry = with_iam(IAM, "b-1.x.c2.kafka.eu-west-3.amazonaws.com.invalid:9098")["oauth_cb"]("")
    assert "/eu-west-3/kafka-cluster/" in signed(token)["X-Amz-Credential"][0]
    assert 0 < expiry - time.time() <= 900


def test_iam_says_what_is_missing(made_up_credentials, monkeypatch):
    with pytest.raises(HitstreamError, match=r"aws\.region"):
        with_iam(IAM, "unused:1")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(HitstreamError, match="no credentials"):
        with_iam(IAM | {"aws.region": "eu-west-3"}, "unused:1")


@pytest.mark.long
def test_iam_signs_in_on_an_oauthbearer_listener_and_renews_its_token(made_up_credentials, monkeypatch):
    from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as signer

    real, made = signer.generate_auth_token, []

    def as_jwt(region):
        """Apache Kafka's listener takes only a JWT, so the real token's signer is put into one."""
        made.append(signed(real(region)[0])["X-Amz-Credential"][0].partition("/")[0])
        claims = {"sub": made[-1], "iat": time.time() - 1, "exp": time.time() + 5}
        parts = [
            base64.urlsafe_b64encode(json.dumps(p).encode()).rstrip(b"=") for p in ({"alg": "none"}, claims)
        ]
        return b".".join([*parts, b""]).decode(), claims["exp"] * 1000

    monkeypatch.setattr(signer, "generate_auth_token", as_jwt)
    module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
    settings = {
        "listener.name.sasl.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.sasl.oauthbearer.sasl.jaas.config": f'{module} required unsecuredLoginStringClaim_sub="b";',
        "super.users": "User:ANONYMOUS;User:MADEUP",
    }
    with own_cluster(users={"unused": "unused"}, settings=settings) as kafka:
        properties = IAM | {"aws.region": "eu-west-3", "security.protocol": "SASL_PLAINTEXT"}
        run = Run.named(Cluster(kafka.address_of("SASL"), properties), "iam")
        write(run, block(10))
        assert read_all(run) == list(block(10))
        before = len(made)
        until(lambda: len(made) > before)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "STRANGER")
        with pytest.raises(HitstreamError, match="AUTHORIZATION"):
            read_tail(Run.named(Cluster(kafka.address_of("SASL"), properties), "iam"))
