import re
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitstream.errors import HitstreamError
from hitstream.logs.fields.times import calendar, parse_column, seconds

MIDNIGHT = datetime(2016, 4, 20, tzinfo=UTC).timestamp()
AFTERNOON = MIDNIGHT + 15.5 * 3600


def parse_each(values):
    return seconds(parse_column(pl.Series(values), alone=True)).to_list()


def column(values, format=None):
    return seconds(parse_column(pl.Series(values), format)).to_list()


@pytest.mark.parametrize(
    ("expected", "texts"),
    [
        (MIDNIGHT, ["2016-04-20", "2016/4/20", "20160420", "April 20, 2016", "20 Apr 2016", "20-Apr-16"]),
        (MIDNIGHT, ["Wednesday, April 20th, 2016", "20.04.2016", "4/20/2016", "20/04/16", "20. April 2016"]),
        (AFTERNOON, ["1461166200", " 1461166200 ", "1461166200.0", "1461166200000", "1461166200000000"]),
        (AFTERNOON, ["1461166200000000000", "1.4611662e9", "20160420153000", "20160420T153000Z"]),
        (
            AFTERNOON,
            ["2016-04-20T15:30:00Z", "2016-04-20 15:30:00", "2016-04-20T15:30", "2016-04-20 15:30:00 UTC"],
        ),
        (AFTERNOON, ["2016-04-20T17:30:00+02:00", "2016-04-20 10:00:00-0530", "2016-04-20 17:30:00+02"]),
        (AFTERNOON, ["4/20/16 3:30 PM", "Wed Apr 20 15:30:00 +0000 2016", "Wed, 20 Apr 2016 15:30:00 GMT"]),
        (AFTERNOON, ["20/Apr/2016:08:30:00 -0700", "2016-04-20T17:30:00+02:00[Europe/Paris]"]),
        (AFTERNOON + 0.25, ["2016-04-20T15:30:00.25Z", "1461166200.25", "1461166200,25", "1461166200250"]),
        (MIDNIGHT + 300, ["4/20/2016 12:05 am"]),
        (None, ["soon", "", "2016-02-30", "2016-04-20 25:00", "9999-12-31 00:00:00", "nan", "inf", "15:30"]),
        (None, ["2016-04-20 15:30 EST", "13/13/2016", "4/20/2016 15:30 PM", "99999999999999999999"]),
    ],
)
def test_a_time_is_read_alike_from_a_file_and_from_a_topic(expected, texts):
    for text in texts:
        assert column([text]) == parse_each([text]) == [expected], text


def test_one_column_may_mix_forms():
    texts = ["2016-04-20T15:30:00Z", "2016-04-20T17:30:00+02:00", "1461166200", "April 20, 2016 3:30 pm"]
    assert column([*texts, None]) == [AFTERNOON] * 4 + [None]


def test_typed_times_keep_their_instant():
    paris = datetime.fromtimestamp(AFTERNOON, ZoneInfo("Europe/Paris"))
    assert column([paris]) == column([datetime(2016, 4, 20, 15, 30)]) == [AFTERNOON]
    assert column([date(2016, 4, 20), date(9999, 1, 1)]) == [MIDNIGHT, None]


def test_one_clear_date_settles_day_and_month_for_the_column():
    assert (
        column(["01/05/2016", "20/04/2016"])
        == column(["05/01/2016", "04/20/2016"])
        == column(["2016-05-01", "2016-04-20"])
    )


@pytest.mark.parametrize(
    "text", ["01/02/2024", "1.2.24 9:05", "01/02/2024 03:04:05 PM", "01-02-24", "1/2/2024 10:00 +0100"]
)
def test_a_date_with_two_meanings_is_refused_with_formats_that_read_it(text):
    with pytest.raises(HitstreamError, match="--time-format") as refusal:
        column([text])
    readings = [column([text], format)[0] for format in re.findall(r"'(%.*?)'", str(refusal.value))]
    assert None not in readings and len(set(readings)) == len(readings) > 1
    assert parse_each([text, "20/04/2016"]) == [None, MIDNIGHT]


def test_dates_in_both_orders_are_refused():
    with pytest.raises(HitstreamError, match="both orders"):
        column(["20/04/2016", "04/20/2016", "01/02/2016"])


def test_a_unit_can_be_given_for_small_numbers():
    assert column([1500], "ms") == [1.5]


def test_a_spreadsheets_day_numbers_are_not_taken_for_seconds():
    with pytest.raises(HitstreamError, match="--time-format s or excel"):
        column(["42480.645833333"])
    assert column(["42480.645833333"], "excel") == [AFTERNOON]


def test_each_number_has_its_own_unit():
    assert column([-5, 1461166200, 1461166200_000, None]) == [-5, AFTERNOON, AFTERNOON, None]


def test_a_counter_that_passes_a_date_stays_a_number():
    assert column([20240131, 20240132]) == [20240131, 20240132]


@pytest.mark.parametrize("format", ["dd/mm/yyyy", "%Y-%m-%d %M", "%Y-%m-%d %Z"])
def test_a_wrong_format_is_named(format):
    with pytest.raises(HitstreamError, match="--time-format"):
        column(["2016-04-20 15"], format)


@given(
    st.datetimes(datetime(1975, 1, 1), datetime(2060, 1, 1), timezones=st.just(UTC)),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S.%f%z", "%d %B %Y, %I:%M:%S.%f %p", "%a %b %d %H:%M:%S.%f %Y"]),
)
def test_what_python_writes_is_read_back(time, format):
    expected = [pytest.approx(time.timestamp(), abs=1e-6, rel=0)]
    assert column([time.strftime(format)]) == expected
    assert calendar("hour", pl.Series([time.timestamp()])).item() == str(time.hour)
    assert calendar("weekday", pl.Series([time.timestamp()])).item() == time.strftime("%a")
