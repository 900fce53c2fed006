import bz2
import csv
import gzip
import io
import json
import lzma
import os
import zipfile
from datetime import UTC, datetime
from threading import Thread

import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hitstream.errors import HitstreamError
from hitstream.events import Event
from hitstream.logs.describe import describe
from hitstream.logs.files import text as files
from tests.logs.support import entries, pairs
from tests.support import REAL_LOGS

CLEAN = "user,item,timestamp,item_genre\n007,NA,1700000020,a|b\n7,null,1700000010,\n"
EVENTS = [
    Event("7", "null", 1700000010),
    Event("007", "NA", 1700000020, item_attributes={"genre": ["a", "b"]}),
]


def zipped(content, names=("log.csv",)):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.replace(",", separator) for separator in (",", "\t", ";", "::", ", ", " ", " ; ")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", ",\n", "\n\n", "\n,,,\n", "\n  \n")),
        CLEAN.replace("a|b", '"a|b"').replace(",", "|"),
        CLEAN.replace("007,NA", '"007" , "NA"'),
        "\ufeff" + CLEAN.rstrip(),
        "Export of clicks, by user\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("user,item,timestamp", "User ID,movieId,TS"),
        CLEAN.replace("user,item,", '"USER_ID:TOKEN","item_id:token",'),
        CLEAN.replace("\n7,", "\nuser,item,timestamp,item_genre\n7,"),
        *(
            pack(CLEAN.encode())
            for pack in (gzip.compress, bz2.compress, lzma.compress, files.zstd.compress, zipped)
        ),
        '{"user":"007","item":"NA","ts":1700000020,"item_genre":["a","b"]}\n\n{"user":7,"item":"null","ts":1700000010}',
        '{"user":{"id":7.0},"item":{"id":"null"},"ts":1.70000001e9}\n'
        '{"user":{"id":"007"},"item":{"id":"NA","genre":"a|b"},"ts":"2023-11-14T22:13:40Z"}',
        "user_id:token\titem_id:token\ttimestamp:float\titem_genre:token_seq\n"
        "007\tNA\t1700000020\ta b\n7\tnull\t1700000010\t\n",
    ],
    ids=lambda _: "saved",
)
def test_a_file_gives_the_same_events_however_it_was_saved(read, content):
    log = read(content)
    assert entries(log) == EVENTS
    assert log.fingerprint == read(CLEAN).fingerprint


@pytest.mark.parametrize("content", ["user,item\n{0},{1}\n", '{{"user":{0},"item":{1}}}'])
def test_long_ids_stay_whole(read, content):
    ids = ("98765432109876543210", "98765432109876543211")
    assert pairs(read(content.format(*ids))) == [ids]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(read, encoding):
    content = "user,item\nJosé,café\n".encode(encoding)
    with pytest.raises(HitstreamError, match="--encoding"):
        read(content)
    assert pairs(read(content, encoding=encoding)) == [("José", "café")]


def test_a_file_without_a_header_is_not_guessed_at(read):
    with pytest.raises(HitstreamError, match="--header"):
        read("1,2,30\n3,4,20\n")
    assert pairs(read("1,2,30\n3,4,20\n", header="item,user,time")) == [("4", "3"), ("2", "1")]


def test_a_row_that_looks_like_a_header_is_a_row_in_a_file_that_has_none(read):
    assert pairs(read("a,b\nCustomer,Song\n", header="user,item")) == [("a", "b"), ("Customer", "Song")]


def test_given_names_replace_a_header_that_the_file_has(read):
    assert pairs(read("user_id,item_id\n1,2\n", header="item,user")) == [("2", "1")]


@pytest.mark.parametrize(
    "cells", [{"item": ["a", "b"], "shown": ["a"]}, {"item": "a", "shown": [{"id": "a"}]}]
)
def test_baskets_and_lists_of_objects_are_not_taken_for_ids(read, cells):
    record = {"user": "u", **cells}
    for source in (json.dumps(record), pl.DataFrame([record])):
        with pytest.raises(HitstreamError, match=r"item\[\]|shown\[\]\.id"):
            read(source, served="shown")


def test_stray_quotes_are_characters_and_swallow_no_row(read):
    items = ['"Heroes" (live)', '"open', "plain", 'closed"', '12" mix', '"a" b "c"']
    assert [item for _, item in pairs(read("user\titem\n" + "".join(f"u\t{i}\n" for i in items)))] == items
    assert pairs(read('user,item\nu,5" disk\nv,8" disk\n')) == [("u", '5" disk'), ("v", '8" disk')]


cell = st.text('ab,;"\n é', min_size=1, max_size=6).filter(lambda text: text == text.strip())


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(cell, cell), min_size=1, max_size=12), st.sampled_from(",;"), st.integers(1, 60))
def test_what_a_csv_writer_wrote_is_read_back_wherever_chunks_end(read, monkeypatch, rows, separator, chunk):
    monkeypatch.setattr(files, "CHUNK", chunk)
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("user", "item"), *rows])
    assert pairs(read(text.getvalue())) == rows


def test_a_field_that_first_occurs_late_is_found(read, monkeypatch):
    monkeypatch.setattr(files, "CHUNK", 10)
    log = read('{"user":1,"item":2}\n' * 3 + '{"user":1,"item":2,"ctx_gift":true}\n')
    assert [event.context for event in entries(log)] == [{}, {}, {}, {"gift": "true"}]


TYPED = {
    "user_id": [7, 8],
    "item_id": ["x", "y"],
    "time": [datetime.fromtimestamp(1700000010.5, UTC), datetime.fromtimestamp(1700000020, UTC)],
    "item_tags": [["a|b", "c"], None],
    "ctx_store": [None, 3.0],
}
TYPED_EVENTS = [
    Event("7", "x", 1700000010.5, item_attributes={"tags": ["a|b", "c"]}),
    Event("8", "y", 1700000020, {"store": "3"}),
]


