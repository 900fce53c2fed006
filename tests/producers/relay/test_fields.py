import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitstream.events import DETAILS, MAX_CELL_VALUES, MAX_ID_BYTES, MAX_RECORD_BYTES
from hitstream.logs.options import LogOptions
from hitstream.logs.read import read_log
from hitstream.producers.relay.fields import Fields
from hitstream.transport.records import as_block, decode, encode_block
from tests.producers.relay.support import START, click

NOW = START + 10**6


def read(records, fields=None, **options):
    values = [json.dumps(record).encode() if isinstance(record, dict) else record for record in records]
    return (fields or Fields(LogOptions(**options))).read(values, [float(NOW)] * len(values), NOW)


def on_the_wire(block):
    return list(map(decode, encode_block(block, "stream", 0)))


ids = st.sampled_from(["007", 7, 7.0, 2.5, " a ", "NA", "zoë", 10**20 + 1, "a|b", "anonymous:1:7", True])
cells = (
    ids
    | st.sampled_from([None, "", " ", "a| b||c"])
    | st.lists(ids | st.sampled_from([None, ""]), max_size=3)
)
times = st.sampled_from([START, START * 1000, str(START), START + 0.0, "2023-11-14T23:13:20+01:00"])
records = st.fixed_dictionaries(
    {"session": ids, "Product": st.fixed_dictionaries({"ID": ids}), "ts": times},
    optional=dict.fromkeys(["ctx_device", "item_tags", "user_tier", "kind", "shown"], cells)
    | {"customer": ids | st.none()},
)


@given(st.lists(records, max_size=6), st.sampled_from([(), ("hour", "weekday", "device")]))
def test_live_records_give_the_events_that_a_file_of_them_gives(tmp_path_factory, records, context):
    whole = {"customer": "c", "ctx_device": "d", "kind": "k", "shown": "s"}
    records = [{"session": "s", "Product": {"ID": "p"}, "ts": START, **whole}, *records]
    options = {"user": ["customer", "session"], "type": "kind", "served": "shown", "context": context}
    path = tmp_path_factory.mktemp("log") / "log.jsonl"
    path.write_text("\n".join(map(json.dumps, records)))
    (from_file,) = read_log(path, LogOptions(**options)).stream()
    assert on_the_wire(as_block(read(records, **options), DETAILS)) == on_the_wire(from_file)


anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=8)
    | times
    | st.sampled_from([45000, 20240301]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "", "x"]), inner, max_size=2)
    ),
    max_leaves=4,
)


@given(
    st.lists(
        st.fixed_dictionaries(dict.fromkeys(["user", "item", "ts", "item_tags", "shown"], anything)),
        max_size=5,
    )
)
def test_no_record_stops_the_stream_or_gives_an_event_that_readers_reject(records):
    events = [row for row in read(records, served="shown", context="hour") if not isinstance(row, str)]
    assert not events or not any(isinstance(record, str) for record in on_the_wire(as_block(events, DETAILS)))


def test_dotted_paths_reach_into_objects():
    record = {"who": {"login": {"name": "ann"}}, "what": {"sku": 12345678901234567890123}, "at": START + 0.25}
    (event,) = read([record], user="who.login.name", item="what.sku", time="at")
    assert (event.user, event.item, event.time) == ("ann", "12345678901234567890123", START + 0.25)


def test_kafkas_timestamp_stands_in_only_on_a_topic_without_times():
    untimed = {"user": "ann", "item": "hat"}
    assert read([untimed])[0].time == NOW
    assert read([click(1)], time="none")[0].time == NOW
    fields = Fields(LogOptions())
    read([untimed], fields)
    assert read([click(1)], fields)[0].time == START + 1
    assert "no time" in read([untimed], fields)[0]


def test_a_named_field_that_never_comes_is_noticed():
    fields = Fields(LogOptions(served="shwon", type="kind"))
    read([click(1), click(2, kind="view", shown=["a"])], fields)
    assert fields.unseen == {"shwon"}


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (None, "empty"),
        (b"{not json", "not a JSON object"),
        (b"[1]", "not a JSON object"),
        (b'{"user": "\xff", "item": "hat", "ts": 1}', "not a JSON object"),
        (b'{"user": "\\ud83d", "item": "hat", "ts": 1}', "not a JSON object"),
        (b'{"a":' * 50_000 + b"1" + b"}" * 50_000, "not a JSON object"),
        ({}, "--user"),
        (click(1, user=" "), "no user"),
        (click(1, item=None), "no item"),
        (click(1, customer_id="c"), "'user' or 'customer_id'"),
        (click(1, ts="01/02/2024"), "--time-format"),
        (click(1, ts=[1]), "no time"),
        (click(1, ts=1e300), "no time"),
        (click(1, ts=10**40), "no time"),
        (click(1, ts=NOW + 100_000), "more than a day"),
        (click(1, item="é" * (MAX_ID_BYTES // 2 + 1)), "4,096 bytes"),
        (click(1, item_tags=[1] * (MAX_CELL_VALUES + 1)), "1,000 values"),
        (click(1, note="x" * MAX_RECORD_BYTES), "524,288 bytes"),
        (click(1, **{f"item_{n}": "1|" * 999 for n in range(200)}), "would have more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_record_gets_its_reason_and_spares_its_neighbours(record, reason):
    before, row, after = read([click(0), record, click(2)])
    assert reason in row
    assert (before.item, after.item, after.time) == ("i0", "i2", START + 2)
