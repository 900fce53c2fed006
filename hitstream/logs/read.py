"""From a file, a frame or events to a `Log`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Final

import polars as pl

from hitstream.errors import HitstreamError, flag
from hitstream.events import Notice
from hitstream.logs.breakdown import Breakdown
from hitstream.logs.companions import AttributeTable, attribute_tables, read_notices
from hitstream.logs.fields.cells import coded_type
from hitstream.logs.fields.choose import Chooser
from hitstream.logs.fields.doubts import check_ids, too_unique
from hitstream.logs.fields.mapping import NAMED_DETAILS, FieldMapping
from hitstream.logs.fields.names import is_session, may_be_time, short, usual
from hitstream.logs.fields.presets import preset, preset_hint
from hitstream.logs.fields.rows import Rows
from hitstream.logs.fields.times import are_dates, calendar, seconds
from hitstream.logs.fields.values import ITEMLESS, NO_USER, OTHER_TYPE
from hitstream.logs.files.paths import ROW
from hitstream.logs.files.records import events_table, is_frame
from hitstream.logs.files.sources import open_table
from hitstream.logs.files.table import RecordTable
from hitstream.logs.filters import filtered
from hitstream.logs.leaks import SEEN_WHILE_RANKING, evidence, leaking
from hitstream.logs.log import Log
from hitstream.logs.options import LogOptions

DEFAULTS: Final = LogOptions()


def read_log(source: Any, options: LogOptions = DEFAULTS) -> Log:
    """Read a path, a polars or pandas frame, or an iterable of events and notices, and sort it by time."""
    if isinstance(source, Log):
        if options.given().keys() - {"limit"}:
            raise HitstreamError("This log has been read already. Give the options to read_log.")
        log = source
    elif isinstance(source, str | PathLike) or is_frame(source):
        with open_table(source, options) as table:
            log = _read(table, options)
    elif isinstance(source, Iterable):
        table, notices = events_table(source)
        carried: dict[str, Any] = {part: part for part in ("type", "served") if part in table.columns}
        carried["context"] = options.context or [c for c in table.columns if c.startswith("context.")]
        if "time" not in table.columns:
            carried["time"] = "none"
        log = _read(table, replace(options, time_format="s", **carried), notices)
    else:
        raise HitstreamError(f"A log is a path, a data frame or events, not {type(source).__name__}.")
    return log.head(options.limit or len(log))


def _read(table: RecordTable, options: LogOptions, given: Sequence[tuple[int, Notice]] = ()) -> Log:
    companions = attribute_tables(options)
    mapping = _choose(
        table, [name for companion in companions for name in companion.offered(options)], options
    )
    breakdown = Breakdown(options, table.columns, companions, mapping.user, timed=bool(mapping.time))
    rows = Rows(table, replace(mapping, details=mapping.details | breakdown.own), options.skip_bad_rows)
    frame = rows.read()
    if table.format != "events":
        check_ids(frame, mapping)

    removed = Counter(rows.filtered)
    for option, kept in filtered(frame, options):
        removed[option] += len(frame) - len(kept)
        frame = kept
    if frame.is_empty():
        causes = [f"{count:,} skipped (each {fault})" for fault, count in rows.skipped.items()]
        causes += [f"{count:,} removed by {option}" for option, count in removed.items()]
        advice = f" {rows.advice(NO_USER)}" if NO_USER in rows.skipped else ""
        raise HitstreamError(
            f"{table.name} has no events: {', '.join(causes) or 'its rows are blank'}.{advice}"
        )

    remarks = _remarks(table, rows, mapping, options)
    for companion in companions:
        remarks += _table_remarks(companion, mapping, options)
        frame, unlisted = companion.select(mapping.details).join(frame)
        if unlisted:
            remarks.append(f"{companion.name} does not list the {companion.part} of {unlisted:,} event(s).")

    notices = _placed(given, frame[ROW])
    if options.notices is not None:
        notices += read_notices(options.notices, frame["time"], options)

    frame = frame.with_columns(time=seconds(frame["time"]))
    derived = {part: name for part, name in mapping.details.items() if name in mapping.derived}
    frame = frame.with_columns(
        **{p: calendar(n, frame["time"]).cast(coded_type()) for p, n in derived.items()}
    )
    frame, amiss = breakdown.completed(frame)
    remarks += amiss
    unasked = _unasked(table, mapping, options)
    leaks = leaking(frame, [column for column in unasked if column.partition(".")[0] in SEEN_WHILE_RANKING])
    dropped = {column: _why_left_out(frame, column, mapping.details[column], leaks) for column in unasked}
    remarks += filter(None, dropped.values())
    left_out = {mapping.details[column]: kappa for column, kappa in leaks.items()}
    mapping = replace(
        mapping, details={part: name for part, name in mapping.details.items() if not dropped.get(part)}
    )
    used = {path.removesuffix("[]") for path in mapping.paths()} | {*mapping.paths(), *breakdown.own.values()}
    reading = {
        "source": table.name,
        "format": table.format,
        "options": options.given(),
        "columns": mapping.as_json(),
        "unused_columns": [name for name in table.columns if name not in used],
        "left_out": left_out,
        "skipped_rows": rows.skipped.total(),
        "filtered_rows": dict(removed),
        "remarks": remarks,
    }
    return Log(
        frame=frame.select("time", "user", "item", *mapping.details, *breakdown.sources).rechunk(),
        reading=reading,
        notices=tuple(sorted(notices, key=lambda placed: placed[0])),
        products=next((c.products(mapping.details) for c in companions if c.part == "item"), None),
    )


def _remarks(table: RecordTable, rows: Rows, mapping: FieldMapping, options: LogOptions) -> list[str]:
    remarks = [*table.remarks]
    if not mapping.time and options.time != "none":
        remarks.append(
            "No column is called like a time, so the rows' order is the order, one second apart. See --time."
        )
    if not options.user and is_session(mapping.user[0]):
        remarks.append(f"No column is called like a user, so each {mapping.user[0]!r} is one. See --user.")
    if rows.repeated_headers:
        remarks.append(f"Passed over {rows.repeated_headers:,} repeat(s) of the header.")
    if count := rows.filtered[OTHER_TYPE]:
        remarks.append(f"Filtered {count:,} row(s) of a type other than {', '.join(mapping.types)}.")
    if count := rows.filtered[ITEMLESS]:
        remarks.append(
            f"Filtered {count:,} row(s) without an item in {' or '.join(mapping.sources('item'))}."
        )
    return remarks + [f"Skipped {count:,} row(s): each {fault}." for fault, count in rows.skipped.items()]


def _table_remarks(table: AttributeTable, mapping: FieldMapping, options: LogOptions) -> Iterator[str]:
    for name, others in table.bands.items():
        if name in mapping.joined:
            unread = f" {others:,} cell(s) that are no number count as empty." * bool(others)
            yield f"{table.name}: the numbers of {short(name)} are put into bands.{unread}"
    if not options.item_attribute and (unique := [short(n) for n in table.unique if n not in mapping.joined]):
        yield (
            f"{table.name}: left out {', '.join(unique)}, in which nearly every item has a value of its own. "
            "To use such a column, name it with --item-attribute."
        )


def _why_left_out(
    frame: pl.DataFrame, column: str, source: str, leaks: Mapping[str, float | None]
) -> str | None:
    detail = column.partition(".")[0]
    option = flag(NAMED_DETAILS[detail])
    if column in leaks:
        return (
            f"Left out as a leak: {evidence(detail, source, leaks[column])}, so it would tell models part of the "
            f"answer. If it is known before the user chooses, name it with {option}."
        )
    owner = too_unique(frame, column, source)
    return (
        owner
        and f"Left out {source!r}, which is all but unique to {owner}. To use it, name it with {option}."
    )


def _unasked(table: RecordTable, mapping: FieldMapping, options: LogOptions) -> list[str]:
    """The columns that were found by their prefix. What an `Event` carries was asked for."""
    details = [
        d for d, option in NAMED_DETAILS.items() if table.format != "events" and not getattr(options, option)
    ]
    return [column for column in mapping.details if column.partition(".")[0] in details]


def _placed(notices: Sequence[tuple[int, Notice]], rows: pl.Series) -> list[tuple[int, Notice]]:
    """After sorting and filtering, a notice stands before the first event that was given after it."""
    if not notices:
        return []
    places = rows.cum_max().to_numpy().searchsorted([before for before, _ in notices], "right")
    return list(zip(places.tolist(), (notice for _, notice in notices), strict=True))


def _choose(table: RecordTable, joined: list[str], options: LogOptions) -> FieldMapping:
    if twice := sorted(set(joined) & set(table.columns)):
        raise HitstreamError(f"{twice[0]!r} is both in the log and in --items or --users. Rename one.")
    base = preset(options.preset)
    try:
        mapping = Chooser(
            own=table.columns, joined=joined, options=options, base=base, peek=table.peek
        ).mapping()
    except HitstreamError as error:
        headless = table.format in ("csv", "tsv") and not any(map(usual, table.columns))
        hint = " If the file has no header, give --format, or name its columns with --header." * headless
        raise HitstreamError(
            f"{table.name}: {error}{hint or preset_hint(() if base else table.columns)}"
        ) from None
    if base:
        mapping = _fitted(mapping, table, options)
    if mapping.time:
        return mapping
    if mapping.derived:
        raise HitstreamError(
            f"--context {mapping.derived[0]} needs a column of that name, or a time. Give --time."
        )
    if options.notices is not None:
        raise HitstreamError(f"--notices are placed by time, and {table.name} has none. Give --time.")
    unused = [name for name in table.columns if may_be_time(name) and name not in mapping.paths()]
    if (
        not options.time
        and unused
        and (dates := [cells.name for cells in table.peek(unused) if are_dates(cells)])
    ):
        raise HitstreamError(
            f"{table.name}: no column has a usual name for the time, but {' and '.join(map(repr, dates))} hold(s) "
            "times. Name the event's with --time, or keep the rows' order with --time none."
        )
    return mapping


def _fitted(mapping: FieldMapping, table: RecordTable, options: LogOptions) -> FieldMapping:
    """A preset's mapping, less the attributes that this log never has."""
    own = set(mapping.selection(table.columns).paths)
    needed = {
        "user": mapping.user,
        "item": mapping.sources("item"),
        "time": mapping.time,
        "type": mapping.sources("type"),
    }
    for part, paths in needed.items():
        if paths and not own & set(paths):
            raise HitstreamError(
                f"{table.name} has no {' or '.join(paths)}, where --preset {options.preset} has the {part}. "
                f"Name its field with --{part}."
            )
    return mapping.without([part for part in mapping.parts() if not own & set(mapping.sources(part))])
