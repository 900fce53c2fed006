"""Python's values as a table: JSON Lines, literals, events, and pandas frames (pandas is never imported)."""

import ast
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Final, get_args, get_type_hints

import polars as pl

from hitstream.errors import HitstreamError
from hitstream.events import DETAILS, Event, Notice
from hitstream.logs.fields.cells import is_list, list_of, text_of
from hitstream.logs.files.table import (
    FAULT,
    ROW,
    RecordTable,
    check_width,
    distinct_names,
    frame_table,
    shorten,
)
from hitstream.logs.files.text import File

# Numbers stay text, so that an id of 20 digits stays whole.
parse_json = json.JSONDecoder(
    parse_int=str, parse_float=lambda digits: digits.removesuffix(".0"), parse_constant=lambda _: None
).decode
parse_literal = ast.literal_eval
NOTICE_KINDS: Final = get_args(get_type_hints(Notice)["kind"])
_NOTHING: Mapping[str, Any] = {}


def _record(line: str, parse: Callable[[str], Any]) -> Mapping[str, Any] | None:
    try:
        record = parse(line)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    return record if isinstance(record, dict) else None


def lines_table(file: File, format: str, parse: Callable[[str], Any]) -> RecordTable:
    """The whole file is read at once, because a field may first occur on its last line."""
    name, first = str(file.path), 1
    frames: list[pl.DataFrame] = []
    for chunk in file.chunks():
        lines = chunk.split("\n")[:-1]
        records = {n: _record(line, parse) for n, line in enumerate(lines, first) if line.strip()}
        faults = ["is not one whole object" if record is None else None for record in records.values()]
        columns = dict(_columns([record or _NOTHING for record in records.values()], name))
        frames.append(pl.DataFrame({ROW: list(records), FAULT: pl.Series(faults, dtype=pl.String)} | columns))
        first += len(lines)
    names = [c for c in dict.fromkeys(c for frame in frames for c in frame.columns) if c not in (ROW, FAULT)]
    if not names:
        raise HitstreamError(f"{name} does not have one object on each line. Write it as JSON Lines.")
    return RecordTable(name, format, names, lambda _: frames, file.quote)


def events_table(stream: Iterable[Any]) -> tuple[RecordTable, list[tuple[int, Notice]]]:
    """Also the notices, each after the number of events before it."""
    records: list[dict[str, Any]] = []
    notices = []
    for entry in stream:
        if isinstance(entry, Notice) and entry.kind in NOTICE_KINDS:
            notices.append((len(records), entry))
        elif isinstance(entry, Event):
            records.append(
                {name: getattr(entry, name) for name in ("user", "item", "time", *sorted(DETAILS))}
            )
        else:
            raise HitstreamError(
                f"Entry {len(records) + len(notices) + 1} of the log is no event or notice: {shorten(repr(entry))}. "
                "Give events, a path or a data frame."
            )
    if not records:
        raise HitstreamError("The log has no events.")
    if all(record["time"] == 0 for record in records):  # the default: these events have only their order
        for record in records:
            del record["time"]
    return frame_table(pl.LazyFrame(dict(_columns(records, "The log"))), "The log", "events"), notices


def column_of(values: Sequence[Any]) -> pl.Series:
    """Python's values as text, or as lists of text if any is a list."""
    kinds = set(map(type, values)) - {type(None)}
    lists = any(map(is_list, kinds))
    if lists and any(type(v) is list and v and isinstance(v[0], dict) for v in values):
        # Their type is all that is needed, to refuse the column if it is used.
        return pl.Series(
            [None if value is None else [] for value in values], dtype=pl.List(pl.Struct({"": pl.Null}))
        )
    cells = values if kinds <= {str} else list(map(list_of if lists else text_of, values))
    try:
        return pl.Series(cells, dtype=pl.List(pl.String) if lists else pl.String)
    except UnicodeError:  # half of an emoji, which JSON allows
        return column_of(json.loads(json.dumps(cells, ensure_ascii=False).encode(errors="replace")))


def _columns(
    records: Sequence[Mapping[str, Any]], name: str, path: str = ""
) -> Iterator[tuple[str, pl.Series]]:
    keys = dict.fromkeys(chain.from_iterable(records))
    check_width(name, keys)
    for key in keys:
        values = [record.get(key) for record in records]
        if any(issubclass(kind, Mapping) for kind in set(map(type, values))) and path.count(".") < 8:
            yield from _columns(
                [v if isinstance(v, Mapping) else _NOTHING for v in values], name, f"{path}{key}."
            )
            values = [None if isinstance(value, Mapping) else value for value in values]
        if (column := column_of(values)).count():
            yield f"{path}{key}", column


def is_frame(source: Any) -> bool:
    return isinstance(source, pl.DataFrame | pl.LazyFrame) or hasattr(source, "itertuples")


def as_polars(frame: Any) -> pl.DataFrame | pl.LazyFrame:
    """Column by column, since `polars.from_pandas` needs pyarrow and refuses the mixed columns of pandas."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame
    frame = frame.reset_index(drop=not set(frame.index.names) - {None, *frame.columns})
    names = distinct_names(list(map(str, frame.columns)))
    return pl.DataFrame({name: _series(cells) for name, (_, cells) in zip(names, frame.items(), strict=True)})


def _series(cells: Any) -> pl.Series:
    if getattr(cells.dtype, "storage", None) == "pyarrow":
        return pl.Series(cells)
    if hasattr(cells.dtype, "tz"):
        cells = cells.dt.tz_convert(None)
    array = cells.to_numpy()
    if array.dtype.kind == "M":
        return pl.Series(array if array.dtype == "M8[ns]" else array.astype("M8[us]"))
    if array.dtype.kind in "iuf" and array.dtype == cells.dtype:
        return pl.Series(array, nan_to_null=True)
    return column_of(cells.astype(object).where(cells.notna(), None).tolist())
