"""Written dates, such as `April 20, 2016`, `20.04.2016 15:30` and `4/20/16 3:30 PM`.

polars infers few of these forms, and takes 01/02/2024 for February without asking.
"""

import re
from typing import Final

import polars as pl

from hitstream.errors import HitstreamError

MONTHS: Final = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_NUMBERS = {name[:length]: n for n, name in enumerate(MONTHS, 1) for length in (3, 4, None)}
_WRITTEN = r"""(?x)^
    (?P<first>[0-9]{1,4}|[a-z]+) (?:st|nd|rd|th)? (?P<gap>[-/.,\ ]+)
    (?P<second>[0-9]{1,2}|[a-z]+) (?:st|nd|rd|th)? [-/.,\ ]+
    (?P<third>[0-9]{1,4})
    (?: (?:t|[,:\ ]+(?:at\ )?) (?P<hour>[0-9]{1,2}) [:.] (?P<minute>[0-5][0-9])
        (?: [:.] (?P<seconds>[0-5][0-9]|60) (?:[.,](?P<fraction>[0-9]+))? )?
        \ ? (?: (?P<half>[ap]) \.?m\.? )? )?
    \ ? (?:z|utc|gmt)? (?: (?P<sign>[-+]) (?P<zone_hours>[01]?[0-9]) (?: :? (?P<zone_minutes>[0-5][0-9]) )? )?
    (?:\ utc|\ ?\[.+\]|\ \(.+\))? $"""
_REWRITES = {
    r"\s+": " ",
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* ": "",
    r"^([a-z]+ \d+) (\d+:.*) (\d{4})$": "$1 $3 $2",  # C's and Twitter's: Apr 03 18:00:09 +0000 2012
    r"^(\d{4}[-/]\d\d?[-/]\d\d?)[t ](\d\d)$": "$1 $2:00",
    r"^(\d{4})(\d\d)(\d\d)[t ]?(\d\d):?(\d\d):?(\d\d)": "$1-$2-$3 $4:$5:$6",
}
_ORDERS = {
    "%d/%m/%Y": ("third", "second", "first"),
    "%m/%d/%Y": ("third", "first", "second"),
    "%Y/%m/%d": ("first", "second", "third"),
}


def read_dates(texts: pl.Series, *, alone: bool = False) -> pl.Series:
    """Unix microseconds. The order of day, month and year is the only one that fits the whole column.

    With `alone`, no text says anything about another, and one that has two meanings is null.
    """
    tidy = texts.str.strip_chars().str.to_lowercase()
    for pattern, replacement in _REWRITES.items():
        tidy = tidy.str.replace_all(pattern, replacement)
    parts = tidy.str.extract_groups(_WRITTEN).struct.unnest()
    readings = parts.select((_day(*order) + _clock()).alias(name) for name, order in _ORDERS.items())
    earliest, latest = readings.min_horizontal(), readings.max_horizontal()
    unclear = (earliest != latest).fill_null(False)
    if alone or not unclear.any():
        return earliest.set(unclear, None)

    # Only the orders that the unclear dates allow are in question, and only dates that fit one of them.
    rivals = readings.select(column.name for column in readings.filter(unclear) if column.count())
    fits = [column for column in rivals if column.count() == rivals.max_horizontal().count()]
    if fits and all(column.equals(fits[0]) for column in fits):
        return fits[0].fill_null(earliest)
    example = texts.filter(unclear)[0]
    cause = "nothing in the column tells day from month" if fits else "the column has dates in both orders"
    choices = " or ".join(repr(_pattern(example, order)) for order in rivals.columns)
    raise HitstreamError(f"The time {example!r} has two meanings, and {cause}. Give --time-format {choices}.")


def _day(year: str, month: str, day: str) -> pl.Expr:
    """Midnight, if the three parts make a date in this order."""
    digits = pl.col(year).str.len_bytes()
    number = pl.col(year).cast(pl.Int64, strict=False)
    # A short year comes first only as in 24-03-01.
    short = digits == 2
    if year == "first":
        short &= (pl.col("gap") == "-") & (pl.col(month) < "a")
    full = pl.when(digits == 4).then(number).when(short).then((number + 31) % 100 + 1969)
    named = pl.col(month).replace(list(_NUMBERS), list(map(str, _NUMBERS.values())))
    date = pl.concat_str(full, named, pl.col(day), separator="-").str.to_date("%Y-%m-%d", strict=False)
    return date.dt.epoch("us")


def _clock() -> pl.Expr:
    """Microseconds from the day's midnight in UTC."""
    hour, minute, second, zone_hours, zone_minutes = (
        pl.col(name).cast(pl.Int64).fill_null(0)
        for name in ("hour", "minute", "seconds", "zone_hours", "zone_minutes")
    )
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "p"))
    zone = (zone_hours * 60 + zone_minutes) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    micros = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    return pl.when(hour < 24).then(((hour * 60 + minute - zone) * 60 + second) * 10**6 + micros)


def _pattern(example: str, order: str) -> str:
    """The `--time-format` that reads `example` in this order."""
    pattern = re.sub(r"(:\d\d ?)[+-][\d:]+$", r"\1%z", example.strip())
    pattern, twelve_hours = re.subn(r"(?i)[ap]m\b", "%p", pattern)
    for field in (*order.split("/"), "%I" if twelve_hours else "%H", "%M", "%S", "%f"):
        short_year = field == "%Y" and not re.search(r"\d{4}", pattern)
        pattern = re.sub(r"\d+", "%y" if short_year else field, pattern, count=1)
    return pattern
