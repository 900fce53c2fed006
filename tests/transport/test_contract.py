"""What hitstream relies on, held on the embedded broker and on Apache Kafka alike."""

from contextlib import closing
from dataclasses import replace

import pytest
from confluent_kafka import TopicPartition

from hitstream.errors import HitstreamError
from hitstream.events import MAX_RECORD_BYTES, Block, Event, Notice
from hitstream.transport.ends import Tail, read_tail
from hitstream.transport.identity import Lost
from hitstream.transport.reader import EventReader
from hitstream.transport.records import encode_notice
from hitstream.transport.topics import partitions_of
from hitstream.transport.writer import EventWriter
from tests.transport.support import block, drain, put, read_all, until, write

ODD = Event(
    'ü "q"\n',
    "007",
    1.5,
    context={"hour": "14"},
    user_attributes={"age": ("30s",)},
    item_attributes={"genre": ("a", "b|c")},
    type="view",
    served=(),
)


def event(stream, seq, **changes):
    return {"v": 1, "stream": stream, "seq": seq, "time": 0, "user": "x", "item": "y", **changes}


def test_events_and_notices_arrive_whole_and_in_order(run):
    notice = Notice("erase", "u1")
    write(run, notice, block(3000), notice, Block.of([ODD]))
    assert read_all(run) == [notice, *block(3000), notice, ODD]


def test_a_new_writer_goes_on_from_the_tail_behind_any_number_of_strays(run):
    assert read_tail(run) is None
    stream = write(run, block(5), end=False)
    put(run, *[b"stray"] * 100, event("another", 77))
    assert read_tail(run) == Tail(stream, 5, "open", 4.0, live=True)
    assert write(run, block(2, 5)) == stream
    assert read_tail(run) == Tail(stream, 7, "ended", 6.0)
    assert read_all(run) == list(block(7))


def test_a_reader_resumes_at_its_position_and_ends_again_at_the_end(run):
    write(run, block(10), end=False)
    with closing(EventReader(run, "first")) as reader:
        until(lambda: reader.read(1) and reader.next_seq == 4)
        position = reader.position
    write(run, block(5, 10))
    for expected in (list(block(11, 4)), []):
        with closing(EventReader(run, "next")) as reader:
            reader.resume(position, {})
            assert drain(reader) == expected
            position = reader.position


def test_foreign_and_repeated_records_are_counted_and_change_nothing(run, caplog):
    stream = write(run, block(2), end=False)
    strays = [
        *(b"", b"\xff\xfe", b"[1]", b"[" * 5000, {"hello": "world"}),
        *(event("another", 2), event(stream, 2, v=2), event(stream, 2, kind="new"), event(stream, "2")),
        *(event(stream, 2, user=""), event(stream, 2, item=7), event(stream, 2, user="x" * 5000)),
        event(stream, 2, context={"hour": 14}),
        {"v": 1, "stream": "another", "kind": "end", "seq": 2},
        {"v": 1, "stream": "another", "kind": "erase", "id": "u1"},
    ]
    put(run, *strays, event(stream, 1))
    tombstones = run.cluster.producer()
    tombstones.produce(run.events, None, partition=0)
    assert tombstones.flush(30) == 0
    write(run, block(2, 2))
    with closing(EventReader(run, "test")) as reader:
        assert drain(reader) == list(block(4))
        assert reader.counts == {"rejected": len(strays) + 1, "repeated": 1}
    assert f"{run.events}, partition 0, offset" in caplog.text


def test_a_gap_in_the_numbers_stops_the_reader(run):
    put(run, event("s", 0), event("s", 3))
    with pytest.raises(Lost, match="Events 1 to 2 are missing"):
        read_all(run)


def test_anyone_can_append_a_notice_while_the_writer_is_at_work(run):
    notice = Notice("unavailable", "i0")
    with EventWriter(run) as writer:
        writer.write(block(1))
        writer.commit()
        put(run, encode_notice(notice))
        writer.write(block(1, 1))
        writer.mark("end")
        writer.commit()
    assert read_all(run) == [*block(1), notice, *block(1, 1)]


def test_a_record_near_the_limit_passes_and_one_past_it_is_refused(run):
    large = replace(ODD, served=tuple(f"{n:04}" * 1000 for n in range(MAX_RECORD_BYTES // 4010)))
    with pytest.raises(HitstreamError, match=r"Event 1 takes [\d,]+ bytes"):
        write(run, Block.of([ODD, replace(large, served=large.served * 2)]))
    write(run, Block.of([large]))
    assert read_all(run) == [large]


def test_progress_reaches_the_consumer_group_for_lag_tools(run):
    write(run, block(10))
    read_all(run)
    with closing(run.cluster.consumer(run.group("test"))) as watcher:
        until(lambda: watcher.committed([TopicPartition(run.events, 0)], 30)[0].offset >= 11)


def test_apache_kafka_gets_topics_of_one_partition(kafka_run):
    assert partitions_of(kafka_run.cluster, kafka_run.events) == []
    write(kafka_run, block(1))
    assert partitions_of(kafka_run.cluster, kafka_run.events) == [0]


def test_apache_kafka_fences_the_earlier_writer_and_hides_what_it_had_not_committed(kafka_run):
    with EventWriter(kafka_run) as earlier:
        earlier.write(block(3))
        earlier.commit()
        earlier.write(block(4, 100))
        put(kafka_run, b"stray")
        assert read_tail(kafka_run).next_seq == 3
        write(kafka_run, block(2, 3))
        with pytest.raises(HitstreamError, match="has taken over"):
            earlier.write(block(1, 200))
            earlier.commit()
    assert read_all(kafka_run) == list(block(5))


def test_a_late_batch_of_a_paced_replay_is_only_a_repeat_and_its_writer_soon_stops(kafka_run, monkeypatch):
    monkeypatch.setattr("hitstream.transport.writer.FENCE_SECONDS", 600)
    with EventWriter(kafka_run, "0123456789") as earlier:
        earlier.publish_repeatable(block(2))
        write(kafka_run, block(3, 2), end=False)
        earlier.publish_repeatable(block(2, 2))
        monkeypatch.setattr("hitstream.transport.writer.FENCE_SECONDS", 0)
        with pytest.raises(HitstreamError, match="has taken over"):
            earlier.publish_repeatable(block(2, 4))
    write(kafka_run, block(2, read_tail(kafka_run).next_seq))
    assert read_all(kafka_run) == list(block(6))
