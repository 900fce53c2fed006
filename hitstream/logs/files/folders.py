"""A folder of files as one table."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Final
from urllib.parse import unquote

import polars as pl

from hitstream.errors import HitstreamError
from hitstream.logs.files.paths import EACH, ROW, Selection
from hitstream.logs.files.table import RecordTable, shorten

_PART: Final = 1 << 40
"""A row's number is its file's place times this, plus its number in the file."""


def folder_table(folder: Path, open_file: Callable[[Path], RecordTable]) -> RecordTable:
    """Files follow the order of their names. Folders such as `day=3` are columns.

    polars reads partitions only for Parquet, and would turn `store=007` into 7.
    """
    paths = [
        path
        for path in sorted(folder.rglob("*"), key=_natural)
        if path.is_file() and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    ]
    paths = [path for path in paths if path.suffix in (".parquet", ".pq")] or paths
    if not paths:
        raise HitstreamError(f"The folder {folder} has no files.")
    tables = list(map(open_file, paths))
    _check_alike(folder, tables)
    partitions = [
        {
            key: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, is_pair, value in (part.partition("=") for part in path.parent.relative_to(folder).parts)
            if is_pair and key not in table.columns
        }
        for path, table in zip(paths, tables, strict=True)
    ]

    def batches(selection: Selection) -> Iterator[pl.DataFrame]:
        for place, (table, partition) in enumerate(zip(tables, partitions, strict=True)):
            constants = [pl.lit(value, pl.String).alias(key) for key, value in partition.items()]
            own = [p for p in selection.paths if p in table.columns or p.removesuffix(EACH) in table.columns]
            items = [path for path in selection.items if path in own]
            for batch in table.batches(replace(selection, paths=own, items=items)):
                yield batch.with_columns(pl.col(ROW).cast(pl.Int64) + place * _PART, *constants)

    columns = [column for names in (*(table.columns for table in tables), *partitions) for column in names]
    return RecordTable(
        name=str(folder),
        format=tables[0].format,
        columns=list(dict.fromkeys(columns)),
        batches=batches,
        sparse=all(table.sparse for table in tables),
        quote=lambda row: tables[row // _PART].quote(row % _PART),
    )


def _check_alike(folder: Path, tables: Sequence[RecordTable]) -> None:
    """A later file may have more columns. Files that each have some of their own are different tables."""
    widest = max(tables, key=lambda table: len(table.columns))
    for table in tables:
        if not table.sparse and (own := [name for name in table.columns if name not in widest.columns]):
            raise HitstreamError(
                f"The files in {folder} have different columns: {table.name} has {shorten(own[0])!r}, "
                f"which {widest.name} lacks. Name one file, or a folder that holds only the parts of one log."
            )


def _natural(path: Path) -> str:
    """Puts part-2 before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))
