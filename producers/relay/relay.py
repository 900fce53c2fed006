"""From somebody's live topic to a run's events topic, each event exactly once."""

import logging
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Final

from hitstream.errors import HitstreamError
from hitstream.events import DETAILS, MAX_ID_BYTES, MAX_RECORD_BYTES
from hitstream.logs.options import LogOptions
from hitstream.producers.relay.cutover import CutOver, history_end, new_cut_over
from hitstream.producers.relay.fields import Fields
from hitstream.producers.relay.position import Counts, RelayPosition, read_position
from hitstream.producers.relay.source import LiveTopic, SourceReader, Unreadable
from hitstream.transport import memory
from hitstream.transport.cluster import Wait
from hitstream.transport.ends import Tail, read_tail
from hitstream.transport.records import EventRecord, as_block, encode
from hitstream.transport.topics import Run, ensure_topic, partitions_of
from hitstream.transport.writer import Aborted, EventWriter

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

    def serve(self) -> Counts:
        """Relay until the cluster's `stop` is set. The counts include those of earlier processes."""
        self._prepare()
        while True:
            try:
                with EventWriter(self.run) as writer:
                    position = self._resume(writer)
                    self._carry(writer, position)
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
        Fields(self.options)  # refuses a bad --time-format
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
        unchanged = (saved.source, saved.options) == (self.source.identity(), self._asked())
        return saved if saved.counts.relayed or (unchanged and bool(saved.next_seq) == bool(tail)) else None

    def _check_same(self, saved: RelayPosition) -> None:
        if saved.source != (source := self.source.identity()):
            raise HitstreamError(
                f"The run {self.run.name!r} was relayed from {saved.source}, and cannot go on from {source}, "
                "which is another topic or was created again. Start a new --run."
            )
        if self.since not in (None, saved.cut_over.since):
            raise HitstreamError(f"The run {self.run.name!r} is past its cut-over. Leave out --from.")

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
                options=self._asked(),
                cut_over=new_cut_over(self.run, tail, self.since),
                time=tail.time if tail else None,
                clock=history_end(self.run, tail) if tail else None,
            )
        self._check_same(saved)
        say.info(f"Resuming: {saved.counts}.")
        if saved.clock is not None and saved.clock > time.time():  # 0.1.0 let one wrong time set it
            saved.clock = None
        return saved

    def _cut_over_too_late(self, saved: RelayPosition, tail: Tail | None) -> bool:
        """Whether a wrong time in history, which 0.1.0 believed, has made it leave out every live event so far."""
        if saved.counts.relayed or self.since is not None or tail is None or saved.cut_over.since is None:
            return False
        end = history_end(self.run, tail)
        return end is not None and end < saved.cut_over.since

    def _asked(self) -> str:
        return encode({**self.options.given(), "from": self.since}).decode()

    def _carry(self, writer: EventWriter, position: RelayPosition) -> None:
        """Until asked to stop, or until the source has more partitions."""
        fields = Fields(self.options, position.timed)
        cut_over = CutOver(self.run, writer.stream, position.cut_over)
        with closing(SourceReader(self.source, fields, position.offsets, position.cut_over.since)) as reader:
            partitions = len(reader.partitions)
            say.info(f"Relaying {partitions} partition(s) of {self.source.topic} to {self.run.events}.")
            review_at, told = time.monotonic() + REVIEW_SECONDS, str(position.counts)
            while not self.run.cluster.stop.is_set():
                if rows := reader.read():
                    position.offsets, position.timed = reader.offsets, fields.timed
                    self._publish(writer, rows, cut_over, position)
                if time.monotonic() > review_at:
                    review_at = time.monotonic() + REVIEW_SECONDS
                    if told != (told := str(position.counts)):
                        unseen = ", ".join(sorted(fields.unseen))
                        say.info(f"{told}. No record has had {unseen}." if unseen else f"{told}.")
                    if len(partitions_of(self.source.cluster, self.source.topic)) > partitions:
                        return

    def _publish(
        self,
        writer: EventWriter,
        rows: list[EventRecord | Unreadable],
        cut_over: CutOver,
        position: RelayPosition,
    ) -> None:
        """One transaction: the events, the dead letters, and the position after them."""
        events = []
        for row in rows:
            if isinstance(row, EventRecord):
                events.append(row)
            else:
                self._set_aside(writer, row, position.counts)
        if new := cut_over.new(events):
            block = as_block(new, DETAILS)
            writer.write(block)
            position.count(block.time)
        position.counts.before_cut_over += len(events) - len(new)
        position.stream, position.next_seq = writer.stream, writer.next_seq
        writer.remember(memory.POSITION, encode(position))
        writer.commit()

    def _set_aside(self, writer: EventWriter, row: Unreadable, counts: Counts) -> None:
        message, reason = row.message, row.reason[:1000]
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
