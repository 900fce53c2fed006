"""The columns of `--value` and `--segment`. They weigh and split the results, and no model sees them."""

from collections.abc import Collection, Sequence
from typing import Final

import polars as pl

from hitstream.errors import HitstreamError
from hitstream.logs.companions import AttributeTable
from hitstream.logs.fields import names
from hitstream.logs.fields.cells import BETWEEN, coded_type
from hitstream.logs.fields.products import as_numbers, banded
from hitstream.logs.fields.times import CALENDAR, calendar
from hitstream.logs.options import LogOptions

KINDS: Final = ("value", "segment")
"""A frame's columns are `value.NAME`, of numbers, and `segment.NAME`, of text."""
LARGEST_VALUE: Final = 1e100
"""So that no sum overflows."""


class Breakdown:
    def __init__(
        self,
        options: LogOptions,
        own: Sequence[str],
        tables: Sequence[AttributeTable],
        users: Collection[str],
        timed: bool,
    ) -> None:
        """`own` are the columns of the events' records, and `users` those of them that hold the user."""
        self._tables = {name: table for table in tables for name in table.frame.columns[1:]}
        columns = [*own, *self._tables]
        self.sources: dict[str, str] = {}
        """Of each of the frame's new columns."""
        if options.value:
            source = names.named_column(options.value, columns, "--value")
            self.sources[f"value.{names.short(source)}"] = source
        self._derived = [name for name in CALENDAR if timed and not names.matches(name, columns)]
        segments = [
            names.named_column(name, [*columns, *self._derived], "--segment")
            for name in names.separate(options.segment, columns)
        ]
        if shown := set(segments) & set(users):
            raise HitstreamError(
                f"--segment {shown.pop()} would put users' ids into the report. Choose another."
            )
        self.sources |= {f"segment.{name}": source for name, source in names.detail_names(segments).items()}

    @property
    def own(self) -> dict[str, str]:
        """Those that the records hold themselves."""
        elsewhere = (*self._tables, *self._derived)
        return {column: source for column, source in self.sources.items() if source not in elsewhere}

    def completed(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
        """From a frame with the `own` ones as text, one with them all; and what was amiss."""
        remarks = []
        for column, source in self.sources.items():
            is_value = column.startswith("value.")
            if table := self._tables.get(source):
                frame, _ = (table.unbanded() if is_value else table).select({column: source}).join(frame)
            elif source in self._derived:
                frame = frame.with_columns(calendar(source, frame["time"]).alias(column))
            cells = frame[column].cast(pl.String)
            if is_value:
                frame = frame.with_columns(values := _values(cells, source))
                if unknown := values.null_count():
                    remarks.append(
                        f"{unknown:,} event(s) are worth 0, as their {source!r} is empty, negative or not one number."
                    )
            else:
                bands = banded(cells)
                cells = cells.str.replace_all("|", BETWEEN, literal=True) if bands is None else bands
                frame = frame.with_columns(cells.cast(coded_type()))
        return frame, remarks


def breakdown_columns(frame: pl.DataFrame) -> list[str]:
    return [column for column in frame.columns if column.partition(".")[0] in KINDS]


def _values(cells: pl.Series, source: str) -> pl.Series:
    distinct = cells.drop_nulls().unique(maintain_order=True)
    numbers = as_numbers(distinct)
    numbers = numbers.set(~numbers.fill_null(0).is_between(0, LARGEST_VALUE), None)
    if not (numbers > 0).any():
        example = f", such as {distinct[0]!r:.60}" if len(distinct) else ""
        raise HitstreamError(f"--value: the cells of {source!r} are no numbers above zero{example}.")
    return cells.replace_strict(distinct, numbers, default=None)
