"""Replays: their pace, and what a second one does with the first one's events."""

from contextlib import closing

import numpy as np
import pytest

from hitstream.errors import HitstreamError
from hitstream.events import Announcement, Event, Notice
from hitstream.logs.read import read_log
from hitstream.producers.replay import Pace, paced, replay
from hitstream.transport.cluster import Stopped
from hitstream.transport.ends import read_tail, short_reader
from hitstream.transport.writer import EventWriter
from tests.support import hitstream
from tests.transport.support import beside, block, read_all, until, where


def flat(stream):
    return [one for part in stream for one in ([part] if isinstance(part, Notice) else part)]


def as_read(log):
    """Records hold lists of values as tuples."""
    return [repr(event).replace("[", "(").replace("]", ",)") for event in flat(log.stream())]


class LateClock:
    """Every sleep overshoots, and every write takes time."""

    now = 500.0

    def sleep(self, seconds):
        self.now += seconds + 0.0007
        return False


@pytest.mark.parametrize(("pace", "each"), [(Pace(rate=2000), 1 / 2000), (Pace(speed=100), 1 / 100)])
def test_no_event_goes_early_and_delays_do_not_add_up(log, pace, each):
    clock, sent, events = LateClock(), [], []
    for part in paced(log.stream(400, start=100), pace, clock.sleep, lambda: clock.now):
        sent += [clock.now] * len(part)
        events += part
        clock.now += 0.001
    late = np.array(sent) - 500 - each * np.arange(len(sent))
    assert events == flat(log.stream(start=100))
    assert late.min() >= 0 and late.max() < 0.005


@pytest.mark.parametrize(
    "given", [{"rate": 0}, {"speed": -1}, {"rate": float("nan")}, {"rate": 1, "speed": 1}]
)
def test_an_impossible_pace_is_refused(given):
    with pytest.raises(HitstreamError, match=r"--rate|--speed"):
        Pace(**given)


def test_speed_needs_times_that_differ(embedded_run):
    with pytest.raises(HitstreamError, match="no times that differ"):
        replay(read_log([Event("a", "x", 5), Event("b", "y", 5)]), embedded_run, Pace(speed=10))


def test_speed_counts_events_without_times_as_a_second_apart_and_says_so(embedded_run, caplog):
    assert replay(read_log([Event("a", "x"), Event("b", "y")]), embedded_run, Pace(speed=10)) == 2
    assert "has no times" in caplog.text


def test_an_interrupted_replay_resumes_and_a_finished_one_adds_nothing(run, log):
    with beside(lambda run: replay(log, run, Pace(rate=10)), run) as first:
        until(lambda: read_tail(run))
    with pytest.raises(Stopped, match="The same command resumes"):
        first.result()
    done = read_tail(run).next_seq
    assert replay(log, run) == len(log) - done
    assert replay(log, run) == 0
    assert list(map(repr, read_all(run))) == as_read(log)


def test_the_catalogue_is_announced_before_the_first_event_and_notify_adds_to_it(embedded_run, tmp_path):
    (tmp_path / "log.csv").write_text("user,item,time\na,x,1\n")
    (tmp_path / "items.csv").write_text("item,colour\nx,red\nnew,blue\n")
    hitstream(
        "replay",
        tmp_path / "log.csv",
        "--items",
        tmp_path / "items.csv",
        "--leave-open",
        *where(embedded_run),
    )
    hitstream(
        "notify", "available", "hat", "--attribute=colour=red", "--attribute=colour=tan", *where(embedded_run)
    )
    with EventWriter(embedded_run) as writer:
        writer.mark("end")
        writer.commit()
    *catalogue, event, hat = read_all(embedded_run)
    assert {one.id: one.attributes for one in catalogue} == {
        "x": {"colour": ("red",)},
        "new": {"colour": ("blue",)},
    }
    assert (event.item, hat) == ("x", Announcement("available", "hat", {"colour": ("red", "tan")}))


def test_another_log_is_refused_with_the_way_out(run, log):
    replay(log.head(10), run)
    with pytest.raises(HitstreamError, match=r"already has 10 events.*new --run"):
        replay(log.head(11), run)
    assert len(read_all(run)) == 10


def test_a_stream_left_open_is_carried_on_and_a_second_replay_does_not_fence_that(run):
    history = [Event("a", "x", 1.0), Notice("unavailable", "x"), Event("b", "y", 2.0)]
    replay(read_log(history), run, leave_open=True)
    with EventWriter(run) as live:
        assert (live.tail.state, live.tail.next_seq, live.tail.time) == ("open", 2, 2.0)
        live.write(block(1))
        live.commit()
        assert replay(read_log(history), run, leave_open=True) == 0
        with pytest.raises(HitstreamError, match="left open"):
            replay(read_log(history), run)
        live.mark("end")
        live.commit()
    assert read_all(run) == [*history, *block(1)]


@pytest.mark.long
def test_a_replay_goes_on_after_kafka_has_given_up_on_its_transaction(kafka_run, log, monkeypatch, caplog):
    commit = EventWriter.commit

    def commit_too_late(writer):
        once.undo()
        with closing(short_reader(kafka_run, kafka_run.events)) as receiver:
            until(lambda: receiver.span()[1])  # nothing is settled until the broker aborts
        commit(writer)

    monkeypatch.setattr("hitstream.transport.writer.TRANSACTION_SECONDS", 2)
    with pytest.MonkeyPatch.context() as once:
        once.setattr(EventWriter, "commit", commit_too_late)
        assert replay(log, kafka_run) == len(log)
    assert "Kafka gave up" in caplog.text
    assert list(map(repr, read_all(kafka_run))) == as_read(log)
