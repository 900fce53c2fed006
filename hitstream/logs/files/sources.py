"""Opens whatever a user has as a `RecordTable`."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Final

import polars as pl

from hitstream.errors import HitstreamError
from hitstream.logs.fields.names import candidates, untyped, usual
from hitstream.logs.files import delimited, records
from hitstream.logs.files.folders import folder_table
from hitstream.logs.files.formats import FORMATS, adapt, named_format, recognise
from hitstream.logs.files.paths import Selection
from hitstream.logs.files.table import RecordTable, check_width, distinct_names, frame_table, shorten
from hitstream.logs.files.text import File
from hitstream.logs.options import LogOptions

HEADER_LINES: Final = 50
"""How far down a file its header may stand."""


@contextmanager
def open_table(source: Any, options: LogOptions) -> Iterator[RecordTable]:
    if not isinstance(source, str | PathLike):
        yield frame_table(records.as_polars(source).lazy(), "The frame", "frame")
        return
    path = Path(source).expanduser()
    if not path.exists():
        raise HitstreamError(f"There is no file or folder {str(path)!r}.")
    if path.is_dir():
        yield folder_table(path, lambda part: _file(part, options))
    elif path.is_file():
        yield _file(path, options)
    else:
        # A pipe can be read only once, and a file is read again to quote a bad line.
        with tempfile.TemporaryDirectory() as folder, path.open("rb") as pipe:
            with (Path(folder) / path.name).open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
            yield replace(_file(Path(copy.name), options), name=str(path))


def _file(path: Path, options: LogOptions) -> RecordTable:
    file, name = File(path, options.encoding), options.format
    with file.binary() as stream:
        if stream.read(4) == b"PAR1" or (name and named_format(name).syntax == "parquet"):
            stream.seek(0)
            plain = getattr(stream, "raw", None) is not None
            scan = pl.scan_parquet(path if plain else stream.read(), glob=False, hive_partitioning=False)
            return frame_table(scan, str(path), "parquet")
    with closing(file.chunks(1 << 16)) as chunks:
        lines = next(chunks, "").split("\n")[:HEADER_LINES]
    first = next((line for line in lines if line.strip()), None)
    if first is None:
        raise HitstreamError(f"{path} is empty.")
    if "\0" in first:
        raise HitstreamError(
            f"{path} is neither {options.encoding} text nor Parquet. "
            "Unpack an archive first; for UTF-16, give --encoding utf-16-le."
        )
    name = name or ("csv" if options.header else recognise(path.name, first.strip(" ")))
    format = FORMATS[name]
    if format.syntax == "delimited":
        table = _delimited(file, name, lines, first, options)
    else:
        table = records.lines_table(
            file, name, records.decode_json if format.syntax == "json" else records.decode_literals
        )
    columns = distinct_names([format.renamed.get(column, untyped(column)) for column in table.columns])
    renamed = {old: new for old, new in zip(table.columns, columns, strict=True) if old != new}
    stored = {new: old for old, new in renamed.items()}

    def batches(selection: Selection) -> Iterator[pl.DataFrame]:
        paths, items = (
            [stored.get(path, path) for path in some] for some in (selection.paths, selection.items)
        )
        for batch in table.batches(replace(selection, paths=paths, items=items)):
            yield adapt(batch, format, renamed)

    return replace(table, columns=columns + ["item"] * bool(format.item), batches=batches)


def _delimited(file: File, name: str, lines: Sequence[str], first: str, options: LogOptions) -> RecordTable:
    format = FORMATS[name]
    layout = delimited.find_header(lines, lambda column: usual(column, options.named_columns()))
    # Where no header is expected, only a first line that names both ids is one.
    headed = layout.skip == 1 and all(candidates(part, layout.columns) for part in ("user", "item"))
    if options.header and headed:
        layout = replace(layout, columns=options.header)
    elif header := options.header or (() if headed else format.header):
        fitting = [s for s in delimited.SEPARATORS if len(delimited.fields(first, s)) == len(header)]
        # A film's three genres have as many parts at `|` as its line has at `::`.
        layout = delimited.Layout(max(fitting, key=len) if fitting else delimited.widest(first), header, 0)
        if not options.header and format.row_start and not re.match(format.row_start, first):
            raise HitstreamError(
                f"{file.quote(1)}\nThese are not {name} ids, which are numbers. "
                "Leave out --format, and name the columns in their order with --header."
            )
    check_width(str(file.path), layout.columns)
    layout = replace(layout, columns=distinct_names(layout.columns), quoted=format.quoted)
    above = [line for line in lines[: max(0, layout.skip - 1)] if line.strip(layout.separator + " ")]
    return RecordTable(
        name=str(file.path),
        format="tsv" if (name, layout.separator) == ("csv", "\t") else name,
        columns=layout.columns,
        batches=lambda _: delimited.batches(file, layout),
        quote=file.quote,
        remarks=[f"Passed over {len(above)} line(s) above the header: {shorten(above[0])}"] if above else [],
    )
