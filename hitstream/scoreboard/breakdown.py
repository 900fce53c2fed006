"""Hits by kind of event and by value, on the events that all the models scored.

Repeats and discoveries get the verdict's own rule. Values and segments get intervals for one look, from the
jackknife over groups of users and over blocks of time. What each finds beyond independent events is added.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from math import comb
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hitstream.scoreboard.groups import GROUPS, Groups
from hitstream.scoreboard.statistics import ALPHA
from hitstream.scoreboard.summary import Part, Segment, Value, ValueOfModel
from hitstream.scoreboard.verdict import FIRST_BLOCK, MIN_EFFECTIVE_GROUPS, Evidence

LEAST_EVENTS: Final = 100
LEAST_BLOCKS: Final = 4
Flags = NDArray[np.bool_]
Rows = NDArray[np.intp] | slice
Sums = NDArray[np.float64]
"""Two rows: by group of users, and by block of time."""
EVERY: Final = slice(None)


class Hits:
    """For each model, which events it hit. `groups` are those of the events' users."""

    def __init__(self, hits: Mapping[str, Flags], groups: Groups) -> None:
        self._hits, self._groups = hits, groups
        self._pairs = max(comb(len(hits), 2), 1)

    def parts(self, kinds: Mapping[str, Flags]) -> dict[str, Part]:
        """A winner has a verdict against every other model. The kinds share the chance of error."""
        found = {}
        for kind, flags in kinds.items():
            hits = {name: own[flags] for name, own in self._hits.items()}
            found[kind] = part = _part(hits)
            if (leader := part["leader"]) and (
                others := [own for name, own in hits.items() if name != leader]
            ):
                evidence = Evidence.empty(len(others))
                evidence.extend(
                    hits[leader].view(np.int8) - np.array(others).view(np.int8), self._groups[flags]
                )
                margins = np.maximum(*evidence.margins(self._pairs * len(kinds)))
                part["winner"] = leader if (evidence.difference() > margins).all() else None
        return found

    def segments(self, segments: Mapping[str, Flags], best: str) -> list[Segment]:
        """Also whether the `best` model does otherwise in a segment than outside it."""
        all_events, all_hits = self._sums(), self._sums(EVERY, self._hits[best])
        found = []
        for name, flags in segments.items():
            rows = np.flatnonzero(flags)
            hits = {model: own[rows] for model, own in self._hits.items()}
            part, events = _part(hits), self._sums(rows)
            segment = Segment(**part, segment=name, tested=False, against_rest=None, interval=None)
            if len(rows) >= LEAST_EVENTS and _enough(events):
                segment["tested"] = True
                if leader := part["leader"]:
                    tests = self._pairs * len(segments)
                    leads = [
                        self._lead(rows, hits[leader], hits[m], events, tests) for m in hits if m != leader
                    ]
                    segment["winner"] = (
                        leader if leads and all(lead and lead[0] > 0 for lead in leads) else None
                    )
            if outside := len(flags) - len(rows):
                inside, rate = self._sums(rows, hits[best]), all_hits[0].sum() / len(flags)
                sums = inside, events, all_hits - inside, all_events - events
                segment["against_rest"] = float(_gap(*(each[0].sum() for each in sums)))
                if segment["tested"] and outside >= LEAST_EVENTS:
                    chance = rate * (1 - rate) * (1 / len(rows) + 1 / outside)
                    sizes = np.minimum(_effective(events), _effective(all_events - events))
                    segment["interval"] = _interval(_gap, sums, sizes, chance, len(segments))
            found.append(segment)
        return found

    def value(self, column: str, values: NDArray[np.float64], against: str | None) -> Value | None:
        """Each model's share of the value, and its lead over `against`. None if nothing is worth anything."""
        if not (total := float(values.sum())):
            return None
        shares, models = values / total, {}
        weights = self._sums(EVERY, shares)
        hits = {name: own * shares for name, own in self._hits.items()}
        for name, own in hits.items():
            sums, share = (self._sums(EVERY, own), weights), float(own.sum())
            interval = _interval(
                np.divide, sums, _effective(weights), np.square(own - share * shares).sum(), 1
            )
            rival = None if against in (name, None) else hits[str(against)]
            models[name] = ValueOfModel(
                value=float(values[self._hits[name]].sum()),
                share=share,
                interval=interval and np.clip(interval, 0, 1).tolist(),
                lead=None if rival is None else share - float(rival.sum()),
                lead_interval=None if rival is None else self._lead(EVERY, own, rival, weights, self._pairs),
            )
        leader = _leader({name: model["share"] for name, model in models.items()})
        leads = [
            self._lead(EVERY, hits[leader], own, weights, self._pairs)
            for name, own in hits.items()
            if leader and name != leader
        ]
        return Value(
            column=column,
            events=len(values),
            total=total,
            largest_share=float(shares.max()),
            against=against,
            models=models,
            leader=leader,
            winner=leader if leads and all(lead and lead[0] > 0 for lead in leads) else None,
        )

    def _lead(
        self, rows: Rows, a: NDArray[Any], b: NDArray[Any], size: Sums, tests: int
    ) -> list[float] | None:
        """The interval of (Σa − Σb) / Σsize."""
        gains = np.subtract(a, b, dtype=np.float64)
        chance = np.square(gains).sum() / size[0].sum() ** 2
        return _interval(np.divide, (self._sums(rows, gains), size), _effective(size), chance, tests)

    def _sums(self, rows: Rows = EVERY, weights: NDArray[Any] | None = None) -> Sums:
        return np.array([np.bincount(keys[rows], weights, GROUPS) for keys in self._keys], np.float64)

    @cached_property
    def _keys(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        events = len(self._groups)
        blocks = min(GROUPS, max(events // FIRST_BLOCK, 1))
        return self._groups.astype(np.intp), np.arange(events) * blocks // events


def _part(hits: Mapping[str, Flags]) -> Part:
    events = len(next(iter(hits.values())))
    counts = {name: int(np.count_nonzero(own)) for name, own in hits.items()}
    rates = {name: count / events if events else None for name, count in counts.items()}
    return Part(events=events, hits=counts, hit_rate=rates, leader=_leader(counts), winner=None)


def _leader(figures: Mapping[str, float]) -> str | None:
    """None if the first place is shared, or nobody hit."""
    first, *level = (name for name, figure in figures.items() if figure == max(figures.values()))
    return first if figures[first] and not level else None


def _gap(hits: Any, events: Any, other_hits: Any, other_events: Any) -> Any:
    return hits / events - other_hits / other_events


def _effective(sizes: Sums) -> NDArray[np.float64]:
    """The number of equal parts that would tell as much as these."""
    return np.asarray(np.square(sizes.sum(axis=1)) / np.square(sizes).sum(axis=1))


def _enough(sizes: Sums) -> bool:
    return bool((_effective(sizes) >= (MIN_EFFECTIVE_GROUPS, LEAST_BLOCKS)).all())


def _interval(
    statistic: Callable[..., Any],
    sums: tuple[Sums, ...],
    parts: NDArray[np.float64],
    chance: float,
    tests: int,
) -> list[float] | None:
    """`chance` is the variance that independent events would give. Users and bursts can only add to it."""
    from scipy.special import stdtrit

    if (parts < (MIN_EFFECTIVE_GROUPS, LEAST_BLOCKS)).any():
        return None
    totals = [each.sum(axis=1, keepdims=True) for each in sums]
    estimate = statistic(*totals)
    moves = statistic(*(total - each for total, each in zip(totals, sums, strict=True))) - estimate
    used = np.count_nonzero(np.any(sums, axis=0), axis=1)
    beyond = np.maximum(np.square(moves).sum(axis=1) * (used - 1) / used - chance, 0)
    margin = stdtrit(parts.min() - 1, 1 - ALPHA / (2 * tests)) * np.sqrt(chance + beyond.sum())
    return [float(estimate[0, 0] - margin), float(estimate[0, 0] + margin)]
