"""A folder of files as one table."""

import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Final
from urllib.parse import unquote

import polars as pl

from hitstream.errors import HitstreamError
from hitstream.logs.files.table import ROW, RecordTable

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
    partitions = [
        {
            key: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, is_pair, value in (part.partition("=") for part in path.parent.relative_to(folder).parts)
            if is_pair and key not in table.columns
        }
        for path, table in zip(paths, tables, strict=True)
    ]

    def batches(wanted: Collection[str]) -> Iterator[pl.DataFrame]:
        for place, (table, partition) in enumerate(zip(tables, partitions, strict=True)):
            constants = [pl.lit(value, pl.String).alias(key) for key, value in partition.items()]
            for batch in table.batches([column for column in wanted if column in table.columns]):
                yield batch.with_columns(pl.col(ROW).cast(pl.Int64) + place * _PART, *constants)

    columns = [column for names in (*(table.columns for table in tables), *partitions) for column in names]
    return RecordTable(
        name=str(folder),
        format=tables[0].format,
        columns=list(dict.fromkeys(columns)),
        batches=batches,
        quote=lambda row: tables[row // _PART].quote(row % _PART),
    )


def _natural(path: Path) -> str:
    """Puts part-2 before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))
