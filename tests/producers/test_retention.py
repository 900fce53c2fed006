"""What a run still knows once Kafka has deleted all of its events."""

from contextlib import closing

import polars as pl
import pytest

from hitstream.errors import HitstreamError
from hitstream.events import Event, Notice
from hitstream.logs.read import read_log
from hitstream.producers.notices import notify
from hitstream.producers.relay.position import Counts
from hitstream.producers.replay import Pace, replay
from hitstream.transport import memory
from hitstream.transport.ends import read_head, read_tail, short_reader
from tests.producers.relay.support import Live, click
from tests.transport.support import beside, delete_before, until


@pytest.fixture
def live(apache_kafka, run_name):
    return Live(apache_kafka, run_name, partitions=1)


def empty(run):
    with closing(short_reader(run, run.events)) as receiver:
        until(lambda: read_head(run) is None or delete_before(run, receiver.span()[1]))


def test_a_relay_goes_on_from_its_position_and_sends_nothing_again(live):
    log = read_log(pl.DataFrame(list(map(click, range(3)))))
    replay(log, live.run, leave_open=True)
    live.send(map(click, range(6)))
    live.relay(6)
    stream = read_tail(live.run).stream
    empty(live.run)
    assert replay(log, live.run, leave_open=True) == 0
    live.send([click(6)])
    assert live.relay(7) == Counts(relayed=4, before_cut_over=3)
    head = read_head(live.run)
    assert (head.stream, head.seq, live.items()) == (stream, 6, ["i6"])


@pytest.mark.long
def test_a_first_relay_does_not_repeat_history_that_is_gone(live):
    replay(read_log(pl.DataFrame(list(map(click, range(3))))), live.run, leave_open=True)
    empty(live.run)
    live.send(map(click, range(5)))
    assert live.relay(5) == Counts(relayed=2, before_cut_over=3)
    assert (read_head(live.run).seq, live.items()) == (3, ["i3", "i4"])


@pytest.mark.long
def test_a_replay_goes_on_where_it_was_and_an_ended_one_is_not_sent_again(kafka_run, log):
    with beside(lambda run: replay(log, run, Pace(rate=10), leave_open=True), kafka_run):
        until(lambda: read_tail(kafka_run))
    before = read_tail(kafka_run)
    empty(kafka_run)
    assert replay(log, kafka_run) == len(log) - before.next_seq
    assert (read_head(kafka_run).stream, read_head(kafka_run).seq) == (before.stream, before.next_seq)
    empty(kafka_run)
    with pytest.raises(HitstreamError, match="has since deleted its events"):
        replay(log, kafka_run)


@pytest.mark.long
def test_a_run_whose_events_topic_was_deleted_starts_afresh(kafka_run, log):
    replay(log.head(5), kafka_run)
    kafka_run.cluster.admin.delete_topics([kafka_run.events])[kafka_run.events].result()
    until(lambda: kafka_run.events not in kafka_run.cluster.admin.list_topics(timeout=30).topics)
    assert replay(log.head(7), kafka_run) == 7


def test_notices_about_items_are_remembered_in_order_and_erased_users_are_not(kafka_run):
    gone, back, later = Notice("unavailable", "x"), Notice("available", "x"), Notice("unavailable", "y")
    history = [Event("a", "x", 1.0), gone, Notice("erase", "ann"), Event("b", "y", 2.0)]
    replay(read_log(history), kafka_run, leave_open=True)
    notify(kafka_run, [back, Notice("erase", "bob"), later])
    empty(kafka_run)
    stream = read_tail(kafka_run).stream
    known = [memory.earlier_notices(kafka_run, stream, seq) for seq in range(3)]
    assert known == [[], [gone], [gone, back, later]]
    assert not [value for _, value in memory.entries(kafka_run) if b'"ann"' in value or b'"bob"' in value]


@pytest.mark.long
def test_many_notices_are_remembered_in_records_that_kafka_takes(kafka_run):
    replay(read_log([Event("a", "x", 1.0)]), kafka_run, leave_open=True)
    notices = [Notice("unavailable", f"{number:0500}") for number in range(3000)]
    notify(kafka_run, notices)
    assert memory.earlier_notices(kafka_run, read_tail(kafka_run).stream, 1) == notices
