"""How often the verdict and sliding McNemar call a winner, with a look after every 100 events.

`python -m benchmarks.verdict` gives the figures of docs/statistics.md. It is seeded and times nothing, so it
is not part of `make bench`. Millions of looks need a compiled twin of the rule, which tests hold to the product's.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numba import njit

from benchmarks.harness import REAL_LOGS, real_log, table, target
from hitstream.events import UNSCORED
from hitstream.scoreboard import DEFAULT_WINDOW
from hitstream.scoreboard.groups import GROUPS
from hitstream.scoreboard.statistics import ALPHA, CRITICAL, is_hit
from hitstream.scoreboard.verdict import (
    BURST_SCALE,
    EARLY_LEAD,
    FIRST_BLOCK,
    LONG_BLOCK,
    MAX_BLOCKS,
    MIN_BLOCKS,
    MIN_EFFECTIVE_GROUPS,
    MIN_GROUPS,
    RHO,
)

LOOK = 100
STEP = 50
"""Divides both LOOK and FIRST_BLOCK."""
SCALE = 2**16
SETTINGS = "factors=64,iterations=4,learn_rate=0.05,regularization=0.01"
SPECS = {"raisgd": f"raisgd,negatives=1,{SETTINGS}", "ipitf": f"ipitf,{SETTINGS}"}


class Bursts(NamedTuple):
    """Their mean length in events, and the share of a burst's disagreements that one side wins."""

    length: int
    share: float
    one_user: bool = False
    """Each burst is one user's, who favours a side at random. Otherwise the sides take turns."""

    def __str__(self):
        whose = "one user" if self.one_user else "across users"
        return f"{self.length:,} events, {self.share:.0%}, {whose}" if self.share != 0.5 else "none"


NONE = Bursts(100_000, 0.5)
PROMISED = [NONE, Bursts(20, 0.75), Bursts(50, 0.95), Bursts(200, 0.95), Bursts(2000, 0.95, one_user=True)]
BEYOND = [Bursts(400, 0.95), Bursts(2000, 0.75)]


