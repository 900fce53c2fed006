"""Time and memory as streams grow, each case in a process of its own, and checkpoints of a large model.

One case alone, at another size: python -m benchmarks.bench_scale endless_streams '[20000000, ["ipitf", "blend"]]'
"""

import json
import os
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import hitstream
from benchmarks.harness import best_of, measure, peak_megabytes, table, target
from benchmarks.offline import LEARNERS, loaded
from hitstream import Protocol, Spec, checkpoints
from hitstream.events import Block, Column
from hitstream.logs.generate import generate
from hitstream.prequential.engine import Prequential
from hitstream.prequential.preparing import prepare

BLOCK, RANKED = 20_000, 200_000
SAY = partial(print, file=sys.stderr)  # what a case prints is its answer


def apart(case, *arguments):
    """Run a function of this file in a new process. Its answer, and its peak megabytes."""
    usage = measure([sys.executable, "-m", __spec__.name, case.__name__, json.dumps(arguments)])
    return json.loads(usage.output), usage.megabytes


def own_tables(kind, limit):
    engine = Prequential(Spec.of(kind), Protocol())
    for block in loaded("music30", limit).stream(details=engine.details):
        engine.process(block)
    return sum(array.nbytes for array in engine.snapshot()[1].values()) / 1e6


def large_log(kind, events, items):
    """Microseconds to rank an event, and to learn it, at the log's end. The events before are only learned."""
    log = hitstream.read_log(generate(events, events // 50, items, seed=3, categories=items // 100))
    engine = Prequential(Spec.of(kind), Protocol(score_from=events - RANKED))
    prepare([engine.spec], SAY)
    seconds = [engine.process(block)[1:3] for block in log.stream(BLOCK, engine.details)]
    return 1e6 * np.sum(seconds[-RANKED // BLOCK :], axis=0) / RANKED


def soak(kind, events, sessions):
    """Peak megabytes after a tenth of the stream. Users are a fixed set, or sessions that never come back."""
    engine = Prequential(Spec.of(kind), Protocol(forget_after=50_000 if sessions else None))
    random, items, early = np.random.default_rng(0), np.array([f"i{n}" for n in range(2000)], object), None
    for first in range(0, events, BLOCK):
        seq = np.arange(first, first + BLOCK)
        users = seq // 4 if sessions else random.integers(20_000, size=BLOCK)
        chosen = items[(len(items) * random.random(BLOCK) ** 3).astype(int)].tolist()
        engine.process(
            Block(first, seq.astype(float), Column(list(map(str, users.tolist()))), Column(chosen))
        )
        early = early or (first >= events // 10 and peak_megabytes())
    return early


def endless(kind, events):
    """Microseconds for an event, and peak megabytes, at a tenth of the stream and at its end.

    Every twentieth event brings a new item, every fourth a new session, and every tenth a new page. Each time is the
    mean over the last twentieth of the stream.
    """
    span = min(events // 100, 100_000)
    engine = Prequential(Spec.of(kind), Protocol(forget_after=span, forget_items_after=span))
    prepare([engine.spec], SAY)
    random, size, seconds, peaks = np.random.default_rng(0), span // 5, [], []
    for first in range(0, events, size):
        seq = np.arange(first, first + size)
        items = (seq // 20 - random.exponential(span / 200, size).astype(int)).tolist()
        block = Block(
            first,
            seq.astype(float),
            Column([f"s{n}" for n in (seq // 4 - random.integers(50, size=size)).tolist()]),
            Column([f"i{n}" for n in items]),
            context=Column([{"hour": str(n // 3600 % 24), "page": f"p{n // 10}"} for n in seq.tolist()]),
            item_attributes=Column([{"story": [str(n // 3)]} for n in items]),
        )
        seconds.append(sum(engine.process(block)[1:3]))
        peaks.append(peak_megabytes())
    last = len(seconds) // 20
    return [
        (1e6 * np.mean(seconds[end - last : end]) / size, peaks[end - 1]) for end in (2 * last, len(seconds))
    ]


def save_large_model(path, size):
    engine = Prequential(Spec.of("raisgd"), Protocol(score_from=size))
    ids = [Column([f"{prefix}{n}" for n in range(size)]) for prefix in ("user ", "item ")]
    engine.process(Block(0, np.arange(size, dtype=float), *ids))

    def save():
        meta, arrays = engine.snapshot()
        checkpoints.save(path, {"model": meta}, arrays)

    def copy():
        with Path(shutil.copyfile(path, f"{path}.copy")).open("rb") as file:
            os.fsync(file.fileno())

    return best_of(3, save, time.perf_counter), best_of(3, copy, time.perf_counter)


def load_large_model(path):
    prepare([Spec.of("raisgd")], SAY)
    Spec.of("raisgd").build().compile_queries()
    before = peak_megabytes()
    return best_of(
        1, lambda: hitstream.load(path).recommend(hitstream.Query("user 1"), 20), time.perf_counter
    ), before


def memory(events):
    rows = []
    for kind in LEARNERS:
        tables, peak = apart(own_tables, kind, None if events >= 10**6 else events)
        rows.append([f"`{kind}`", tables, peak, peak / (2 * tables + 400)])
    table("Megabytes on music30", ["", "tables", "peak", "peak over twice the tables plus 400"], rows)
    target("the largest of the last column", max(row[-1] for row in rows), at_most=1)


def growth(events):
    rows, sizes = [], [(events // 10, events // 100), (events, events // 100), (events, events // 10)]
    for kind in "popular", "markov", "raisgd":
        runs = [apart(large_log, kind, *size) for size in sizes]
        micros = [np.array(spent) for spent, _ in runs]
        cells = [
            f"{learn:.2f} + {rank:.2f}, {peak:,.0f}"
            for (rank, learn), (_, peak) in zip(micros, runs, strict=True)
        ]
        rows.append([f"`{kind}`", *cells])
        for grown, place in ("events and users", 1), ("events, users and items", 2):
            slower = micros[place].sum() / micros[0].sum()
            target(f"{kind}: time for an event at ten times the {grown}", slower, at_most=2)
        target(f"{kind}: memory at ten times the size", runs[2][1] / runs[0][1], at_most=10)
    header = ["", *(f"{count:,} events, {items:,} items" for count, items in sizes)]
    table("Microseconds to learn + to rank an event, then peak megabytes", header, rows)


def soaks(events):
    for kind, sessions in ("raisgd", False), ("itemknn", False), ("raisgd", True):
        early, peak = apart(soak, kind, 2 * events, sessions)
        who = "ever-new sessions and --forget-after" if sessions else "fixed users"
        target(f"{kind}, {who}: peak ({peak:.0f} MB) over that at a tenth", peak / early, at_most=1.05)


def endless_streams(events, kinds=("popular-in-context", "itemknn", "ipitf")):
    rows = []
    for kind in kinds:
        (early, late), _ = apart(endless, kind, events)
        rows.append([f"`{kind}`", early[0], late[0], early[1], late[1]])
        for what, then, now in zip(("time for an event", "peak memory"), early, late, strict=True):
            target(f"{kind}, all ever new: {what}, over that at a tenth", now / then, at_most=1.2)
    header = ["", *(f"{unit} at {count:,}" for unit in ("µs", "MB") for count in (events // 10, events))]
    table("Ever-new items, sessions and context values, with both options to forget", header, rows)


def large_checkpoint(events):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        (saving, copying), _ = apart(save_large_model, str(path), events // 10)
        (loading, before), peak = apart(load_large_model, str(path))
        size = path.stat().st_size / 1e6
    print(f"{size:.0f} MB: {copying:.2f} s to copy and sync, {saving:.2f} s to save, {loading:.2f} s to load")
    target("saving over copying", saving / copying, at_most=2)
    target("loading over copying", loading / copying, at_most=2)
    target("memory for loading over the file's size", (peak - before) / size, at_most=1.5)


def main(events=10_000_000):
    for part in (memory, growth, soaks, large_checkpoint):
        part(events)
    endless_streams(events // 5)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2])), default=list))
