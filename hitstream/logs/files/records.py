"""Python's values as a table: JSON, literals, events, and pandas frames (pandas is never imported)."""

import ast
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from operator import methodcaller
from typing import Any, Final, get_args, get_type_hints

import msgspec
import polars as pl

from hitstream.errors import HitstreamError
from hitstream.events import DETAILS, Event, Notice
from hitstream.logs.fields.cells import column_of
from hitstream.logs.files.paths import Record, Selection, count_paths, leaves
from hitstream.logs.files.table import RecordTable, check_width, distinct_names, shorten
from hitstream.logs.files.text import File

NOTICE_KINDS: Final = get_args(get_type_hints(Notice)["kind"])
PART: Final = 1 << 16
"""Characters that are decoded at a time. Their records fit the processor's cache."""
PARTS_IN_BATCH: Final = 64
_MALFORMED: Final = (ValueError, msgspec.DecodeError, RecursionError)


_digits: Final = methodcaller("removesuffix", ".0")
"""A number stays as it was written, so that item 1.10 is not item 1.1."""
_strict: Final = msgspec.json.Decoder(dict, float_hook=_digits).decode
_lenient: Final = json.JSONDecoder(parse_int=str, parse_float=_digits, parse_constant=lambda _: None).decode


def decode_json(texts: Sequence[Any]) -> list[Record]:
    try:
        return list(map(_strict, texts))
    except _MALFORMED:
        return list(map(_one_json, texts))


def _one_json(text: str | bytes) -> Record:
    try:
        record: Record = _strict(text)
    except _MALFORMED:
        # Python writes NaN, and JavaScript half an emoji.
        return _object(lambda: _lenient(text if isinstance(text, str) else text.decode()), "JSON ")
    return record


def decode_literals(texts: Sequence[str]) -> list[Record]:
    return [_object(partial(ast.literal_eval, text)) for text in texts]


def _object(parse: Callable[[], Any], syntax: str = "") -> Record:
    try:
        record = parse()
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        record = None
    return record if isinstance(record, dict) else f"is not a {syntax}object, or not a whole one"


def lines_table(file: File, format: str, decode: Callable[[Sequence[str]], list[Record]]) -> RecordTable:
    """The file is read twice: a field may first occur on its last line, and only the chosen ones are kept."""

    def parts() -> Iterator[tuple[Sequence[int], Sequence[Record]]]:
        first = 1
        for chunk in file.chunks(PART):
            lines = chunk.split("\n")[:-1]
            if all(map(str.strip, lines)):
                yield range(first, first + len(lines)), decode(lines)
            else:
                numbers = [number for number, line in enumerate(lines, first) if line.strip()]
                yield numbers, decode([lines[number - first] for number in numbers])
            first += len(lines)

    def batches(selection: Selection) -> Iterator[pl.DataFrame]:
        rest = parts()
        for first in rest:
            yield selection.frame(chain([first], islice(rest, PARTS_IN_BATCH - 1)))

    name = str(file.path)
    paths: dict[str, int] = {}
    for _, records in parts():
        paths |= count_paths(records)
        check_width(name, paths)
    if not paths:
        raise HitstreamError(f"{name} does not have one object on each line. Write it as JSON Lines.")
    return RecordTable(
        name=name, format=format, columns=leaves(paths), batches=batches, quote=file.quote, sparse=True
    )


def records_table(records: Sequence[Record], name: str, format: str) -> RecordTable:
    paths = count_paths(records)
    check_width(name, paths)
    return RecordTable(
        name=name,
        format=format,
        columns=leaves(paths),
        batches=lambda selection: [selection.frame([(range(1, len(records) + 1), records)])],
        quote=lambda row: f"{name}, row {row}: {shorten(str(records[row - 1]))}",
    )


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
    return records_table(records, "The log", "events"), notices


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
