"""From a topic's records to what each gives: events, nothing, or a dead letter."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from math import nan
from typing import Any, Final, NamedTuple

import numpy as np
from confluent_kafka import Message
from numpy.typing import NDArray

from hitstream.events import MAX_RECORD_BYTES
from hitstream.producers.relay.framing import Decoded
from hitstream.producers.relay.mapping import LiveFields, Unsettled, has_fields
from hitstream.transport.records import EventRecord, as_records, encode

ENVELOPE_BYTES: Final = 128
"""Room for the stream's id and the event's number."""
SURELY_SMALL: Final = MAX_RECORD_BYTES // 64
"""A record of this size gives no event over the limit, however it is escaped."""


class Lines(NamedTuple):
    """A record with several events, or rightly with none."""

    events: Sequence[EventRecord]
    filtered: int
    """Elements without an item; or 1 for a record without any."""


class Unreadable(NamedTuple):
    message: Message
    reason: str


Row = EventRecord | Lines | Unreadable
"""An order stays whole, since the relay's position cannot stand between its lines."""


class Rows(NamedTuple):
    rows: list[Row]
    times: NDArray[np.float64]
    """Of each record's first event, or NaN."""


def read_rows(messages: list[Message], decoded: Decoded, sent: Sequence[float], fields: LiveFields) -> Rows:
    for place in decoded.reasons:
        decoded.values[place] = None
    times = np.full(len(messages), nan)
    try:
        batch = fields.read(decoded.values, sent)
    except Unsettled as error:
        reasons = [
            str(error) if has_fields(v) else "The record is not a JSON object." for v in decoded.values
        ]
        unread = (decoded.reasons.get(place, reason) for place, reason in enumerate(reasons))
        return Rows(list(map(Unreadable, messages, unread, strict=True)), times)

    events = list(as_records(batch.events))
    starts = np.flatnonzero(np.diff(batch.records, prepend=-1))
    places = batch.records[starts]
    times[places] = batch.events.time[starts]
    rows: list[Any] = events
    if not (len(events) == len(places) == len(messages)) or batch.itemless:
        rows, itemless = [Lines((), filtered=1)] * len(messages), Counter(batch.itemless)
        for place, (start, end) in zip(
            places.tolist(), pairwise([*starts.tolist(), len(events)]), strict=True
        ):
            single = end - start == 1 and place not in itemless
            rows[place] = events[start] if single else Lines(events[start:end], itemless.get(place, 0))
    for place, reason in (_too_large(messages, rows) | batch.unreadable | decoded.reasons).items():
        rows[place], times[place] = Unreadable(messages[place], reason), nan
    return Rows(rows, times)


def _too_large(messages: list[Message], rows: list[Any]) -> dict[int, str]:
    if max(map(len, messages)) <= SURELY_SMALL:
        return {}
    return {
        place: f"The event would have more than {MAX_RECORD_BYTES:,} bytes."
        for place, row in enumerate(rows)
        if len(messages[place]) > SURELY_SMALL
        for event in (row.events if isinstance(row, Lines) else [row])
        if len(encode(event)) > MAX_RECORD_BYTES - ENVELOPE_BYTES
    }
