"""Rows under named columns, from any source, before anyone has said what the columns mean."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Final

import polars as pl

from hitstream.errors import HitstreamError
from hitstream.logs.fields.cells import BETWEEN, MIXED, VALUE, VALUES
from hitstream.logs.files.paths import EACH, MAX_COLUMNS, ROW, Selection

BATCH_ROWS: Final = 1 << 18
PEEK_ROWS: Final = 5000


@dataclass(frozen=True)
class RecordTable:
    name: str
    format: str
    columns: Sequence[str]
    batches: Callable[[Selection], Iterable[pl.DataFrame]]
    """Frames with `ROW` and at least those of the chosen columns that it has."""
    quote: Callable[[int], str]
    """A row's place and content, for a message."""
    remarks: Sequence[str] = field(default_factory=list)
    sparse: bool = False
    """Whether each record has only the fields that it needs."""

    def peek(self, columns: Sequence[str]) -> pl.DataFrame:
        """Some columns of the first rows."""
        batches, rows = [pl.DataFrame(schema=dict.fromkeys(columns, pl.Null))], 0
        for batch in self.batches(Selection(columns)):
            batches.append(
                batch.select(col(name) for name in columns if name in batch.columns).head(PEEK_ROWS)
            )
            if (rows := rows + len(batch)) >= PEEK_ROWS:
                break
        with suppress(pl.exceptions.PolarsError):
            return pl.concat(batches, how="diagonal_relaxed")
        return pl.concat(batches[:2], how="diagonal_relaxed")  # lists in one batch, and text in another


def frame_table(frame: pl.LazyFrame, name: str, format: str) -> RecordTable:
    """Nested fields become columns with dotted names."""
    try:
        while nested := [
            c for c, dtype in frame.collect_schema().items() if dtype == pl.Struct and dtype != MIXED
        ]:
            frame = frame.unnest(nested, separator=".")
    except pl.exceptions.PolarsError as error:
        raise unreadable(name, error) from None

    schema = frame.collect_schema()

    def batches(selection: Selection) -> Iterable[pl.DataFrame]:
        roots = dict.fromkeys(path if path in schema else path.partition(EACH)[0] for path in selection.paths)
        chosen = frame.with_row_index(ROW, 1).select(ROW, *map(col, roots))
        try:
            if list(roots) == list(selection.paths):
                yield from chosen.collect_batches(chunk_size=BATCH_ROWS)
            else:
                for batch in chosen.collect_batches(chunk_size=BATCH_ROWS // 8):
                    yield selection.frame(
                        (part[ROW].to_list(), _records(part)) for part in batch.iter_slices(500)
                    )
        except pl.exceptions.PolarsError as error:
            raise unreadable(name, error) from None

    def quote(row: int) -> str:
        return f"{name}, row {row}: {shorten(str(frame.slice(row - 1, 1).collect().row(0, named=True)))}"

    columns = [path for column, dtype in schema.items() for path in _paths(column, dtype)]
    return RecordTable(name=name, format=format, columns=columns, batches=batches, quote=quote)


def _paths(path: str, dtype: Any) -> list[str]:
    if isinstance(dtype, pl.Struct) and dtype != MIXED:
        return [leaf for field in dtype.fields for leaf in _paths(f"{path}.{field.name}", field.dtype)]
    if isinstance(dtype, pl.List | pl.Array) and dtype.inner == pl.Struct:
        return _paths(path + EACH, dtype.inner)
    return [path]


def _records(rows: pl.DataFrame) -> list[dict[str, Any]]:
    mixed = [name for name, dtype in rows.schema.items() if dtype == MIXED]
    lists = (
        col(name).struct.field(VALUES).fill_null(col(name).struct.field(VALUE)).str.split(BETWEEN).alias(name)
        for name in mixed
    )
    return rows.with_columns(lists).to_dicts()


def col(name: str) -> pl.Expr:
    """The column of this name, which polars might take for a pattern."""
    return pl.col(f"^{re.escape(name)}$" if name == "*" or name.startswith("^") else name)


def shorten(content: str) -> str:
    """A part of a user's file that is safe to print."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in content[:200])
    return shown + "…" * (len(content) > 200)


def unreadable(name: str, error: Exception) -> HitstreamError:
    return HitstreamError(f"{name} is damaged, cut short or of another format: {shorten(str(error))}")


def distinct_names(names: Sequence[str]) -> list[str]:
    """A name that comes again gets a mark, and is then a second candidate for its part."""
    distinct: dict[str, None] = {}
    for place, given in enumerate(names, 1):
        name = given or f"column {place}"
        name += "'" * (name in distinct)
        while name in distinct:
            name += f" {place}"
        distinct[name] = None
    return list(distinct)


def check_width(name: str, columns: Collection[str]) -> None:
    if len(columns) > MAX_COLUMNS:
        raise HitstreamError(
            f"{name} has more than {MAX_COLUMNS:,} columns. A log has one event in each row."
        )
