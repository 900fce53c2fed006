import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitstream.errors import HitstreamError
from hitstream.events import MAX_CELL_VALUES, MAX_ID_BYTES, Event, Notice
from hitstream.logs.fields.cells import user_ids
from hitstream.logs.files import text as files
from tests.logs.support import entries, pairs

WIDE = "user_id,item_id,ts,item_kind,userAge,ctx_shop,colour\nu,i,1700000000,a|b,30,web,red\n"


def test_prefixes_make_context_and_attributes(read):
    log = read(WIDE)
    assert entries(log) == [
        Event("u", "i", 1700000000, {"shop": "web"}, {"Age": ["30"]}, {"kind": ["a", "b"]})
    ]
    assert log.reading["unused_columns"] == ["colour"]


def test_named_columns_replace_those_found(read):
    [event] = entries(read(WIDE, context=["Colour"], item_attribute="ctx_shop", user_attribute="colour"))
    assert event == Event("u", "i", 1700000000, {"colour": "red"}, {"colour": ["red"]}, {"shop": ["web"]})


@pytest.mark.parametrize("name", ["item_kind", "kind"])
def test_a_column_named_as_context_stays_an_attribute(read, name):
    [event] = entries(read(WIDE, context=name))
    assert (event.context, event.item_attributes) == ({"kind": "a|b"}, {"kind": ["a", "b"]})


def test_hour_and_weekday_come_from_the_time_unless_they_are_columns(read):
    assert entries(read(WIDE, context=["hour", "weekday"]))[0].context == {"hour": "22", "weekday": "Tue"}
    assert entries(read(WIDE.replace("ctx_shop", "ctx_hour"), context="hour"))[0].context == {"hour": "web"}


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("user,customer_id,item", {}, "'user' or 'customer_id'.*--user"),
        ("user,item,item", {}, "--item"),
        ("user,item,date,time", {}, "'date' or 'time'.*--time"),
        ("user,thing,ts", {}, "No column is called like the item.*--item"),
        ("user,item,colour", {"context": "color"}, "Did you mean 'colour'"),
        ("user,item", {"context": "hour"}, "--time"),
        ("user,item", {"min_rating": 4}, "--rating"),
        ("user,item", {"user": "item"}, "both the user and the item"),
        ("user,item", {"format": "lastfn"}, "Did you mean 'lastfm'"),
        ("user,item", {"encoding": "ansii"}, "--encoding"),
        ("user,item", {"limit": 0}, "`limit`"),
    ],
)
def test_doubt_is_refused_with_the_option_that_settles_it(read, header, options, message):
    with pytest.raises(HitstreamError, match=message):
        read(f"{header}\n1,2\n", **options)


def test_a_date_and_a_time_of_day_are_joined(read):
    assert entries(read("user,item,date,time\nu,i,1970-01-02,00:01\n", time="date,time"))[0].time == 86460


def test_rows_are_sorted_by_time_and_ties_keep_the_order_of_the_file(read):
    text = "user,item,ts\n" + "".join(f"u,{n},{n * 7 % 3}\n" for n in range(3000))
    order = [("u", str(n)) for n in sorted(range(3000), key=lambda n: n * 7 % 3)]
    assert pairs(read(text)) == order
    assert pairs(read(text, limit=5)) == order[:5]
    assert pairs(read(text, time="none")) == [("u", str(n)) for n in range(3000)]


def test_nanoseconds_decide_the_order(read):
    assert pairs(read("user,item,ts\nu,b,1700000000000000002\nu,a,1700000000000000001\n")) == [
        ("u", "a"),
        ("u", "b"),
    ]


def test_without_a_time_the_order_of_the_file_holds_and_the_user_is_told(read):
    log = read("user,item,when\nu,b,9\nu,a,1\n")
    assert entries(log) == [Event("u", "b", 0), Event("u", "a", 1)]
    assert "--time" in log.reading["remarks"][0]


