"""The dates of places in a stream, for the time axes."""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hitstream.evaluation.results import Results
from hitstream.logs.fields.clock import YEAR
from hitstream.scoreboard.timelines import Timeline

DAY: Final = 86_400
EARLIEST, LATEST = 5 * YEAR, 200 * YEAR
"""Smaller times are a count of rows or of seconds, and no dates."""
NEIGHBOURS: Final = 10
Line = tuple[NDArray[Any], NDArray[np.float64]]


class Axis:
    """Days since 1970, as matplotlib takes dates, if the events have dates; otherwise their numbers."""

    def __init__(self, results: Results) -> None:
        self._first, self._times = results.first, results.events["time"].to_numpy()
        timed = results.source.reading.get("columns", {}).get("time", True)
        start, end = self._typical(np.array([0, len(self._times) - 1]))
        self.is_dated = bool(timed and EARLIEST < start < end < LATEST and not np.isnan(self._times).any())
        self._span = start, end

    def placed(self, timeline: Timeline) -> Line:
        rows, values = timeline
        if not self.is_dated:
            return rows + self._first, values
        return np.maximum.accumulate(self._typical(rows).clip(*self._span)) / DAY, values

    def _typical(self, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        """The median time around each row, so that a wrong clock does not stretch the axis."""
        count = min(2 * NEIGHBOURS + 1, len(self._times))
        firsts = (rows - NEIGHBOURS).clip(0, len(self._times) - count)
        return np.asarray(np.median(self._times[firsts[:, None] + np.arange(count)], axis=1))
