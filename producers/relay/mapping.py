"""Which fields of a topic's records are the user, the item and the rest. That is settled once, then kept.

It comes from the options, then from the run's history, then from the usual names in the first records. A topic
may begin with a trickle, and one stray record must not decide. So those first records are relayed by the best
mapping so far, which is final once `ENOUGH_RECORDS` have given events.
"""

import logging
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Final

from hitstream.errors import HitstreamError
from hitstream.logs.fields.mapping import FieldMapping
from hitstream.logs.fields.names import short
from hitstream.logs.live import Batch, RecordReader, Value, check, settle
from hitstream.logs.options import LogOptions
from hitstream.logs.sample import UserSample
from hitstream.producers.relay.position import RelayPosition
from hitstream.producers.replay import FIELD_OPTIONS, TABLES

ENOUGH_RECORDS: Final = 50
FEW_RECORDS: Final = 3
"""Fewer than this may all be strays."""
MOST_SAMPLED: Final = 1000
BARREN_RECORDS: Final = 10_000
"""So many in a row without an item suggest that its field was renamed."""
say = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class HistoryFields:
    reading: Mapping[str, Any] = field(default_factory=dict)
    """How the log was read. A replay of 0.1.0 did not say."""
    carried: frozenset[str] | None = None
    """What its last events have, such as `type` and `context.device`. None without such events."""

    @property
    def mapping(self) -> FieldMapping | None:
        return FieldMapping.from_json(self.reading["columns"]) if "columns" in self.reading else None

    @property
    def sample(self) -> UserSample:
        given = self.reading.get("options", {})
        options = LogOptions(
            **{name: given[name] for name in ("sample_users", "sample_seed") if name in given}
        )
        return UserSample.of(options) or UserSample()

    @property
    def typed(self) -> bool:
        return "type" in (self.mapping.details if self.mapping else self.carried or ())

    def handed_on(self, options: LogOptions) -> LogOptions:
        """With the history's tracker and tables, which its mapping alone does not bring."""
        given = self.reading.get("options", {})
        tracker = "preset" in given and not (options.item or options.preset)
        taken = {name: given[name] for name in FIELD_OPTIONS if tracker and name in given}
        taken |= {name: given[name] for name in TABLES if name in given and Path(given[name]).exists()}
        return LogOptions(**(taken | options.given()))

    def missing_tables(self, options: LogOptions) -> list[str]:
        given = self.reading.get("options", {})
        return [
            f"History took attributes from {given[name]}, which is not here. Live events lack them without --{name}."
            for name in TABLES
            if name in given and not getattr(options, name)
        ]


class Unsettled(Exception):
    """The few records so far do not show the mapping."""


