"""From a cell of any type to the text that an event carries. Files and live topics share these rules."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any, Final

import polars as pl

BETWEEN: Final = "\x1f"
"""Parts the values of one cell in a log's frame. Unlike `|`, it is not found in the values of a list."""
ANONYMOUS: Final = "anonymous:"


def user_id(values: Sequence[str | None]) -> str | None:
    """The user, from the user's column and then those to fall back on.

    An id from the first fallback becomes `anonymous:1:ID`, so that session 7 is not user 7.
    """
    for place, value in enumerate(values):
        if value:
            marked = place or (len(values) > 1 and value.startswith(ANONYMOUS))
            return f"{ANONYMOUS}{place}:{value}" if marked else value
    return None


def user_ids(columns: Sequence[pl.Expr]) -> pl.Expr:
    """`user_id` for whole columns."""
    if len(columns) == 1:
        return columns[0]
    marked = [pl.lit(f"{ANONYMOUS}{place}:") + column for place, column in enumerate(columns)]
    return pl.coalesce(pl.when(~columns[0].str.starts_with(ANONYMOUS)).then(columns[0]), *marked)


def text(cell: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """One value, without the space around it. An empty cell is null."""
    if isinstance(dtype, pl.List | pl.Array):
        return several(cell, dtype).str.replace_all(BETWEEN, "|", literal=True).replace("", None)
    if dtype.is_float():
        # A column of whole numbers with gaps comes out of pandas as floats, and 7.0 is user 7.
        return cell.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    stripped = cell.cast(pl.String).str.strip_chars()
    return pl.when(stripped != "").then(stripped)


def several(cell: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The values of a list, or of a text with `|` between them, joined by `BETWEEN`."""
    if isinstance(dtype, pl.List | pl.Array):
        inner = pl.Series(dtype=dtype.inner).dtype
        return cell.cast(pl.List(inner)).list.eval(text(pl.element(), inner)).list.join(BETWEEN)
    return text(cell, dtype).str.replace_all("|", BETWEEN, literal=True)


@cache
def is_list(kind: type) -> bool:
    return issubclass(kind, Collection) and not issubclass(kind, str | bytes | Mapping)


def text_of(value: Any) -> str | None:
    """`text` for one value from Python or JSON."""
    if value is None or isinstance(value, str):
        return (value and value.strip()) or None
    kind: type = type(value)
    if is_list(kind):
        return "|".join(filter(None, (text_of(part) for part in value if type(part) is not list))) or None
    return str(value).lower() if kind is bool else str(value).removesuffix(".0")


def list_of(value: Any) -> list[str] | None:
    """The values of a list, or of a text with `|` between them."""
    kind: type = type(value)
    parts = value if is_list(kind) else (whole := text_of(value)) and whole.split("|")
    return None if parts is None else list(filter(None, map(text_of, parts)))


def split(cell: str) -> list[str]:
    """The values that `several` joined."""
    return list(filter(None, map(str.strip, cell.split(BETWEEN))))


def coded_type() -> pl.Categorical:
    """Text as four bytes a row, with a dictionary of its own that is freed with the column."""
    return pl.Categorical(pl.Categories.random())
