"""From a log to a run's events topic: flat out, at a steady rate, or by the log's own clock."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from math import isfinite
from pathlib import Path
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hitstream.errors import HitstreamError
from hitstream.events import Announcement, Block, Notice
from hitstream.logs.fields.clock import is_timed
from hitstream.logs.fields.mapping import FieldMapping
from hitstream.logs.log import Log
from hitstream.logs.options import LogOptions
from hitstream.transport import memory
from hitstream.transport.cluster import Stopped
from hitstream.transport.ends import Tail, read_tail
from hitstream.transport.records import encode
from hitstream.transport.topics import Run
from hitstream.transport.writer import Aborted, EventWriter

BLOCK_EVENTS: Final = 8192
REMEMBERED: Final = ("options", "columns", "unused_columns", "left_out")
"""What a run keeps of its log's `reading`."""
FIELD_OPTIONS: Final = (
    "user",
    "item",
    "time",
    "time_format",
    "context",
    "item_attribute",
    "user_attribute",
    "type",
    "served",
    "preset",
    "missing",
)
TABLES: Final = ("items", "users")
say = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pace:
    """With neither, flat out."""

    rate: float | None = None
    """Events a second."""
    speed: float | None = None
    """Seconds of the log's clock in one second."""

    def __post_init__(self) -> None:
        if self.rate is not None and self.speed is not None:
            raise HitstreamError("Give --rate or --speed, not both.")
        for option, value in (("--rate", self.rate), ("--speed", self.speed)):
            if value is not None and not (isfinite(value) and value > 0):
                raise HitstreamError(f"{option} must be a number above zero, not {value:g}.")

    def moments(self, block: Block) -> NDArray[np.float64] | None:
        """When each event is due, in seconds from any fixed origin."""
        if self.rate:
            return np.arange(block.first, block.first + len(block)) / self.rate
        return block.time / self.speed if self.speed else None


FLAT_OUT: Final = Pace()


def replay(log: Log, run: Run, pace: Pace = FLAT_OUT, leave_open: bool = False) -> int:
    """Write what the topic lacks of the log, then a marker. Returns how many events it lacked."""
    lacking = check_replay(log, run, pace, leave_open)
    if pace.speed and not is_timed(log):
        say.warning(f"The log has no times, so --speed {pace.speed:g} means as many events a second.")
    while lacking is not None:
        try:
            with EventWriter(run, log.fingerprint) as writer:
                if not _is_complete(writer.tail, log, run, leave_open):
                    _write_rest(writer, log, run, pace, leave_open)
                    writer.mark("open" if leave_open else "end")
                    writer.commit()
            break
        except Aborted as error:
            say.warning("%s Going on from the last event that it kept.", error)
    return lacking or 0


def check_replay(log: Log, run: Run, pace: Pace, leave_open: bool = False) -> int | None:
    """Refuse a replay that cannot be, without fencing a writer that is rightly at work.

    Returns how many events the topic lacks, or None if it does not even lack the marker.
    """
    if pace.speed and len(log) > 1 and log.frame["time"][0] == log.frame["time"][-1]:
        raise HitstreamError(
            "--speed follows the log's clock, but this log has no times that differ. Use --rate."
        )
    tail = read_tail(run)
    return None if _is_complete(tail, log, run, leave_open) else len(log) - (tail.next_seq if tail else 0)


def with_run_fields(options: LogOptions, run: Run) -> LogOptions:
    """A replay that names no field takes those of the run's history, if that has begun."""
    if options.given().keys() & FIELD_OPTIONS or (tail := read_tail(run)) is None:
        return options
    history = memory.read_history(run, tail.stream)
    given = history.reading.get("options", {}) if history else {}
    return replace(options, **{name: given[name] for name in FIELD_OPTIONS if name in given})


def _reading(log: Log) -> dict[str, Any]:
    """With the tables' whole paths, since a relay may start in another folder."""
    reading = {part: log.reading[part] for part in REMEMBERED if part in log.reading}
    given = reading.get("options", {})
    tables = {name: str(Path(given[name]).resolve()) for name in TABLES if name in given}
    return reading | {"options": given | tables}


def _difference(log: Log, run: Run, stream: str) -> str:
    history = memory.read_history(run, stream)
    if not (history and "columns" in history.reading and "columns" in log.reading):
        return ""
    was, now = (FieldMapping.from_json(reading["columns"]) for reading in (history.reading, log.reading))
    return f" ({'; '.join(changes)})" if (changes := was.changes(now)) else ""


def _is_complete(tail: Tail | None, log: Log, run: Run, leave_open: bool) -> bool:
    if tail is None:
        return False
    if not tail.is_of(log.fingerprint):
        raise HitstreamError(
            f"The run {run.name!r} already has {tail.next_seq:,} events that are not from this log, or that "
            f"were read with other options{_difference(log, run, tail.stream)}. "
            f"Give a new --run, or delete {run.events} and {run.results}."
        )
    if tail.state == "ended" and not tail.kept:
        raise HitstreamError(
            f"The run {run.name!r} has ended, and Kafka has since deleted its events. Give a new --run."
        )
    if tail.state == "ended" and leave_open:
        raise HitstreamError(f"The run {run.name!r} has ended, and cannot be opened again. Give a new --run.")
    if tail.state == "open" and not leave_open:
        raise HitstreamError(
            f"The run {run.name!r} has this log already, and was left open for live events. "
            "Add --leave-open, or give a new --run."
        )
    return tail.state != "replaying"


def _write_rest(writer: EventWriter, log: Log, run: Run, pace: Pace, leave_open: bool) -> None:
    if writer.next_seq:
        say.info(f"Resuming at event {writer.next_seq:,} of {len(log):,}.")
    else:
        writer.remember(memory.HISTORY, encode(memory.History(stream=writer.stream, reading=_reading(log))))
        writer.write_notices(
            [Announcement("available", item, known) for item, known in log.catalogue.items()]
        )
    # Notices have no number, and live events are in no log, so a repeat among those would not be harmless.
    quickly = pace != FLAT_OUT and not (log.notices or leave_open)
    for part in paced(log.stream(BLOCK_EVENTS, start=writer.next_seq), pace, run.cluster.stop.wait):
        if quickly and isinstance(part, Block):
            writer.publish_repeatable(part)
        else:
            writer.write(part)
            writer.commit()
    if run.cluster.stop.is_set():
        raise Stopped(f"Stopped after {writer.next_seq:,} of {len(log):,} events. The same command resumes.")


def paced(
    stream: Iterable[Block | Notice],
    pace: Pace,
    sleep: Callable[[float], bool],
    clock: Callable[[], float] = time.monotonic,
) -> Iterator[Block | Notice]:
    """The stream in pieces, each when it is due, until `sleep` returns True.

    Moments count from the first event, not from the one before, so that delays never add up.
    """
    origin = None
    for part in stream:
        if isinstance(part, Notice) or (moments := pace.moments(part)) is None:
            if sleep(0):
                return
            yield part
            continue
        if origin is None:
            origin = clock() - float(moments[0])
        done = 0
        while done < len(part):
            if sleep(min(max(0, origin + moments[done] - clock()), 1)):
                return
            due = int(np.searchsorted(moments + origin, clock(), side="right"))
            if due > done:
                yield part.slice(done, due)
                done = due
