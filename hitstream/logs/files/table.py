"""Rows under named columns, from any source, before anyone has said what the columns mean."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Final

import polars as pl

from hitstream.errors import HitstreamError

ROW: Final = "\0row"
"""A batch's column of line or row numbers."""
FAULT: Final = "\0fault"
"""A batch's column, if it has one, that says why a row could not be taken apart."""
BATCH_ROWS: Final = 1 << 18
MAX_COLUMNS: Final = 10_000


@dataclass(frozen=True)
class RecordTable:
    name: str
    format: str
    columns: Sequence[str]
    batches: Callable[[Collection[str]], Iterable[pl.DataFrame]]
    """Frames with `ROW` and at least the columns asked for."""
    quote: Callable[[int], str]
    """A row's place and content, for a message."""
    remarks: Sequence[str] = field(default_factory=list)


def frame_table(frame: pl.LazyFrame, name: str, format: str) -> RecordTable:
    """Nested fields become columns with dotted names."""
    try:
        while nested := [c for c, dtype in frame.collect_schema().items() if dtype == pl.Struct]:
            frame = frame.unnest(nested, separator=".")
    except pl.exceptions.PolarsError as error:
        raise unreadable(name, error) from None

    def batches(wanted: Collection[str]) -> Iterable[pl.DataFrame]:
        try:
            yield from (
                frame.with_row_index(ROW, 1)
                .select(ROW, *map(col, wanted))
                .collect_batches(chunk_size=BATCH_ROWS)
            )
        except pl.exceptions.PolarsError as error:
            raise unreadable(name, error) from None

    def quote(row: int) -> str:
        return f"{name}, row {row}: {shorten(str(frame.slice(row - 1, 1).collect().row(0, named=True)))}"

    return RecordTable(name, format, frame.collect_schema().names(), batches, quote)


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
