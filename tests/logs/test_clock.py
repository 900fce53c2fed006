import time

import polars as pl
import pytest

from hitstream import Event, HitstreamError
from hitstream.logs.describe import describe
from hitstream.logs.fields.clock import FUTURE, STRAY, YEAR

START, DAY, IN_2050 = 1_700_000_000, 86_400, 2_524_608_000


def text(times):
    return "user,item,timestamp\n" + "".join(f"u{n % 3},i{n},{at}\n" for n, at in enumerate(times))


def in_years(*years):
    return [(year - 1970) * YEAR for year in years]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("user,item,timestamp\n1,a,27-01-2022 07:15\n1,b,64\n2,a,28-01-2022 09:00\n", 3),
        (text([START, START + 600, START + 1200, START // 1000]), 5),
        (text([START, IN_2050, 0, START + 1, START + 2]), 3),
    ],
)
def test_a_wrong_time_stops_the_read_at_its_line(read, content, line):
    with pytest.raises(HitstreamError, match=rf"(?s)line {line}:.*has a time.*--skip-bad-rows"):
        read(content)


@pytest.mark.parametrize(
    ("wrong", "fault"),
    [
        ([IN_2050], FUTURE),
        ([IN_2050] * 200, FUTURE),
        ([int(time.time()) + 2 * DAY], FUTURE),
        ([0], STRAY),
        ([0, 64] * 20, STRAY),
        ([0, START // 10, *in_years(1900, 2001)], STRAY),
        (in_years(2005, 2005, 2020), STRAY),
    ],
)
def test_wrong_times_are_counted_when_bad_rows_are_skipped(read, wrong, fault):
    right = [40 * YEAR + n * 3600 for n in range(100)]
    log = read(text(right[:50] + wrong + right[50:]), skip_bad_rows=True, time_format="s")
    assert log.frame["time"].to_list() == right
    assert log.reading["remarks"] == [f"Skipped {len(wrong)} row(s): each {fault}."]


@pytest.mark.parametrize(
    "times",
    [
        [1, 2, 3, 1000, 10**6],
        [0, START],
        [START, START + 1, START + 2, START + 400 * DAY],
        [int(time.time()) + ahead for ahead in (-2, -1, 0, 23 * 3600)],
        in_years(1999, 2005, 2012, 2020),
        in_years(2000, 2001, 2002, 2003, 2011),
        in_years(*range(1970, 2020, 3)),
        in_years(1996) + [30 * YEAR + n * DAY for n in range(6000)],
        [year + n for year in in_years(2015, 2021, 2021) for n in range(50)],
    ],
)
def test_toy_times_pauses_and_sparse_years_read_whole(read, times):
    assert len(read(text(times))) == len(times)


def test_frames_and_events_follow_the_same_rule(read):
    events = [Event("ann", "tea", START), Event("ann", "jam"), Event("bob", "tea", START + 1)]
    frame = pl.DataFrame([{"user": e.user, "item": e.item, "time": e.time} for e in events])
    for source in (events, frame):
        with pytest.raises(HitstreamError, match=r"(?s)row 2:.*years from all the others"):
            read(source)


def test_events_without_times_are_read_as_a_file_without_them(read):
    events = [Event("ann", "tea"), Event("bob", "jam"), Event("ann", "ham")]
    assert read(events).fingerprint == read("user,item\nann,tea\nbob,jam\nann,ham\n").fingerprint


def test_a_log_of_one_time_can_be_described_with_its_heaviest_user(read):
    figures = describe(read(text([START] * 4)))
    assert (figures["equal_time_share"], figures["heaviest_user_share"]) == (0.75, 0.5)
