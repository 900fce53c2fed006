import json
from datetime import UTC, datetime
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitstream.errors import HitstreamError
from hitstream.events import MAX_CELL_VALUES, MAX_ID_BYTES, MAX_RECORD_BYTES, Event
from hitstream.logs.fields.mapping import FieldMapping
from hitstream.logs.live import RecordReader, settle
from hitstream.logs.options import LogOptions
from hitstream.logs.read import read_log
from hitstream.transport.records import decode, encode_block
from tests.logs import trackers
from tests.logs.support import entries
from tests.logs.trackers import START

NOW = START + 10**6


def click(n, **more):
    return {"user": f"u{n}", "item": f"i{n}", "ts": START + n} | more


def raw(records):
    return [json.dumps(record).encode() if isinstance(record, dict) else record for record in records]


def relayed(records, sample=None, **options):
    options = LogOptions(**options)
    reader = RecordReader(settle(options, raw(records if sample is None else sample)), options)
    batch = reader.read(raw(records), [float(NOW)] * len(records), NOW)
    assert sorted([*set(batch.records.tolist()), *batch.unreadable, *batch.filtered]) == list(
        range(len(records))
    )
    return batch


def written(fields):
    return "{" + ", ".join(f'"{name}": {value}' for name, value in fields.items()) + "}"


def objects(required, optional):
    return st.fixed_dictionaries(required, optional=optional).map(written)


def lists(elements):
    return st.lists(elements, max_size=3).map(lambda texts: f"[{', '.join(texts)}]")


numbers = ["7", "7.0", "1.10", "1e3", "-0", "20240301", "100000000000000000001", "NaN", "-Infinity"]
texts = ["007", " a ", "", "NA", "null", "zo\\u00eb", "ë", "a| b||c", "anonymous:1:7", "\\ud83d", "-"]
values = st.sampled_from([*numbers, *(f'"{text}"' for text in texts), "true", "null"])
cells = values | lists(values) | objects({"id": values}, {})
times = st.sampled_from(
    [
        *("1700000000", "1700000000000", "1700000001.25", '"1700000002"', "1.7e9", "20231101", '"20231102"'),
        *(
            "202311031015",
            '"2023-11-14T23:13:20+01:00"',
            '"2023-11-14 09"',
            '"Nov 3, 2023"',
            '"soon"',
            "null",
        ),
        "4102444800",
    ]
)
lines = objects({}, {"id": values, "tags": cells})
whole = objects(
    {"session": values, "ts": times},
    dict.fromkeys(["customer", "sku", "device", "tier", "kind", "shown", "unused"], cells)
    | {"lines": lists(lines)},
)
EXPLICIT = {
    "user": ["customer", "session"],
    "item": ["lines[].id", "sku"],
    "time": "ts",
    "type": "kind",
    "served": "shown",
    "context": ["device", "hour"],
    "item_attribute": "lines[].tags",
    "user_attribute": "tier",
}
FULL = json.dumps(
    dict.fromkeys(["customer", "session", "sku", "device", "tier", "kind", "shown"], "x")
    | {"ts": START, "lines": [{"id": "x", "tags": "x"}]}
)


@given(st.lists(whole | whole.map(lambda line: line[:-1]), max_size=8), st.integers(1, 8), st.booleans())
def test_the_same_text_gives_the_same_events_from_a_file_and_from_a_topic(
    tmp_path_factory, lines, size, dash
):
    lines, options = [FULL, *lines], LogOptions(**EXPLICIT, missing=["none", "-"] if dash else ["none"])
    path = tmp_path_factory.mktemp("log") / "log.jsonl"
    path.write_text("\n".join(lines), encoding="utf-8")
    log = read_log(path, LogOptions(**options.given(), skip_bad_rows=True))

    reader, values = RecordReader(settle(options, []), options), [line.encode() for line in lines]
    batches = [reader.read(values[at : at + size], [0.0] * size, NOW) for at in range(0, len(values), size)]
    events = [event for batch in batches for event in batch.events]
    assert sorted(events, key=lambda event: event.time) == entries(log)
    assert sum(len(batch.unreadable) for batch in batches) == log.reading["skipped_rows"]


anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=8)
    | st.sampled_from([START, 45000]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "", "x"]), inner, max_size=2)
    ),
    max_leaves=4,
)


