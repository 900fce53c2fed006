"""From somebody's live topic to a run's events topic, each event exactly once."""

import json
import logging
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import compress
from operator import attrgetter
from typing import TYPE_CHECKING, Final

import numpy as np
from confluent_kafka import Message

from hitstream.errors import HitstreamError
from hitstream.events import MAX_ID_BYTES, MAX_RECORD_BYTES
from hitstream.logs.live import check
from hitstream.logs.options import LogOptions
from hitstream.logs.sample import UserSample
from hitstream.producers.relay.cutover import CutOver, carried_by_history, history_end, new_cut_over
from hitstream.producers.relay.framing import without_registry
from hitstream.producers.relay.mapping import HistoryFields, LiveFields
from hitstream.producers.relay.position import Counts, RelayPosition, read_position
from hitstream.producers.relay.report import Reporter
from hitstream.producers.relay.rows import Lines, Row, Rows, Unreadable, read_rows
from hitstream.producers.relay.source import LiveTopic, SourceReader
from hitstream.producers.replay import FIELD_OPTIONS, TABLES
from hitstream.transport import memory
from hitstream.transport.cluster import Stopped, Wait
from hitstream.transport.ends import Tail, read_tail
from hitstream.transport.records import EventRecord, encode
from hitstream.transport.topics import Run, ensure_topic, partitions_of
from hitstream.transport.writer import Aborted, EventWriter

if TYPE_CHECKING:
    from hitstream.producers.relay.registry import Registry