@pytest.mark.parametrize(
    "make", [pl.DataFrame, pl.LazyFrame, pd.DataFrame, lambda data: pd.DataFrame(data).set_index("time")]
)
def test_frames_keep_their_types_and_lists(read, make):
    assert entries(read(make(TYPED))) == TYPED_EVENTS


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet_is_known_by_its_content(read, pack):
    buffer = io.BytesIO()
    pl.DataFrame(TYPED).write_parquet(buffer)
    assert entries(read(pack(buffer.getvalue()), "log[1]")) == TYPED_EVENTS


def test_a_folder_is_one_log_and_its_partitions_are_columns(read, write, tmp_path):
    write("", "log/_SUCCESS")
    for store, part, item in [("007", 10, "second"), ("007", 2, "first"), ("8", 0, None)]:
        path = write("", f"log/ctx_store={store}/part-{part}.parquet")
        pl.DataFrame({"user": [1], "item": [item], "ts": [5]}).write_parquet(path)
    with pytest.raises(HitstreamError, match=r"part-0.parquet, row 1: .*\n.*no item"):
        read(tmp_path / "log")
    log = read(tmp_path / "log", skip_bad_rows=True)
    assert entries(log) == [Event("1", item, 5, {"store": "007"}) for item in ("first", "second")]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes here")
def test_a_pipe_is_read(read, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    Thread(target=pipe.write_text, args=[CLEAN], daemon=True).start()
    assert entries(read(pipe)) == EVENTS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("user,item\n", "no rows"),
        ("user,item\n,\n", "blank"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (b"PAR1 and no more", "cut short"),
        (zipped(CLEAN, ["a.csv", "b.csv"]), "holds 2 files"),
        (zipped("", ["xl/workbook.xml"]), "Excel"),
        ("user,item\n1,2".encode("utf-16-le"), "--encoding"),
        (json.dumps([{"user": 1, "item": 2}], indent=1), "JSON Lines"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_file_that_is_no_log_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(HitstreamError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("name", "content", "options", "event"),
    [
        ("u.data", "1\t20\t3\t881250000\n", {}, Event("1", "20", 881250000)),
        ("ratings.dat", "1::020::3.5::881250000\n", {"min_rating": 3.5}, Event("1", "020", 881250000)),
        (
            "ratings.csv",
            "userId,movieId,rating,timestamp\n1,20,3.5,881250000\n",
            {},
            Event("1", "20", 881250000),
        ),
        (
            "plc.tsv",
            "user_id\ttrack_id\ttimestamp\n1\t20\t1970-01-01 00:10:00\n",
            {"format": "palco"},
            Event("1", "20", 600),
        ),
        (
            "plays.tsv",
            'user_000009\t1970-01-01T00:10:00Z\t\tBand\t\t"Song\n',
            {},
            Event("user_000009", 'Band\t"Song', 600, item_attributes={"artist": ["Band"]}),
        ),
        (
            "np.csv",
            '1970-01-01 00:10:00,ab12,web,"One, two",Band,t9\n',
            {"format": "nowplaying"},
            Event("ab12", "t9", 600, item_attributes={"artist": ["Band"]}),
        ),
        (
            "rtr.json",
            '{"user_id": "1", "item_id": "20", "rating": "10", "rented for": "party", "body type": "petite", '
            '"category": "gown", "review_date": "January 2, 1970"}\n'
            '{"user_id": "2", "item_id": "20", "rating": null, "review_date": "January 1, 1970"}\n',
            {"min_rating": 8},
            Event(
                "1", "20", 86400, {"rented_for": "party"}, {"body_type": ["petite"]}, {"category": ["gown"]}
            ),
        ),
        (
            "epinions.json",
            "{'user': 'ann', 'item': 'Lamp', 'stars': 4.0, 'time': 600, 'paid': 12.5, 'review': \"it's fine\"}\n",
            {"min_rating": 4, "item_attribute": "paid"},
            Event("ann", "Lamp", 600, item_attributes={"paid": ["12.5"]}),
        ),
    ],
)
def test_published_forms_are_read(read, name, content, options, event):
    assert entries(read(content, name, **options)) == [event]


def test_four_numbers_are_movielens_only_under_its_name_or_when_told(read):
    with pytest.raises(HitstreamError, match="--user"):
        read("1\t20\t3\t881250000\n")
    assert pairs(read("1\t20\t3\t881250000\n", format="movielens")) == [("1", "20")]


def test_the_raw_lastfm_sample_is_read_whole_and_oldest_first(read, data):
    log = read(data / "lastfm1k_sample.tsv.gz")
    assert [describe(log)[name] for name in ("events", "users", "items")] == [5000, 2, 1192]
    assert log.frame["time"].is_sorted() and log.frame["time"][0] < log.frame["time"][-1]


@pytest.mark.long
@pytest.mark.parametrize("name", REAL_LOGS)
def test_a_real_log_gives_what_the_csv_module_reads(read, data, name):
    path = data / f"{name}.csv.gz"
    with gzip.open(path, "rt", encoding="utf-8") as file:
        for event, row in zip(entries(read(path)), csv.DictReader(file), strict=True):
            cells = {"user": event.user, "item": event.item, "timestamp": f"{event.time:.0f}"}
            cells |= {f"ctx_{key}": value for key, value in event.context.items()}
            for part, attributes in (("item", event.item_attributes), ("user", event.user_attributes)):
                cells |= {f"{part}_{key}": "|".join(values) for key, values in attributes.items()}
            assert cells == {column: cell for column, cell in row.items() if cell}
