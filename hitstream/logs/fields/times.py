"""Times as people write them, to Unix nanoseconds. Files and live topics share these rules.

A time without a zone is UTC. One that cannot be read, or lies outside the years 1679 to 2260, is null.
"""

import re
from collections.abc import Sequence
from typing import Any, Final, cast

import polars as pl

from hitstream.errors import HitstreamError
from hitstream.logs.fields.dates import read_dates

SECOND: Final = 10**9
UNITS: Final = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
FURTHEST: Final = 92 * 10**17
"""About the most nanoseconds that 64 bits hold."""
CALENDAR: Final = {"hour": "%-H", "weekday": "%a"}
"""The context that can be derived from the time, and how it is written."""
_EXCEL_1970 = 25_569
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d(?P<gap>[T ])\d\d:\d\d:\d\d(?P<fraction>\.\d+)?(?P<zone>Z|[+-][\d:]+| UTC)?"
)


def parse_plain(cells: pl.Series, format: str | None = None) -> pl.Series:
    """The times that each cell settles by itself: typed ones, numbers, ISO 8601, or those in `format`."""
    if cells.dtype in (pl.Date, pl.Datetime):
        exact = getattr(cells.dtype, "time_unit", None) == "ns"
        return cells.to_physical() if exact else _scaled(cells.dt.epoch("us"), "us")
    if cells.dtype == pl.Duration:
        return _scaled(cells.dt.total_microseconds(), "us")
    if format == "excel":
        days = parse_plain(cells, "s") / SECOND
        return _scaled(((days - _EXCEL_1970) * 86_400).round(), "s")
    if format and format not in UNITS:
        return _formatted(cells.cast(pl.String).str.strip_chars(), format)
    if cells.dtype.is_numeric():
        return _scaled(cells.cast(pl.Int64 if cells.dtype.is_integer() else pl.Float64, strict=False), format)
    cells = cells.cast(pl.String)
    if not format and (iso := _ISO.fullmatch(str(cells.first(ignore_nulls=True)))):
        zone = iso["zone"] or ""
        zone = "%#z" if zone.startswith(("+", "-")) else zone
        times = _formatted(cells, f"%Y-%m-%d{iso['gap']}%H:%M:%S{'%.f' if iso['fraction'] else ''}{zone}")
    else:
        times = _scaled(cells.cast(pl.Int64, strict=False), format)
    if times.null_count() > cells.null_count():
        number = cells.str.strip_chars().str.replace(r"^(\d{4,}),(\d+)$", "$1.$2")
        for dtype in (pl.Int64, pl.Float64):
            times = times.fill_null(_scaled(number.cast(dtype, strict=False), format))
    return times


def parse_rest(times: pl.Series, written: pl.Series, *, alone: bool = False) -> pl.Series:
    """Finish a column that has no format: `written` has the cells that `parse_plain` left null in `times`."""
    least, most = (cast(int, end or 0) / SECOND for end in (times.min(), times.max()))
    if 30_000 < least <= most < 60_000 and not alone:
        raise HitstreamError(
            f"Times such as {least:g} could be seconds or a spreadsheet's days. Give --time-format s or excel."
        )
    if 19000101 <= least <= most <= 20991231:
        # 20240301 is a date, unless other numbers of the column are not.
        days = _formatted((times // SECOND).cast(pl.String), "%Y%m%d")
        times = days if days.count() == times.count() else times
    if not written.count():
        return times
    distinct = written.drop_nulls().unique(maintain_order=True).cast(pl.String)
    read = _scaled(read_dates(distinct, alone=alone), "us")
    return times.fill_null(written.cast(pl.String).replace_strict(distinct, read, default=None))


def parse_column(cells: pl.Series, format: str | None = None, *, alone: bool = False) -> pl.Series:
    times = parse_plain(cells, format)
    return times if format else parse_rest(times, unread(cells, times), alone=alone)


def parse_each(values: Sequence[Any], format: str | None = None) -> list[float | None]:
    """Unix seconds for the values of a live topic. No column is there to tell 01/02/2024, so it is None."""
    cells = pl.Series([str(value) for value in values], dtype=pl.String)
    return seconds(parse_column(cells, format, alone=True)).to_list()


def unread(cells: pl.Series, times: pl.Series) -> pl.Series:
    """The text of the cells that have no time yet, and null elsewhere."""
    if times.count() == cells.count():
        return pl.Series(dtype=pl.String).clear(len(cells))
    return cells.cast(pl.String).set(times.is_not_null(), None)


def seconds(times: pl.Series) -> pl.Series:
    """From nanoseconds. Whole seconds stay exact."""
    nanoseconds = times.fill_null(0).to_numpy()
    whole = nanoseconds // SECOND
    exact = pl.Series((nanoseconds - whole * SECOND) / SECOND + whole)
    return exact.set(times.is_null(), None) if times.has_nulls() else exact


def calendar(name: str, time: pl.Series) -> pl.Series:
    """The `hour` (0 to 23) or `weekday` (Mon to Sun) of Unix seconds, in UTC."""
    hours = (time // 3600).cast(pl.Int64) % (7 * 24)
    week = pl.from_epoch(pl.int_range(7 * 24, eager=True) * 3600).dt.strftime(CALENDAR[name])
    return week.gather(hours)


def _scaled(numbers: pl.Series, unit: str | None) -> pl.Series:
    """Without a unit, a number's size tells it: any time from 1973 on is read rightly."""
    if not numbers.count():
        return numbers.cast(pl.Int64)
    ends = cast(list[float], [numbers.min(), numbers.max()])
    if not unit and ends[0] >= 0 and _unit(ends[0]) == _unit(ends[1]):
        unit = _unit(ends[0])
    if not unit:
        units = pl.Series([_unit(number or 0) for number in numbers])
        each = [_scaled(numbers.set(units != unit, None), unit) for unit in UNITS]
        return pl.select(pl.coalesce(each)).to_series()
    scale = UNITS[unit]
    if not max(map(abs, ends)) <= FURTHEST // scale:
        numbers = numbers.set(~numbers.is_between(-(FURTHEST // scale), FURTHEST // scale), None)
    whole = numbers.cast(pl.Int64, strict=False)
    if numbers.dtype.is_integer():
        return whole * scale
    return whole * scale + ((numbers - whole) * scale).round().cast(pl.Int64, strict=False)


def _unit(number: float) -> str:
    return next((unit for unit, scale in UNITS.items() if abs(number) * scale < 10**20), "ns")


def _formatted(cells: pl.Series, format: str) -> pl.Series:
    if "%" not in format:
        raise HitstreamError(
            f"--time-format takes s, ms, us, ns, excel or a pattern such as '%d/%m/%Y', not {format!r}."
        )
    if "%Z" in format:  # polars would pass over the name, and take the time for UTC
        raise HitstreamError(
            "--time-format cannot read a zone's name. Write it out, as in '%H:%M UTC', or use %z."
        )
    try:
        # Python's %f is a fraction of a second; polars' counts nanoseconds.
        times = cells.str.to_datetime(format.replace(".%f", "%.f"), time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError as error:
        raise HitstreamError(f"--time-format {format!r}: {str(error).splitlines()[0]}") from None
    return _scaled(times.to_physical(), "us")