REVIEW_SECONDS: Final = 10
"""How often a relay tells its counts, and looks for new partitions."""
say = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Relay:
    source: LiveTopic
    run: Run
    options: LogOptions
    since: float | None
    """The time from which live events are taken."""
    dead_letters: str
    registry: Registry | None = None
    change_fields: bool = False
    """Whether the options may change how the run's records have been read."""

    def serve(self) -> Counts:
        """Relay until the cluster's `stop` is set. The counts include those of earlier processes."""
        self._prepare()
        with Reporter(self.run) as reporter:
            while True:
                try:
                    with EventWriter(self.run) as writer:
                        position = self._resume(writer)
                        self._carry(writer, position, reporter)
                    if self.run.cluster.stop.is_set():
                        return position.counts
                except Aborted as error:
                    say.warning("%s Going on from the last event that it kept.", error)

    def _prepare(self) -> None:
        """Whatever can be refused is refused before a writer opens, since that fences the one at work."""
        own = [self.run.events, self.run.results, self.dead_letters, self.run.positions]
        topics = own + [self.source.topic] * (self.source.cluster.broker == self.run.cluster.broker)
        if len(set(topics)) < len(topics):
            raise HitstreamError(f"The source and the run's topics must all differ: {', '.join(topics)}.")
        check(self.options)
        self.source.identity()
        wait = Wait(self.run.cluster, f"take over from the unfinished replay into {self.run.name!r}", 0)
        while (tail := read_tail(self.run)) and tail.state == "replaying":
            wait.go_on()
            time.sleep(0.5)
        self._check_open(tail)
        ensure_topic(self.run.cluster, self.dead_letters)
        ensure_topic(self.run.cluster, self.run.positions, "compact")
        if saved := self._saved(tail):
            self._check_same(saved)
            self._fields(saved, saved.cut_over.history_end)
        elif tail:
            self._fields(RelayPosition(v=1, stream=tail.stream, next_seq=tail.next_seq), None)

    def _check_open(self, tail: Tail | None) -> None:
        if tail and tail.state != "open":
            raise HitstreamError(
                f"The run {self.run.name!r} is a replay that was not left open for live events. "
                "Replay into a new --run with --leave-open."
            )

    def _saved(self, tail: Tail | None) -> RelayPosition | None:
        """The position to go on from. A relay that has yet to find an event may start over in another way."""
        saved = read_position(self.run)
        if saved is None or (saved.next_seq and (tail is None or tail.stream != saved.stream)):
            return None
        unchanged = (saved.source, saved.options) == (self.source.identity(), self._asked(self.options))
        return saved if saved.counts.relayed or (unchanged and bool(saved.next_seq) == bool(tail)) else None

    def _check_same(self, saved: RelayPosition) -> None:
        if saved.source != (source := self.source.identity()):
            raise HitstreamError(
                f"The run {self.run.name!r} was relayed from {saved.source}, and cannot go on from {source}, "
                "which is another topic or was created again. Start a new --run."
            )
        if self.since not in (None, saved.cut_over.since):
            raise HitstreamError(f"The run {self.run.name!r} is past its cut-over. Leave out --from.")
        was, now = json.loads(saved.options).get("schema_registry"), self.registry and self.registry.url
        if (
            was and was != now and not self.change_fields
        ):  # each record would become a dead letter, or be misread
            raise HitstreamError(
                f"--schema-registry was {was!r} and is now {now or 'none'!r}. Give it as before, or add "
                "--change-fields if the records need none any more, or the same ids mean the same schemas there."
            )

    def _resume(self, writer: EventWriter) -> RelayPosition:
        tail = writer.tail
        self._check_open(tail)
        saved = self._saved(tail)
        if (saved.next_seq != writer.next_seq) if saved else (tail and tail.live):
            raise HitstreamError(
                f"{self.run.positions} does not say where the {writer.next_seq:,} events of {self.run.events} end "
                "in the source, so the relay could repeat or skip some. Start a new --run."
            )
        if saved is None or self._cut_over_too_late(saved, tail):
            say.info(f"Starting from the oldest records of {self.source.topic}.")
            return RelayPosition(
                v=1,
                stream=writer.stream,
                next_seq=writer.next_seq,
                source=self.source.identity(),
                cut_over=new_cut_over(self.run, tail, self.since),
                time=tail.time if tail else None,
                clock=history_end(self.run, tail) if tail else None,
            )
        self._check_same(saved)
        say.info(f"Resuming: {saved.counts}.")
        counts = saved.counts
        saved.records = (
            saved.records or counts.relayed + counts.unreadable + counts.before_cut_over
        )  # 0.1.0's
        if saved.clock is not None and saved.clock > time.time():  # 0.1.0 let one wrong time set it
            saved.clock = None
        return saved

    def _cut_over_too_late(self, saved: RelayPosition, tail: Tail | None) -> bool:
        """Whether a wrong time in history, which 0.1.0 believed, has made it leave out every live event so far."""
        if saved.counts.relayed or self.since is not None or tail is None or saved.cut_over.since is None:
            return False
        end = history_end(self.run, tail)
        return end is not None and end < saved.cut_over.since

    def _asked(self, options: LogOptions) -> str:
        registry = {"schema_registry": self.registry.url} if self.registry else {}
        return encode({**options.given(), "from": self.since, **registry}).decode()

    def _fields(self, position: RelayPosition, history_end: int | None) -> LiveFields:
        """Options that are left out keep what the position has. It raises if the others change that."""
        earlier, options = None, self.options
        if position.counts.relayed:
            stored = json.loads(position.options)
            earlier = LogOptions(
                **{name: stored[name] for name in (*FIELD_OPTIONS, *TABLES) if name in stored}
            )
            options = replace(earlier, **options.given())
        if history := position.next_seq and memory.read_history(self.run, position.stream):
            known = HistoryFields(reading=history.reading)
        else:
            known = HistoryFields(
                carried=carried_by_history(self.run, position.stream, history_end)
                if position.next_seq
                else None
            )
        position.sample = self._sample(position, known)
        position.options = self._asked(options)
        return LiveFields(options, earlier, known, position, self.change_fields)

    def _sample(self, position: RelayPosition, history: HistoryFields) -> UserSample:
        """With other users than before, models would meet some without their past, and lose others."""
        before = position.sample if position.counts.relayed else history.sample
        sample = UserSample.of(self.options) or before
        if sample != before and position.next_seq and not self.change_fields:
            raise HitstreamError(
                f"The run {self.run.name!r} has {before}, not {sample}. Leave out --sample-users to go on as "
                "before, or add --change-fields to change that from here on."
            )
        return sample

    def _carry(self, writer: EventWriter, position: RelayPosition, reporter: Reporter) -> None:
        """Until asked to stop, or until the source has more partitions."""
        fields = self._fields(position, position.cut_over.history_end)
        fields.tell()
        if position.sample.share < 1:
            say.info(f"Keeping {position.sample}.")
        if self.change_fields and position.counts.relayed:
            self._commit(writer, position)
        decode = self.registry.decode if self.registry else without_registry
        if self.registry:
            self.registry.known, self.registry.while_waiting = position.schema, reporter.tell

        def read(messages: list[Message], sent: Sequence[float]) -> Rows:
            return read_rows(messages, decode(list(map(Message.value, messages)), sent), sent, fields)

        cut_over = CutOver(self.run, writer.stream, position.cut_over)
        with closing(SourceReader(self.source, read, position.offsets, position.cut_over.since)) as reader:
            partitions = len(reader.partitions)
            say.info(f"Relaying {partitions} partition(s) of {self.source.topic} to {self.run.events}.")
            review_at, told = time.monotonic() + REVIEW_SECONDS, str(position.counts)
            reporter.note(position)
            while not self.run.cluster.stop.is_set():
                reporter.lag = reader.lag()
                reporter.tell()
                try:
                    rows = reader.read()
                except Stopped:  # nothing was written since the last commit
                    return
                if rows:
                    position.offsets = reader.offsets
                    self._publish(writer, rows, cut_over, position)
                    reporter.note(position)
                if time.monotonic() > review_at:
                    review_at = time.monotonic() + REVIEW_SECONDS
                    if told != (told := str(position.counts)):
                        unseen = ", ".join(sorted(fields.unseen))
                        say.info(f"{told}. No record has had {unseen}." if unseen else f"{told}.")
                    if len(partitions_of(self.source.cluster, self.source.topic)) > partitions:
                        return

    def _publish(
        self, writer: EventWriter, rows: list[Row], cut_over: CutOver, position: RelayPosition
    ) -> None:
        """One transaction: the events, the dead letters, and the position after them."""
        events: list[EventRecord] = []
        has_lists = False
        for row in rows:
            if isinstance(row, EventRecord):
                events.append(row)
            elif isinstance(row, Lines):
                events += row.events
                has_lists |= len(row.events) > 1
                position.counts.filtered += row.filtered
            else:
                self._set_aside(writer, row, position)
        if position.sample.share < 1:
            sampled = position.sample.has(list(map(attrgetter("user"), events)))
            position.counts.unsampled += len(events) - int(sampled.sum())
            events = list(compress(events, sampled.tolist()))
        if new := cut_over.new(events):
            writer.write_live(new)
            position.count(np.fromiter(map(attrgetter("time"), new), np.float64, len(new)), has_lists)
        position.counts.before_cut_over += len(events) - len(new)
        position.records += len(rows)
        self._commit(writer, position)

    def _commit(self, writer: EventWriter, position: RelayPosition) -> None:
        position.stream, position.next_seq = writer.stream, writer.next_seq
        if self.registry:
            position.schema = self.registry.known
        writer.remember(memory.POSITION, encode(position))
        writer.commit()

    def _set_aside(self, writer: EventWriter, row: Unreadable, position: RelayPosition) -> None:
        message, reason, counts = row.message, row.reason[:1000], position.counts
        position.last_dead_letter = reason
        place = {"topic": message.topic(), "partition": message.partition(), "offset": message.offset()}
        headers = {name: str(value) for name, value in {"v": 1, "reason": reason, **place}.items()}
        value, key = message.value(), message.key()
        value, key = value and value[:MAX_RECORD_BYTES], key and key[:MAX_ID_BYTES]
        writer.write_aside(self.dead_letters, value, key=key, headers=headers, partition=0)
        counts.unreadable += 1
        if counts.unreadable <= 5 or counts.unreadable.bit_count() == 1:
            say.warning(
                f"Partition {message.partition()}, offset {message.offset()} goes to {self.dead_letters} "
                f"({counts.unreadable:,} so far). {reason}"
            )
