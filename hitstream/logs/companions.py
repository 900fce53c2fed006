"""The files beside a log: tables of items and of users, and notices."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from hitstream.errors import HitstreamError
from hitstream.events import Notice
from hitstream.logs.fields.cells import BETWEEN, coded_type, several, text
from hitstream.logs.fields.limits import longest, over_limits
from hitstream.logs.fields.names import candidates, find_details, matches
from hitstream.logs.fields.times import parse_column
from hitstream.logs.files.records import NOTICE_KINDS
from hitstream.logs.files.sources import open_table
from hitstream.logs.files.table import FAULT, ROW, RecordTable, col, shorten
from hitstream.logs.options import LogOptions


@dataclass(frozen=True)
class AttributeTable:
    """What `--items` or `--users` says about each `part`, under the names `item_*` or `user_*`."""

    part: str
    name: str
    frame: pl.DataFrame

    @classmethod
    def read(cls, part: str, path: Path | str, options: LogOptions) -> "AttributeTable":
        hints = [*options.user[:1]] if part == "user" else [options.item] if options.item else []
        # Naming columns helps to find the header.
        with open_table(path, LogOptions(encoding=options.encoding, context=[*hints, "id"])) as table:
            named = [matches(name, table.columns) for name in hints]
            key = _column(
                table, f"the {part}", [*named, candidates(part, table.columns), matches("id", table.columns)]
            )
            frame = _whole(table, [key], lists=set(table.columns) - {key})
        names = {
            c: c if find_details(f"{part}_attributes", [c]) else f"{part}_{c}"
            for c in table.columns
            if c != key
        }
        if len(set(names.values())) < len(names):
            names = {column: f"{part}_{column}" for column in names}
        return cls(
            part, table.name, frame.select(col(key).alias(part), *(col(c).alias(n) for c, n in names.items()))
        )

    @property
    def columns(self) -> list[str]:
        return self.frame.columns[1:]

    def join(self, events: pl.DataFrame, details: dict[str, str]) -> tuple[pl.DataFrame, int]:
        """The events with the `details` that this table has, and how many it has no row for."""
        cells = {part: col(name) for part, name in details.items() if name in self.columns}
        table = self.frame.select(self.part, **cells)
        if table[self.part].is_duplicated().any():  # a row for each genre, say
            merged = pl.all().drop_nulls().unique(maintain_order=True).str.join(BETWEEN).replace("", None)
            table = table.group_by(self.part).agg(merged)
        for fault, found in over_limits({cells.name: longest(cells) for cells in table}).items():
            if len(bad := table.filter(found)):
                raise HitstreamError(f"{self.name}: the {self.part} {shorten(bad[self.part][0])} {fault}.")
        table = table.with_columns(pl.selectors.starts_with("context.").str.replace_all(BETWEEN, "|"))
        table = table.select(
            pl.col(self.part).cast(events.schema[self.part]),
            *(col(part).cast(coded_type()) for part in cells),
        )
        unlisted = len(events) - int(events[self.part].is_in(table[self.part].implode()).sum())
        if unlisted == len(events):
            raise HitstreamError(
                f"--{self.part}s: {self.name} lists none of the log's {self.part}s, "
                f"such as {events[self.part][0]!r}. Ids are compared as text."
            )
        return events.join(table, on=self.part, how="left", maintain_order="left"), unlisted


def read_notices(path: Path | str, times: pl.Series, options: LogOptions) -> list[tuple[int, Notice]]:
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
    for batch in table.batches(wanted):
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
