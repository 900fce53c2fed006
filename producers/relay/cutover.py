"""From history to live events, with none repeated and none skipped.

A time alone cannot settle that: an export ends in the middle of a second, and lacks the events that were
still on their way. So a live event from the cut-over time on is left out only if history has its twin.
"""

import logging
import time
import zlib
from collections import Counter
from collections.abc import Generator
from contextlib import closing
from itertools import groupby, islice, pairwise
from math import inf, nextafter
from operator import attrgetter
from statistics import median_low
from typing import Any, Final

import numpy as np

from hitstream.errors import HitstreamError
from hitstream.logs.fields.clock import written
from hitstream.logs.fields.mapping import NAMED_DETAILS
from hitstream.producers.relay.position import CutOverState
from hitstream.transport.blocks.events import decode, events_in
from hitstream.transport.ends import Tail, short_reader
from hitstream.transport.memory import newest_first
from hitstream.transport.records import EventRecord
from hitstream.transport.topics import Run

MAX_OVERLAP: Final = 1_000_000
LOOK_BACK: Final = 200
LOOK_AT_DETAILS: Final = 4000
MOST_DOUBTED: Final = 10
LEAP_STEPS: Final = 10
"""A leap is this many of history's usual steps from one time to the next, within the two bounds below."""
SHORTEST_LEAP: Final = 60
ALWAYS_A_LEAP: Final = 6 * 3600
_twin_key: Final = attrgetter("time", "user", "item", "type")
say = logging.getLogger(__name__)


def new_cut_over(run: Run, history: Tail | None, since: float | None) -> CutOverState:
    """Without `since`, live events take over where history ends."""
    if history is None or history.time is None:
        return CutOverState(since=since)
    if not history.kept:  # no twin can be found, so whatever is as old counts as history
        after = nextafter(min(history.time, time.time()), inf)
        say.warning(f"Kafka has deleted history. Live events take over after {written(after)}.")
        return CutOverState(since=max(after, since or after))
    end = history_end(run, history)
    say.info(
        f"History ends at {written(history.time if end is None else end)}, after {history.next_seq:,} events."
    )
    if end != history.time:
        say.info(
            f"Its last times, up to {written(history.time)}, may be wrong, so they do not set the cut-over."
        )
    if since is not None and end is not None and since > end:
        say.warning(f"Events between then and --from {written(since)} may be in neither part.")
    with closing(short_reader(run, run.events)) as receiver:
        return CutOverState(
            since=end if since is None else since, history_time=history.time, history_end=receiver.span()[1]
        )


def history_end(run: Run, history: Tail) -> float | None:
    """The time of history's last event, passing over those in the future and a few that follow a leap.

    A leap may be a real pause. Then the cut-over is merely early, and the twins of those few are left out.
    """
    now = time.time()
    with closing(_backwards(run, history.stream)) as events:
        orders = groupby(events, attrgetter("time", "user"))  # the lines of one count once
        times = list(islice((at for (at, _), _ in orders if at <= now), LOOK_BACK))
    steps = [later - earlier for later, earlier in pairwise(times)]
    usual = median_low([step for step in steps if step > 0] or [0])
    leap = min(max(LEAP_STEPS * usual, SHORTEST_LEAP), ALWAYS_A_LEAP)
    doubted = max((count for count, step in enumerate(steps[:MOST_DOUBTED], 1) if step > leap), default=0)
    return times[doubted] if times else None


def carried_by_history(run: Run, stream: str, before: int | None) -> frozenset[str] | None:
    """The details that history's last events have, as a mapping names them. None if there are no such events."""
    with closing(_backwards(run, stream, before)) as newest:
        events = list(islice(newest, LOOK_AT_DETAILS))
    named = {f"{d}.{name}" for event in events for d in NAMED_DETAILS for name in getattr(event, d) or ()}
    return frozenset(named | {"type" for event in events if event.type}) if events else None


def _backwards(run: Run, stream: str, before: int | None = None) -> Generator[EventRecord]:
    with closing(short_reader(run, run.events)) as receiver:
        for message in newest_first(receiver, before):
            yield from (event for event in events_in(decode(message.value()))[::-1] if event.stream == stream)


class CutOver:
    """Tells which live events are new. It keeps its state up to date, and goes on from it after a restart."""

    def __init__(self, run: Run, stream: str, state: CutOverState) -> None:
        self._state = state
        self._since = -inf if state.since is None else state.since
        self._last = -inf if state.history_time is None else state.history_time
        self._unmatched = self._overlap(run, stream) if self._since <= self._last else Counter()
        if not state.unmatched:
            self._pack()
        saved = np.frombuffer(zlib.decompress(state.unmatched), "<u4").tolist()
        if len(saved) == len(self._unmatched):
            self._unmatched = Counter(dict(zip(self._unmatched, saved, strict=True)))
        else:  # Kafka has since deleted that part of history. Whatever is as old now counts as history.
            self._since, self._unmatched = nextafter(self._last, inf), Counter()

    def new(self, events: list[EventRecord]) -> list[EventRecord]:
        recent = [event for event in events if event.time >= self._since]
        kept = [event for event in recent if event.time > self._last or not self._take_twin(event)]
        if len(kept) < len(recent):
            self._pack()
        return kept

    def _take_twin(self, event: EventRecord) -> bool:
        key = _twin_key(event)
        if found := self._unmatched[key] > 0:
            self._unmatched[key] -= 1
        return found

    def _pack(self) -> None:
        self._state.unmatched = zlib.compress(np.array(list(self._unmatched.values()), "<u4").data, 1)

    def _overlap(self, run: Run, stream: str) -> Counter[Any]:
        overlap = Counter[Any]()
        with closing(_backwards(run, stream, self._state.history_end)) as events:
            for record in events:
                if record.time < self._since:
                    break
                overlap[_twin_key(record)] += 1
                if len(overlap) > MAX_OVERLAP:
                    raise HitstreamError(
                        f"History has more than {MAX_OVERLAP:,} events from {written(self._since)} on, "
                        "which is too many to match with live ones. Give a later --from."
                    )
        return overlap