@pytest.mark.parametrize("chunk", [5, files.CHUNK])
@pytest.mark.parametrize(
    ("row", "fault"),
    [
        (" ,i,3,", "no user"),
        (",,,only a note", "no user"),
        ("u,,3,", "no item"),
        ("u,i", "no time"),
        ("u,i,noon,", "time that cannot be read"),
        ("u,i,3,a,b", "5 fields where there are 4"),
        ('u,"i,3,', "quote"),
    ],
)
def test_a_bad_row_stops_the_read_with_its_line_or_is_counted(read, monkeypatch, chunk, row, fault):
    monkeypatch.setattr(files, "CHUNK", chunk)
    text = f'user,item,ts,note\nu,a,1,"two\nlines"\n\n{row}\nu,b,2,\n'
    with pytest.raises(HitstreamError, match=f"log.csv, line 5: {row}\n.*{fault}.*--skip-bad-rows"):
        read(text)
    log = read(text, skip_bad_rows=True)
    assert pairs(log) == [("u", "a"), ("u", "b")]
    assert log.reading["skipped_rows"] == 1


@pytest.mark.parametrize("line", ['{"user": 1, "ite', "[1]", '{"user": null, "item": 2}', "[" * 5000])
def test_a_bad_line_of_json_is_named(read, line):
    with pytest.raises(HitstreamError, match="line 3"):
        read('{"user": 1, "item": 2}\n\n' + line)


def test_a_message_carries_no_control_character_from_the_file(read):
    with pytest.raises(HitstreamError, match=r"line 2: ,\\x1b\[2J"):
        read("user,item\n,\x1b[2J\n")


