"""Times that can be read, but not believed."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Final

import numpy as np
from numpy.typing import NDArray

from hitstream.errors import HitstreamError
from hitstream.logs.log import Log

FUTURE_SECONDS: Final = 86_400
"""More than any time zone."""
YEAR: Final = 365 * 86_400
FAR: Final = 2 * YEAR
PAUSES: Final = 10
"""A gap that is less than this many times the longest among the other rows is one more pause."""
FUTURE: Final = "has a time more than a day in the future (see --time-format)"
STRAY: Final = "has a time that is years from all the others"

Times = NDArray[np.float64]


def wrong_times(times: Times, now: float) -> Iterator[tuple[str, slice]]:
    """Each fault that sorted Unix seconds may have, and the rows that have it. All are at either end."""
    present = int(times.searchsorted(now + FUTURE_SECONDS, "right"))
    yield FUTURE, slice(present, len(times))
    start, end = _without_strays(times[:present])
    yield STRAY, slice(0, start)
    yield STRAY, slice(end, present)


def _without_strays(times: Times) -> tuple[int, int]:
    """The span of rows that is left without the few that lie years before or after it."""
    count = len(times)
    if count < 3 or times[-1] - times[0] <= FAR:
        return 0, count
    # A missing or broken time is often read as 1970, and may be so on many rows.
    unset = int(times.searchsorted(YEAR))
    if 0 < 2 * unset < count and times[0] > -YEAR and times[unset] > PAUSES * FAR:
        start, end = _without_strays(times[unset:])
        return unset + start, unset + end

    gaps = np.diff(times)
    cuts = (np.flatnonzero(gaps > FAR) + 1).tolist()
    few = max(1, min(5, count // 5), count // 100)
    start = max((cut for cut in cuts if cut <= few), default=0)
    end = min((cut for cut in cuts if count - cut <= few), default=count)
    if 2 * (end - start) <= count:
        return 0, count
    # A sparse log, or the thin beginning of a long one, has wide gaps by nature.
    least = max(PAUSES * gaps[start : end - 1].max(), (times[end - 1] - times[start]) / 2)
    wide = [cut for cut in cuts if gaps[cut - 1] > least]
    start = max((cut for cut in wide if cut <= start), default=0)
    return start, min((cut for cut in wide if cut >= end), default=count)


def check_times_differ(log: Log) -> None:
    """Refuse a log of one moment, since events of one time do not inform each other."""
    times = log.frame["time"]
    if len(log) > 2 and times[0] == times[-1]:
        raise HitstreamError(
            f"All {len(log):,} events have the same time, {written(times[0])}, so none would be learned before "
            "the last is tested. Name another column with --time, or keep the rows' order with --time none."
        )


def is_timed(log: Log) -> bool:
    """Otherwise its events count as one second apart."""
    return bool(log.reading.get("columns", {}).get("time", True))


def written(time: float) -> str:
    return (datetime.fromtimestamp(0, UTC) + timedelta(seconds=time)).isoformat()