class LiveFields:
    """Reads records by the relay's mapping, which it keeps in the `position`."""

    def __init__(
        self,
        options: LogOptions,
        earlier: LogOptions | None,
        history: HistoryFields,
        position: RelayPosition,
        may_change: bool,
    ) -> None:
        """`earlier` has the options that the position was reached with. It raises if these would change it."""
        self._history, self._position, self._may_change = history, position, may_change
        self._options = history.handed_on(options)
        self._warnings = history.missing_tables(self._options)
        check(self._options)
        self._earlier = None if earlier in (None, options) else earlier
        self._warned, self._barren = False, 0
        self._mapping: FieldMapping | None = None
        self._reader: RecordReader | None = None
        self._sample = deque[Value](maxlen=MOST_SAMPLED)
        self._useful: list[Value] = []
        """Records that gave events. They stay in the sample, however many page views follow."""
        if position.fields is not None:
            self._take_up(FieldMapping.from_json(position.fields))
        elif self._earlier:
            self._compare_unstored([])
        if history.typed and not (history.mapping or self._options.type or self._options.preset):
            self._untyped(refuse=earlier is None)  # one that 0.1.0 began goes on as it did

    @property
    def unseen(self) -> set[str]:
        return self._reader.unseen if self._reader else set()

    def tell(self) -> None:
        self._warn()
        if self._mapping:
            so_far = "" if self._position.settled else ", going by the first records"
            clock = "" if self._mapping.time else "; time: Kafka's timestamp"
            say.info(f"Fields{so_far}: {self._mapping}{clock}.")

    def read(self, values: Sequence[Value], sent: Sequence[float]) -> Batch:
        if self._reader and self._position.settled:
            batch = self._reader.read(values, sent, time.time())
        else:
            batch = self._read_while_settling(values, sent)
        before, self._barren = self._barren, 0 if len(batch.records) else self._barren + len(batch.filtered)
        if before < BARREN_RECORDS <= self._barren:
            say.warning(
                f"{self._barren:,} records in a row were filtered. Check the fields: {self._mapping}."
            )
        return batch

    def _read_while_settling(self, values: Sequence[Value], sent: Sequence[float]) -> Batch:
        fresh = list(filter(has_fields, values))
        fresh = fresh[:: len(fresh) // MOST_SAMPLED + 1]
        self._sample += fresh
        self._compare_unstored(fresh)
        best, candidates = self._candidates(fresh)
        readers = [self._reader_of(mapping) for mapping in candidates]
        batches = [reader.read(values, sent, time.time()) for reader in readers]
        batch = max(batches, key=lambda batch: (len(batch.records), -len(batch.unreadable)))
        place = next(place for place, one in enumerate(batches) if one is batch)
        mapping = candidates[place]
        if (
            self._history.typed
            and len(batch.records)
            and not ("type" in mapping.details or self._options.type)
        ):
            self._untyped(refuse=len(self._sample) >= FEW_RECORDS and bool(self._history.mapping))

        self._useful += [values[place] for place in sorted(set(batch.records.tolist()))[:ENOUGH_RECORDS]]
        settled = len(self._useful) >= ENOUGH_RECORDS and best in (None, mapping)
        del self._useful[:-ENOUGH_RECORDS]
        self._position.settled, changed = settled, mapping != self._mapping
        self._use(mapping, readers[place])
        self._warn()
        if changed or settled:
            self.tell()
        return batch

    def _candidates(self, fresh: list[Value]) -> tuple[FieldMapping | None, list[FieldMapping]]:
        """The whole sample's mapping, and all that are worth trying on the `fresh` records, likeliest first."""
        pushed_out = self._useful if len(self._sample) == MOST_SAMPLED else []
        sample, best = [*pushed_out, *self._sample], None
        try:
            best = self._settle(self._options, sample)
        except HitstreamError as error:
            if not (self._useful or self._position.counts.relayed) and len(sample) >= ENOUGH_RECORDS:
                raise HitstreamError(f"The topic's fields cannot be settled. {error}") from None
            if not (self._mapping or self._history.mapping):
                raise Unsettled(str(error)) from None
        found = [best, self._mapping] if len(sample) >= FEW_RECORDS else [self._mapping, best]
        if len(sample) < 2 * FEW_RECORDS:
            with suppress(HitstreamError):
                found.append(self._settle(self._options, fresh))
        if best:
            self._check_against_history(best)
        usable = [mapping for place, mapping in enumerate(found) if mapping and mapping not in found[:place]]
        return best, usable or [self._settle(self._options, [])]

    def _settle(
        self, options: LogOptions, sample: Sequence[Value], base: FieldMapping | None = None
    ) -> FieldMapping:
        reading, carried = self._history.reading, self._history.carried
        attributes = [part.partition(".")[2] for part in carried or () if part.startswith("user_attributes.")]
        none: dict[str, Any] = {part: None for part in ("type", "served") if getattr(options, part) == "none"}
        mapping = settle(
            replace(options, **none), sample, {**reading, **(base.reading() if base else {})}, attributes
        )
        left_out = {*none}
        if not options.context:
            # Without the reading, any context that history lacks may have been left out of it as a leak.
            leaks = {short(name) for name in reading.get("left_out", ())}
            left_out |= {
                part
                for part in mapping.details
                if part.startswith("context.")
                and (part.partition(".")[2] in leaks or not (reading or carried is None or part in carried))
            }
        return replace(mapping.without(left_out), types=[] if "type" in none else mapping.types)

    def _take_up(self, stored: FieldMapping) -> None:
        mapping = stored
        if self._earlier:
            mapping = self._settle(self._options, [], stored)
            self._allow(stored.changes(mapping))
            self._check_against_history(mapping)
        self._use(mapping, self._reader_of(mapping))

    def _compare_unstored(self, sample: Sequence[Value]) -> None:
        """A position of 0.1.0 has its options, but not what they came to."""
        if self._earlier and self._mapping is None:
            try:
                was = self._settle(self._history.handed_on(self._earlier), sample)
                now = self._settle(self._options, sample)
            except HitstreamError:
                return
            self._allow(was.changes(now))
            self._earlier = None if sample else self._earlier

    def _allow(self, changes: list[str]) -> None:
        if changes and not self._may_change:
            raise HitstreamError(
                f"This run's records have been read in another way: {'; '.join(changes)}. Leave those options "
                "out to go on as before, or add --change-fields to read the records from here on in the new way."
            )
        if changes:
            self._warnings.append(f"From event {self._position.next_seq:,} on, {'; '.join(changes)}.")

    def _check_against_history(self, mapping: FieldMapping) -> None:
        for part, name in mapping.details.items():
            if name in self._history.reading.get("left_out", ()) and not part.startswith("item_attributes."):
                raise HitstreamError(
                    f"History's leak check left out {name!r}, since it tells models part of the answer. Do not "
                    "name it. If it is known before the user chooses, name it for the history of a new --run."
                )
        history = self._history.mapping
        if (
            history
            and (mapping.item in history.user or history.item in mapping.user)
            and not self._may_change
        ):
            raise HitstreamError(
                f"The user and the item are not history's: {'; '.join(history.changes(mapping)[:2])}. "
                "Check --user and --item, or add --change-fields if that is meant."
            )

    def _untyped(self, refuse: bool) -> None:
        known = self._history.mapping
        source = f", from {known.details['type']!r}, which these records lack" if known else ""
        message = (
            f"History's events have a type{source}. Live events without one are neither scored under --score-on "
            "nor learned under --learn-on. Give --type PATH, or --type none if they have none."
        )
        if refuse:
            raise HitstreamError(message)
        if not self._warned:
            self._warnings.append(message)
        self._warned = True

    def _warn(self) -> None:
        while self._warnings:
            say.warning(self._warnings.pop(0))

    def _reader_of(self, mapping: FieldMapping) -> RecordReader:
        return (
            self._reader
            if self._reader and mapping == self._mapping
            else RecordReader(mapping, self._options)
        )

    def _use(self, mapping: FieldMapping, reader: RecordReader) -> None:
        self._mapping, self._reader, self._position.fields = mapping, reader, mapping.as_json()


def has_fields(value: Value) -> bool:
    return isinstance(value, dict) or (value is not None and b"{" in value[:64])
