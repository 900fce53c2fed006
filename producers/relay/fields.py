"""From somebody's JSON records to the relay's rows."""

from collections.abc import Sequence
from typing import Any

from hitstream.errors import HitstreamError
from hitstream.logs.live import RecordReader, check, settle
from hitstream.logs.options import LogOptions
from hitstream.transport.records import EventRecord, decode_event, encode_block


class Fields:
    def __init__(self, options: LogOptions, timed: bool = False) -> None:
        check(options)
        self.timed = timed
        self.unseen: set[str] = set()
        self._options = options
        self._reader: RecordReader | None = None

    def read(
        self, values: Sequence[bytes | None], sent: Sequence[float], now: float
    ) -> list[EventRecord | str]:
        """One row for each value. `sent` has Kafka's timestamps, in seconds."""
        if self._reader is None:
            try:
                mapping = settle(self._options, values)
            except HitstreamError as error:
                return [str(error)] * len(values)
            self._reader, self.timed = RecordReader(mapping, self._options), bool(mapping.time)
        batch = self._reader.read(values, sent, now)
        self.unseen = self._reader.unseen
        rows: list[Any] = [
            batch.unreadable.get(place, "The record has no item.") for place in range(len(values))
        ]
        for place, event in zip(batch.records.tolist(), encode_block(batch.events, "-", 0), strict=True):
            rows[place] = (
                decode_event(event) if isinstance(rows[place], str) else "The record has several items."
            )
        return rows
