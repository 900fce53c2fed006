"""Keeping one part of a run going: restarting it with a back-off, and giving up if that does not help."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Final

from hitstream.runs.channel import Impaired, Saved
from hitstream.runs.processes.children import Child
from hitstream.runs.roster import PartState, State
from hitstream.transport.flow_control import Bookmark
from hitstream.transport.topics import Run

MOST_FAILURES: Final = 5
"""In a row. A part that has saved further progress, or has run for `HEALTHY_SECONDS`, begins a new row."""
HEALTHY_SECONDS: Final = 600
FIRST_PAUSE_SECONDS: Final = 1
LONGEST_PAUSE_SECONDS: Final = 30


@dataclass(frozen=True, kw_only=True)
class Part:
    name: str
    command: Sequence[str]
    """The arguments of `hitstream`."""
    model: str | None = None
    after: str | None = None
    """The part that must be done before this one starts."""
    reads: str | None = None
    """The topic in which it goes back to its checkpoint after a crash."""
    job: str | None = None
    """Among workers, the parts of a job run on one machine. A part without one runs wherever it is listed."""
    is_wanted: bool = True
    """Otherwise it is a job only once another worker has entered it."""
    is_done: Callable[[], bool] | None = None
    """Whether its work is done already, as by another worker."""


class Keeper:
    def __init__(self, part: Part, run: Run, say: Callable[[str], None], hear: Callable[[Any], None]) -> None:
        self.part, self.status = part, PartState(model=part.model)
        self.child: Child | None = None
        self._say, self._hear = say, hear
        self._failures = self._pauses = self._saved = self._saved_before = 0
        self._began = self._due = 0.0
        # The embedded broker would drop what lies between a checkpoint and a crash.
        holds = part.reads and run.cluster.kind.drops_unread
        self._bookmark = Bookmark(run.cluster, part.reads, 0) if holds and part.reads else None

    @property
    def is_over(self) -> bool:
        return self.status.state in ("done", "stopped", "given up")

    def look(self, waited: float, hang_timeout: float) -> None:
        if self._bookmark:
            self._bookmark.move(self._saved)
        if self.child is None:
            if not self.is_over and time.monotonic() >= self._due:
                self._start()
        elif reason := self.child.failure or self.child.hang(waited, hang_timeout):
            self._fail(reason, counts=not self.child.was_cut_off)
        elif self.child.is_done:
            self.end("done")

    def end(self, state: State) -> None:
        self._let_go(state)
        if self._bookmark:
            self._bookmark.close()
            self._bookmark = None

    def _start(self) -> None:
        if self.part.is_done and self.part.is_done():
            self.end("done")
            return
        self.status.restarts += self.status.state == "restarting"
        self._began, self._saved_before = time.monotonic(), self._saved
        self.child = Child(
            self.part.command, self._show, self._note, talkative=True, leased=bool(self.part.job)
        )
        self.status.state, self.status.pid = "running", self.child.pid

    def _show(self, line: str) -> None:
        self._say(line if line.startswith(f"{self.part.name} ") else f"{self.part.name}: {line}")

    def _note(self, news: Any) -> None:
        if isinstance(news, Saved):
            self._saved = max(self._saved, news.offset)
        elif isinstance(news, Impaired):
            self.status.impaired = news.reason
        else:
            self._hear(news)

    def _fail(self, reason: str, counts: bool) -> None:
        """An outage of Kafka does not count against a part."""
        if self._saved > self._saved_before or time.monotonic() - self._began > HEALTHY_SECONDS:
            self._failures = self._pauses = 0
        self._failures += counts
        self.status.failure = reason
        if self._failures >= MOST_FAILURES:
            self.end("given up")
            self._say(f"Gave up on {self.part.name}, which failed {MOST_FAILURES} times in a row. {reason}")
            return
        pause = min(FIRST_PAUSE_SECONDS * 2**self._pauses, LONGEST_PAUSE_SECONDS)
        self._pauses, self._due = min(self._pauses + 1, 10), time.monotonic() + pause
        self._let_go("restarting")
        self._say(f"{self.part.name} failed, and starts again in {pause:g} s. {reason}")

    def _let_go(self, state: State) -> None:
        if self.child:
            self.child.kill()
        self.child, self.status.state, self.status.pid, self.status.impaired = None, state, None, None