@njit
def first_verdict(differences, groups, pairs):
    """After how many events the verdict first named a winner."""
    totals = np.zeros(len(differences) // FIRST_BLOCK + 1)
    sums, events = np.zeros(GROUPS, np.int64), np.zeros(GROUPS, np.int64)
    lead = disagreements = grouped = 0
    for n in range(STEP, len(differences) + 1, STEP):
        for difference in differences[n - STEP : n]:
            lead += difference
            disagreements += difference != 0
        if n % FIRST_BLOCK == 0:
            totals[n // FIRST_BLOCK] = lead
        # No margin is within three standard errors of independent events, which spares most looks.
        if n % LOOK or n < MIN_BLOCKS * FIRST_BLOCK or lead**2 <= 9 * disagreements:
            continue
        if n < MIN_BLOCKS * LONG_BLOCK and abs(lead) <= EARLY_LEAD:
            continue
        size = FIRST_BLOCK
        while n >= MAX_BLOCKS * size:
            size *= 2
        blocks, stride, squares = n // size, size // FIRST_BLOCK, 0.0
        for end in range(stride, blocks * stride + 1, stride):
            squares += (totals[end] - totals[end - stride] - totals[blocks * stride] / blocks) ** 2
        from_bursts = max(squares / (blocks - 1) / size - disagreements / n, 0)
        if not _clear(
            lead, n, disagreements / n + (1 + (BURST_SCALE / size) ** 2) * from_bursts, blocks, pairs
        ):
            continue

        for event in range(grouped, n):
            sums[groups[event]] += differences[event]
            events[groups[event]] += 1
        grouped, used, effective = n, np.count_nonzero(events), n**2 / (events**2).sum()
        if used >= MIN_GROUPS and effective >= MIN_EFFECTIVE_GROUPS:
            moves = (lead - sums) / (n - events) - lead / n
            if _clear(lead, n, n * (moves**2).sum() * (used - 1) / used, effective / 2, pairs):
                return n
    return np.inf


@njit
def _clear(lead, n, variance, parts, pairs):
    looking = np.log((n + RHO) / (RHO * (ALPHA / (2 * pairs)) ** 2))
    return lead**2 > variance * (n + RHO) * (parts - 1) * np.expm1(looking / (parts - 1))


@njit
def first_mcnemar(differences):
    """After how many events McNemar's M over the window first crossed its line."""
    lead = disagreements = 0
    for event, entering in enumerate(differences):
        leaving = differences[event - DEFAULT_WINDOW] if event >= DEFAULT_WINDOW else 0
        lead += entering - leaving
        disagreements += abs(entering) - abs(leaving)
        if (event + 1) % LOOK == 0 and lead**2 > CRITICAL * disagreements:
            return event + 1
    return np.inf


def first_calls(differences, groups, pairs=1):
    """Those of the verdict and of McNemar; infinite where there was none."""
    return first_verdict(differences, groups, pairs), first_mcnemar(differences)


def _chances(random, events, bursts, rate):
    """Uniform draws, the bar that each must stay under, and groups. The bar turns high or low as a burst ends."""
    ends = random.geometric(1 / bursts.length, 2 * events // bursts.length + 50).cumsum()
    lengths = np.diff(np.append(ends[ends < events], events), prepend=0)
    turns = np.arange(len(lengths)) + random.integers(2)
    favoured = random.integers(2, size=len(lengths)) if bursts.one_user else turns % 2
    bars = (SCALE * rate * np.where(favoured, bursts.share, 1 - bursts.share)).astype(np.uint16)
    if bursts.one_user:
        groups = random.integers(GROUPS, size=len(lengths), dtype=np.uint8).repeat(lengths)
    else:
        groups = random.bit_generator.random_raw(events // 8).view(np.uint8) % GROUPS
    return random.bit_generator.random_raw(events // 4).view(np.uint16), bars.repeat(lengths), groups


def one_pair(random, events, bursts, disagreement, difference=0.0):
    """The differences of two models, and the groups of the events' users."""
    draws, bar, groups = _chances(random, events, bursts, disagreement)
    disagree = draws < int(SCALE * disagreement)
    won = disagree & (draws < bar + int(SCALE * difference / 2))
    return 2 * won.view(np.int8) - disagree.view(np.int8), groups


def equal_pairs(random, models, events, bursts, disagreement):
    """Every pair of equal models. Of more than two, each has bursts of its own."""
    if models == 2:
        return [one_pair(random, events, bursts, disagreement)]
    chances = [_chances(random, events, bursts, 1 - (1 - 2 * disagreement) ** 0.5) for _ in range(models)]
    hits = [(draws < bar).view(np.int8) for draws, bar, _ in chances]
    return [(a - b, chances[0][2]) for a, b in combinations(hits, 2)]


def false_calls(models, streams, events, bursts, disagreement):
    """The shares of streams in which the verdict and McNemar called a winner in any pair."""
    random, called = np.random.Generator(np.random.SFC64(1)), []
    for _ in range(streams):
        pairs = equal_pairs(random, models, events, bursts, disagreement)
        called.append(np.isfinite([first_calls(*pair, len(pairs)) for pair in pairs]).any(axis=0))
    return np.mean(called, axis=0)


def median_calls(streams, events, bursts, disagreement, difference):
    """The median events until the verdict and McNemar call a winner."""
    random = np.random.Generator(np.random.SFC64(2))
    pairs = (one_pair(random, events, bursts, disagreement, difference) for _ in range(streams))
    return np.median([first_calls(*pair) for pair in pairs], axis=0)


def two_seeds(log, model, seeds):
    from hitstream import evaluate

    results = evaluate(
        real_log(log), [f"{SPECS[model]},seed={n},name=s{n}" for n in range(seeds)], progress=False
    )
    scored = results.models["s0"].ranks != UNSCORED
    hits = [is_hit(model.ranks[scored], 20).view(np.int8) for model in results.models.values()]
    differences = [a - b for a, b in combinations(hits, 2)]
    called = np.isfinite([first_calls(pair, results.groups[scored]) for pair in differences]).sum(axis=0)
    gap = max(abs(pair.mean()) for pair in differences)
    return [*(f"{count} of {len(differences)}" for count in called), f"{gap * 100:.2f}"]


def equal_models(streams=10_000, events=500_000):
    cases = [(2, streams, bursts) for bursts in PROMISED] + [(2, streams // 5, bursts) for bursts in BEYOND]
    rows = []
    for models, count, bursts in [*cases, (8, streams // 25, NONE), (8, streams // 25, Bursts(200, 0.95))]:
        low, high = (false_calls(models, count, events, bursts, disagreement) for disagreement in (0.1, 0.4))
        rows.append([models, str(bursts), count, f"{low[0]:.2%}", f"{high[0]:.2%}", f"{low[1]:.1%}"])
        if bursts in PROMISED:
            target(
                f"false verdicts in %, {models} models, bursts: {bursts}",
                max(low[0], high[0]) * 100,
                at_most=1,
            )
    header = ["Models", "Bursts", "Streams", "Verdict at 10%", "Verdict at 40%", "McNemar at 10%"]
    table(f"Equal models, {events:,} events", header, rows)


def unequal_models(streams=1000, events=500_000):
    rows = []
    for points, disagreement, bursts, most in [
        (20, 0.25, NONE, 5000),
        (20, 0.4, NONE, 5000),
        (5, 0.25, NONE, None),
        (1, 0.1, NONE, 25_000),
        (1, 0.1, Bursts(20, 0.75), None),
        (1, 0.1, Bursts(200, 0.95), None),
    ]:
        medians = median_calls(streams, events, bursts, disagreement, points / 100)
        rows.append([points, f"{disagreement:.0%}", str(bursts), *medians])
        if most:
            target(f"median events to find {points} point(s) at {disagreement:.0%}", medians[0], at_most=most)
    table(
        "Median events until a lead is called",
        ["Points", "Disagreement", "Bursts", "Verdict", "McNemar"],
        rows,
    )


def real_seeds(seeds=5, logs=REAL_LOGS):
    rows = [[log, model, *two_seeds(log, model, seeds)] for log in logs for model in SPECS]
    table("Two seeds of one model", ["Log", "Model", "Verdict", "McNemar", "Largest gap, points"], rows)


def main():
    equal_models()
    unequal_models()
    real_seeds()


if __name__ == "__main__":
    main()
