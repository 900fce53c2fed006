"""The files beside a log: tables of items and of users, and notices."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import polars as pl

from hitstream.errors import HitstreamError
from hitstream.events import Notice
from hitstream.logs.fields.cells import BETWEEN, coded_type, several, text, without
from hitstream.logs.fields.limits import longest, over_limits
from hitstream.logs.fields.names import SPELLINGS, candidates, find_details, matches, plain, separate
from hitstream.logs.fields.products import banded, is_unique, title_of
from hitstream.logs.fields.times import parse_column
from hitstream.logs.files.paths import FAULT, ROW, Selection
from hitstream.logs.files.records import NOTICE_KINDS
from hitstream.logs.files.sources import open_table
from hitstream.logs.files.table import RecordTable, col, shorten
from hitstream.logs.options import LogOptions


@dataclass(frozen=True, kw_only=True)
class AttributeTable:
    """What `--items` or `--users` says about each `part`, under the names `item_*` or `user_*`."""

    part: str
    name: str
    frame: pl.DataFrame
    title: str | None = None
    """The column that people know an item by."""
    unique: Sequence[str] = ()
    """Those in which nearly every item has a value of its own."""
    bands: Mapping[str, int] = field(default_factory=dict)
    """Those whose numbers were put into bands, each with how many of its cells were no number."""
    written: pl.DataFrame | None = None
    """The frame before that."""

    @classmethod
    def read(cls, part: str, path: Any, options: LogOptions) -> AttributeTable:
        hints = separate(getattr(options, part) or (), ())[:1]
        hints += [hint.rpartition(".")[2] for hint in hints]
        # Naming columns helps to find the header.
        with open_table(path, LogOptions(encoding=options.encoding, context=[*hints, "id"])) as table:
            named = [matches(name, table.columns) for name in hints]
            usual = [name for name in candidates(part, table.columns) if plain(name) in SPELLINGS[part]]
            choices = [*named, usual, matches("id", table.columns), candidates(part, table.columns)]
            key = _column(table, f"the {part}", choices)
            frame = _whole(table, [key], lists=[name for name in table.columns if name != key])
        names = {
            c: c if find_details(f"{part}_attributes", [c]) else f"{part}_{c.replace('[]', '')}"
            for c in table.columns
            if c != key
        }
        if len(set(names.values())) < len(names):
            names = {column: f"{part}_{column}" for column in names}
        missing = [text for text in options.missing if text != "none"]
        frame = frame.select(
            col(key).alias(part), *(without(col(c), missing).alias(n) for c, n in names.items())
        )
        found = cls(
            part=part, name=f"The frame of {part}s" if table.format == "frame" else table.name, frame=frame
        )
        return found._as_products() if part == "item" else found

    def _as_products(self) -> AttributeTable:
        title = title_of(self.frame.columns[1:])
        others = [cells for cells in self.frame.drop("item") if cells.name != title]
        bands = {cells.name: found for cells in others if (found := banded(cells)) is not None}
        unique = [cells.name for cells in others if cells.name not in bands and is_unique(cells)]
        return replace(
            self,
            frame=self.frame.with_columns(bands.values()),
            written=self.frame,
            title=title,
            unique=unique,
            bands={name: self.frame[name].count() - cells.count() for name, cells in bands.items()},
        )

    def unbanded(self) -> AttributeTable:
        return self if self.written is None else replace(self, frame=self.written)

    def offered(self, options: LogOptions) -> list[str]:
        """The columns that events may carry. A title, and what is unique, only if an option names it."""
        columns = self.frame.columns[1:]
        named = {column for name in options.named_columns() for column in matches(name, columns)}
        return [name for name in columns if name in named or name not in (self.title, *self.unique)]

    def select(self, details: dict[str, str]) -> AttributeTable:
        """With one row for each id, and the `details` that it has in place of its columns."""
        cells = {part: col(name) for part, name in details.items() if name in self.frame.columns[1:]}
        table = self.frame.select(self.part, **cells)
        if table[self.part].is_duplicated().any():  # a row for each genre, say
            merged = pl.all().drop_nulls().unique(maintain_order=True).str.join(BETWEEN).replace("", None)
            table = table.group_by(self.part, maintain_order=True).agg(merged)
        for fault, found in over_limits({cells.name: longest(cells) for cells in table}).items():
            if len(bad := table.filter(found)):
                raise HitstreamError(f"{self.name}: the {self.part} {shorten(bad[self.part][0])} {fault}.")
        table = table.with_columns(pl.selectors.starts_with("context.").str.replace_all(BETWEEN, "|"))
        return replace(self, frame=table)

    def products(self, details: dict[str, str]) -> pl.DataFrame:
        """As `Log.products` has them."""
        kept = {part: name for part, name in details.items() if part.startswith("item_attributes.")}
        table = self.select(kept).frame
        if self.title is None:
            return table
        titles = self.frame.select("item", label=col(self.title).str.replace_all(BETWEEN, "|")).drop_nulls()
        return table.join(titles.unique("item", keep="first"), on="item", how="left", maintain_order="left")

    def join(self, events: pl.DataFrame) -> tuple[pl.DataFrame, int]:
        """A log's events with the columns of this table, and how many it has no row for."""
        table = self.frame.select(
            pl.col(self.part).cast(events.schema[self.part]),
            *(col(part).cast(coded_type()) for part in self.frame.columns[1:]),
        )
        unlisted = len(events) - int(events[self.part].is_in(table[self.part].implode()).sum())
        if unlisted == len(events):
            raise HitstreamError(
                f"--{self.part}s: {self.name} lists none of the log's {self.part}s, "
                f"such as {events[self.part][0]!r}. Ids are compared as text."
            )
        return events.join(table, on=self.part, how="left", maintain_order="left"), unlisted

    def look_up(self, events: pl.DataFrame) -> pl.DataFrame:
        """`join` for a topic's small batches, each of which would go through the whole table."""
        rows = pl.Series(list(map(self._rows.get, events[self.part].to_list())), dtype=pl.UInt32)
        return events.with_columns(cells.gather(rows) for cells in self.frame.drop(self.part))

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {id: row for row, id in enumerate(self.frame[self.part].to_list())}


