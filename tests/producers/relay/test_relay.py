import json
import random
import subprocess
import time
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from hitstream.errors import HitstreamError
from hitstream.events import Notice
from hitstream.logs.read import read_log
from hitstream.producers.notices import notify
from hitstream.producers.relay import cutover, relay, source
from hitstream.producers.relay.position import Counts, RelayPosition
from hitstream.producers.replay import Pace, replay
from hitstream.transport.brokers import embedded_broker
from hitstream.transport.ends import read_tail, short_reader
from hitstream.transport.memory import newest_first
from hitstream.transport.receiver import Receiver
from hitstream.transport.topics import Run, partitions_of
from hitstream.transport.writer import Aborted, EventWriter
from tests.producers.relay.support import START, Live, click
from tests.support import HITSTREAM, ROOT, hitstream
from tests.transport.support import beside, until, where


@pytest.fixture
def live(apache_kafka, run_name):
    return Live(apache_kafka, run_name, partitions=3)


def items(numbers):
    return [f"i{number}" for number in numbers]


def delete_before(live, offset):
    (deleting,) = live.cluster.admin.delete_records([TopicPartition(live.topic, 0, offset)]).values()
    deleting.result()


def history(live, records, leave_open=True):
    replay(read_log(pl.DataFrame(records)), live.run, leave_open=leave_open)


@pytest.mark.long
def test_a_backlog_is_merged_by_time_within_bounded_memory(live, monkeypatch):
    monkeypatch.setattr(source, "HELD_BYTES", 100_000)
    monkeypatch.setattr(source, "BATCH_RECORDS", 1000)
    held, add = [], source.Merge.add
    monkeypatch.setattr(
        source.Merge,
        "add",
        lambda merge, *new: (add(merge, *new), held.append(sum(merge.bytes_held().values()))),
    )
    for partition in range(3):
        live.send(map(click, range(partition, 30_000, 3)), partition)
    assert live.relay(30_000) == Counts(relayed=30_000)
    assert live.items() == items(range(30_000))
    assert max(held) < 400_000


def test_late_events_are_kept_and_unreadable_ones_set_aside_once(live):
    live.send([click(5), b"\xffjunk", click(6, user=None)], partition=1)
    live.relay(3)
    live.send([click(1), None], partition=2)
    assert live.relay(5) == Counts(relayed=2, late=1, unreadable=3)
    assert live.items() == items([5, 1])
    with closing(short_reader(live.run, live.dead_letters)) as receiver:
        letters = []
        until(lambda: letters.extend(receiver.receive()) or len(letters) >= 3)
    assert [letter.value() for letter in letters] == [
        b"\xffjunk",
        json.dumps(click(6, user=None)).encode(),
        None,
    ]
    place = {"topic": live.topic.encode(), "partition": b"1", "offset": b"2"}
    assert dict(letters[1].headers()) == {"v": b"1", "reason": b"The record has no user.", **place}


@pytest.mark.parametrize(("read_uncommitted", "expected"), [(False, [2]), (True, [1, 2])])
def test_aborted_records_are_left_out_unless_asked_for(live, read_uncommitted, expected):
    shop = live.cluster.producer({"transactional.id": live.topic})
    shop.init_transactions()
    for number, end in ((1, shop.abort_transaction), (2, shop.commit_transaction)):
        shop.begin_transaction()
        live.send([click(number)], producer=shop)
        end()
    live.relay(len(expected), read_uncommitted=read_uncommitted)
    assert live.items() == items(expected)


def test_a_transaction_that_kafka_gives_up_on_is_made_again(live, monkeypatch):
    def give_up(writer):
        monkeypatch.undo()
        raise Aborted("Kafka gave up.")

    live.send([click(0), b"junk", click(1)])
    monkeypatch.setattr(EventWriter, "commit", give_up)
    assert live.relay(3) == Counts(relayed=2, unreadable=1)
    assert live.items() == items([0, 1])


def test_a_partition_that_is_added_is_read_from_its_start(live, monkeypatch):
    monkeypatch.setattr(relay, "REVIEW_SECONDS", 0.1)
    live.send([click(0)])
    with live.relaying() as wait_for:
        wait_for(1)
        live.cluster.admin.create_partitions([NewPartitions(live.topic, 4)])[live.topic].result()
        until(lambda: len(partitions_of(live.cluster, live.topic)) == 4)
        live.send([click(1)], partition=3, producer=live.cluster.producer())
        wait_for(2)
    assert live.items() == items([0, 1])


def test_the_cut_over_is_exact_within_one_second_and_across_a_restart(live):
    twin, other = click(2), click(3, ts=START + 2)
    history(live, [click(0), click(1), twin])
    live.send([click(1), twin], partition=0)
    assert live.relay(2) == Counts(before_cut_over=2)
    live.send([twin, other, click(4)], partition=0)
    assert live.relay(5) == Counts(relayed=3, before_cut_over=2)
    assert live.items() == items([0, 1, 2, 2, 3, 4])


