"""Names, client properties, and what is said when they are wrong."""

import socket

import pytest

from hitstream.cli.options.kafka import KafkaOptions
from hitstream.errors import HitstreamError
from hitstream.transport import cluster
from hitstream.transport.cluster import Cluster, read_properties
from hitstream.transport.topics import Run


def test_names_follow_the_run_unless_they_are_given():
    run = KafkaOptions("unused:1", results_topic="team.{run}.out", group_prefix="team").open("a")
    assert (run.events, run.results, run.group("export")) == (
        "hitstream.a.events",
        "team.a.out",
        "team.export",
    )


@pytest.mark.parametrize("names", [["a b"], [".."], [""], ["a", "x/y"], ["a", "same", "same"]])
def test_names_that_kafka_would_not_take_are_refused(names):
    with pytest.raises(HitstreamError, match=r"name takes|a topic each"):
        Run.named(Cluster("unused:1"), *names)


def test_properties_may_hold_the_address_and_any_password(tmp_path):
    path = tmp_path / "kafka.properties"
    path.write_bytes(b"\xef\xbb\xbf# ours\r\nbootstrap.servers = unused:1\r\n\r\nsasl.password=a=b#c\r\n")
    made = KafkaOptions(kafka_config=path).cluster()
    assert (made.broker, made.properties["sasl.password"]) == ("unused:1", "a=b#c")
    assert "a=b#c" not in repr(Run.named(made, "a"))


def test_no_message_about_a_wrong_file_quotes_a_secret(tmp_path, embedded):
    path = tmp_path / "kafka.properties"
    path.write_text("sasl.username=me\nsasl.password hunter2=\n")
    with pytest.raises(HitstreamError, match="line 2") as malformed:
        read_properties(path)
    with pytest.raises(HitstreamError, match=r"security\.protocol") as refused:
        Cluster(embedded, {"sasl.password": "hunter2", "security.protocol": "hunter2"}).connect()
    assert "hunter2" not in str(malformed.value) + str(refused.value)


def test_an_address_where_nothing_listens_ends_with_the_cause(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(HitstreamError, match=r"Cannot connect to Kafka at 127.0.0.1.*Check --broker"):
            Cluster(f"127.0.0.1:{ours.getsockname()[1]}").connect()
