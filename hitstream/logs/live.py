"""The records of a live topic into events, by the mapping and the rules that a file is read by."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hitstream.errors import HitstreamError
from hitstream.events import DETAILS, MAX_RECORD_BYTES, Block
from hitstream.logs.coding import column_of_events
from hitstream.logs.companions import attribute_tables
from hitstream.logs.fields import names
from hitstream.logs.fields.choose import LiveChooser
from hitstream.logs.fields.clock import FUTURE, FUTURE_SECONDS
from hitstream.logs.fields.dictionary import Plain
from hitstream.logs.fields.doubts import check_ids
from hitstream.logs.fields.limits import longest, over_limits
from hitstream.logs.fields.mapping import FieldMapping
from hitstream.logs.fields.presets import preset, preset_hint
from hitstream.logs.fields.times import calendar, parse_column, seconds
from hitstream.logs.fields.values import FILTERED, Rules, Sifted, sift
from hitstream.logs.files.paths import FAULT, ROW, Record, Selection, count_paths, leaves
from hitstream.logs.files.records import decode_json
from hitstream.logs.options import LogOptions

Value = bytes | dict[str, Any] | None
"""JSON, or a record that has been decoded."""
PART: Final = 250
"""Records that are decoded at a time. They fit the processor's cache."""
LONGEST_PATH: Final = 256


def check(options: LogOptions) -> None:
    """Refuse what is wrong whatever the records are."""
    parse_column(pl.Series(["0"]), options.time_format)
    preset(options.preset)
    if options.sample_users and not options.sample_share:
        raise HitstreamError(
            f"A topic has no end, so {options.sample_users:,} users cannot be drawn from it. "
            "Give --sample-users a share, such as 5%."
        )


def settle(
    options: LogOptions,
    sample: Sequence[Value],
    reading: Mapping[str, Any] | None = None,
    user_attributes: Collection[str] = (),
) -> FieldMapping:
    """A topic's mapping: by the options, else as the history's `reading` has it, else by the sample's names.

    A `user_*` field is taken unasked only if the history has it: in `reading`, or among its `user_attributes`.
    """
    check(options)
    records = [record for record in _decode(sample) if not isinstance(record, str)]
    history = FieldMapping.from_json(reading["columns"]) if reading and "columns" in reading else None
    joined = [name for table in attribute_tables(options) for name in table.offered(options)]
    own = _established(records, options) if records or history is None else history.paths()

    def peek(paths: Sequence[str]) -> pl.DataFrame:
        return Selection(paths).frame([(range(len(records)), records)]).drop(ROW, FAULT)

    base = history and _fitting(history, own, joined)
    if base and base.time_format and records:  # a file's dates may be written otherwise than the topic's
        cells = peek(base.time or [""]).to_series().cast(pl.String, strict=False)
        if parse_column(cells, base.time_format).count() <= parse_column(cells, alone=True).count():
            base = replace(base, time_format=None)
    if tracker := preset(options.preset):
        earlier = base or tracker
        base = replace(tracker, details=earlier.details | tracker.details, derived=earlier.derived)
    chooser = LiveChooser(
        own=own,
        joined=joined,
        options=options,
        base=base,
        peek=peek,
        unwanted=(reading or {}).get("unused_columns", ()),
        user_attributes=[
            *user_attributes,
            *(
                names.short(part)
                for part in (history.details if history else ())
                if part.startswith("user_attributes.")
            ),
        ],
    )
    try:
        mapping = chooser.mapping()
    except HitstreamError as error:
        raise HitstreamError(f"{error}{preset_hint(() if tracker else own)}") from None
    if records:
        batch = mapping.selection().frame([(range(len(records)), records)])
        check_ids(Rules(mapping, itemless=True, coder=Plain).apply(batch).events, mapping)
    return mapping


