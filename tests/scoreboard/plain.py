"""The statistics in plain Python, written from their definitions and sharing no code with the scoreboard."""

from collections import defaultdict
from math import exp, log, log2, sqrt
from statistics import variance

import numpy as np
from statsmodels.stats.contingency_tables import mcnemar


def random_ranks(events, rate=0.2, seed=0, unscored=0.1, depth=20):
    random = np.random.default_rng(seed)
    ranks = random.integers(1, depth + 1, events) * (random.random(events) < rate)
    return np.where(random.random(events) < unscored, 255, ranks).astype(np.uint8)


def measures(ranks, cutoff, window=None):
    scored = [rank for rank in ranks.tolist() if rank != 255][-(window or 0) :]
    hits = [rank for rank in scored if 1 <= rank <= cutoff]
    return {
        "hit_rate": len(hits) / len(scored),
        "mrr": sum(1 / rank for rank in hits) / len(scored),
        "ndcg": sum(1 / log2(1 + rank) for rank in hits) / len(scored),
    }


def paired(a, b, cutoff):
    both = [(x, y) for x, y in zip(a.tolist(), b.tolist(), strict=False) if 255 not in (x, y)]
    return [(1 <= x <= cutoff) - (1 <= y <= cutoff) for x, y in both]


def sliding(differences, window):
    """n10, n01, and statsmodels' statistic and whether it finds that significant."""
    n10, n01 = differences[-window:].count(1), differences[-window:].count(-1)
    if not n10 + n01:
        return 0, 0, 0, False
    test = mcnemar([[0, n10], [n01, 0]], exact=False, correction=False)
    return n10, n01, test.statistic, test.pvalue < 0.01


def random_groups(events, seed=0):
    """Unequal ones, as real users give."""
    return (64 * np.random.default_rng(seed).random(events) ** 1.3).astype(np.uint8)


def paired_groups(a, b, groups):
    return [
        group
        for x, y, group in zip(a.tolist(), b.tolist(), groups.tolist(), strict=False)
        if 255 not in (x, y)
    ]


def margin(sigma2, n, k, pairs):
    ell = log((n + 2000) / (2000 * (0.01 / (2 * pairs)) ** 2))
    return sqrt(sigma2 * (n + 2000) * (k - 1) * (exp(ell / (k - 1)) - 1)) / n


def margin_by_time(differences, pairs, size, unseen):
    n = len(differences)
    while n // size >= 64:
        size *= 2
    k = n // size
    sums = [sum(differences[block * size : (block + 1) * size]) for block in range(k)]
    independent = sum(map(abs, differences)) / n
    return margin(
        independent + (1 + (unseen / size) ** 2) * max(variance(sums) / size - independent, 0), n, k, pairs
    )


def margin_by_users(differences, groups, pairs):
    n, total, own = len(differences), sum(differences), defaultdict(list)
    for difference, group in zip(differences, groups, strict=True):
        own[group].append(difference)
    left_out = [(total - sum(part)) / (n - len(part)) for part in own.values()]
    sigma2 = n * (len(own) - 1) / len(own) * sum((mean - total / n) ** 2 for mean in left_out)
    return margin(sigma2, n, n**2 / sum(len(part) ** 2 for part in own.values()) / 2, pairs)


def interval(differences, pairs, groups=None):
    """Without groups, that of 0.1.0."""
    if groups is None:
        bound = margin_by_time(differences, pairs, 1000, 0)
    else:
        bound = max(margin_by_time(differences, pairs, 250, 500), margin_by_users(differences, groups, pairs))
        bound = max(bound, 640 / len(differences)) if len(differences) < 16_000 else bound
    mean = sum(differences) / len(differences)
    return [mean - bound, mean + bound]
