"""Passwords, TLS and ACLs on Apache Kafka, with the permissions that the manual lists and no others."""

import re
from contextlib import suppress

import psutil
import pytest
from confluent_kafka.admin import AclBinding

from hitstream.logs.generate import generate
from hitstream.logs.read import read_log
from hitstream.producers.relay.position import read_position
from hitstream.transport.cluster import Cluster
from hitstream.transport.topics import ensure_topic
from tests.kafka.fixtures import own_cluster
from tests.producers.relay.support import Live, click
from tests.support import ROOT, hitstream
from tests.transport.support import assert_as_offline, put, records, run_on, stored, until

pytestmark = pytest.mark.long
PASSWORD = "correct-horse-81f3"
LISTED = [
    (kind.upper().replace(" ", "_"), name, operation.upper())
    for kind, name, operations in re.findall(
        r"^\| (Topic|Group|Transactional id) \| `(\S+)` \| ([\w, ]+) \|",
        (ROOT / "docs/own-kafka.md").read_text("utf-8"),
        re.MULTILINE,
    )
    for operation in operations.split(", ")
]
CREATE = ("TOPIC", "hitstream.*", "CREATE")
GRANTS = {"listed": LISTED, "creator": [*LISTED, CREATE]} | {
    f"lacks{place}": [grant for grant in LISTED if grant != lacking] for place, lacking in enumerate(LISTED)
}


@pytest.fixture(scope="module")
def cluster():
    with own_cluster(users=dict.fromkeys(GRANTS, PASSWORD)) as started:
        admin = Cluster(started.address).admin
        bindings = [
            AclBinding(
                kind,
                name.rstrip("*"),
                "PREFIXED" if "*" in name else "LITERAL",
                f"User:{user}",
                "*",
                may,
                "ALLOW",
            )
            for user, grants in GRANTS.items()
            for kind, name, may in grants
        ]
        for granted in admin.create_acls(bindings).values():
            granted.result()
        yield started


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "log.parquet"
    generate(3000, 100, 200).write_parquet(path)
    return path


@pytest.fixture(scope="module")
def clicks(cluster):
    live = Live(cluster.address, "any", partitions=2, topic="clicks")
    live.send([*map(click, range(9)), b"junk"])


@pytest.fixture
def login(cluster, tmp_path, run_name):
    def options(user, listener="SASL", password=PASSWORD, trusted=True):
        properties = {
            "security.protocol": "SASL_SSL" if listener == "TLS" else "SASL_PLAINTEXT",
            "sasl.mechanism": "PLAIN",
            "sasl.username": user,
            "sasl.password": password,
            **({"ssl.ca.location": cluster.certificate} if listener == "TLS" and trusted else {}),
        }
        path = tmp_path / "kafka.properties"
        path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        return ["--broker", cluster.address_of(listener), "--kafka-config", path, "--run", run_name]

    return options


@pytest.fixture
def prepared(cluster, run_name):
    """A run whose topics an administrator has created."""
    run = run_on(cluster.address, run_name)
    for topic in (run.events, run.results, f"{run.events}.position", f"{run.events}.dead-letters"):
        ensure_topic(run.cluster, topic)
    return run


@pytest.mark.parametrize(("user", "listener"), [("creator", "SASL"), ("listed", "TLS")])
def test_a_run_gives_the_offline_ranks_and_keeps_its_password(
    request, cluster, login, log, processes, tmp_path, run_name, user, listener
):
    if user == "listed":
        request.getfixturevalue("prepared")
    process = processes.start("run", log, "-m", "raisgd", "--out", tmp_path / "out", *login(user, listener))
    arguments = set()

    def ended():
        with suppress(psutil.Error):
            arguments.update(" ".join(one.cmdline()) for one in psutil.Process(process.pid).children(True))
        return process.poll() is not None

    until(ended)
    assert process.returncode == 0, process.said()
    assert_as_offline(stored(tmp_path / "out"), read_log(log), ["raisgd"])

    run = run_on(cluster.address, run_name)
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "kafka.properties"]
    assert any("hitstream consume" in line for line in arguments) and tmp_path / "out/summary.json" in files
    assert PASSWORD not in repr([arguments, records(run, run.events), records(run, run.results)])
    assert not [path for path in files if PASSWORD.encode() in path.read_bytes()]


def test_the_listed_permissions_are_enough_to_relay_and_notify(prepared, clicks, login, processes):
    relay = processes.start("relay", "clicks", *login("listed", "TLS"))
    until(lambda: relay.poll() is not None or (read_position(prepared) and "goes to" in relay.said()))
    hitstream("notify", "erase", "u1", *login("listed", "TLS"))
    relay.terminate()
    assert relay.wait() == 0, relay.said()
    assert {"v": 1, "kind": "erase", "id": "u1"} in records(prepared, prepared.events)


@pytest.mark.parametrize("lacking", LISTED, ids="-".join)
def test_each_listed_permission_is_needed_and_its_lack_is_named(prepared, clicks, login, lacking):
    put(prepared, b"something to read")
    said = hitstream("relay", "clicks", *login(f"lacks{LISTED.index(lacking)}"), status=1, timeout=100).stderr
    assert f"{lacking[0]}_AUTHORIZATION_FAILED" in said and "Traceback" not in said, said


def test_replay_and_notify_work_where_the_position_topic_may_not_be_created(cluster, login, log, run_name):
    run = run_on(cluster.address, run_name)
    ensure_topic(run.cluster, run.events)
    for command in (["replay", log, "--leave-open"], ["notify", "unavailable", "hat"]):
        assert "Without that topic" in hitstream(*command, *login("listed"), timeout=100).stderr
    assert len(records(run, run.events)) == 3002


def test_a_topic_that_may_not_be_created_is_named(login, log, run_name):
    said = hitstream("replay", log, *login("listed"), status=1, timeout=100).stderr
    assert f"create the missing topic hitstream.{run_name}.events" in said and "permissions" in said


@pytest.mark.parametrize("command", ["run", "replay", "consume", "export", "relay"])
def test_a_wrong_password_is_the_cause_and_is_not_shown(login, log, command):
    arguments = {"consume": ["popular"], "export": ["--listen", "127.0.0.1:0"], "relay": ["clicks"]}
    options = login("listed", password="wrong-horse")
    done = hitstream(command, *arguments.get(command, [log]), *options, status=1, timeout=100)
    assert "Invalid username or password" in done.stderr
    assert "wrong-horse" not in done.stdout + done.stderr and "Traceback" not in done.stderr


def test_a_certificate_that_is_not_trusted_is_refused(login):
    said = hitstream(
        "notify", "erase", "u1", *login("listed", "TLS", trusted=False), status=1, timeout=100
    ).stderr
    assert "certificate" in said