def _established(records: Sequence[Record], options: LogOptions) -> list[str]:
    """The sample's fields, less those that only stray records have."""
    counts = count_paths(records)
    paths = [path for path in leaves(counts) if len(path) <= LONGEST_PATH and path.isprintable()]
    named = {path for name in options.named_columns() for path in names.matches(name, paths)}
    least: Counter[str] = Counter(dict.fromkeys(paths, min(2, (len(records) + 1) // 2)))
    for part in ("user", "item", "time"):
        rivals = [path for path in paths if names.candidates(part, [path]) and not names.is_session(path)]
        most = max((counts[path] for path in rivals), default=0)
        # Most records may be without an item, but a time that most lack is not theirs.
        least |= dict.fromkeys(rivals, ((len(records) if part == "time" else most) + 1) // 2)
    return [path for path in paths if path in named or counts[path] >= least[path]]


def _fitting(history: FieldMapping, own: Sequence[str], joined: Sequence[str]) -> FieldMapping:
    """What the history's mapping says about these records, whose fields may have other names."""

    def had(paths: Sequence[str]) -> bool:
        return any(path in own or path.removesuffix("[]") in own for path in paths)

    details = {
        part: next((path for path in own if names.plain(path) == names.plain(name)), name)
        if name not in (*own, *joined)
        else name
        for part, name in history.details.items()
        if (name in joined if name in history.joined else part != "type" or had(history.sources(part)))
    }
    return replace(
        history,
        user=history.user if had(history.user) else [],
        item=history.item if had(history.sources("item")) else "",
        time=history.time if had(history.time) else [],
        details=details,
    )


@dataclass(frozen=True, kw_only=True)
class Batch:
    """What became of some records. Each is among the `records` of events, or `unreadable`, or `filtered`."""

    events: Block
    records: NDArray[np.int64]
    """For each event, the place of its record."""
    unreadable: dict[int, str]
    filtered: list[int]
    itemless: list[int]
    """A record's place for each element that was filtered from its list, if the list gave other events."""


class RecordReader:
    def __init__(self, mapping: FieldMapping, options: LogOptions) -> None:
        self.unseen = {name for name in mapping.paths() if name not in _of_preset(options)}
        """The fields that no record has had."""
        self._mapping, self._selection = mapping, mapping.selection()
        self._rules = Rules(mapping, itemless=True, coder=Plain)
        self._tables = [table.select(mapping.details) for table in attribute_tables(options)]

    def read(self, values: Sequence[Value], sent: Sequence[float], now: float) -> Batch:
        """`sent` has Kafka's timestamps, in seconds. No record has a bearing on how another is read."""
        batch = self._selection.frame(
            (range(first, min(first + PART, len(values))), _decode(values[first : first + PART]))
            for first in range(0, len(values), PART)
        )
        self.unseen = {name for name in self.unseen if not batch[name].count()}
        steps = [self._rules.apply(batch)]
        if self._mapping.time:
            steps.append(self._rules.finish_times(steps[-1].events, alone=True))
            time = seconds(steps[-1].events["time"])
        else:
            time = pl.Series(sent, dtype=pl.Float64).gather(steps[-1].events[ROW])
        steps.append(self._completed(steps[-1].events.with_columns(time=time), now))

        events, rest = steps[-1].events, pl.concat(step.rest for step in steps)
        unreadable, filtered = {}, []
        for place, fault in zip(rest[ROW].to_list(), rest[FAULT].to_list(), strict=True):
            if fault in FILTERED:
                filtered.append(place)
            else:
                unreadable[place] = f"The record {fault}."
        records = events[ROW].to_numpy()
        places = np.array(filtered, np.int64)
        partly = np.bincount(records, minlength=len(values))[places] > 0
        return Batch(
            events=self._block(events),
            records=records,
            unreadable=unreadable,
            filtered=sorted(set(places[~partly].tolist()) - unreadable.keys()),
            itemless=places[partly].tolist(),
        )

    def _completed(self, events: pl.DataFrame, now: float) -> Sifted:
        latest = now + FUTURE_SECONDS
        faults = {FUTURE: pl.col("time") > latest} if (events["time"] > latest).any() else {}
        for part, name in self._mapping.details.items():
            if name in self._mapping.derived:
                events = events.with_columns(calendar(name, events["time"]).alias(part))
        for table in self._tables:
            events = table.look_up(events)
        if self._tables:
            faults |= over_limits({cells.name: longest(cells) for cells in events.drop(ROW, "time")})
        return sift(events, faults)

    def _block(self, events: pl.DataFrame) -> Block:
        columns = {
            part: column_of_events(part, pl.DataFrame(cells))
            for part in ("user", "item", *DETAILS)
            if (cells := [column for column in events if column.name.partition(".")[0] == part])
        }
        return Block(0, events["time"].to_numpy(), **columns)


def _of_preset(options: LogOptions) -> list[str]:
    """A tracker has several forms, of which a shop uses some."""
    tracker = preset(options.preset)
    return tracker.paths() if tracker else []


def _decode(values: Sequence[Any]) -> Sequence[Record]:
    if set(map(type, values)) == {bytes} and all(values) and max(map(len, values)) <= MAX_RECORD_BYTES:
        return decode_json(values)
    return [
        value if isinstance(value, dict) else _refused(value) or decode_json([value])[0] for value in values
    ]


def _refused(value: bytes | None) -> str | None:
    if not value:
        return "is empty"
    return f"has more than {MAX_RECORD_BYTES:,} bytes" if len(value) > MAX_RECORD_BYTES else None