def test_an_earlier_from_picks_up_what_the_export_missed(live):
    history(live, [click(number) for number in range(300) if number != 250])
    live.send(map(click, range(310)))
    assert live.relay(310, since=START + 100) == Counts(relayed=11, late=1, before_cut_over=299)
    assert live.items() == items([*range(250), *range(251, 300), 250, *range(300, 310)])
    with pytest.raises(HitstreamError, match="Leave out --from"):
        live.relay(311, since=START)


HOURS_23, IN_2050 = START + 23 * 3600, 2_524_608_000


def history_with(live, wrong):
    """As 0.1.0 would replay it: the reader now refuses some of these times."""
    log = read_log(pl.DataFrame(list(map(click, range(20 + len(wrong))))))
    times = pl.Series([*range(START, START + 20), *wrong], dtype=pl.Float64)
    replay(log.with_frame(log.frame.with_columns(time=times)), live.run, leave_open=True)


@pytest.mark.long
@pytest.mark.parametrize("wrong", [[HOURS_23], [IN_2050], [HOURS_23, HOURS_23 + 1, *[IN_2050] * 30]])
def test_wrong_times_in_history_do_not_move_the_cut_over(live, wrong):
    history_with(live, wrong)
    live.send([*map(click, range(20)), *map(click, range(100, 130))])
    assert live.relay(50) == Counts(relayed=30, before_cut_over=20)
    assert live.items()[20 + len(wrong) :] == items(range(100, 130))


def test_the_lines_of_one_order_with_a_wrong_time_are_one_wrong_time(live):
    history(live, [*map(click, range(20)), *(click(n, user="wrong", ts=HOURS_23) for n in range(20, 50))])
    live.send(map(click, range(100, 130)))
    assert live.relay(30).relayed == 30


def test_a_real_pause_at_the_end_of_history_repeats_nothing(live):
    records = [*map(click, range(20)), click(20, ts=HOURS_23)]
    history(live, records)
    live.send([*records, click(21, ts=HOURS_23 + 1)])
    assert live.relay(22) == Counts(relayed=1, before_cut_over=21)


def test_a_relay_that_took_all_for_history_under_a_wrong_time_starts_over(live):
    history_with(live, [IN_2050])
    live.send(map(click, range(100, 103)))
    with pytest.MonkeyPatch.context() as believing:  # as 0.1.0 did
        for module in (relay, cutover):
            believing.setattr(module, "history_end", lambda run, tail: tail.time)
        assert live.relay(3) == Counts(before_cut_over=3)
    with live.relaying():
        until(lambda: live.counts() == Counts(relayed=3))


@pytest.mark.long
@pytest.mark.parametrize(
    ("wrong", "counts"),
    [
        (HOURS_23, Counts(relayed=60)),
        (0, Counts(relayed=60, late=1)),
        (IN_2050, Counts(relayed=59, unreadable=1)),
    ],
)
def test_one_live_event_with_a_wrong_time_harms_only_itself(live, wrong, counts):
    records = [click(number, **{"ts": wrong} if number == 10 else {}) for number in range(60)]
    live.send(records[:9])
    live.relay(9)
    live.send(records[9:30])
    live.relay(30)
    live.send(records[30:])
    assert live.relay(60) == counts
    assert [item for item in live.items() if item != "i10"] == items(n for n in range(60) if n != 10)


def test_every_event_of_a_long_delayed_run_counts_as_late():
    position = RelayPosition(v=1, stream="", next_seq=0)
    for times in (range(10_000, 10_020), range(50), [10_020]):
        position.count(np.array(times, float))
    assert position.counts == Counts(relayed=71, late=50)


def test_one_large_order_with_a_wrong_time_makes_no_other_event_late():
    position = RelayPosition(v=1, stream="", next_seq=0)
    for times in (range(20), [80_000] * 30, range(20, 40)):
        position.count(np.array(times, float), has_lists=True)
    assert position.counts == Counts(relayed=70)


def test_a_topic_that_no_longer_reaches_back_to_the_cut_over_is_named(live, caplog):
    live.send(map(click, range(6)))
    delete_before(live, 1)
    live.relay(5, since=START)
    assert (
        "partition 0. What is left begins 3 seconds after" in caplog.text and "partition 1" not in caplog.text
    )


@pytest.mark.long
def test_a_relay_waits_for_the_replay_of_history_instead_of_fencing_it(live):
    live.send(map(click, range(25)))
    log = read_log(pl.DataFrame(list(map(click, range(20)))))
    with beside(lambda run: replay(log, run, Pace(rate=20), leave_open=True), live.run) as replaying:
        until(lambda: read_tail(live.run))
        live.relay(25)
        assert replaying.result() == 20
    assert live.items() == items(range(25))


def test_a_relay_resumes_on_the_embedded_broker(run_name):
    with embedded_broker() as address:
        live = Live(address, run_name, partitions=4)
        for count in (4, 8):
            live.send(map(click, range(count - 4, count)), partition=3)
            assert live.relay(count) == Counts(relayed=count)
        assert live.items() == items(range(8))


