"""The limits of `hitstream.events`, checked on a log's columns."""

from collections.abc import Mapping
from typing import cast

import polars as pl

from hitstream.events import MAX_CELL_VALUES, MAX_ID_BYTES, MAX_RECORD_BYTES
from hitstream.logs.fields.cells import BETWEEN

_ESCAPED = 6
"""The most bytes of JSON for one byte of text."""
_ENVELOPE = 256
"""Room in a record for its version, stream, number, time and the names of its parts."""


def longest(cells: pl.Series) -> int:
    return cast(int, cells.str.len_bytes().max() or 0)


def over_limits(sizes: Mapping[str, int]) -> dict[str, pl.Expr]:
    """For each limit that columns with these `longest` cells might pass, the fault and the rows that have it."""
    cells = {name: pl.col(name).cast(pl.String).str.split(BETWEEN) for name in sizes}
    faults = {}
    for name, size in sizes.items():
        values = cells[name]
        if size >= MAX_CELL_VALUES:
            faults[f"has more than {MAX_CELL_VALUES:,} values in its {name}"] = (
                values.list.len() > MAX_CELL_VALUES
            )
        if size > MAX_ID_BYTES:
            lengths = values.list.eval(pl.element().str.len_bytes())
            faults[f"has a value of more than {MAX_ID_BYTES:,} bytes in its {name}"] = (
                lengths.list.max() > MAX_ID_BYTES
            )
    room = MAX_RECORD_BYTES - _ENVELOPE
    if _ESCAPED * sum(len(name) + size + 1 for name, size in sizes.items()) > room:
        record = pl.struct(cells.values()).struct.json_encode()
        faults[f"makes an event of more than {MAX_RECORD_BYTES:,} bytes"] = record.str.len_bytes() > room
    return faults
