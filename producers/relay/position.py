"""Where a relay stands. It is written in the same transaction as the events, so the two never disagree.

It has a compacted topic of its own: a consumer group's offsets expire, and cannot name another cluster.
"""

from typing import Any, Final, Literal

import numpy as np
from msgspec import Struct, field
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hitstream.logs.sample import UserSample
from hitstream.transport import memory
from hitstream.transport.topics import Run

WITNESSES: Final = 8
"""So many events in a row must have reached a time before the clock does. An order's lines are one witness."""
NEAR_SECONDS: Final = 3600
"""A time that is further ahead of the next event's may be wrong, and does not by itself make that one late."""


class Counts(Struct, kw_only=True):
    """Every record that a relay has passed is in one of the first five; one with a list, once for each element."""

    relayed: int = 0
    unreadable: int = 0
    before_cut_over: int = 0
    filtered: int = 0
    """Rightly without an item, as a page view is."""
    unsampled: int = 0
    late: int = 0
    """Relayed, after an event with a later time."""

    def __str__(self) -> str:
        return (
            f"{self.relayed:,} events relayed, {self.late:,} of them late; {self.unreadable:,} unreadable; "
            f"{self.before_cut_over:,} left out as history; {self.filtered:,} without an item"
        ) + f"; {self.unsampled:,} of users outside the sample" * bool(self.unsampled)


class CutOverState(Struct, kw_only=True):
    """Where history meets live events."""

    since: float | None = None
    """Live events before this time are left out."""
    history_time: float | None = None
    """Of history's last event."""
    history_end: int = 0
    """The offset in the events topic before which history lies."""
    unmatched: bytes = b""
    """Which of history's events from `since` on have not come again yet. `CutOver` packs it."""


class RelayPosition(Struct, kw_only=True):
    v: Literal[1]
    stream: str
    next_seq: int
    source: str = ""
    options: str = ""
    cut_over: CutOverState = field(name="seam", default_factory=CutOverState)
    clock: float | None = None
    """The latest time that `WITNESSES` events in a row have reached."""
    time: float | None = None
    """Of the stream's last event."""
    fields: dict[str, Any] | None = None
    """The mapping, as `FieldMapping.as_json` gives it. 0.1.0 had none."""
    settled: bool = False
    """Whether enough records have borne the mapping out."""
    schema: int | None = None
    """The id of a schema that the registry has had."""
    sample: UserSample = field(default_factory=UserSample)
    records: int = 0
    last_dead_letter: str | None = None
    offsets: dict[int, int] = field(default_factory=dict)
    counts: Counts = field(default_factory=Counts)
    recent: list[float] = field(default_factory=list)
    """The times of the last `WITNESSES` events."""

    def count(self, times: NDArray[np.float64], has_lists: bool = False) -> None:
        """Events with these times have been relayed. With lists, those of one time are taken for one record's."""
        firsts = np.flatnonzero(np.append(True, np.diff(times) != 0)) if has_lists else np.arange(len(times))
        times, lines = times[firsts], np.diff(firsts, append=len(times))
        start = -np.inf if self.clock is None else self.clock
        every = np.concatenate([[start] * (WITNESSES - len(self.recent)), self.recent, times])
        before = sliding_window_view(every[:-1], WITNESSES)
        clock = np.maximum.accumulate(before.min(axis=1)).clip(start)
        ahead = before - times[:, None]
        late = (times < clock) | ((ahead > 0) & (ahead <= NEAR_SECONDS)).any(axis=1)
        self.time = float(times[-1])
        self.counts.relayed += int(lines.sum())
        self.counts.late += int(lines[late].sum())
        self.clock = float(clock[-1]) if np.isfinite(clock[-1]) else None
        self.recent = every[-min(len(self.recent) + len(times), WITNESSES) :].tolist()


def read_position(run: Run) -> RelayPosition | None:
    """If the last one is damaged, the one before it will not fit the stream."""
    return memory.latest(run, [memory.POSITION], RelayPosition)