@given(
    st.lists(
        st.fixed_dictionaries(dict.fromkeys(["user", "item", "ts", "item_tags", "shown"], anything)),
        max_size=5,
    ),
    st.sampled_from(["item", "item[]", "item[].id,item.x"]),
)
def test_no_record_stops_the_stream_or_gives_an_event_that_readers_reject(records, item):
    batch = relayed(records, [click(1, item_tags="a")], item=item, served="shown", context="hour")
    assert not any(isinstance(decode(event), str) for event in encode_block(batch.events, "stream", 0))


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (None, "empty"),
        (b"{not json", "not a JSON object"),
        (b"[1]", "not a JSON object"),
        (b'{"user": "\xff", "item": "hat", "ts": 1}', "not a JSON object"),
        (b'{"a":' * 5000 + b"1" + b"}" * 5000, "no user"),
        (b'{"a":' + b"[" * 250_000 + b"]" * 250_000 + b"}", "not a JSON object"),  # deeper than the stack
        ({}, "no user"),
        (click(1, user=" "), "no user"),
        (click(1, item=["a", "b"]), "--item 'item[]'"),
        (click(1, item_tags=[{"id": 1}]), "item_tags[].id"),
        (click(1, ts="01/02/2024"), "--time-format"),
        (click(1, ts=None), "no time"),
        (click(1, ts=[1]), "a list in ts"),
        (click(1, ts=1e300), "time that cannot be read"),
        (click(1, ts=10**40), "time that cannot be read"),
        (click(1, ts=NOW + 100_000), "more than a day"),
        (click(1, item="é" * (MAX_ID_BYTES // 2 + 1)), "4,096 bytes"),
        (click(1, item_tags=[1] * (MAX_CELL_VALUES + 1)), "1,000 values"),
        (click(1, note="x" * MAX_RECORD_BYTES), "524,288 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_record_gets_its_reason_and_spares_its_neighbours(record, reason):
    batch = relayed([click(0), record, click(2)], [click(0, item_tags="a")])
    assert reason in batch.unreadable[1]
    assert list(batch.events) == [Event("u0", "i0", START), Event("u2", "i2", START + 2)]


def test_an_order_gives_all_its_events_or_none_and_a_page_view_is_filtered():
    def order(*ids, **more):
        return {"user": "u", "ts": START, "lines": [{"id": id} for id in ids]} | more

    swollen = order(*range(20_000), user="u" * 4000)
    records = [
        order("a", None, "b"),
        order(),
        order("c", "d" * 5000),
        order(None, sku="e"),
        swollen,
        order(None, None),
    ]
    batch = relayed(records, item=["lines[].id", "sku"])
    assert (list(batch.events.item), batch.records.tolist()) == (["a", "b", "e"], [0, 0, 3])
    assert (batch.filtered, sorted(batch.unreadable), batch.itemless) == ([1, 5], [2, 4], [0])


def test_decoded_records_may_hold_what_avro_has():
    options = LogOptions(context="price")
    record = {
        "user": b"ann",
        "item": 7.0,
        "ts": datetime.fromtimestamp(START + 0.5, UTC),
        "price": Decimal("1.50"),
    }
    batch = RecordReader(settle(options, [record]), options).read([record], [0.0], NOW)
    assert list(batch.events) == [Event("ann", "7", START + 0.5, {"price": "1.50"})]


def test_stray_records_do_not_decide_the_mapping():
    strays = [
        dict.fromkeys(map(str, range(11_000)), 1),
        click(1, date="2020-01-01", product_id="p", customer_id="c", ctx_once="x"),
    ]
    views = [{"user": "u", "ts": START}] * 50
    assert settle(LogOptions(), raw([*strays, *views, *map(click, range(9))])) == settle(
        LogOptions(), raw([click(1)])
    )
    untimed = [{"user": "u", "item": "i"}] * 5
    assert set(relayed([*strays, *untimed]).events.time) == {NOW}
    assert list(relayed([click(1, created_at=5)], [click(0)]).events.time) == [START + 1]


def test_a_sample_that_leaves_doubt_is_refused():
    with pytest.raises(HitstreamError, match=r"'ts' or 'created_at'.*--time"):
        settle(LogOptions(), raw([click(n, created_at=START) for n in range(5)]))
    with pytest.raises(HitstreamError, match="--missing"):
        settle(LogOptions(), raw([click(n, user="null") for n in range(5)]))
    with pytest.raises(HitstreamError, match="--user"):
        settle(LogOptions(), raw([{"user_id": None, "session": "s", "item": "i"}]))


def test_nothing_personal_is_taken_unasked(read):
    sample = raw(
        [click(1, user_email="a@b", user_tier="gold", context={"ip": "::1"}, ctx_ip="::1", ctx_shop="web")]
    )
    assert settle(LogOptions(), sample).details == {"context.shop": "ctx_shop"}
    expected = {"context.shop": "ctx_shop", "user_attributes.tier": "user_tier"}
    history = read("customer,sku,User tier\na,b,gold\n").reading
    assert settle(LogOptions(), sample, history).details == expected
    assert settle(LogOptions(), sample, user_attributes=["tier"]).details == expected
    assert settle(LogOptions(user_attribute="tier"), sample).details == expected


def test_the_history_names_the_fields_but_not_how_the_topic_writes_times(read):
    options = {"user": "who", "item": "what", "time": "at", "type": "act", "time_format": "%d/%m/%Y"}
    history = read("who,what,at,act\na,b,01/02/2023,view\n", **options).reading
    mapping = settle(LogOptions(), raw([{"who": "a", "what": "b", "at": START, "act": "buy"}]), history)
    assert str(mapping) == "user: who; item: what; type: act; time: at"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"time": "none"},
        {"time": "ts,lag:ms", "time_format": "s"},
        EXPLICIT,
        {"preset": "snowplow", "missing": "-"},
    ],
)
def test_a_stored_mapping_comes_back_whether_its_options_are_given_again_or_not(options):
    mapping = settle(LogOptions(**options), raw([click(1, ctx_shop="web", item_kind="hat")]))
    stored = FieldMapping.from_json(json.loads(json.dumps(mapping.as_json())))
    for again in (options, {}):
        assert settle(LogOptions(**again), [], stored.reading()) == mapping


def test_changes_are_named_by_option():
    stored = settle(LogOptions(type="kind"), raw([click(1)]))
    assert stored.changes(
        settle(LogOptions(user="item", item="user", context="shop"), [], stored.reading())
    ) == [
        "--user was 'user' and is now 'item'",
        "--item was 'item' and is now 'user'",
        "--context was 'none' and is now 'shop'",
    ]


def test_a_named_field_that_never_comes_is_noticed():
    options = LogOptions(served="shwon", type="kind")
    reader = RecordReader(settle(options, raw([click(1)])), options)
    reader.read(raw([click(1), click(2, kind="view", shown=["a"])]), [0.0, 0.0], NOW)
    assert reader.unseen == {"shwon"}


def test_a_product_table_gives_a_topic_the_attributes_that_it_gives_a_file(read, write):
    table = write("id,title,price\n" + "".join(f"i{n},Thing {n},{n}.99\n" for n in range(100)), "items.csv")
    records = [click(n) for n in (3, 70, 500)]
    events = list(relayed(records, items=table).events)
    assert events == entries(read(pl.DataFrame(records), items=table))
    assert [event.item_attributes for event in events] == [
        {"price": ["under 11"]},
        {"price": ["70 to 80"]},
        {},
    ]


@pytest.mark.parametrize(
    ("preset", "types", "other"),
    [
        ("segment", ["Product Viewed", "Product Added", "Order Completed"], {"event": "Product List Viewed"}),
        ("ga4", ["view_item", "add_to_cart", "purchase"], {"event_name": "refund"}),
        (
            "snowplow",
            ["product_view", "add_to_cart", "transaction"],
            {trackers.ACTION: {"type": "list_view"}},
        ),
    ],
)
def test_a_preset_takes_the_choices_and_nothing_personal(read, tmp_path, preset, types, other):
    records = [*map(trackers.RECORDS[preset], range(4)), trackers.RECORDS[preset](7) | other]
    expected = [
        Event(
            user,
            f"p{p}",
            START + n + 0.25,
            item_attributes={"category": [f"c{p}"], "brand": [f"b{p % 7}"]},
            type=types[n - 1],
        )
        for user, p, n in [
            ("u7919", 1, 1),
            ("u15838", 4, 2),
            ("anonymous:1:a0", 9, 3),
            ("anonymous:1:a0", 10, 3),
        ]
    ]
    for attempt in (relayed, lambda records: read(pl.from_dicts(records))):
        with pytest.raises(HitstreamError, match=f"--preset {preset}"):
            attempt(records)
    batch = relayed(records, preset=preset)
    assert (list(batch.events), batch.filtered) == (expected, [0, 4])
    log = read("\n".join(map(json.dumps, records)), preset=preset)
    assert (entries(log), list(log.reading["filtered_rows"])) == (expected, ["--preset"])
    pl.from_dicts(records).write_parquet(tmp_path / "log.parquet")
    assert entries(read(tmp_path / "log.parquet", preset=preset)) == expected


def test_options_override_a_preset_and_snowplows_older_events_are_read():
    batch = relayed(
        [trackers.segment(3)], preset="segment", item="properties.products[].sku", item_attribute="none"
    )
    assert [(event.item, event.item_attributes) for event in batch.events] == [("S-9", {}), ("S-10", {})]
    line = trackers.snowplow(0) | {"event_name": "transaction_item", "ti_sku": "hat", "ti_category": "hats"}
    [event] = relayed([line], preset="snowplow").events
    assert (event.item, event.type, event.item_attributes) == (
        "hat",
        "transaction_item",
        {"category": ["hats"]},
    )
