"""blend on six benchmarks of the literature, under their own protocols. docs/blend.md has the results.

`python -m benchmarks.published [NAME…]` times nothing, so it is not part of `make bench`.
"""

import sys
from math import log2
from typing import NamedTuple

import numpy as np
import polars as pl

import hitstream
from benchmarks.harness import missed, real_log, table, target
from hitstream import Query


class Benchmark(NamedTuple):
    kind: str
    cutoff: int
    required: float
    """Hit rate, or recall for baskets."""
    second: str | None = None
    best_second: float | None = None
    """The best published figure of the second measure."""


BENCHMARKS = {
    "beauty": Benchmark("leave one out", 10, 0.101, "NDCG", 0.0611),
    "sports": Benchmark("leave one out", 10, 0.060, "NDCG", 0.0323),
    "diginetica": Benchmark("sessions", 20, 0.565, "MRR", 0.2049),
    "yoochoose64": Benchmark("sessions", 20, 0.728, "MRR", 0.3261),
    "nowplaying": Benchmark("sessions", 20, 0.255, "MRR", 0.0923),
    "tafeng": Benchmark("baskets", 10, 0.167),
}


def rows_of(name):
    return pl.read_csv(real_log(f"published/{name}"), schema_overrides={"user": pl.String, "item": pl.String})


def cases(rows, kind):
    """Each query, with the items that it should find."""
    part = pl.col("part")
    parts = {name: pl.col("item").filter(part == name) for name in ("train", "valid", "test")}
    for user, train, valid, test in rows.group_by("user", maintain_order=True).agg(**parts).iter_rows():
        if kind == "sessions":
            yield from ((Query(user, recent=test[:place]), [test[place]]) for place in range(1, len(test)))
        elif kind == "leave one out":
            yield Query(user, recent=valid, exclude={*train, *valid}), test
        elif test:
            yield Query(user), test


def trained(rows, spec="blend"):
    """One pass over the rows of `train`. The model, and the CPU-seconds that the pass took."""
    results = hitstream.evaluate(rows.filter(part="train").drop("part"), [spec], progress=False)
    ((name, result),) = results.models.items()
    return results.model(name), result.rank_seconds + result.learn_seconds


def measures(model, queries, cutoff):
    sums = []
    for query, wanted in queries:
        ranks = [rank for rank, item in enumerate(model.recommend(query, cutoff), 1) if item in wanted]
        gains = len(ranks), sum(1 / log2(1 + rank) for rank in ranks), sum(1 / rank for rank in ranks)
        sums.append(np.divide(gains, len(set(wanted))))
    return dict(zip(("hits", "NDCG", "MRR"), np.mean(sums, axis=0).tolist(), strict=True)), len(sums)


def main(names=BENCHMARKS):
    lines = []
    for name in names:
        benchmark, rows = BENCHMARKS[name], rows_of(name)
        model, seconds = trained(rows)
        found, count = measures(model, cases(rows, benchmark.kind), benchmark.cutoff)
        target(f"{name}, at {benchmark.cutoff}", found["hits"], at_least=benchmark.required)
        if benchmark.second:
            target(f"{name}, {benchmark.second}", found[benchmark.second], at_least=benchmark.best_second)
        second = f"{benchmark.second} {found[benchmark.second]:.4f}" if benchmark.second else ""
        lines.append([name, count, f"{found['hits']:.4f}", second, seconds])
    table("blend", ["", "Cases", "Hit rate or recall", "", "CPU-seconds"], lines)


if __name__ == "__main__":
    main(sys.argv[1:] or BENCHMARKS)
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)
