"""Records and a consumer's checkpoint of version 1, which every release must read."""

import shutil
from functools import partial

import pytest

from hitstream.consumer.model.consume import Checkpointing, consume
from hitstream.errors import HitstreamError
from hitstream.events import Event, Notice
from hitstream.models.specs import parse_spec
from hitstream.protocol import Protocol
from tests.support import ROOT
from tests.transport.support import put, read_all, records

STORED = ROOT / "tests" / "stored"
EVENTS = (STORED / "events-1.jsonl").read_bytes().splitlines()


def test_event_records_of_version_1_are_read(embedded_run):
    put(embedded_run, *EVENTS)
    attributes = {"age": ("30s",)}, {"kind": ("green", "loose")}
    assert read_all(embedded_run) == [
        Event("ann", "tea", 1.5, {"hour": "14"}, *attributes, "view", ("jam", "tea")),
        Notice("unavailable", "tea"),
        Event("bob", "jam", 2.0),
        Notice("erase", "ann"),
    ]


def test_a_consumer_goes_on_from_a_checkpoint_of_version_1(embedded_run, tmp_path):
    """It was saved after the first three records."""
    put(embedded_run, *EVENTS)
    shutil.copy(STORED / "consumer-1.checkpoint", tmp_path / "latest.checkpoint")
    resume = partial(
        consume, embedded_run, parse_spec("popular"), Protocol(), checkpointing=Checkpointing(tmp_path)
    )
    with pytest.raises(HitstreamError, match="ties is 'in-order', not 'together'"):
        resume()
    resume(given=())
    _, result, end = records(embedded_run, embedded_run.results)
    assert (result["seq"], end["kind"], end["start"], end["items"]) == (1, "end", 0, 2)
    assert end["protocol"]["ties"] == "in-order"