@pytest.mark.parametrize(
    ("most", "more", "fault"),
    [
        ("é" * (MAX_ID_BYTES // 2) + ",", "x", "4,096 bytes in its item"),
        ("i," + "|".join("a" * MAX_CELL_VALUES), "|a", "1,000 values"),
        ("i," + "|".join(["a" * 4000] * 130), "|a".ljust(4000, "a") * 2, "524,288 bytes"),
    ],
    ids=["id", "values", "record"],
)
def test_a_row_at_a_limit_is_read_and_one_past_it_refused(read, most, more, fault):
    assert len(read(f"user,item,item_tags\nu,{most}\n")) == 1
    with pytest.raises(HitstreamError, match=f"(?s)line 2.*{fault}"):
        read(f"user,item,item_tags\nu,{more + most if most.endswith(',') else most + more}\n")


def test_an_endless_line_is_refused(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE", 1000)
    with pytest.raises(HitstreamError, match="line of more than 1,000"):
        read("user,item\nu," + "x" * 2000)


def test_types_and_served_lists_are_carried(read):
    log = read("user,item,act,shown\nu,a,view,b|a\nu,b,buy,\n", type="act", served="shown")
    assert [(event.type, event.served) for event in entries(log)] == [("view", ["b", "a"]), ("buy", None)]
    frame = pl.DataFrame({"user": "u", "item": "a", "shown": [[2, 1], [], None]})
    assert [event.served for event in entries(read(frame, served="shown"))] == [["2", "1"], [], None]


@pytest.mark.parametrize("user", [["user", "session"], "user,session"])
def test_a_session_stands_in_for_a_missing_user(read, user):
    log = read("user,session,item\n7,1,a\n,7,b\n", user=user)
    assert pairs(log) == [("7", "a"), ("anonymous:1:7", "b")]


ids = st.sampled_from([None, "7", "1:7", "anonymous:1:7", "anonymous:0:anonymous:1:7", "anonymous:"])


@given(st.lists(st.tuples(ids, ids, ids), min_size=2, max_size=30))
def test_ids_from_different_columns_never_meet(rows):
    frame = pl.DataFrame(rows, dict.fromkeys("abc", pl.String), orient="row")
    users = frame.select(user_ids([pl.col(name) for name in "abc"])).to_series().to_list()
    origins = [next(((place, id) for place, id in enumerate(row) if id), None) for row in rows]
    assert len(set(users)) == len(set(origins)) == len(set(zip(users, origins, strict=True)))


def test_low_and_missing_ratings_are_filtered_and_counted(read):
    log = read("user;item;Rating\nu;a;4,5\nu;b;3.5\nu;c;\nu;d;4\n", min_rating=4)
    assert pairs(log) == [("u", "a"), ("u", "d")]
    assert log.reading["filtered_rows"] == {"--min-rating": 2}
    with pytest.raises(HitstreamError, match="1 removed by --min-rating"):
        read("user,item,rating\nu,a,3\n", min_rating=8)
    with pytest.raises(HitstreamError, match="no number"):
        read("user,item,rating\nu,a,good\n", min_rating=4)


def test_both_minimum_counts_hold_in_the_end(read):
    rows = ["ax", "ay", "bx", "by", "cx", "cz", "dz", "dw"]
    log = read("user,item\n" + "\n".join(map(",".join, rows)), min_user_events=2, min_item_events=2)
    assert pairs(log) == list(map(tuple, rows[:4]))


def test_a_sample_keeps_whole_users_and_follows_its_seed(read):
    text = "user,item\n" + "".join(f"{n % 50},{n}\n" for n in range(150))
    first, again, other = (pairs(read(text, sample_users=10, sample_seed=seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert (len(first), len(dict(first))) == (30, 10)


def test_tables_of_items_and_users_are_joined(read, write):
    items = write("movieId,title,genres\n1,One,a|b\n1,One,c\n9,Nine,z\n", "movies.csv")
    users = write("5::F::25::3::01234\n", "users.dat")
    text = "userId,movieId\n5,1\n5,01\n"
    log = read(
        text, items=items, users=users, item_attribute="genres", user_attribute="zip", context="genres"
    )
    assert entries(log) == [
        Event("5", "1", 0, {"genres": "a|b|c"}, {"zip": ["01234"]}, {"genres": ["a", "b", "c"]}),
        Event("5", "01", 1, {}, {"zip": ["01234"]}),
    ]
    assert "does not list the item of 1 event" in log.reading["remarks"][-1]
    assert read(text, items=items).names("item_attributes") == ["genres"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("id,genre\n01,a\n", "lists none"),
        ("a,b\n1,2\n", "one column for the item"),
        ("item,genre\n,a\n", "line 2"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(read, write, table, message):
    with pytest.raises(HitstreamError, match=message):
        read("user,item\nu,1\n", items=write(table, "items.csv"))


def test_notices_stand_before_the_events_of_their_time(read, write):
    notices = write(
        "time,kind,id\n99,erase,u\n20,unavailable,a\n20,Available,a\n0,erase,007\n", "notices.csv"
    )
    a, b = Event("u", "a", 10), Event("u", "b", 20)
    log = read("user,item,ts\nu,b,20\nu,a,10\n", notices=notices)
    gone, back = Notice("unavailable", "a"), Notice("available", "a")
    assert entries(log) == [Notice("erase", "007"), a, gone, back, b, Notice("erase", "u")]
    assert entries(log.head(1)) == [Notice("erase", "007"), a]
    assert entries(log, start=1) == entries(log)[2:]


@pytest.mark.parametrize(
    ("row", "fault"), [("1,delete,u", "kind"), ("soon,erase,u", "time"), ("1,erase,", "id")]
)
def test_a_bad_notice_is_never_skipped(read, write, row, fault):
    with pytest.raises(HitstreamError, match=f"notices.csv, line 2: {row}\n.*{fault}"):
        read(
            "user,item,ts\nu,a,1\n",
            notices=write(f"time,kind,id\n{row}\n", "notices.csv"),
            skip_bad_rows=True,
        )
