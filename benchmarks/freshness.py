"""What is freshness worth? ALS refitted daily and hourly, beside blend under delays. It times nothing.

`python -m benchmarks.freshness` needs implicit, and takes a quarter of an hour, so it is not part of `make bench`.
"""

from dataclasses import replace
from itertools import product

import hitstream
from benchmarks.harness import real_log, table
from examples.als import ALS
from hitstream import Spec

LOGS = ["onlineretail", "deskdrop"]
DELAYS = {"none": 0, "1 minute": "1m", "10 minutes": "10m", "1 hour": "1h", "6 hours": "6h", "1 day": "1d"}
GRID = {
    "factors": [32, 128],
    "regularization": [1, 10, 100],
    "alpha": [3, 30],
    "keep": [None, "30d", "7d", "2d"],
}
SCORED, TUNED = 0.1, 0.03
"""The last share of a log is scored, and ALS is tuned on the share before it."""


def tuned(log):
    """By the hit rate of daily fits."""
    first, end = (int(len(log) * share) for share in (1 - SCORED - TUNED, 1 - SCORED))
    grid = [dict(zip(GRID, values, strict=True)) for values in product(*GRID.values())]
    specs = {str(number): Spec.of(ALS, **settings) for number, settings in enumerate(grid)}
    return grid[int(hitstream.evaluate(log.head(end), specs, score_from=first, threads=1).best)]


def compared(log, settings):
    """Each with a run of its own, since a delay belongs to the protocol."""
    runs = {f"blend, delay {words}": ("blend", delay) for words, delay in DELAYS.items()}
    for words, every in (("hourly", "1h"), ("daily", "1d")):
        runs[f"ALS, refitted {words}"] = Spec.of(ALS, every=every, **settings), 0
    models = {}
    for name, (model, delay) in runs.items():
        results = hitstream.evaluate(log, {name: model}, learn_delay=delay, score_from=1 - SCORED)
        models |= results.models
    return replace(results, models=models).summary()


def main():
    for name in LOGS:
        log = hitstream.read_log(real_log(name))
        summary = compared(log, settings := tuned(log))
        parts = summary["repeats"], summary["discoveries"]
        rows = [
            [
                model,
                *(f"{rate:.4f}" for rate in (own["hit_rate"]["20"], *(p["hit_rate"][model] for p in parts))),
            ]
            for model, own in summary["models"].items()
        ]
        sizes = f"{parts[0]['events']:,} repeats and {parts[1]['events']:,} discoveries"
        table(
            f"{name}: {sizes}; ALS with {settings}", ["Model", "HitRate@20", "Repeats", "Discoveries"], rows
        )
        print(*(pair["statement"] for pair in summary["pairs"]), sep="\n", flush=True)


if __name__ == "__main__":
    main()
