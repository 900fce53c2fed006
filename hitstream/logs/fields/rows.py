"""From a table's rows to events in time order. A row that is no event stops the read, or is counted."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Final

import polars as pl

from hitstream.errors import HitstreamError
from hitstream.logs.fields.cells import coded_type, several, text, user_ids
from hitstream.logs.fields.clock import wrong_times
from hitstream.logs.fields.columns import Columns
from hitstream.logs.fields.dictionary import Dictionary
from hitstream.logs.fields.limits import over_limits
from hitstream.logs.fields.times import SECOND, parse_plain, parse_rest, unread
from hitstream.logs.files.table import FAULT, ROW, RecordTable, col
from hitstream.logs.options import LogOptions

_WRITTEN: Final = "written"
"""The times that only the whole column can settle."""
_SEVERAL: Final = ("item_attributes", "user_attributes", "served")
_HEADER: Final = "repeats the header"


class Rows:
    def __init__(self, table: RecordTable, columns: Columns, options: LogOptions) -> None:
        self.skipped: Counter[str] = Counter()
        """Bad rows by their fault."""
        self.repeated_headers = 0
        self._table, self._columns, self._options = table, columns, options
        self._own = [name for name in columns.used() if name in table.columns]
        self._sources = {"user": columns.user[0], "item": columns.item} | {
            part: name for part, name in columns.details.items() if name in table.columns
        }
        self._dictionaries = {
            part: Dictionary(several if part.startswith(_SEVERAL) else text) for part in self._sources
        }
        self._written = coded_type()
        self._threads = ThreadPoolExecutor(pl.thread_pool_size() + 1)

    def read(self) -> pl.DataFrame:
        """With `ROW`, the `time` in nanoseconds, and the `rating` if there is one."""
        with self._threads:
            frames = [self._events(batch) for batch in self._ahead() if len(batch)]
        if not frames:
            raise HitstreamError(f"{self._table.name} has no rows.")
        frame = pl.concat(frames, how="vertical_relaxed", rechunk=True)
        del frames
        if not self._columns.time:
            return frame.with_columns(time=pl.int_range(pl.len()) * 10**9)
        if not self._options.time_format:
            frame = frame.with_columns(time=parse_rest(frame["time"], frame[_WRITTEN]))
        frame = frame.drop(_WRITTEN)
        if frame["time"].has_nulls():
            fault = pl.lit("has a time that cannot be read (see --time-format)").alias(FAULT)
            self._refuse(frame.filter(pl.col("time").is_null()).select(ROW, fault))
            frame = frame.drop_nulls("time")
        return self._believable(
            frame if frame["time"].is_sorted() else frame.sort("time", maintain_order=True)
        )

    def _believable(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The sorted events, less those at either end whose time must be wrong."""
        wrong = list(wrong_times(frame["time"].to_numpy() / SECOND, time.time()))
        rows = pl.concat(
            frame[span].select(ROW).with_columns(pl.lit(why).alias(FAULT)) for why, span in wrong
        )
        self._refuse(rows.sort(ROW))
        return frame.filter(~pl.col(ROW).is_in(rows[ROW].implode())) if len(rows) else frame

    def _ahead(self) -> Iterator[pl.DataFrame]:
        """The table's batches, each parsed while the one before is worked on."""
        batches = iter(self._table.batches(self._own))
        batch = next(batches, None)
        while batch is not None:
            coming = self._threads.submit(next, batches, None)
            yield batch
            batch = coming.result()

    def _events(self, batch: pl.DataFrame) -> pl.DataFrame:
        columns = self._columns
        absent = [name for name in (*self._own, FAULT) if name not in batch.columns]
        batch = batch.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
        frame = self._cells(batch)
        user, item = pl.col("user"), pl.col("item")
        faults = {
            _HEADER: (user == columns.user[0]) & (item == columns.item),
            "has no user": user.is_null(),
            "has no item": item.is_null(),
        } | over_limits({part: dictionary.longest for part, dictionary in self._dictionaries.items()})
        if columns.time:
            times = parse_plain(frame["time"], self._options.time_format)
            frame = frame.with_columns(
                unread(frame["time"], times).cast(self._written).alias(_WRITTEN), time=times
            )
            faults["has no time"] = pl.col("time").is_null() & pl.col(_WRITTEN).is_null()
        if columns.rating:
            rating = frame["rating"].str.replace(",", ".").cast(pl.Float64, strict=False)
            faults["has a rating that is no number"] = pl.lit(
                rating.is_null() & frame["rating"].is_not_null()
            )
            frame = frame.with_columns(rating.fill_nan(None))

        found = pl.any_horizontal(pl.col(FAULT).is_not_null(), *faults.values())
        if (bad := frame.select(found.fill_null(False)).to_series()).any():
            why = pl.coalesce(FAULT, *(pl.when(has).then(pl.lit(fault)) for fault, has in faults.items()))
            rows = frame.select(ROW, why).filter(bad).filter(~_blank(batch.filter(bad)))
            self.repeated_headers += int((rows[FAULT] == _HEADER).sum())
            self._refuse(rows.filter(pl.col(FAULT) != _HEADER))
            frame = frame.filter(~bad)
        return frame.drop(FAULT)

    def _cells(self, batch: pl.DataFrame) -> pl.DataFrame:
        columns, schema = self._columns, batch.schema

        def one(name: str) -> pl.Expr:
            return text(col(name), schema[name])

        cells = {part: col(name) for part, name in self._sources.items()}
        if len(columns.user) > 1:
            cells["user"] = user_ids(list(map(one, columns.user)))
        if columns.time:
            parts = [col(name) for name in columns.time]
            cells["time"] = pl.concat_str(parts, separator=" ") if len(parts) > 1 else parts[0]
        if columns.rating:
            cells["rating"] = one(columns.rating)
        self._check_types(schema)
        try:
            frame = batch.select(ROW, FAULT, **cells)
            coded = self._threads.map(
                lambda part: self._dictionaries[part].encode(frame[part]), self._sources
            )
            return frame.with_columns(**dict(zip(self._sources, coded, strict=True)))
        except pl.exceptions.PolarsError:
            kinds = ", ".join(f"{name!r} is {schema[name]}" for name in self._own)
            raise HitstreamError(f"{self._table.name}: a column cannot be read as text ({kinds}).") from None

    def _check_types(self, schema: pl.Schema) -> None:
        single = (*self._columns.user, self._columns.item, *self._columns.time)
        for name in self._own:
            dtype = schema[name]
            if isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_nested():
                problem = "lists of objects, where only lists of values can be read"
            elif dtype.is_nested() and name in single:
                problem = "lists, but an event has one user, one item and one time"
            else:
                continue
            raise HitstreamError(
                f"{self._table.name}: {name!r} holds {problem}. Reshape it, or name other columns."
            )

    def _refuse(self, rows: pl.DataFrame) -> None:
        if len(rows) and not self._options.skip_bad_rows:
            row, fault = rows[ROW][0], rows[FAULT][0]
            raise HitstreamError(
                f"{self._table.quote(row)}\nThis row {fault}. Correct it, or go on with --skip-bad-rows."
            )
        self.skipped.update(rows[FAULT])


def _blank(batch: pl.DataFrame) -> pl.Series:
    empty = [
        col(name).str.strip_chars().fill_null("") == "" if dtype == pl.String else col(name).is_null()
        for name, dtype in batch.drop(ROW).schema.items()
    ]
    return batch.select(pl.all_horizontal(empty)).to_series()
