"""The verdict: a confidence sequence for the difference in hit rate, which allows for bursts and for heavy users.

With n events, α shared among the pairs, and a variance per event σ² that was estimated from k parts:

    ℓ = ln((n + ρ) / (ρ·a²)),  a = α / (2·pairs),  ρ = 2000
    margin = √(σ²·(n + ρ)·(k − 1)·(exp(ℓ / (k − 1)) − 1)) / n

ℓ pays for looking at any time. The margin is worked out from blocks of time and from groups of users, and the
wider one counts. The interval is (n10 − n01) / n ± margin, and there is a winner when it leaves out zero.
"""

from dataclasses import dataclass
from typing import Final, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hitstream.scoreboard.groups import GROUPS, Groups
from hitstream.scoreboard.statistics import ALPHA, Counts, Differences

FIRST_BLOCK: Final = 250
LONG_BLOCK: Final = 1000
BURST_SCALE: Final = 500
MIN_BLOCKS: Final = 16
MAX_BLOCKS: Final = 64
MIN_GROUPS: Final = 16
MIN_EFFECTIVE_GROUPS: Final = 8
RHO: Final = 2000
EARLY_LEAD: Final = 640
"""Hits. A young stream may be one long burst, which no block can show. So only such a lead is called early."""

Floats = NDArray[np.float64]


class Margins(NamedTuple):
    by_time: Floats
    by_users: Floats


@dataclass
class Evidence:
    """All that the verdict needs of a stream of differences. It is the same however they were batched."""

    sums: Counts
    """For each row of the differences, the sum of each block. The last block in use may be partial."""
    disagreements: Counts
    group_sums: Counts
    """For each row, the sum in each group of users, and last that of the events without a group."""
    group_events: Counts

    @classmethod
    def empty(cls, rows: int) -> Self:
        return cls(
            sums=np.zeros((rows, MAX_BLOCKS), np.int64),
            disagreements=np.zeros(rows, np.int64),
            group_sums=np.zeros((rows, GROUPS + 1), np.int64),
            group_events=np.zeros(GROUPS + 1, np.int64),
        )

    @property
    def events(self) -> int:
        return int(self.group_events.sum())

    @property
    def ungrouped(self) -> int:
        return int(self.group_events[GROUPS])

    @property
    def groups(self) -> int:
        """How many are in use."""
        return int(np.count_nonzero(self.group_events[:GROUPS]))

    @property
    def largest_group(self) -> float:
        """Its share of the events."""
        return int(self.group_events[:GROUPS].max()) / max(self.events, 1)

    @property
    def by_time_alone(self) -> bool:
        """Whether most events lack a group. Then the blocks are those of 0.1.0, whose results had none."""
        return 2 * self.ungrouped > self.events

    @property
    def events_needed(self) -> int:
        return MIN_BLOCKS * (LONG_BLOCK if self.by_time_alone else FIRST_BLOCK)

    def extend(self, differences: Differences, groups: Groups) -> None:
        added = differences.shape[1]
        if not added:
            return
        size = _block_size(self.events)
        while size < _block_size(self.events + added):
            merged = self.sums[:, 0::2] + self.sums[:, 1::2]
            self.sums = np.hstack([merged, np.zeros_like(merged)])
            size *= 2
        block, filled = divmod(self.events, size)
        edges = np.arange(-filled, added, size).clip(0)
        self.sums[:, block : block + len(edges)] += np.add.reduceat(differences, edges, 1, np.int64)

        groups = np.minimum(groups, GROUPS)
        self.group_events += np.bincount(groups, minlength=GROUPS + 1)
        for row, difference in enumerate(differences):
            places = np.flatnonzero(difference != 0)
            self.disagreements[row] += len(places)
            self.group_sums[row] += np.bincount(groups[places], difference[places], GROUPS + 1).astype(
                np.int64
            )

    def difference(self) -> Floats:
        """The hit rate of `a` less that of `b`."""
        return np.asarray(self.sums.sum(axis=1) / max(self.events, 1))

    def lacks(self) -> Literal["events", "users"] | None:
        """What there is too little of for an interval."""
        if self.events < self.events_needed:
            return "events"
        few = self.groups < MIN_GROUPS and not self.by_time_alone
        return "users" if few or _effective(_spread(self.group_events)) < MIN_EFFECTIVE_GROUPS else None

    def margins(self, pairs: int) -> Margins:
        """Half the width of the interval, by time and by users; infinite while something `lacks`."""
        if self.lacks():
            return Margins(by_time=np.full(len(self.sums), np.inf), by_users=np.full(len(self.sums), np.inf))
        least = EARLY_LEAD / self.events if self.events < MIN_BLOCKS * LONG_BLOCK else 0
        return Margins(
            by_time=np.maximum(self._margin(*self._time_variance(), pairs), least),
            by_users=self._margin(*self._user_variance(), pairs),
        )

    def _time_variance(self) -> tuple[Floats, int]:
        """Blocks pay for hits that come in bursts, and grow so that ever longer bursts fit into one."""
        n, size, sums = self.events, _block_size(self.events), self.sums
        if self.by_time_alone and size < LONG_BLOCK:
            size, sums = LONG_BLOCK, sums.reshape(len(sums), -1, LONG_BLOCK // size).sum(axis=2)
        blocks = n // size
        # Counting at least one disagreement changes no verdict, and keeps the interval from being a point.
        independent = np.maximum(self.disagreements, 1) / n
        from_bursts = np.maximum(sums[:, :blocks].var(axis=1, ddof=1) / size - independent, 0)
        # A short block sees only part of a burst. Where it sees none, a large lead can be called early.
        unseen = 0 if self.by_time_alone else (BURST_SCALE / size) ** 2
        return independent + (1 + unseen) * from_bursts, blocks

    def _user_variance(self) -> tuple[Floats, float]:
        """The jackknife: how far the difference moves when one group is left out."""
        n, events, sums = self.events, _spread(self.group_events), _spread(self.group_sums)
        used = np.count_nonzero(events)
        moves = (sums - events * self.difference()[:, None]) / (n - events)
        # A few heavy users who happen to agree look like little variance, so groups count as half a part each.
        return n * np.square(moves).sum(axis=1) * (used - 1) / used, _effective(events) / 2

    def _margin(self, variance: Floats, parts: float, pairs: int) -> Floats:
        n = self.events
        looking = np.log((n + RHO) / (RHO * (ALPHA / (2 * pairs)) ** 2))
        return np.asarray(np.sqrt(variance * (n + RHO) * (parts - 1) * np.expm1(looking / (parts - 1))) / n)


def _block_size(events: int) -> int:
    return FIRST_BLOCK << (events // (FIRST_BLOCK * MAX_BLOCKS)).bit_length()


def _spread(by_group: Counts) -> Floats:
    """Events without a group count for all groups alike, so they add no variance and hide none."""
    return by_group[..., :GROUPS] + by_group[..., GROUPS:] / GROUPS


def _effective(events: Floats) -> float:
    """The number of equal groups that would tell as much as these."""
    return float(events.sum() ** 2 / np.square(events).sum())
