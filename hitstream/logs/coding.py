"""A log's columns as numbers, so that each distinct value becomes a Python object only once."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Final

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hitstream.events import Codes, Column, first_appearances
from hitstream.logs.fields.cells import BETWEEN, coded_type, is_tidy, split

Build = Callable[[pl.DataFrame], Sequence[Any]]
MOST_KEYS: Final = 1 << 24


def number(frame: pl.DataFrame) -> tuple[Codes, pl.DataFrame]:
    """Each row's number among the frame's distinct rows, and those rows as they first appear."""
    keys, size = _keys(frame.to_series())
    for column in frame.get_columns()[1:]:
        more, count = _keys(column)
        keys, size = keys.astype(np.int64) * count + more, size * count
        if size > MOST_KEYS:
            distinct, keys = np.unique(keys, return_inverse=True)
            size = len(distinct)
    used, numbers = first_appearances(keys, size)
    examples = np.empty(len(used), np.uint32)
    examples[numbers] = np.arange(len(numbers), dtype=np.uint32)
    return numbers, pl.DataFrame([column[examples].cast(pl.String) for column in frame])


def _keys(column: pl.Series) -> tuple[NDArray[Any], int]:
    """A number for each cell, and a bound on them."""
    coded = column if column.dtype == pl.Categorical else column.cast(pl.String).cast(coded_type())
    codes = coded.to_physical()
    keys = ((codes + 1).fill_null(0) if codes.has_nulls() else codes).to_numpy()
    return keys, int(keys.max(initial=0)) + 1


class Coded:
    """Gives the `Column` of any span of rows. It does not change, so threads may share it."""

    def __init__(self, frame: pl.DataFrame, build: Build, keep_up_to: float) -> None:
        """With more than `keep_up_to` distinct values, they are built for each span and not kept."""
        self.codes, self.distinct = number(frame)
        self._build, self._keep = build, len(self.distinct) <= keep_up_to

    def columns(self, bounds: Sequence[int]) -> list[Column[Any]]:
        """One from each bound to the next. They are worked out together, because numpy's calls cost
        more than the rows of a short column."""
        used, codes = first_appearances(self.codes[bounds[0] : bounds[-1]], len(self.distinct))
        if len(bounds) == 2:
            return [Column(self._values(used), codes)]
        edges, lengths = [bound - bounds[0] for bound in bounds], np.diff(bounds)
        # Each column has a range of keys to itself, so its first row is the first with its key.
        offsets = np.repeat(np.arange(len(lengths)) * len(used), lengths)
        keys, codes = first_appearances(offsets + codes, len(lengths) * len(used))
        firsts = codes[edges[:-1]]
        codes -= np.repeat(firsts, lengths)
        values = self._values(used.take(keys % len(used)))
        spans = zip(pairwise([*firsts.tolist(), len(values)]), pairwise(edges), strict=True)
        return [Column(values[first:last], codes[start:end]) for (first, last), (start, end) in spans]

    def _values(self, numbers: Codes) -> Sequence[Any]:
        return self._kept.take(numbers).tolist() if self._keep else self._build(self.distinct[numbers])

    @cached_property
    def _kept(self) -> NDArray[np.object_]:
        return np.fromiter(self._build(self.distinct), object, len(self.distinct))


def values_of(part: str, cells: pl.DataFrame) -> list[Any]:
    """What events carry as their `part`, for each row of its columns."""
    if part in ("user", "item", "type"):
        return cells.to_series().to_list()
    if part == "served":
        lists = cells.to_series()
        if is_tidy(lists):
            return [cell.split(BETWEEN) if cell else None if cell is None else [] for cell in lists.to_list()]
        return [None if cell is None else split(cell) for cell in lists.to_list()]
    names = [column.partition(".")[2] for column in cells.columns]
    read = str if part == "context" else split
    return [
        {name: value for name, cell in zip(names, row, strict=True) if cell and (value := read(cell))} or None
        for row in cells.iter_rows()
    ]


def column_of_events(part: str, cells: pl.DataFrame) -> Column[Any]:
    """For one batch. Only context and attributes cost enough to build each distinct value just once."""
    if "." not in cells.columns[0] or cells.is_empty():
        return Column(values_of(part, cells))
    return Coded(cells, partial(values_of, part), 0).columns([0, len(cells)])[0]
