"""The running figures of one model and of one pair. Each reads on from its own position in the ranks."""

from collections.abc import Iterator
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hitstream.arrays import Arrays
from hitstream.events import UNSCORED
from hitstream.scoreboard.statistics import CRITICAL, both_scored, differences, mcnemar, quality, rank_counts
from hitstream.scoreboard.storage import StoredRanks
from hitstream.scoreboard.summary import ModelFigures, PairAtCutoff, PairFigures
from hitstream.scoreboard.verdict import Evidence

CHUNK: Final = 1 << 18


class ModelStatistics:
    def __init__(self, stored: StoredRanks, cutoffs: tuple[int, ...], window: int) -> None:
        self.stored, self.cutoffs, self.window = stored, cutoffs, window
        self.position = 0
        self.counts = np.zeros(UNSCORED, np.int64)
        self.recent = np.empty(0, np.uint8)

    def advance(self) -> None:
        for events in _unread(self.position, self.stored):
            ranks = self.stored.read(events)
            self.counts += rank_counts(ranks)
            self.recent = _last(self.window, self.recent, ranks[ranks != UNSCORED])
            self.position = events.stop

    def figures(self) -> ModelFigures:
        span = self.stored.span()
        return {
            "first": span.start,
            "events": len(span),
            **quality(self.counts, self.cutoffs),
            "window": quality(rank_counts(self.recent), self.cutoffs),
        }

    def state(self) -> Arrays:
        return {"position": np.array([self.position]), "counts": self.counts, "recent": self.recent}

    def restore(self, state: Arrays) -> None:
        self.position, self.counts, self.recent = state["position"].item(), state["counts"], state["recent"]


class PairStatistics:
    def __init__(self, a: ModelStatistics, b: ModelStatistics) -> None:
        self.stored, self.window = (a.stored, b.stored), a.window
        # Past the smaller of two depths, one model's misses might have been hits.
        depth = min(a.cutoffs[-1], b.cutoffs[-1])
        self.cutoffs = sorted(cutoff for cutoff in {*a.cutoffs, *b.cutoffs} if cutoff <= depth)
        self.position = 0
        self.evidence = Evidence.empty(len(self.cutoffs))
        self.recent = np.empty((len(self.cutoffs), 0), np.int8)

    def advance(self) -> None:
        a, b = self.stored
        for events in _unread(self.position, a, b):
            ranks = a.read(events), b.read(events)
            new = differences(*ranks, self.cutoffs)
            # An event has one user, so where either model's results name the group, that is it.
            groups = np.minimum(a.read_groups(events), b.read_groups(events))
            self.evidence.extend(new, groups[both_scored(*ranks)])
            self.recent = _last(self.window, self.recent, new)
            self.position = events.stop

    def figures(self, a: str, b: str, pairs: int) -> PairFigures:
        """Those at the largest cutoff, and under `cutoffs` those at each."""
        wins, losses = (np.count_nonzero(self.recent == side, axis=1) for side in (1, -1))
        evidence, by_cutoff = self.evidence, dict[str, PairAtCutoff]()
        statistics, leads, margins = mcnemar(wins, losses), evidence.difference(), evidence.margins(pairs)
        for row, cutoff in enumerate(self.cutoffs):
            n10, n01, difference = int(wins[row]), int(losses[row]), float(leads[row])
            by_time = float(margins.by_time[row])
            margin = max(by_time, float(margins.by_users[row]))
            by_cutoff[str(cutoff)] = PairAtCutoff(
                n10=n10,
                n01=n01,
                mcnemar=float(statistics[row]),
                significant=bool(statistics[row] > CRITICAL),
                leader=a if n10 > n01 else b if n01 > n10 else None,
                difference=difference if evidence.events else None,
                interval=[difference - margin, difference + margin] if margin < np.inf else None,
                winner=a if difference > margin else b if -difference > margin else None,
                rests_on_few_users=by_time < abs(difference) <= margin,
            )
        return PairFigures(
            a=a,
            b=b,
            scored=evidence.events,
            cutoff=self.cutoffs[-1],
            lacks=evidence.lacks(),
            rule="time alone" if evidence.by_time_alone else "time and users",
            events_needed=evidence.events_needed,
            groups=evidence.groups,
            largest_group=evidence.largest_group,
            ungrouped=evidence.ungrouped,
            **by_cutoff[str(self.cutoffs[-1])],
            cutoffs=by_cutoff,
        )

    def state(self) -> Arrays:
        return {"position": np.array([self.position]), "recent": self.recent, **vars(self.evidence)}

    def restore(self, state: Arrays) -> None:
        self.position, self.recent = state["position"].item(), state["recent"]
        self.evidence = Evidence(**{part: state[part] for part in vars(self.evidence)})


def _unread(position: int, *stored: StoredRanks) -> Iterator[range]:
    """The events from `position` on that all `stored` have, in pieces that bound the memory used."""
    spans = [stored.span() for stored in stored]
    stop = min(span.stop for span in spans)
    for start in range(max(position, *(span.start for span in spans)), stop, CHUNK):
        yield range(start, min(start + CHUNK, stop))


def _last(window: int, old: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([old, new[..., -window:]], axis=-1)[..., -window:].copy()
