"""How up to date a reader is: the last moment at which its topic held nothing that it has not read by now."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import Final, NamedTuple

from hitstream.transport.ends import short_reader
from hitstream.transport.topics import Run

LOOK_SECONDS: Final = 0.5


class End(NamedTuple):
    offset: int
    seen_at: float
    """By the monotonic clock, just before the question."""


class EndWatcher:
    def __init__(self, run: Run, topic: str) -> None:
        self._run, self._topic = run, topic
        self.latest: End | None = None

    def watch(self) -> None:
        """Until the command is stopped. In an outage, `latest` stays as it was."""
        with closing(short_reader(self._run, self._topic)) as receiver:
            receiver.rest()
            while True:
                now = time.monotonic()
                self.latest = End(receiver.span()[1], now)
                if self._run.cluster.stop.wait(LOOK_SECONDS):
                    return


class Freshness:
    def __init__(self, ends: EndWatcher, offset: Callable[[], int]) -> None:
        self._ends, self._offset = ends, offset
        self._goal: End | None = None
        self._reached: End | None = None

    def current_at(self) -> float | None:
        """Ask after each read. None until the reader has come to an end that was seen."""
        if self._goal is self._reached:
            self._goal = self._ends.latest
        if self._goal and self._goal is not self._reached and self._offset() >= self._goal.offset:
            self._reached = self._goal
        return self._reached.seen_at if self._reached else None