def test_a_wrong_field_can_be_corrected_without_losing_the_records(live):
    live.send(map(click, range(6)))
    assert live.relay(6, user="usr") == Counts(unreadable=6)
    with live.relaying():
        until(lambda: live.counts() == Counts(relayed=6))


@pytest.mark.long
def test_a_source_that_lost_records_or_was_created_again_is_refused(live):
    live.send([click(0)])
    live.relay(1)
    live.send([click(1), click(2)], partition=0)
    delete_before(live, 2)
    with pytest.raises(HitstreamError, match="no longer has the records"):
        live.relay(3)
    live.cluster.admin.delete_topics([live.topic])[live.topic].result()
    live.create()
    with pytest.raises(HitstreamError, match="created again"):
        live.relay(3)


def test_a_lost_position_is_refused_rather_than_guessed(live):
    live.send([click(0)])
    live.relay(1)
    live.positions += "-other"
    with pytest.raises(HitstreamError, match="could repeat or skip"):
        live.relay(2)


def test_a_position_of_version_1_still_resumes(live):
    history(live, [click(0)])
    live.send(map(click, range(3)), partition=0)
    stored = json.loads((ROOT / "tests/stored/relay-position-1.json").read_text())
    here = {
        "stream": read_tail(live.run).stream,
        "source": live.source().identity(),
    }
    live.producer.produce(live.positions, json.dumps(stored | here), "position")
    live.producer.flush()
    assert live.relay(3) == Counts(relayed=3)
    assert live.items() == items(range(3))


def test_a_finished_replay_takes_neither_live_events_nor_notices(live):
    history(live, [click(0)], leave_open=False)
    with pytest.raises(HitstreamError, match="--leave-open"):
        live.relay(1)
    with pytest.raises(HitstreamError, match="has ended"):
        notify(live.run, [Notice("erase", "ann")])


def test_a_mistyped_topic_or_run_is_named_and_not_created(live):
    live.topic += "-typo"
    with pytest.raises(HitstreamError, match="There is no topic"):
        live.relay(1)
    typo = Run.named(live.cluster, f"{live.run.name}-typo")
    with pytest.raises(HitstreamError, match="There is no run"):
        notify(typo, [Notice("erase", "ann")])
    assert not partitions_of(live.cluster, live.topic) and not partitions_of(live.cluster, typo.events)


def test_the_commands_relay_from_another_cluster_and_notify_without_fencing(apache_kafka, run_name):
    with embedded_broker() as elsewhere:
        live = Live(apache_kafka, run_name, partitions=4, source_address=elsewhere)
        live.send([click(0)])
        command = [*HITSTREAM, "relay", live.topic, "--source-broker", elsewhere, *where(live.run)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                until(lambda: live.passed() == 1)
                hitstream(
                    "notify",
                    "unavailable",
                    "007",
                    "--file",
                    "-",
                    *where(live.run),
                    input=" zoë \n\n",
                    encoding="utf-8",
                )
                live.send([click(1)])
                until(lambda: live.passed() == 2)
            finally:
                process.terminate()
            assert process.stdout.read().startswith("2 events relayed")
    assert process.returncode == 0
    assert live.stream()[1:3] == [Notice("unavailable", "007"), Notice("unavailable", "zoë")]


@pytest.mark.long
def test_ten_kills_under_load_deliver_each_record_exactly_once(apache_kafka, run_name, processes):
    live, moments, sent = Live(apache_kafka, run_name, partitions=6), random.Random(4), 0

    def load():
        nonlocal sent
        live.send(b"junk %d" % n if n % 100 == 99 else click(n) for n in range(sent, sent + 300))
        sent += 300

    committed = short_reader(live.run, live.run.events)
    written = Receiver(
        live.cluster, live.run.events, "test", {}, False, {"isolation.level": "read_uncommitted"}
    )
    with closing(committed), closing(written):
        in_mid_transaction = 0
        for kill in range(10):
            process = processes.start("relay", live.topic, *where(live.run))
            goal = live.passed() + moments.randrange(1, 5000)
            while live.passed() < goal and process.poll() is None:
                load()
            assert process.poll() is None, process.said()
            for _ in range(30):
                load()
            if kill % 2:
                time.sleep(moments.random() / 2)
            else:
                deadline = time.monotonic() + 2
                while written.span()[1] <= committed.span()[1] and time.monotonic() < deadline:
                    pass
            process.kill()
            process.wait()
            in_mid_transaction += written.span()[1] > committed.span()[1]
    assert in_mid_transaction

    counts = live.relay(sent)
    expected = items(n for n in range(sent) if n % 100 != 99)
    assert sorted(live.items()) == sorted(expected)
    with closing(short_reader(live.run, live.dead_letters)) as receiver:
        letters = [letter.value() for letter in newest_first(receiver)]
    assert sorted(letters) == sorted(b"junk %d" % n for n in range(99, sent, 100))
    assert (counts.relayed, counts.unreadable) == (len(expected), len(letters))
