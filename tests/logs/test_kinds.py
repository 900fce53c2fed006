"""Logs in the shapes that public data sets and shops' exports have."""

import json
import pickle
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from hitstream.errors import HitstreamError
from hitstream.events import Event
from tests.logs.support import entries, pairs


def jsonl(*records):
    return "\n".join(map(json.dumps, records))


def timed(*times):
    return "user,item,time\n" + "".join(f"u,i{n},{time}\n" for n, time in enumerate(times))


def dates(log):
    return [datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M") for time in log.frame["time"]]


@pytest.mark.parametrize("spelling", ["NA", "NULL", "\\N", "null", "None"])
def test_a_usual_spelling_of_missing_falls_back_or_stops_the_read_or_stays_an_id(read, spelling):
    text = f"user,session,item\n{spelling},1,a\n{spelling},2,b\n7,3,c\n"
    anonymous = ["anonymous:1:1", "anonymous:1:2", "7"]
    assert list(dict(pairs(read(text, user=["user", "session"])))) == anonymous
    with pytest.raises(HitstreamError, match=r"commonest user.*67%.*--missing"):
        read(text)
    assert pairs(read(text, missing=spelling, skip_bad_rows=True)) == [("7", "c")]
    for log in (read(text, user="user,session", missing="none"), read(text + "7,4,d\n7,5,e\n")):
        assert pairs(log)[0] == (spelling, "a")


def test_a_text_that_is_named_missing_is_empty_in_every_column(read):
    log = read("user,session,item,ctx_shop,item_kind\n-,1,a,-,?\n", user="user,session", missing=["-", "?"])
    assert entries(log) == [Event("anonymous:1:1", "a")]


def test_an_offset_is_added_to_a_date(read):
    text = (
        "user;item;lag;day\n1;c;9000;2021-03-01\n1;a;100;2021-03-01\n1;d;10;2021-03-02\n1;b;4000;2021-03-01\n"
    )
    log = read(text, time="day,lag:ms")
    assert [(event.item, event.time - 1614556800) for event in entries(log)] == [
        ("a", pytest.approx(0.1, abs=1e-6)),
        ("b", 4),
        ("c", 9),
        ("d", pytest.approx(86400.01)),
    ]
    with pytest.raises(HitstreamError, match=r"(?s)line 6.*time"):
        read(text + "1;e;soon;2021-03-02\n", time="day,lag:ms")


@pytest.mark.parametrize(
    ("times", "options", "expected"),
    [
        (["202203011015", "202203021830"], {}, ["2022-03-01 10:15", "2022-03-02 18:30"]),
        (["2022-03-01 09", "2022-03-02 17"], {}, ["2022-03-01 09:00", "2022-03-02 17:00"]),
        (["2022030109"], {"time_format": "%Y%m%d%H"}, ["2022-03-01 09:00"]),
        (["0229", "1105"], {"time_format": "%m%d"}, ["2000-02-29 00:00", "2000-11-05 00:00"]),
        (["0001", "0060"], {}, ["1970-01-01 00:00", "1970-01-01 00:01"]),
    ],
)
def test_short_forms_of_dates_are_read(read, times, options, expected):
    assert dates(read(timed(*times), **options)) == expected


@pytest.mark.parametrize(
    "times",
    [
        ["0603", "1105"],
        [*range(511, 530), *range(1101, 1110)],
        [*range(140120, 140131), *range(140201, 140220)],
    ],
)
def test_numbers_that_may_be_dates_are_not_taken_for_seconds(read, times):
    with pytest.raises(HitstreamError, match=r"several things.*--time-format"):
        read(timed(*times))
    assert len(read(timed(*times), time_format="s")) == len(times)


def test_a_zero_among_compact_dates_is_a_bad_row(read):
    with pytest.raises(HitstreamError, match="line 3"):
        read(timed(20220301, 0, 20220302, 20220303))


def test_a_time_under_an_unusual_name_is_taken_or_named(read):
    text = jsonl(
        *(
            {"user_id": "u", "book_id": day, "date_added": f"Tue Mar {day} 10:00:00 -0800 2022"}
            for day in ("08", "01")
        )
    )
    assert pairs(read(text)) == [("u", "01"), ("u", "08")]
    with pytest.raises(HitstreamError, match=r"'shipped_at'.*--time none"):
        read(text.replace("date_added", "shipped_at"))
    assert len(read("user,item,dwell_time,item_release_date\nu,a,30,2020-01-01\n")) == 1


def test_two_times_need_a_choice_only_if_they_differ(read):
    review = {
        "reviewerID": "A",
        "asin": "B",
        "reviewTime": "03 21, 2022",
        "unixReviewTime": 1647820800 + 3600,
    }
    assert dates(read(jsonl(review))) == ["2022-03-21 01:00"]
    with pytest.raises(HitstreamError, match="--time"):
        read(jsonl(review | {"reviewTime": "03 25, 2022"}))


def test_the_session_is_the_user_only_where_there_is_no_other(read):
    assert pairs(read("SessionId\tItemId\tTime\n1\t11\t5\n")) == [("1", "11")]
    assert pairs(read("session_id,user_id,item\n1,2,3\n")) == [("2", "3")]


@pytest.mark.parametrize("source", [lambda records: jsonl(*records), pl.DataFrame])
def test_each_element_of_a_list_is_an_event_with_its_own_fields(read, source):
    records = [
        {
            "session": 0,
            "shown": [{"id": 1}, {"id": 2}],
            "events": [{"aid": 5, "ts": 1, "type": "click"}, {"aid": 6, "ts": 9, "type": "cart"}],
        },
        {"session": 1, "shown": [], "events": [{"aid": 5, "ts": 4, "type": "click"}]},
        {"session": 2, "shown": [], "events": []},
    ]
    log = read(
        source(records), item="events[].aid", time="events[].ts", type="events[].type", served="shown[].id"
    )
    assert entries(log) == [
        Event("0", "5", 1, type="click", served=["1", "2"]),
        Event("1", "5", 4, type="click"),
        Event("0", "6", 9, type="cart", served=["1", "2"]),
    ]
    assert log.reading["filtered_rows"] == {"having no item": 1}


@pytest.mark.parametrize("source", [lambda records: jsonl(*records), pl.DataFrame])
def test_baskets_and_lists_within_lists_are_stepped_into(read, source):
    records = [
        {
            "user": "u",
            "basket": ["a", "b"],
            "orders": [{"lines": [{"id": 1}, {"id": 2}]}, {"lines": [{"id": 3}]}],
        }
    ]
    assert pairs(read(source(records), item="basket[]")) == [("u", "a"), ("u", "b")]
    assert [item for _, item in pairs(read(source(records), item="orders[].lines[].id"))] == ["1", "2", "3"]


def test_the_item_is_the_first_that_a_row_has(read):
    log = read("user,sku,ean\nu,a,1\nu,,2\nu,NULL,3\nu,,\n", item=["sku", "ean"])
    assert pairs(log) == [("u", "a"), ("u", "2"), ("u", "3")]
    assert "Filtered 1 row(s) without an item" in log.reading["remarks"][-1]


def test_a_page_view_in_a_table_with_types_is_filtered(read):
    text = "user,item,act\nu,,page\nu,a,view\n"
    assert read(text, type="act").reading["filtered_rows"] == {"having no item": 1}
    with pytest.raises(HitstreamError, match=r"no item.*--type"):
        read(text)


def test_only_ctx_is_context_unasked_and_none_takes_nothing(read):
    record = {
        "user": "u",
        "item": "i",
        "context": {"ip": "::1"},
        "context_page": "/",
        "ctx_shop": "web",
        "item_kind": "hat",
        "user_tier": "gold",
    }
    assert entries(read(jsonl(record)))[0].context == {"shop": "web"}
    assert entries(read(jsonl(record), context="context_page"))[0].context == {"page": "/"}
    assert entries(read(jsonl(record), context="none", item_attribute="none", user_attribute="none")) == [
        Event("u", "i")
    ]


def test_what_is_all_but_unique_to_a_user_or_an_event_is_left_out_unless_named(read):
    random = np.random.default_rng(0)
    user, item = random.integers(200, size=1000), random.integers(100, size=1000)
    frame = pl.DataFrame(
        {
            "user": user,
            "item": item,
            "user_contact": user + 5000,
            "ctx_request": range(1000),
            "item_view": range(1000),
            "user_age": user % 60,
            "item_artist": item // 2 + 1,
            "user_session": user % 2,
        }
    )
    log = read(frame)
    assert log.frame.columns[3:] == ["item_attributes.artist", "user_attributes.age"]
    assert sum("all but unique" in remark for remark in log.reading["remarks"]) == 4
    assert read(frame, user_attribute="contact,session").names("user_attributes") == ["contact", "session"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("B01,AUSER,5.0,1500000000\n", {"format": "movielens"}, "not movielens ids.*--header"),
        ("U1\tN1-1 N2-0 N3-0\nU1\tN4-0 N1-1\n", {"header": "user,item"}, "are lists.*--item"),
        ('user,item\nu,"[1, 2, 3]"\nv,"[4, 5]"\n', {}, "are lists"),
        ("user_id,device,item\n,d1,a\n,d2,b\n", {}, "empty from the start. Name another with --user"),
        ("user_id,device,item\n,d1,a\n", {"skip_bad_rows": True}, "with --user"),
        ("user," + "".join(f"detail {n}," for n in range(150)) + "Line sku\nu\n", {}, "'Line sku'.*--item"),
        ("user,item\nu,i\n", {"preset": "ga4"}, "no user_id or user_pseudo_id.*--user"),
        ("user,item\nu,i\n", {"preset": "segmnet"}, "Did you mean 'segment'"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_log_that_would_be_misread_stops_with_the_option_that_settles_it(read, content, options, message):
    with pytest.raises(HitstreamError, match=message):
        read(content, **options)


def test_ids_with_parts_are_not_taken_for_lists(read):
    assert (
        len(read("user,item\nu,12|3\nu,14|5\n"))
        == len(read("user,item\nu,Route 66\nu,Blink 182 live\n"))
        == 2
    )


def test_a_folder_may_gain_columns_but_not_hold_different_tables(read, write, tmp_path):
    write("userId,movieId,timestamp\n1,1,5\n", "log/old.csv")
    write("userId,movieId,rating,timestamp\n1,2,4.0,6\n", "log/ratings.csv")
    assert len(read(tmp_path / "log")) == 2
    write("userId,movieId,tag,timestamp\n1,1,fun,7\n", "log/tags.csv")
    with pytest.raises(HitstreamError, match=r"different columns.*'tag'"):
        read(tmp_path / "log")


def test_a_films_title_is_a_label_and_its_genres_are_attributes(read, write):
    films = write("1::First (1995)::Animation|Family|Comedy\n2::Second (1996)::Drama\n", "movies.dat")
    log = pickle.loads(pickle.dumps(read("7::1::5::978300760\n", "ratings.dat", items=films)))
    assert log.labels == {"1": "First (1995)", "2": "Second (1996)"}
    assert log.catalogue == {"1": {"genres": ["Animation", "Family", "Comedy"]}, "2": {"genres": ["Drama"]}}
    assert entries(log)[0].item_attributes == log.catalogue["1"]
    assert read("user,item\n7,1\n", items=films, item_attribute="title").names("item_attributes") == ["title"]


@pytest.mark.parametrize("price", ["{}.50", "${},050.00", "{}.050,25 €", "{}"])
def test_quantities_are_banded_codes_stay_and_what_is_unique_is_left_out(read, write, price):
    rows = "".join(f"{n};{price.format(n + 1)};{n % 40};{n % 30};Text {n}\n" for n in range(200))
    log = read("user,item\nu,0\n", items=write("id;price;shelf;brand_id;description\n" + rows, "items.csv"))
    counts = {name: len({found[name][0] for found in log.catalogue.values()}) for name in log.catalogue["0"]}
    assert counts == {"price": 10, "shelf": 40, "brand_id": 30}
    assert log.catalogue["0"]["price"][0].startswith("under") and log.catalogue["199"]["price"][0].endswith(
        "or more"
    )


def test_prices_that_are_no_numbers_are_counted(read, write):
    rows = "".join(f"{n},{n if n % 4 else 'on request'}\n" for n in range(100))
    log = read("user,item\nu,0\n", items=write("id,price\n" + rows, "items.csv"))
    assert log.catalogue["0"] == {}
    assert "25 cell(s) that are no number" in log.reading["remarks"][-1]


def test_an_events_lists_may_be_arrays(read):
    events = [Event("u", "a", item_attributes={"tags": np.array(["x", "y"])}), Event("u", "b")]
    assert [event.item_attributes for event in entries(read(events))] == [{"tags": ["x", "y"]}, {}]
