"""From a file, a frame or events to a `Log`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from os import PathLike
from typing import Any, Final

import polars as pl

from hitstream.errors import HitstreamError
from hitstream.events import Notice
from hitstream.logs.companions import AttributeTable, read_notices
from hitstream.logs.fields.cells import coded_type
from hitstream.logs.fields.columns import Columns, choose_columns
from hitstream.logs.fields.names import usual
from hitstream.logs.fields.rows import Rows
from hitstream.logs.fields.times import calendar, seconds
from hitstream.logs.files.records import events_table, is_frame
from hitstream.logs.files.sources import open_table
from hitstream.logs.files.table import ROW, RecordTable
from hitstream.logs.filters import filtered
from hitstream.logs.leaks import SEEN_WHILE_RANKING, evidence, leaking
from hitstream.logs.log import Log
from hitstream.logs.options import LogOptions

DEFAULTS: Final = LogOptions()


def read_log(source: Any, options: LogOptions = DEFAULTS) -> Log:
    """Read a path, a polars or pandas frame, or an iterable of events and notices, and sort it by time."""
    if isinstance(source, Log):
        if replace(options, limit=None) != DEFAULTS:
            raise HitstreamError("This log has been read already. Give the options to read_log.")
        log = source
    elif isinstance(source, str | PathLike) or is_frame(source):
        with open_table(source, options) as table:
            log = _read(table, options)
    elif isinstance(source, Iterable):
        table, notices = events_table(source)
        carried: dict[str, Any] = {part: part for part in ("type", "served") if part in table.columns}
        if "time" not in table.columns:
            carried["time"] = "none"
        log = _read(table, replace(options, time_format="s", **carried), notices)
    else:
        raise HitstreamError(f"A log is a path, a data frame or events, not {type(source).__name__}.")
    return log.head(options.limit or len(log))


def _read(table: RecordTable, options: LogOptions, given: Sequence[tuple[int, Notice]] = ()) -> Log:
    paths = {"item": options.items, "user": options.users}
    companions = [
        AttributeTable.read(part, path, options) for part, path in paths.items() if path is not None
    ]
    columns = _plan(table, [name for companion in companions for name in companion.columns], options)
    rows = Rows(table, columns, options)
    frame = rows.read()

    removed: Counter[str] = Counter()
    for option, kept in filtered(frame, options):
        removed[option] += len(frame) - len(kept)
        frame = kept
    if frame.is_empty():
        causes = [f"{count:,} skipped (each {fault})" for fault, count in rows.skipped.items()]
        causes += [f"{count:,} removed by {option}" for option, count in removed.items()]
        raise HitstreamError(f"{table.name} has no events: {', '.join(causes) or 'its rows are blank'}.")

    remarks = [*table.remarks]
    if not columns.time and options.time != "none":
        remarks.append(
            "No column is called like a time, so the rows' order is the order, one second apart. See --time."
        )
    if rows.repeated_headers:
        remarks.append(f"Passed over {rows.repeated_headers:,} repeat(s) of the header.")
    remarks += [f"Skipped {count:,} row(s): each {fault}." for fault, count in rows.skipped.items()]
    for companion in companions:
        frame, unlisted = companion.join(frame, columns.details)
        if unlisted:
            remarks.append(f"{companion.name} does not list the {companion.part} of {unlisted:,} event(s).")

    notices = _placed(given, frame[ROW])
    if options.notices is not None:
        notices += read_notices(options.notices, frame["time"], options)

    frame = frame.with_columns(time=seconds(frame["time"]))
    derived = {part: name for part, name in columns.details.items() if part not in frame.columns}
    frame = frame.with_columns(
        **{p: calendar(n, frame["time"]).cast(coded_type()) for p, n in derived.items()}
    )
    left_out = {}
    for column, kappa in leaking(frame, _unasked(table, columns, options)).items():
        detail, name = column.partition(".")[0], columns.details.pop(column)
        left_out[name] = kappa
        remarks.append(
            f"Left out as a leak: {evidence(detail, name, kappa)}, so it would tell models part of the answer. "
            f"If it is known before the user chooses, name it with --{_option(detail).replace('_', '-')}."
        )
    reading = {
        "source": table.name,
        "format": table.format,
        "options": options.given(),
        "columns": asdict(columns),
        "unused_columns": [name for name in table.columns if name not in columns.used()],
        "left_out": left_out,
        "skipped_rows": rows.skipped.total(),
        "filtered_rows": dict(removed),
        "remarks": remarks,
    }
    frame = frame.select("time", "user", "item", *columns.details).rechunk()
    return Log(frame, reading, tuple(sorted(notices, key=lambda placed: placed[0])))


def _unasked(table: RecordTable, columns: Columns, options: LogOptions) -> list[str]:
    """The columns that could leak, and were found by their prefix. What an `Event` carries was asked for."""
    details = [d for d in SEEN_WHILE_RANKING if table.format != "events" and not getattr(options, _option(d))]
    return [column for column in columns.details if column.partition(".")[0] in details]


def _option(detail: str) -> str:
    return detail.removesuffix("s")


def _placed(notices: Sequence[tuple[int, Notice]], rows: pl.Series) -> list[tuple[int, Notice]]:
    """After sorting and filtering, a notice stands before the first event that was given after it."""
    if not notices:
        return []
    places = rows.cum_max().to_numpy().searchsorted([before for before, _ in notices], "right")
    return list(zip(places.tolist(), (notice for _, notice in notices), strict=True))


def _plan(table: RecordTable, joined: list[str], options: LogOptions) -> Columns:
    if twice := sorted(set(joined) & set(table.columns)):
        raise HitstreamError(f"{twice[0]!r} is both in the log and in --items or --users. Rename one.")
    try:
        columns = choose_columns(table.columns, joined, options)
    except HitstreamError as error:
        headless = table.format in ("csv", "tsv") and not any(map(usual, table.columns))
        hint = " If the file has no header, give --format, or name its columns with --header." * headless
        raise HitstreamError(f"{table.name}: {error}{hint}") from None
    if options.notices is not None and not columns.time:
        raise HitstreamError(f"--notices are placed by time, and {table.name} has none. Give --time.")
    return columns
