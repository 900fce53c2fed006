"""Real Apache Kafka for tests. They share one broker, so each takes a `run_name` of its own."""

import os
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.kafka import registry
from tests.kafka.cluster import LIGHT_BROKER, Cluster, can_run
from tests.support import missing

IMAGE = "confluentinc/cp-kafka:7.6.0"


@pytest.fixture(scope="session")
def apache_kafka():
    """A broker's address: the one in HITSTREAM_TEST_BROKER, or a container's, or one run from the jars."""
    if address := os.environ.get("HITSTREAM_TEST_BROKER"):
        yield address
    elif _docker_runs():
        with _container() as container:
            yield container.get_bootstrap_server()
    else:
        with own_cluster() as cluster:
            yield cluster.address


@pytest.fixture
def run_name():
    return f"test-{uuid.uuid4().hex[:12]}"


@contextmanager
def own_cluster(*arguments, **options):
    """A `Cluster` for a test that stops brokers, or needs them set up in its own way."""
    if not can_run():
        missing("Apache Kafka needs Java 25 and Maven here (the shared broker can also run in Docker)")
    with Cluster(*arguments, **options) as cluster:
        yield cluster


@contextmanager
def own_registry():
    if not registry.can_run():
        missing("The schema registry needs Java 25 and Maven")
    with registry.SchemaRegistry() as started:
        yield started


def _docker_runs():
    if os.environ.get("DOCKER_HOST") or Path("/var/run/docker.sock").exists():
        import docker

        with suppress(docker.errors.DockerException, OSError):
            return docker.from_env().ping()
    return False


def _container():
    from testcontainers.community.kafka import KafkaContainer

    container = KafkaContainer(IMAGE).with_kraft()
    container.ports[str(container.port)] = ("127.0.0.1", None)  # any free port, on loopback only
    for name, value in {**LIGHT_BROKER, "transaction.state.log.replication.factor": 1}.items():
        container.with_env(f"KAFKA_{name.upper().replace('.', '_')}", str(value))
    return container
