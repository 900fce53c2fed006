"""Blocks carry what single records do, and readers take either."""

import signal
from contextlib import closing
from dataclasses import replace

import msgspec
import numpy as np
import orjson
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitstream.consumer.exporter.collect import collect
from hitstream.consumer.model.consume import consume
from hitstream.events import Block, Event, Notice
from hitstream.logs.generate import generate
from hitstream.logs.read import read_log
from hitstream.models.specs import parse_spec
from hitstream.producers.replay import replay
from hitstream.protocol import Protocol
from hitstream.transport.blocks.events import decode, events_in, join, pack
from hitstream.transport.blocks.lines import tail
from hitstream.transport.ends import Tail, read_tail, short_reader
from hitstream.transport.reader import EventReader
from hitstream.transport.records import encode, encode_block
from hitstream.transport.results import ResultWriter, Setup, read_results
from hitstream.transport.topics import partitions_of
from tests.producers.relay.support import START, Live, click
from tests.support import ROOT, hitstream
from tests.transport.support import assert_as_offline, block, published, put, until, where, write

NAMES = st.sampled_from(["a", "b", 'ü "q"\n'])
ATTRIBUTES = st.dictionaries(NAMES, st.lists(NAMES, max_size=2).map(tuple), max_size=2)
EVENTS = st.builds(
    Event,
    NAMES,
    NAMES,
    st.floats(-1e12, 1e12),
    st.dictionaries(NAMES, NAMES, max_size=2),
    ATTRIBUTES,
    ATTRIBUTES,
    st.none() | NAMES,
    st.none() | st.lists(NAMES, max_size=2).map(tuple),
)
FEW_EVENTS = st.lists(EVENTS, min_size=1, max_size=4)


def in_blocks(run):
    return replace(run, blocks=True)


def packed(events, stream, first, **changes):
    (value,) = pack(events, stream, first, False, 10**6)
    return msgspec.msgpack.encode(msgspec.msgpack.decode(value) | changes)


def lines(run, which):
    return [orjson.loads(line) for batch in tail(run, which, None, False) for line in batch]


@given(FEW_EVENTS, st.integers(1, 40), st.integers(100, 5000))
def test_blocks_stand_for_the_single_records_and_keep_within_their_size(events, times, most):
    whole = Block.of(events * times)
    values = list(pack(whole, "s", 7, True, most))
    found = [events_in(decode(value)) for value in values]
    assert [encode(event) for part in found for event in part] == encode_block(whole, "s", 7, True)
    assert all(len(value) <= most or len(part) == 1 for value, part in zip(values, found, strict=True))


@given(st.lists(st.tuples(FEW_EVENTS, st.sampled_from([1, 70])), min_size=1, max_size=3))
def test_joined_blocks_have_the_events_of_each(parts):
    parts = [events * times for events, times in parts]
    blocks = [decode(packed(Block.of(events), "s", 0)).unpacked() for events in parts]
    assert list(join(blocks)) == [event for events in parts for event in events]


@pytest.mark.parametrize(
    "changes",
    [
        {"v": 2},
        {"time": b""},
        {"time": b"\0" * 23},
        {"time": np.array([0, np.nan, 2]).tobytes()},
        {"user": {"values": ["a", "b"]}},
        {"user": {"values": ["a", "", "c"]}},
        {"type": {"values": [], "codes": b""}},
        *(
            {"item": {"values": ["a", "b", "c"], "codes": np.array(codes, "<i4").tobytes()}}
            for codes in ([0, 1, 3], [0, 2, 1], [1, 0, 2], [0, 1, 1], [0, -1, 2], [0, 1, 2, 2])
        ),
    ],
)
def test_an_unsound_block_is_no_record(changes):
    assert len(decode(packed(block(3), "s", 0))) == 3
    assert isinstance(decode(packed(block(3), "s", 0, **changes)), str)


def test_a_reader_goes_on_from_the_middle_of_a_block_and_counts_each_stray_once(run):
    notice = Notice("erase", "u1")
    stream = write(in_blocks(run), block(100), end=False)
    assert until(lambda: read_tail(run)) == Tail(stream, 100, "open", 99.0, live=True)
    put(run, packed(block(2), stream, 100)[:-3], packed(block(10, 95), stream, 95))
    write(run, block(3, 105), notice, end=False)
    write(in_blocks(run), block(1, 108), block(2, 109))
    found, position, counts = [], None, {}
    with closing(EventReader(run, "test")) as reader:
        position = reader.begin()
        while not position.ended:
            reader.resume(position, counts)
            parts = until(lambda: reader.read(40) or reader.ended)
            events = [] if parts is True else [e for p in parts for e in ([p] if p == notice else p.block)]
            assert len(events) <= 40
            found += events
            position, counts = reader.position, reader.counts
    assert found == [*block(108), notice, *block(3, 108)]
    assert counts == {"rejected": 1, "repeated": 5}


