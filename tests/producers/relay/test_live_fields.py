"""Lists, presets, stored mappings and reports, through a relay on Apache Kafka."""

import json
import random
import time
from dataclasses import replace

import polars as pl
import pytest

from hitstream.errors import HitstreamError
from hitstream.logs.options import LogOptions
from hitstream.logs.read import read_log
from hitstream.producers.relay.position import Counts, read_position
from hitstream.producers.replay import replay, with_run_fields
from hitstream.transport.ends import read_tail
from hitstream.transport.writer import EventWriter
from tests.kafka.fixtures import own_registry
from tests.logs.trackers import RECORDS
from tests.producers.relay import orders
from tests.producers.relay.support import START, Live, click
from tests.support import ROOT
from tests.transport.support import assert_as_offline, published, records, until, where


@pytest.fixture
def live(apache_kafka, run_name):
    return Live(apache_kafka, run_name, partitions=2)


def reports(live):
    return [record for record in records(live.run, live.run.results) if record.get("kind") == "relay"]


def test_each_line_is_an_event_and_the_report_accounts_for_every_record(live):
    order = {"user": "a", "ts": START, "lines": [{"sku": "x"}, {"note": "gift"}, {"sku": "y"}]}
    live.send([order, {"user": "a", "ts": START + 1, "page": "/"}, b"\0\0\0\0\1avro"], partition=0)
    assert live.relay(5, item="lines[].sku") == Counts(relayed=2, filtered=2, unreadable=1)
    assert live.items() == ["x", "y"]
    *_, last = reports(live)
    assert "--schema-registry" in last["last_dead_letter"] and last["stopped"]
    assert (last["records"], last["events"], last["dead_letters"]) == (3, 2, 1)
    assert (last["skipped"]["filtered"], last["lag"], last["stream"]) == (2, 0, read_tail(live.run).stream)


@pytest.mark.long
def test_a_record_whose_event_would_be_too_large_is_a_dead_letter(live):
    live.send([click(0, tags=["t" * 4000] * 100), click(1)], partition=0)
    assert live.relay(2, item_attribute="tags", served="tags") == Counts(relayed=1, unreadable=1)


@pytest.mark.long
def test_a_restart_keeps_the_fields_and_a_refusal_leaves_the_writer_at_work_alone(live):
    live.send([click(n, action="view", sku=f"s{n}") for n in range(3)], partition=0)
    live.relay(3, type="action", item="item")
    with EventWriter(live.run) as at_work:
        with pytest.raises(HitstreamError, match="--item was 'item' and is now 'sku'"):
            live.relay(4, item="sku")
        at_work.write_aside(live.dead_letters, b"not fenced")
        at_work.commit()
    with live.relaying(item="sku", change_fields=True):
        until(lambda: read_position(live.run).fields["item"] == "sku")
    live.send([click(3, action="buy", sku="s3")])
    live.relay(4)
    assert [(event.item, event.type) for event in live.stream()[2:]] == [("i2", "view"), ("s3", "buy")]


@pytest.mark.long
def test_a_position_of_version_1_refuses_other_fields(live):
    replay(read_log(pl.DataFrame([click(0)])), live.run, leave_open=True)
    live.send(map(click, range(3)), partition=0)
    stored = json.loads((ROOT / "tests/stored/relay-position-1.json").read_text())
    here = {"stream": read_tail(live.run).stream, "source": live.source().identity(), "offsets": {"0": 1}}
    live.producer.produce(live.positions, json.dumps(stored | here), "position")
    live.producer.flush()
    with pytest.raises(HitstreamError, match="--user was 'user' and is now 'item'"):
        live.relay(3, user="item", item="user")