def attribute_tables(options: LogOptions) -> list[AttributeTable]:
    paths = {"item": options.items, "user": options.users}
    return [AttributeTable.read(part, path, options) for part, path in paths.items() if path is not None]


def read_notices(path: Any, times: pl.Series, options: LogOptions) -> list[tuple[int, Notice]]:
    """Each notice after the number of events that are earlier than it."""
    with open_table(path, LogOptions(encoding=options.encoding, context=("kind", "id"))) as table:
        kind, id = (_column(table, repr(name), [matches(name, table.columns)]) for name in ("kind", "id"))
        time = _column(table, "the time", [candidates("time", table.columns)])
        frame = _whole(table, [kind, id, time])
        # Notices are often typed by hand, so the log's --time-format need not fit them.
        at = parse_column(frame[time], options.time_format).fill_null(parse_column(frame[time], alone=True))
        frame = frame.select(ROW, kind=col(kind).str.to_lowercase(), id=col(id), time=at)
        faults = {
            "has a time that cannot be read": pl.col("time").is_null(),
            f"has a kind other than {', '.join(NOTICE_KINDS)}": ~pl.col("kind").is_in(NOTICE_KINDS),
        }
        for fault, found in (faults | over_limits({"id": longest(frame["id"])})).items():
            _refuse(table, frame.filter(found), fault)
    frame = frame.sort("time", maintain_order=True)
    places = times.search_sorted(frame["time"], "left")
    return [
        (place, Notice(kind=row["kind"], id=row["id"]))
        for place, row in zip(places, frame.iter_rows(named=True), strict=True)
    ]


def _column(table: RecordTable, what: str, choices: list[list[str]]) -> str:
    """The first of the `choices` that names exactly one column."""
    for found in choices:
        if len(found) == 1:
            return found[0]
    raise HitstreamError(
        f"{table.name} needs one column for {what}. It has {shorten(', '.join(table.columns))}."
    )


def _whole(table: RecordTable, required: list[str], lists: Collection[str] = ()) -> pl.DataFrame:
    """All rows but the blank ones, as text."""
    wanted = [*required, *lists]
    frames = [pl.DataFrame(schema={ROW: pl.Int64} | dict.fromkeys([FAULT, *wanted], pl.String))]
    for batch in table.batches(Selection(wanted)):
        cells = [
            (several if name in lists else text)(col(name), dtype)
            for name, dtype in batch.schema.items()
            if name in (FAULT, *wanted)
        ]
        frames.append(batch.select(ROW, *cells))
    frame = pl.concat(frames, how="diagonal_relaxed").filter(pl.any_horizontal(pl.exclude(ROW).is_not_null()))
    if len(broken := frame.drop_nulls(FAULT)):
        _refuse(table, broken, broken[FAULT][0])
    for name in required:
        _refuse(table, frame.filter(col(name).is_null()), f"has no {shorten(name)}")
    return frame


def _refuse(table: RecordTable, rows: pl.DataFrame, fault: str) -> None:
    if len(rows):
        raise HitstreamError(f"{table.quote(rows[ROW][0])}\nThis row {fault}.")
