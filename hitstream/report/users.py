"""Results by user: a test that speaks of users in general, and hit rates by kind of user and item."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Final, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import stdtr

from hitstream.evaluation.results import Results
from hitstream.events import UNSCORED
from hitstream.scoreboard.breakdown import Flags
from hitstream.scoreboard.statistics import both_scored, differences, is_hit

ESTABLISHED_AFTER: Final = 5
"""A user with this many earlier events is established."""
LEAST_USERS: Final = 30
"""Users' hit rates are far from normal, so the t-test needs many."""


class UserTest(NamedTuple):
    users: int
    difference: float | None
    """The mean over users of their hit rate under one model less that under the other."""
    p: float | None


def user_tests(results: Results, pairs: Sequence[tuple[str, str]]) -> Iterator[UserTest]:
    """For each pair, a two-sided paired t-test over users' hit rates on the events that both scored."""
    known = results.events["user"].is_not_null().to_numpy()
    user = results.events["user"].to_physical().fill_null(0).to_numpy()
    ranks = cache(lambda name: np.where(known, results.ranks_of(name), np.uint8(UNSCORED)))
    counted = np.empty(0, np.bool_)
    for a, b in pairs:
        both = both_scored(ranks(a), ranks(b))
        if not np.array_equal(both, counted):  # nearly always, all pairs scored the same events
            counted, whose = both, user[both]
            events = np.bincount(whose)
        (difference,) = differences(ranks(a), ranks(b), [results.protocol.depth])
        disagree = np.flatnonzero(difference)
        gained = np.bincount(whose[disagree], difference[disagree], len(events))
        yield _t_test(gained[events > 0] / events[events > 0])


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Corrected so that the chance of any false finding among them all is within the level."""
    tested = sorted((p, place) for place, p in enumerate(p_values) if p is not None)
    corrected: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for smaller, (p, place) in enumerate(tested):
        corrected[place] = highest = max(highest, min(1.0, p * (len(tested) - smaller)))
    return corrected


def groups(results: Results) -> dict[str, Flags]:
    """Which events are in each group. One that Kafka no longer had is in none."""
    known, repeated = results.events["user"].is_not_null().to_numpy(), results.repeated
    earlier = pl.int_range(pl.len(), dtype=pl.UInt32).over("user")
    established = results.events.select(earlier >= ESTABLISHED_AFTER).to_series().to_numpy()
    return {
        "New users": known & ~established,
        "Established users": known & established,
        "First-time items": known & ~repeated,
        "Repeated items": repeated,
    }


def hit_rate_within(results: Results, name: str, group: Flags) -> float | None:
    ranks = results.ranks_of(name)
    scored = np.count_nonzero(group & (ranks != UNSCORED))
    return float(np.count_nonzero(group & is_hit(ranks, results.protocol.depth)) / scored) if scored else None


def _t_test(gains: NDArray[Any]) -> UserTest:
    users, mean = len(gains), float(gains.mean()) if len(gains) else None
    if mean is None or users < LEAST_USERS:
        return UserTest(users, mean, None)
    error = float(gains.std(ddof=1)) / users**0.5
    return UserTest(
        users, mean, float(2 * stdtr(users - 1, -abs(mean) / error)) if error else float(mean == 0)
    )
