"""The embedded broker drops what is older than 5 MiB, so writers must wait for readers."""

import itertools
import logging
import secrets
from contextlib import closing

import pytest

from hitstream.errors import HitstreamError
from hitstream.events import Event
from hitstream.logs.read import read_log
from hitstream.producers.replay import replay
from hitstream.transport.brokers import embedded_broker
from hitstream.transport.ends import read_head, read_tail
from hitstream.transport.identity import Lost
from hitstream.transport.reader import EventReader
from hitstream.transport.receiver import Receiver
from hitstream.transport.records import encode_block
from tests.transport.support import beside, block, drain, put, read_all, run_on, until


@pytest.fixture(scope="module")
def heavy():
    """16 MB that no compression shrinks, in records of 400 KB."""
    served = [tuple(secrets.token_urlsafe(3000) for _ in range(100)) for _ in range(40)]
    return [Event("u", f"i{n}", float(n), served=items) for n, items in enumerate(served)]


def test_without_holding_back_the_broker_drops_records_and_the_reader_says_so(embedded_run):
    with closing(Receiver(embedded_run.cluster, embedded_run.events, "test")) as receiver:
        receiver.consumer.unassign()
        flood = embedded_run.cluster.producer()
        for _ in range(20):
            flood.produce(embedded_run.events, secrets.token_bytes(400_000), partition=0)
        assert flood.flush(30) == 0
        receiver.seek({0: 0})
        with pytest.raises(Lost, match="has deleted records"):
            until(receiver.receive)


@pytest.mark.long
def test_a_lone_replay_waits_and_says_so_and_then_loses_no_large_record(embedded_run, heavy, caplog):
    caplog.set_level(logging.INFO)
    with beside(lambda run: replay(read_log(heavy), run), embedded_run) as writing:
        until(lambda: "keeps only 5 MiB" in caplog.text)
        assert read_head(embedded_run).seq == 0
        assert 0 < read_tail(embedded_run).next_seq < len(heavy)
        assert read_all(embedded_run) == heavy
        assert writing.result(60) == len(heavy)


def test_the_slowest_reader_sets_the_pace_until_it_leaves(embedded_run, heavy):
    slow, quick = EventReader(embedded_run, "slow"), EventReader(embedded_run, "quick")
    with closing(quick), beside(lambda run: replay(read_log(heavy), run), embedded_run):
        until(lambda: not quick.read(timeout=0.5) and quick.next_seq)
        held_at = quick.next_seq
        assert held_at < len(heavy) and read_head(embedded_run).seq == 0
        slow.close()
        assert held_at + len(drain(quick)) == len(heavy)


def test_a_reader_that_hangs_holds_nobody_up_and_loses_nothing(embedded_run, heavy):
    with closing(EventReader(embedded_run, "hung", may_hang=True)) as hung:
        before = hung.position
        with beside(lambda run: replay(read_log(heavy), run), embedded_run) as writing:
            assert writing.result(60) == len(heavy)
        assert read_head(embedded_run).seq > 0 and hung.position == before
        (first,) = hung.read(2)
        assert dict(hung.position.offsets)[0] == hung.next_seq == 2
        assert [*first.block, *drain(hung)] == heavy


def test_a_record_in_another_partition_is_foreign(embedded_run):
    stray = embedded_run.cluster.producer()
    with closing(EventReader(embedded_run, "test")) as reader:
        stray.produce(embedded_run.events, b'{"v":1,"kind":"erase","id":"u"}', partition=2)
        assert stray.flush(30) == 0
        until(lambda: reader.read() == [] and reader.counts["rejected"] == 1)


@pytest.mark.long
def test_a_reader_does_not_wait_for_an_embedded_broker_that_has_stopped():
    with embedded_broker() as address:
        run = run_on(address, "gone")
        put(run, b"anything")
        reader = EventReader(run, "test")
    with closing(reader), pytest.raises(HitstreamError, match="has stopped"):
        drain(reader)


@pytest.mark.long
def test_the_tail_can_be_read_while_the_broker_drops_the_oldest_records(embedded_run):
    def flood(run):
        producer = run.cluster.producer()
        for first in itertools.count(0, 2000):
            for value in encode_block(block(2000), "s", first):
                producer.produce(run.events, value, partition=0)
            producer.flush()
            if run.cluster.stop.wait(0.002):
                return

    with beside(flood, embedded_run):
        until(lambda: (head := read_head(embedded_run)) and head.seq)
        tails = [read_tail(embedded_run).next_seq for _ in range(60)]
    assert tails == sorted(tails) and tails[0] < tails[-1]
