"""The one set of rules that turns a batch of records, from a file or a topic, into the values of events."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Final

import polars as pl

from hitstream.logs.fields.cells import MIXED, OBJECTS, VALUES, coded_type, several, text, user_ids, without
from hitstream.logs.fields.dictionary import Dictionary, Plain
from hitstream.logs.fields.limits import over_limits
from hitstream.logs.fields.mapping import FieldMapping
from hitstream.logs.fields.times import parse_offsets, parse_plain, parse_rest, unread
from hitstream.logs.files.paths import FAULT, ROW
from hitstream.logs.files.table import col, shorten

HEADER: Final = "repeats the header"
OTHER_TYPE: Final = "--preset"
ITEMLESS: Final = "having no item"
FILTERED: Final = (OTHER_TYPE, ITEMLESS)
"""In place of a fault, for rows that are rightly no event."""
NO_USER: Final = "has no user"
NO_ITEM: Final = "has no item"
_WRITTEN: Final = "written"
"""The times that only the whole column can settle."""
_NONE: Final = pl.DataFrame(schema={ROW: pl.Int64, FAULT: pl.String})
_SEVERAL: Final = ("item_attributes", "user_attributes", "served", "segment")


@dataclass(frozen=True)
class Sifted:
    events: pl.DataFrame
    rest: pl.DataFrame
    """`ROW` and `FAULT` of the rows that are no event."""


def sift(frame: pl.DataFrame, faults: dict[str, pl.Expr]) -> Sifted:
    """Each row has the first fault that it shows. One bad row spoils all those of its record."""
    given = [pl.col(FAULT).is_not_null()] if FAULT in frame.columns else []
    checks = [*given, *faults.values()]
    if not checks or not (bad := frame.select(pl.any_horizontal(checks).fill_null(False)).to_series()).any():
        return Sifted(frame.drop(FAULT) if given else frame, _NONE)
    reasons = (pl.when(has).then(pl.lit(fault)) for fault, has in faults.items())
    rest = frame.filter(bad).select(ROW, pl.coalesce(*[FAULT] * len(given), *reasons).alias(FAULT))
    filtered = rest[FAULT].is_in(FILTERED)
    if not filtered.all():
        spoiled = rest.filter(~filtered).unique(ROW, keep="first", maintain_order=True)
        rest = pl.concat([spoiled, rest.filter(filtered, ~pl.col(ROW).is_in(spoiled[ROW].implode()))])
        bad |= frame[ROW].is_in(spoiled[ROW].implode())
    return Sifted(frame.filter(~bad).drop(FAULT, strict=False), rest)


class Rules:
    def __init__(self, mapping: FieldMapping, *, itemless: bool, coder: type[Plain | Dictionary]) -> None:
        """With `itemless`, a record may rightly have no item, as a page view has."""
        self._mapping, self._itemless = mapping, itemless
        self._written = coded_type() if coder is Dictionary else pl.String()
        # Several sources are cleaned before one of them is chosen.
        self._coders = {
            part: coder(partial(self._clean, part) if len(mapping.sources(part)) == 1 else _chosen)
            for part in mapping.parts()
        }

    def apply(self, batch: pl.DataFrame, each: Callable[..., Iterable[Any]] = map) -> Sifted:
        """The events still need `finish_times`. `each` maps over the columns, perhaps in threads."""
        mapping = self._mapping
        absent = [name for name in (*mapping.paths(), FAULT) if name not in batch.columns]
        batch = (
            batch.with_columns(pl.lit(None, pl.String).alias(name) for name in absent) if absent else batch
        )
        frame = batch.select(ROW, self._shape_faults(batch.schema), **self._cells(batch.schema))
        coded = each(
            lambda part, cells: self._coders[part].encode(cells),
            self._coders,
            [frame[part] for part in self._coders],
        )
        columns = dict(zip(self._coders, coded, strict=True))

        user, item = pl.col("user"), pl.col("item")
        faults = {HEADER: (user == mapping.user[0]) & (item == mapping.item)}
        if mapping.types:
            faults[OTHER_TYPE] = ~pl.col("type").cast(pl.String).is_in(mapping.types).fill_null(False)
        if self._itemless:
            known = [pl.col(part).is_not_null() for part in ("user", "type") if part in self._coders]
            faults[ITEMLESS] = item.is_null() & pl.any_horizontal(known)
        faults |= {NO_USER: user.is_null(), NO_ITEM: item.is_null()}
        faults |= over_limits({part: coder.longest for part, coder in self._coders.items()})
        if mapping.time:
            times = parse_plain(frame["time"], mapping.time_format)
            columns |= {"time": times, _WRITTEN: unread(frame["time"], times).cast(self._written)}
            faults["has no time"] = pl.col("time").is_null() & pl.col(_WRITTEN).is_null()
        if mapping.offset:
            columns["offset"] = parse_offsets(frame["offset"], mapping.offset.rpartition(":")[2])
        if mapping.rating:
            rating = pl.col("rating").str.replace(",", ".").cast(pl.Float64, strict=False)
            faults["has a rating that is no number"] = rating.is_null() & pl.col("rating").is_not_null()
        sifted = sift(pl.DataFrame(frame.to_dict() | columns), faults)
        return (
            Sifted(sifted.events.with_columns(rating.fill_nan(None)), sifted.rest)
            if mapping.rating
            else sifted
        )

    def finish_times(self, frame: pl.DataFrame, *, alone: bool = False) -> Sifted:
        """The `time` in nanoseconds. With `alone`, no record says anything about how to read another."""
        time = frame["time"]
        if not self._mapping.time_format:
            time = parse_rest(time, frame[_WRITTEN], alone=alone)
        if self._mapping.offset:
            time += frame["offset"]
        frame = frame.with_columns(time=time).drop(_WRITTEN, "offset", strict=False)
        fault = "has a time that cannot be read (see --time-format)"
        return sift(frame, {fault: pl.col("time").is_null()} if time.has_nulls() else {})

    def _clean(self, part: str, cell: pl.Expr, dtype: pl.DataType, has_fallback: bool = False) -> pl.Expr:
        read = several if part.startswith(_SEVERAL) else text
        return without(read(cell, dtype), self._mapping.absent(has_fallback))

    def _cells(self, schema: pl.Schema) -> dict[str, pl.Expr]:
        mapping, cells = self._mapping, {}
        for part in self._coders:
            *first, last = mapping.sources(part)
            if first:
                ids = part in ("user", "item")
                tried = [
                    self._clean(part, col(name), schema[name], ids and name != last)
                    for name in (*first, last)
                ]
                cells[part] = user_ids(tried) if part == "user" else pl.coalesce(tried)
            else:
                cells[part] = col(last)

        def typed(name: str) -> pl.Expr:
            return text(col(name), MIXED) if schema[name] == MIXED else col(name)

        if mapping.time:
            parts = list(map(typed, mapping.time))
            cells["time"] = pl.concat_str(parts, separator=" ") if len(parts) > 1 else parts[0]
        if mapping.offset:
            cells["offset"] = typed(mapping.offset.rpartition(":")[0])
        if mapping.rating:
            cells["rating"] = self._clean("rating", col(mapping.rating), schema[mapping.rating])
        return cells

    def _shape_faults(self, schema: pl.Schema) -> pl.Expr:
        mapping, found = self._mapping, []
        for name in mapping.paths():
            if schema[name] == MIXED:
                shown, field = shorten(name), col(name).struct.field
                fault = f"has objects in {shown}, where only values can be read, such as {shown}[].id"
                found.append(pl.when(field(OBJECTS)).then(pl.lit(fault)))
                if name in (*mapping.user, *mapping.sources("item"), *mapping.time):
                    found.append(pl.when(field(VALUES).is_not_null()).then(pl.lit(list_fault(name, mapping))))
        return pl.coalesce(FAULT, *found)


def _chosen(cell: pl.Expr, _: pl.DataType) -> pl.Expr:
    return cell.replace("", None)


def list_fault(name: str, mapping: FieldMapping) -> str:
    advice = f" (--item '{shorten(name)}[]' gives an event for each)" * (name in mapping.sources("item"))
    return f"has a list in {shorten(name)}, where an event has one value{advice}"
