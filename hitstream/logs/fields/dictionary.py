"""Turns one column's cells into categorical text, batch after batch."""

from collections.abc import Callable
from typing import Final

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hitstream.logs.fields.cells import coded_type
from hitstream.logs.fields.limits import longest

Clean = Callable[[pl.Expr, pl.DataType], pl.Expr]
SLOTS: Final = 1 << 21
SAMPLE: Final = 1 << 13
_FIRST = pl.Series(["0"])


class Plain:
    """Only cleans. A topic has no end, so nothing is remembered of it."""

    def __init__(self, clean: Clean) -> None:
        self.longest = 0
        """In bytes, of the latest cells."""
        self._clean = clean

    def encode(self, cells: pl.Series) -> pl.Series:
        cleaned = cells.to_frame("cell").select(self._clean(pl.col("cell"), cells.dtype)).to_series()
        self.longest = longest(cleaned)
        return cleaned


class Dictionary:
    """Cleaning and coding every cell takes several times as long as parsing the file.

    Most cells have been seen before, so their codes are cached by hash. A comparison confirms each hit.
    """

    _cells: pl.Series

    def __init__(self, clean: Clean) -> None:
        self.longest = 0
        """In bytes, of the cells so far."""
        self._plain = Plain(clean)
        self._type = coded_type()
        # Empty slots lead to this cell. A null would do, but would slow every lookup.
        self._codes = self._code(_FIRST)
        self._forget()

    def encode(self, cells: pl.Series) -> pl.Series:
        if cells.dtype != pl.String:
            return self._code(cells)
        cells = cells.fill_null("").rechunk()
        if len(self._cells) > SLOTS // 2:
            self._forget()
        if len(self._cells) == 1 and len(cells) > SAMPLE:
            self.encode(cells.head(SAMPLE))  # so that the first batch is not all misses
        places = self._slots.take(_slots(cells))
        missed = np.flatnonzero((self._cells[places] != cells).to_numpy())
        while len(missed):  # again only for cells that have taken each other's slot
            cells_missed = cells[missed]
            slots = _slots(cells_missed)
            rows = np.arange(len(slots), dtype=np.uint32)
            self._slots[slots] = rows
            winners = np.flatnonzero(self._slots.take(slots) == rows)
            self._slots[slots[winners]] = len(self._cells) + rows[: len(winners)]
            # Adding nothing makes a copy, which does not hold on to the batch's memory.
            fresh = cells_missed[winners] + ""
            self._cells = self._cells.append(fresh).rechunk()
            self._codes = self._codes.append(self._code(fresh)).rechunk()
            places[missed] = found = self._slots.take(slots)
            missed = missed[(self._cells[found] != cells_missed).to_numpy()]
        return self._codes[places]

    def _code(self, cells: pl.Series) -> pl.Series:
        cleaned = self._plain.encode(cells)
        self.longest = max(self.longest, self._plain.longest)
        return cleaned.cast(self._type)

    def _forget(self) -> None:
        self._slots = np.zeros(SLOTS, np.uint32)
        self._cells = _FIRST.clone()
        self._codes = self._codes.head(1)


def _slots(cells: pl.Series) -> NDArray[np.int64]:
    return cells.hash().to_numpy().view(np.int64) & (SLOTS - 1)
