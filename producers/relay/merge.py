"""Partitions merged by time. Each keeps its own order, so one offset for each says what has been released."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from math import inf, nan
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

MARK: Final = np.dtype([("time", "f8"), ("sent", "f8"), ("arrived", "f8"), ("offset", "i8"), ("bytes", "i8")])
"""Of one record: its event's time (NaN if it has none), Kafka's timestamp, and when it reached the merge."""
LEAP_SECONDS: Final = 60
"""A time that is this far ahead of the one before it is judged by the one after it."""


class Merge[T]:
    """Holds a record until every other partition has come as far, or until it has waited `max_wait` seconds.

    Partitions that are still catching up are always waited for.
    """

    def __init__(self, partitions: Iterable[int], max_wait: float) -> None:
        self._max_wait = max_wait
        self._rows: dict[int, list[T]] = {partition: [] for partition in partitions}
        self._marks = {partition: np.empty(0, MARK) for partition in self._rows}
        self._passed = dict.fromkeys(self._rows, nan)
        """Each partition's clock at the last record that was released."""

    def add(self, partition: int, rows: Sequence[T], marks: NDArray[Any]) -> None:
        self._rows[partition] += rows
        self._marks[partition] = np.concatenate([self._marks[partition], marks])

    def first_held(self) -> dict[int, int]:
        """The offset of the oldest record held, for the partitions that have one."""
        return {partition: int(marks["offset"][0]) for partition, marks in self._marks.items() if len(marks)}

    def bytes_held(self) -> dict[int, int]:
        """Without each partition's last record, which may have to wait for the next and so must not stop it."""
        return {partition: int(marks["bytes"][:-1].sum()) for partition, marks in self._marks.items()}

    def release(self, catching_up: Collection[int], now: float) -> list[T]:
        """The records that may go, in order of time."""
        clocks = {p: _clock(marks, self._passed[p]) for p, marks in self._marks.items()}
        reached = {partition: clock.max(initial=-inf) for partition, clock in clocks.items()}
        overdue = max(
            clocks[partition][marks["arrived"] <= now - self._max_wait].max(initial=-inf)
            for partition, marks in self._marks.items()
        )
        surely = [_surely_reached(clocks[partition], self._passed[partition]) for partition in catching_up]
        limit = min([max(overdue, min(reached.values())), *surely])

        parts, times = [], []
        for partition, clock in clocks.items():
            count = np.searchsorted(clock, limit, side="right")
            if count and clock[count - 1] > -inf:
                self._passed[partition] = clock[count - 1]
            parts.append(self._rows[partition][:count])
            times.append(self._marks[partition]["time"][:count])
            del self._rows[partition][:count]
            self._marks[partition] = self._marks[partition][count:]
        rows = list(chain.from_iterable(parts))
        return [rows[place] for place in np.argsort(np.concatenate(times), kind="stable").tolist()]


def _clock(marks: NDArray[Any], passed: float) -> NDArray[np.float64]:
    """How far a partition has come at each record.

    A time that lies after both its record's timestamp and a later record's time is from a wrong clock,
    and must not hold up the records behind it.
    """
    times = _without_spikes(marks["time"], passed)
    earliest_ahead = np.fmin.accumulate(times[::-1])[::-1]
    believed = np.fmax(np.minimum(times, marks["sent"]), earliest_ahead)
    return np.maximum.accumulate(np.fmax(believed, -inf))


def _without_spikes(times: NDArray[np.float64], passed: float) -> NDArray[np.float64]:
    """NaN for each time that leaps ahead, where the next goes on from the one before it.

    Kafka's timestamp cannot tell those: it may come from the same clock, or from a later import.
    """
    rows = np.flatnonzero(~np.isnan(times))
    known = times[rows]
    if len(known) < 2:
        return times
    before, own, after = (
        np.append(known[1] if np.isnan(passed) else passed, known[:-2]),
        known[:-1],
        known[1:],
    )
    believed = times.copy()
    believed[rows[:-1][(own - after > LEAP_SECONDS) & (abs(after - before) < own - before)]] = nan
    return believed


def _surely_reached(clock: NDArray[np.float64], passed: float) -> float:
    """A leap at the last record counts only once the next has come."""
    last = float(clock.max(initial=-inf))
    before = float(clock[:-1].max(initial=-inf if np.isnan(passed) else passed))
    return before if before > -inf and last - before > LEAP_SECONDS else last
