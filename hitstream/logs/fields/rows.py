"""From a table's rows to events in time order. A row that is no event stops the read, or is counted."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from hitstream.errors import HitstreamError
from hitstream.logs.fields.cells import MIXED
from hitstream.logs.fields.clock import wrong_times
from hitstream.logs.fields.dictionary import Dictionary
from hitstream.logs.fields.mapping import FieldMapping
from hitstream.logs.fields.times import SECOND, check_not_short_dates
from hitstream.logs.fields.values import FILTERED, HEADER, NO_ITEM, NO_USER, Rules, list_fault
from hitstream.logs.files.paths import EACH, FAULT, ROW
from hitstream.logs.files.table import RecordTable, col


class Rows:
    def __init__(self, table: RecordTable, mapping: FieldMapping, skip_bad_rows: bool) -> None:
        self.skipped: Counter[str] = Counter()
        """Bad rows by their fault."""
        self.filtered: Counter[str] = Counter()
        """Rows that are rightly no event, by what removed them."""
        self.repeated_headers = 0
        self._table, self._mapping, self._skip = table, mapping, skip_bad_rows
        self._selection = mapping.selection(table.columns)
        # In a plain table of choices an empty item is a mistake. Elsewhere it is another kind of record.
        mixed = (
            table.sparse or "type" in mapping.details or "item" in mapping.fallbacks or EACH in mapping.item
        )
        self._rules = Rules(mapping, itemless=mixed and table.format != "events", coder=Dictionary)
        self._threads = ThreadPoolExecutor(pl.thread_pool_size() + 1)

    def read(self) -> pl.DataFrame:
        """With `ROW`, the `time` in nanoseconds, and the `rating` if there is one."""
        with self._threads:
            frames = [self._events(batch) for batch in self._ahead() if len(batch)]
        if not frames:
            raise HitstreamError(f"{self._table.name} has no rows.")
        frame = pl.concat(frames, how="vertical_relaxed", rechunk=True)
        del frames
        if not self._mapping.time:
            return frame.with_columns(time=pl.int_range(pl.len()) * SECOND)
        if not self._mapping.time_format:
            first = self._mapping.time[:1]
            check_not_short_dates(frame["time"], lambda: self._table.peek(first).to_series())
        timed = self._rules.finish_times(frame)
        self._refuse(timed.rest)
        frame = timed.events
        return self._believable(
            frame if frame["time"].is_sorted() else frame.sort("time", maintain_order=True)
        )

    def _believable(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The sorted events, less those at either end whose time must be wrong."""
        wrong = list(wrong_times(frame["time"].to_numpy() / SECOND, time.time()))
        rows = pl.concat(
            frame[span].select(ROW).with_columns(pl.lit(why).alias(FAULT)) for why, span in wrong
        )
        self._refuse(rows.unique(ROW, keep="first").sort(ROW))
        return frame.filter(~pl.col(ROW).is_in(rows[ROW].implode())) if len(rows) else frame

    def _ahead(self) -> Iterator[pl.DataFrame]:
        """The table's batches, each parsed while the one before is worked on."""
        batches = iter(self._table.batches(self._selection))
        batch = next(batches, None)
        while batch is not None:
            coming = self._threads.submit(next, batches, None)
            yield batch
            batch = coming.result()

    def _events(self, batch: pl.DataFrame) -> pl.DataFrame:
        self._check_types(batch.schema)
        try:
            sifted = self._rules.apply(batch, self._threads.map)
        except pl.exceptions.PolarsError:
            kinds = ", ".join(f"{name!r} is {batch.schema.get(name)}" for name in self._selection.paths)
            raise HitstreamError(f"{self._table.name}: a column cannot be read as text ({kinds}).") from None
        if len(rest := sifted.rest):
            if not self._table.sparse and EACH not in self._mapping.item:
                rows = batch.filter(pl.col(ROW).is_in(rest[ROW].implode()))
                rest = rest.join(
                    rows.filter(~_blank(rows.drop(ROW))), on=ROW, how="semi", maintain_order="left"
                )
            self.repeated_headers += int((rest[FAULT] == HEADER).sum())
            self.filtered.update(rest.filter(pl.col(FAULT).is_in(FILTERED))[FAULT])
            self._refuse(rest.filter(~pl.col(FAULT).is_in([HEADER, *FILTERED])))
        return sifted.events

    def _check_types(self, schema: pl.Schema) -> None:
        mapping = self._mapping
        for name in (*mapping.user, *mapping.sources("item"), *mapping.time):
            if (dtype := schema.get(name, pl.String())).is_nested() and dtype != MIXED:
                raise HitstreamError(f"{self._table.name} {list_fault(name, mapping)}.")

    def _refuse(self, rows: pl.DataFrame) -> None:
        if len(rows) and not self._skip:
            fault = rows[FAULT][0]
            raise HitstreamError(f"{self._table.quote(rows[ROW][0])}\nThis row {fault}. {self.advice(fault)}")
        self.skipped.update(rows[FAULT])

    def advice(self, fault: str) -> str:
        users = [name for name in self._mapping.user if name in self._table.columns]
        if fault == NO_USER and _blank(self._table.peek(users)).all():
            return f"The column {self._mapping.user[0]!r} is empty from the start. Name another with --user."
        usual = "Correct it, or go on with --skip-bad-rows."
        if fault == NO_USER:
            return f"{usual} If it is an anonymous visit, give a second --user, such as the session."
        if fault == NO_ITEM and self._table.format != "events":
            return f"{usual} If some types of event have none, name their column with --type."
        return usual


def _blank(batch: pl.DataFrame) -> pl.Series:
    empty = [
        col(name).str.strip_chars().fill_null("") == "" if dtype == pl.String else col(name).is_null()
        for name, dtype in batch.schema.items()
    ]
    return batch.select(pl.all_horizontal(True, *empty)).to_series()