@pytest.mark.parametrize("most", [300, 10**6])
def test_blocks_of_results_read_as_single_ones_do_also_when_mixed(most, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 9.0)
    setup = Setup(stream="s", model="m", type="m", settings={}, protocol=Protocol(), shards=3)
    single, blocks = (ResultWriter(setup, 1, block_bytes=size) for size in (None, most))
    ranks = np.resize(np.array([0, 1, 255, 20], np.uint8), 90)

    def read(*writers):
        given = (ranks, ranks % 64, 3e-4, 6e-5, np.linspace(0, 8, 90), [["a"]] * 90)
        values = [value for n, writer in enumerate(writers) for value in writer.results(90 * n, *given)]
        (columns,) = read_results(values).results.values()
        return columns

    for ours, theirs in zip(read(blocks, blocks, single, blocks), read(*[single] * 4), strict=True):
        np.testing.assert_allclose(ours, theirs, strict=True)
    (whole,) = ResultWriter(setup, block_bytes=999).results(0, ranks[:9], ranks[:9], 0, 0, np.zeros(9))
    broken = msgspec.msgpack.encode(msgspec.msgpack.decode(whole) | {"group": b"\0"})
    assert "differ in length" in read_results([broken]).malformed[0]


def test_tail_prints_blocks_as_the_single_records_and_names_what_it_cannot_read(embedded_run, log):
    single, run = replace(embedded_run, events=f"{embedded_run.events}2"), in_blocks(embedded_run)
    for one in (single, run):
        replay(log, one)
    assert [line | {"stream": ""} for line in lines(run, "events")] == [
        line | {"stream": ""} for line in lines(single, "events")
    ]
    consume(run, parse_spec("popular"), Protocol())
    assert_as_offline(published(run), log, ["popular"])
    put(run, b"\xff", topic=run.results)
    done, every = hitstream("tail", "results", "-n", 30, *where(run)), lines(run, "results")
    assert list(map(orjson.loads, done.stdout.splitlines())) == every[-30:] and "neither JSON" in done.stderr
    assert [line["seq"] for line in every if "kind" not in line] == list(range(len(log)))


def test_a_relay_in_blocks_takes_over_from_a_history_in_blocks(embedded, run_name):
    live, clicks = Live(embedded, run_name, 1), [click(n, ctx_side=f"s{n % 3}") for n in range(400)]
    live.run = in_blocks(live.run)
    replay(read_log(pl.DataFrame(clicks[:200])), live.run, leave_open=True)
    live.send(clicks[150:])
    assert live.relay(250, since=START + 150).before_cut_over == 50
    assert live.events() == [event for part in read_log(pl.DataFrame(clicks)).stream() for event in part]
    with closing(short_reader(live.run, live.run.events)) as reader:
        assert reader.span()[1] < 100


def test_blocks_of_version_1_are_read():
    events, results = (ROOT / f"tests/stored/{name}-block-1.msgpack" for name in ("events", "results"))
    attributes = {"age": ("30s",)}, {"kind": ("green", "loose")}
    pair = [
        Event("ann", "tea", 1.5, {"hour": "14"}, *attributes, "view", ("jam", "tea")),
        Event("bob", "jam", 2),
    ]
    assert list(decode(events.read_bytes()).unpacked()) == pair * 32
    (columns,) = read_results([results.read_bytes()]).results.values()
    assert (columns.seq.tolist(), columns.ranks.tolist(), columns.groups.tolist()) == (
        [1, 3],
        [255, 4],
        [9, 63],
    )


@pytest.mark.long
def test_forms_that_change_at_every_crash_give_the_ranks_of_evaluate(kafka_run, processes, tmp_path):
    run, count, path = kafka_run, 60_000, tmp_path / "log.parquet"
    generate(count, 300, 500).write_parquet(path)
    models = ["raisgd", "popular-in-context"]

    def reached():
        known = lines(run, "results") if partitions_of(run.cluster, run.results) else []
        latest = {line["model"]: line["seq"] for line in known if "rank" in line}
        return min(latest.get(name, 0) for name in models)

    for turn, pace in enumerate([3000, 2500, 3500, 10**6]):
        forms = [["--records", form, *where(run)] for form in ("blocks", "single")]
        before = reached()
        parts = [
            processes.start("replay", path, "--rate", pace, *forms[turn % 2]),
            *(
                processes.start("consume", name, "--checkpoint-every=0.3", *forms[(turn + n) % 2])
                for n, name in enumerate(models)
            ),
        ]
        if pace < 10**6:
            until(lambda: reached() > min(before + 3000, count - 1), 300)  # noqa: B023
            for part in parts:
                part.send_signal(signal.SIGKILL)
                part.wait()
    assert [part.wait(300) for part in parts] == [0, 0, 0], [part.said() for part in parts]
    assert not collect(run).problems()
    assert_as_offline(published(run), read_log(path), models)