@pytest.mark.long
def test_parts_without_options_take_the_historys_preset_and_table(live, tmp_path):
    tracked = list(map(RECORDS["segment"], range(80)))
    (tmp_path / "all.jsonl").write_text("\n".join(map(json.dumps, tracked)))
    (tmp_path / "history.jsonl").write_text("\n".join(map(json.dumps, tracked[:40])))
    ids = read_log(tmp_path / "all.jsonl", LogOptions(preset="segment")).frame["item"].unique()
    pl.DataFrame({"item": ids, "colour": "red"}).write_csv(tmp_path / "items.csv")
    options = LogOptions(preset="segment", items=tmp_path / "items.csv")
    history, whole = (read_log(tmp_path / name, options) for name in ("history.jsonl", "all.jsonl"))
    replay(history, live.run, leave_open=True)
    assert with_run_fields(LogOptions(), live.run).preset == "segment"
    other = read_log(tmp_path / "history.jsonl", LogOptions(preset="segment", user="anonymousId"))
    with pytest.raises(HitstreamError, match="--user was 'userId or anonymousId' and is now 'anonymousId'"):
        replay(other, live.run, leave_open=True)

    live.send(tracked, partition=0)
    with live.relaying():
        until(lambda: (position := read_position(live.run)) and position.records == len(tracked))

    def plain(events):
        return [(e.time, e.user, e.item, e.type, list(e.item_attributes["colour"])) for e in events]

    assert plain(live.events()) == plain(event for block in whole.stream() for event in block)
    assert live.counts().filtered and not live.counts().unreadable


@pytest.mark.long
def test_avro_orders_arrive_exactly_once_through_kills_a_new_schema_and_a_registry_restart(
    apache_kafka, run_name, processes
):
    live, moments, sent, models = Live(apache_kafka, run_name, 6), random.Random(4), 0, ["markov", "popular"]
    fields = ["--user", "customer", "--user", "session", "--item", "lines[].sku", "--time", "placed"]

    def load(version):
        nonlocal sent
        live.send(map(serializers[version], map(orders.order, range(sent, sent + 120))))
        sent += 120

    def passed():
        assert process.poll() is None, process.said()
        return position.records if (position := read_position(live.run)) else 0

    with own_registry() as registry:
        serializers = {1: orders.serializer(registry.url, 1)}
        command = ["relay", live.topic, *fields, "--schema-registry", registry.url, *where(live.run)]
        consumers = [processes.start("consume", name, *where(live.run)) for name in models]
        version = 1
        for kill in range(10):
            process = processes.start(*command)
            goal = passed() + moments.randrange(1, 1000)
            while passed() < goal:
                load(version)
            if kill == 4:  # the relay first meets the new schema while the registry is away
                version, serializers[2] = 2, orders.serializer(registry.url, 2)
                registry.stop()
                load(version)
                until(lambda: any(report.get("waiting_for") for report in reports(live)))
                assert passed() < sent
                registry.start()
                until(lambda: passed() == sent)
            for _ in range(10):
                load(moments.randint(1, version))
            time.sleep(moments.random() / 5)
            process.kill()
            process.wait()
        process = processes.start(*command)
        until(lambda: passed() == sent)

    with pytest.raises(HitstreamError, match=r"--schema-registry was .* and is now 'none'"):
        live.relay(0)
    events, placed = live.events(), list(map(orders.order, range(sent)))
    lines = [(order["placed"] / 1000, line["sku"]) for order in placed for line in order["lines"]]
    assert sorted((event.time, event.item) for event in events) == sorted(lines)
    counts = live.counts()
    assert (counts.relayed, counts.unreadable, counts.filtered) == (len(lines), 0, sent // 20)
    process.kill()
    with EventWriter(live.run) as writer:
        writer.mark("end")
        writer.commit()
    assert [consumer.wait() for consumer in consumers] == [0, 0]
    assert_as_offline(published(live.run), in_relayed_order(events), models)


def in_relayed_order(events):
    """`read_log` sorts by time, which would move an event that came late."""
    log = read_log([replace(event, time=place + 1) for place, event in enumerate(events)])
    return log.with_frame(log.frame.with_columns(time=pl.Series([event.time for event in events])))
