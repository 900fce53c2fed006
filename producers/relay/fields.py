"""From somebody's JSON records to events, by the rules that a log file is read by."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice, repeat
from typing import Any, Final, NamedTuple

import msgspec
import polars as pl

from hitstream.errors import HitstreamError
from hitstream.events import MAX_CELL_VALUES, MAX_ID_BYTES, MAX_RECORD_BYTES
from hitstream.logs.fields.cells import list_of, text_of, user_id
from hitstream.logs.fields.clock import FUTURE_SECONDS
from hitstream.logs.fields.columns import Columns, choose_columns
from hitstream.logs.fields.names import matches
from hitstream.logs.fields.times import CALENDAR, calendar, parse_each
from hitstream.logs.options import LogOptions
from hitstream.transport.records import MALFORMED, EventRecord, encode

Row = EventRecord | str
"""An event that has no stream or number yet, or the reason why a record is none."""
Read = Callable[[Sequence[Any]], Sequence[Any]]

NOT_FIELDS: Final = {"none", *CALENDAR}
"""What an option may name although no record has it."""
LONGEST_PATH: Final = 256
ENVELOPE_BYTES: Final = 128
"""Room for the stream's id and the event's number."""
_parse: Final = msgspec.json.Decoder(dict[str, Any]).decode


class Fields:
    """Records of one topic differ in their fields, so each set of names is looked at by itself."""

    def __init__(self, options: LogOptions, timed: bool = False) -> None:
        parse_each(["0"], options.time_format)  # refuses a bad format now
        self.timed = options.time != "none" and (timed or bool(options.time))
        """Whether any record has had a time field. Until then, Kafka's timestamp is the time."""
        self.unseen = set(options.named_columns()) - NOT_FIELDS
        """The named fields that no record has had."""
        self._options = options
        self._plan = lru_cache(1024)(self._choose)

    def read(self, values: Sequence[bytes | None], sent: Sequence[float], now: float) -> list[Row]:
        """One row for each value. `sent` has Kafka's timestamps, in seconds."""
        rows: list[Any] = list(map(_record, values))
        shapes: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for place, record in enumerate(rows):
            if type(record) is dict:
                shapes[tuple(record)].append(place)
        groups = []
        for names, places in shapes.items():
            if isinstance(plan := self._plan(names), str):
                for place in places:
                    rows[place] = plan
                continue
            columns = zip(*[rows[place].values() for place in places], strict=True)
            groups.append(_Group(plan, places, dict(zip(names, columns, strict=True))))
            self.timed |= bool(plan.time)

        if self.timed:  # all at once, since each call costs as much as thousands of values
            written = [time for group in groups for time in group.written_times()]
            times = iter(parse_each(written, self._options.time_format))
        else:
            times = (sent[place] for group in groups for place in group.places)
        for group in groups:
            events = group.events(list(islice(times, len(group.places))))
            for place, event in zip(group.places, events, strict=True):
                rows[place] = event
        return list(map(_checked, rows, values, repeat(now + FUTURE_SECONDS)))

    def _choose(self, names: tuple[str, ...]) -> Columns | str:
        # A field that an option names may be left out of a record, as a cell may be empty.
        absent = {name for name in self._options.named_columns() if not matches(name, names)}
        self.unseen &= absent
        try:
            return choose_columns([*names, *sorted(absent - NOT_FIELDS)], [], self._options)
        except HitstreamError as error:
            return str(error)


