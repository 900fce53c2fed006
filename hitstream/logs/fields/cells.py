"""From a cell of any type to the text that an event carries."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Final

import polars as pl

BETWEEN: Final = "\x1f"
"""Parts the values of one cell in a log's frame. Unlike `|`, it is not found in the values of a list."""
ANONYMOUS: Final = "anonymous:"
USUALLY_MISSING: Final = (
    "NA",
    "N/A",
    "#N/A",
    "<NA>",
    "NULL",
    "null",
    "\\N",
    "None",
    "NaN",
    "nan",
    "undefined",
)
VALUE: Final = "\0value"
VALUES: Final = "\0values"
OBJECTS: Final = "\0objects"
MIXED: Final = pl.Struct({VALUE: pl.String, VALUES: pl.String, OBJECTS: pl.Boolean})
"""A column of Python's values of which some are lists: a cell's one value, or its list joined by `BETWEEN`."""


def user_ids(columns: Sequence[pl.Expr]) -> pl.Expr:
    """The user, from the user's column and then those to fall back on.

    An id from the first fallback becomes `anonymous:1:ID`, so that session 7 is not user 7.
    """
    if len(columns) == 1:
        return columns[0]
    marked = [pl.lit(f"{ANONYMOUS}{place}:") + column for place, column in enumerate(columns)]
    return pl.coalesce(pl.when(~columns[0].str.starts_with(ANONYMOUS)).then(columns[0]), *marked)


def text(cell: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """One value, without the space around it. An empty cell is null."""
    if dtype == MIXED:
        listed = cell.struct.field(VALUES).str.replace_all(BETWEEN, "|", literal=True).replace("", None)
        return text(cell.struct.field(VALUE), pl.String()).fill_null(listed)
    if isinstance(dtype, pl.List | pl.Array):
        return several(cell, dtype).str.replace_all(BETWEEN, "|", literal=True).replace("", None)
    if dtype.is_float():
        # A column of whole numbers with gaps comes out of pandas as floats, and 7.0 is user 7.
        return cell.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if dtype.is_integer():
        return cell.cast(pl.String)
    stripped = cell.cast(pl.String).str.strip_chars()
    return pl.when(stripped != "").then(stripped)


def several(cell: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The values of a list, or of a text with `|` between them, joined by `BETWEEN`."""
    if dtype == MIXED:
        return several(cell.struct.field(VALUE), pl.String()).fill_null(cell.struct.field(VALUES))
    if isinstance(dtype, pl.List | pl.Array):
        inner = pl.Series(dtype=dtype.inner).dtype
        return cell.cast(pl.List(inner)).list.eval(text(pl.element(), inner)).list.join(BETWEEN)
    return text(cell, dtype).str.replace_all("|", BETWEEN, literal=True)


def without(cell: pl.Expr, missing: Sequence[str]) -> pl.Expr:
    return pl.when(~cell.is_in(missing)).then(cell) if missing else cell


@cache
def is_list(kind: Any) -> bool:
    return issubclass(kind, Collection) and not issubclass(kind, str | bytes | Mapping)


def text_of(value: Any) -> str | None:
    """A value from Python or JSON as text. An object has none."""
    if value is None or isinstance(value, str):
        return (value and value.strip()) or None
    kind: type = type(value)
    if kind is int:
        return str(value)
    if isinstance(value, Mapping) or (isinstance(value, float) and value != value):
        return None
    if isinstance(value, bytes):
        return text_of(value.decode(errors="backslashreplace"))
    if is_list(kind):
        return "|".join(filter(None, (text_of(part) for part in value if type(part) is not list))) or None
    return str(value).lower() if kind is bool else str(value).removesuffix(".0")


def column_of(values: Sequence[Any]) -> pl.Series:
    """Python's values as a column. Whichever type it gets, each cell comes to the same text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int}:
        with suppress(TypeError, OverflowError):
            return pl.Series(values, dtype=pl.Int64)
    if lists := set(filter(is_list, kinds)):
        return _mixed(values, lists, kinds)
    return _texts(values if kinds <= {str} else list(map(text_of, values)))


def _mixed(values: Sequence[Any], lists: set[type], kinds: set[type]) -> pl.Series:
    if kinds == {list}:  # most often lists of tidy text, which need no look at each element
        with suppress(TypeError):
            tidy = _texts([None if value is None else BETWEEN.join(value) for value in values])
            if is_tidy(tidy):
                return pl.DataFrame(
                    {VALUE: None, VALUES: tidy, OBJECTS: False}, MIXED.to_schema()
                ).to_struct()
    joined = [_joined(value) if type(value) in lists else None for value in values]
    cells = {
        VALUE: _texts([None if type(value) in lists else text_of(value) for value in values]),
        VALUES: _texts(joined),
        OBJECTS: [
            cell == "" and dict in map(type, value) for cell, value in zip(joined, values, strict=True)
        ],
    }
    return pl.DataFrame(cells, MIXED.to_schema()).to_struct()


def is_tidy(cells: pl.Series) -> bool:
    """Whether no value between the `BETWEEN`s is empty, or has space around it."""
    return not cells.str.contains(r"(^|\x1f)[\s\x1c-\x1f]|[\s\x1c-\x1f](\x1f|$)").any()


def _joined(values: Collection[Any]) -> str:
    try:
        return BETWEEN.join(filter(None, map(str.strip, values)))
    except TypeError:
        return BETWEEN.join(filter(None, map(text_of, values)))


def _texts(cells: Sequence[str | None]) -> pl.Series:
    try:
        return pl.Series(cells, dtype=pl.String)
    except UnicodeError:  # half of an emoji, which JSON allows
        return _texts([cell and cell.encode(errors="replace").decode() for cell in cells])


def split(cell: str) -> list[str]:
    """The values that `several` joined."""
    return list(filter(None, map(str.strip, cell.split(BETWEEN))))


def coded_type() -> pl.Categorical:
    """Text as four bytes a row, with a dictionary of its own that is freed with the column."""
    return pl.Categorical(pl.Categories.random())
