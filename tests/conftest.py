import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.kafka.fixtures import apache_kafka, run_name  # noqa: F401
from tests.s3 import bucket, s3  # noqa: F401
from tests.study.support import command  # noqa: F401
from tests.support import missing
from tests.transport.fixtures import embedded, embedded_run, kafka_run, log, processes, run  # noqa: F401

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real logs."""
    if not os.environ.get("HITSTREAM_DATA"):
        missing("HITSTREAM_DATA does not name the folder of real logs")
    return Path(os.environ["HITSTREAM_DATA"]).resolve()


@pytest.fixture(autouse=True)
def state_home(tmp_path, monkeypatch):
    """Default state folders go under the test's own folder."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state-home"))


@pytest.fixture
def frequent_sweeps_of_items(monkeypatch):
    monkeypatch.setattr("hitstream.prequential.sweeps.STRIDE", 8)
    monkeypatch.setattr("hitstream.models.tables.vocabulary.FEWEST_FORGOTTEN", 2)