class _Group(NamedTuple):
    """Records with the same field names, as columns."""

    plan: Columns
    places: list[int]
    cells: Mapping[str, Sequence[Any]]

    def written_times(self) -> Iterable[Any]:
        parts = [self._column(name) for name in self.plan.time] or [[None] * len(self.places)]
        return parts[0] if len(parts) == 1 else (" ".join(map(str, row)) for row in zip(*parts, strict=True))

    def events(self, times: Sequence[Any]) -> Iterable[EventRecord]:
        details = self.plan.details

        def column(name: str, read: Read) -> Sequence[Any]:
            if name in CALENDAR and name not in self.cells:
                return calendar(name, pl.Series(times, dtype=pl.Float64)).to_list()
            return read(self._column(name))

        def single(part: str, read: Read) -> Iterable[Any]:
            return column(details[part], read) if part in details else repeat(None)

        def named(detail: str, read: Read) -> Iterable[Any]:
            found: list[Any] = [None] * len(times)
            for part, source in details.items():
                kind, _, name = part.partition(".")
                if kind == detail:
                    pairs = zip(found, column(source, read), strict=True)
                    found = [{**(own or {}), name: value} if value else own for own, value in pairs]
            return found

        users = [_texts(self._column(name)) for name in self.plan.user]
        return map(
            EventRecord,
            *(repeat(1), repeat(""), repeat(0), times),
            users[0] if len(users) == 1 else map(user_id, zip(*users, strict=True)),
            _texts(self._column(self.plan.item)),
            *(named("context", _texts), named("user_attributes", _lists), named("item_attributes", _lists)),
            *(single("type", _texts), single("served", _lists)),
        )

    def _column(self, name: str) -> Sequence[Any]:
        return self.cells.get(name) or [None] * len(self.places)


def _record(value: bytes | None) -> dict[str, Any] | str:
    if not value:
        return "The record is empty."
    if len(value) > MAX_RECORD_BYTES:
        return f"The record has more than {MAX_RECORD_BYTES:,} bytes."
    try:
        record = _parse(value)
        return _flatten(record, "", {}) if value.count(b"{") > 1 else record
    except MALFORMED as error:
        return f"The record is not a JSON object: {error}"


def _flatten(record: dict[str, Any], path: str, flat: dict[str, Any]) -> dict[str, Any]:
    for name, value in record.items():
        if type(value) is not dict:
            flat[path + name] = value
        elif len(path + name) < LONGEST_PATH:
            _flatten(value, f"{path}{name}.", flat)
    return flat


def _texts(values: Sequence[Any]) -> list[str | None]:
    """`text_of` each, more quickly where they are text."""
    try:
        return [text or None for text in map(str.strip, values)]
    except TypeError:
        return list(map(text_of, values))


def _lists(values: Sequence[Any]) -> Sequence[Sequence[str] | None]:
    """`list_of` each, more quickly where they are lists of text."""
    with suppress(TypeError):
        return [tuple(filter(None, map(str.strip, v))) if type(v) is list else list_of(v) for v in values]
    return list(map(list_of, values))


def _checked(row: Row, value: bytes | None, latest: float) -> Row:
    if isinstance(row, str):
        return row
    if not (row.user and row.item):
        return f"The record has no {'item' if row.user else 'user'}."
    if row.time is None:
        return "The record has no time that can be read. See --time and --time-format."
    if row.time > latest:
        return "The record's time is more than a day from now."
    # A short record cannot pass a limit.
    return (len(value or b"") > 2 * MAX_CELL_VALUES and _over_limit(row)) or row


def _over_limit(event: EventRecord) -> str | None:
    attributes = [*(event.user_attributes or {}).values(), *(event.item_attributes or {}).values()]
    cells = [event.served or (), *attributes]
    if max(map(len, cells)) > MAX_CELL_VALUES:
        return f"A field has more than {MAX_CELL_VALUES:,} values."
    cells.append((event.user, event.item, event.type or "", *(event.context or {}).values()))
    if any(len(text.encode()) > MAX_ID_BYTES for cell in cells for text in cell):
        return f"A value has more than {MAX_ID_BYTES:,} bytes."
    if len(encode(event)) > MAX_RECORD_BYTES - ENVELOPE_BYTES:
        return f"The event would have more than {MAX_RECORD_BYTES:,} bytes."
    return None
