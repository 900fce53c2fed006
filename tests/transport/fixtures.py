import pytest

from hitstream.logs.generate import generate
from hitstream.logs.read import read_log
from hitstream.transport.brokers import embedded_broker
from tests.transport.support import Processes, run_on


@pytest.fixture(scope="session")
def embedded():
    with embedded_broker() as address:
        yield address


@pytest.fixture(params=["embedded", "apache_kafka"])
def run(request, run_name):
    """A new run on each of the two brokers in turn."""
    return run_on(request.getfixturevalue(request.param), run_name)


@pytest.fixture
def embedded_run(embedded, run_name):
    return run_on(embedded, run_name)


@pytest.fixture
def kafka_run(apache_kafka, run_name):
    return run_on(apache_kafka, run_name)


@pytest.fixture(scope="session")
def log():
    """Small enough that the embedded broker holds it whole, and its results."""
    return read_log(generate(1500, 60, 120))


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started
