"""Times as people write them, to Unix nanoseconds.

A time without a zone is UTC. One that cannot be read, or lies outside the years 1679 to 2260, is null.
"""

import re
import time
from collections.abc import Callable, Sequence
from typing import Final, cast

import polars as pl

from hitstream.errors import HitstreamError
from hitstream.logs.fields.dates import read_dates

SECOND: Final = 10**9
UNITS: Final = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
FURTHEST: Final = 92 * 10**17
"""About the most nanoseconds that 64 bits hold."""
CALENDAR: Final = {"hour": "%-H", "weekday": "%a"}
"""The context that can be derived from the time, and how it is written."""
DAY: Final = 86_400
MANY_DATES: Final = 20
"""So many numbers are not all dates by chance."""
_EXCEL_1970 = 25_569
_1990 = 631_152_000
_COMPACT_BEFORE = 210_000_000
"""As Unix times, dates of 8 or 12 digits come to fewer seconds than this."""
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
        return _scaled(((days - _EXCEL_1970) * DAY).round(), "s")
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
    if times.count() and least < _COMPACT_BEFORE:
        times = _compact_dates(times, alone)
    if not written.count():
        return times
    distinct = written.drop_nulls().unique(maintain_order=True).cast(pl.String)
    read = _scaled(read_dates(distinct, alone=alone), "us")
    return times.fill_null(written.cast(pl.String).replace_strict(distinct, read, default=None))


def parse_column(cells: pl.Series, format: str | None = None, *, alone: bool = False) -> pl.Series:
    times = parse_plain(cells, format)
    return times if format else parse_rest(times, unread(cells, times), alone=alone)


def _compact_dates(times: pl.Series, alone: bool) -> pl.Series:
    """20240301 and 202403011015 are dates, unless most of the column's small numbers are not."""
    dates = times.clear(len(times))
    for format, unit in (("%Y%m%d", SECOND), ("%Y%m%d%H%M", UNITS["ms"])):
        digits = (times // unit).cast(pl.String)
        whole = digits.str.contains(rf"^(19|20)\d{{{len(format)}}}$") & (times % unit == 0)
        dates = dates.fill_null(_formatted(digits.set(~whole.fill_null(False), None), format))
    small = (times < _COMPACT_BEFORE * SECOND).sum()
    return dates.fill_null(times) if alone or 2 * dates.count() > small else times


def check_not_short_dates(times: pl.Series, written: Callable[[], pl.Series]) -> None:
    """Refuse numbers such as 0603, which may be June 3 as well as a counter."""
    if not times.count() or not 0 < cast(int, times.min()) <= cast(int, times.max()) < 10**6 * SECOND:
        return
    numbers = (times.drop_nulls().unique() // SECOND).cast(pl.String)
    for format, digits in (("%m%d", 4), ("%y%m%d", 6), ("%Y%m", 6)):
        if cast(int, numbers.str.len_bytes().min()) < digits - 1:
            continue
        dates = _formatted(numbers.str.zfill(digits), format)
        if dates.has_nulls() or numbers.str.head(-2).n_unique() < 2:
            continue
        if len(numbers) >= MANY_DATES or written().cast(pl.String).str.starts_with("0").any():
            raise HitstreamError(
                f"Times such as {numbers.str.zfill(digits).min()!r} could be several things: seconds, or dates. "
                f"Give --time-format s or {format!r}."
            )


def split_offset(names: Sequence[str], columns: Sequence[str]) -> tuple[Sequence[str], str | None, str]:
    """The columns of `--time`; and its last apart, with its unit, if that is as in `date,offset:ms`."""
    name, _, unit = names[-1].rpartition(":")
    if names[-1] in columns or not name or unit not in UNITS:
        return names, None, ""
    if len(names) == 1:
        raise HitstreamError(
            f"--time {names[0]} has no date to add to. Give --time {name} --time-format {unit}."
        )
    return names[:-1], name, unit


def parse_offsets(cells: pl.Series, unit: str) -> pl.Series:
    """Nanoseconds. Any more than decades is no offset, and the sum might not fit."""
    offsets = parse_plain(cells, unit)
    return offsets.set(offsets.abs().fill_null(0) > FURTHEST // 8, None)


def are_dates(cells: pl.Series) -> bool:
    """Whether most cells are times of the last decades, and not counters or durations."""
    if cells.dtype.is_nested():
        return False
    recent = seconds(parse_column(cells, alone=True)).is_between(_1990, time.time())
    written = cells.cast(pl.String, strict=False).str.contains(r"^\d\d?[-/.]\d\d?[-/.]\d{2,4}\b")
    return 2 * (recent.fill_null(False) | written).sum() > cells.count()


def finest_of_agreeing(columns: pl.DataFrame, format: str | None) -> str | None:
    """The best of several columns, if they say the same: to the second, or to the day where one has only days."""
    if any(cells.dtype.is_nested() for cells in columns):
        return None
    times = [seconds(parse_column(cells, format, alone=True)).alias(cells.name) for cells in columns]
    best = max(times, key=lambda t: (t.count(), t.n_unique(), (t % DAY != 0).sum()))
    for other in times:
        gaps = (best - other).abs().drop_nulls()
        near = DAY if (other.drop_nulls() % DAY == 0).all() else 1
        if gaps.is_empty() or cast(float, gaps.max()) >= near or other.n_unique() > best.n_unique():
            return None
    return best.name


def unread(cells: pl.Series, times: pl.Series) -> pl.Series:
    """The text of the cells that have no time yet, and null elsewhere."""
    if times.count() == cells.count():
        return pl.Series(dtype=pl.String).clear(len(cells))
    return cells.cast(pl.String).set(times.is_not_null(), None)


def seconds(times: pl.Series) -> pl.Series:
    """From nanoseconds. Whole seconds stay exact."""
    nanoseconds = times.fill_null(0).to_numpy()
    whole = nanoseconds // SECOND
    fraction = nanoseconds - whole * SECOND
    exact = pl.Series(fraction / SECOND + whole if fraction.any() else whole.astype(float))
    return exact.set(times.is_null(), None) if times.has_nulls() else exact


def calendar(name: str, times: pl.Series) -> pl.Series:
    """The `hour` (0 to 23) or `weekday` (Mon to Sun) of Unix seconds, in UTC."""
    hours = (times // 3600).cast(pl.Int64) % (7 * 24)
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
    # polars refuses an hour without its minute, and a date without its year or day. 2000 has a February 29.
    for has, lacks, field, value in (
        ("HI", "M", "%M", "00"),
        ("mbB", "de", "%d", "01"),
        ("mbB", "YyG", "%Y", "2000"),
    ):
        if re.search(f"%-?[{has}]", format) and not re.search(f"%-?[{lacks}]", format):
            cells, format = f"{value} " + cells, f"{field} {format}"
    try:
        # Python's %f is a fraction of a second; polars' counts nanoseconds.
        times = cells.str.to_datetime(format.replace(".%f", "%.f"), time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError as error:
        raise HitstreamError(f"--time-format {format!r}: {str(error).splitlines()[0]}") from None
    return _scaled(times.to_physical(), "us")
