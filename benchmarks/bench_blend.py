"""blend: its time for an event as users and items grow tenfold, and its memory for many light users."""

import numpy as np
import psutil

import hitstream
from benchmarks.harness import table, target
from benchmarks.offline import timed
from hitstream import Protocol, Spec
from hitstream.events import Block, Column
from hitstream.logs.generate import generate
from hitstream.prequential.engine import Prequential
from hitstream.prequential.preparing import prepare


def main(events=300_000):
    rows = []
    for size in (events // 50, events // 5):
        log = hitstream.read_log(generate(events, users=size, items=size, seed=8))
        rows.append([size, 1e6 / timed(log, "blend").rate])
    table(f"blend on {events:,} generated events", ["users, and items", "µs for an event"], rows)
    target("blend: time for an event with ten times the users and items", rows[1][1] / rows[0][1], at_most=2)
    many_users()


def many_users(users=1_000_000, each=5):
    """The growth of the process, so with the table of ids."""
    engine, process = Prequential(Spec.of("blend"), Protocol(score_from=users * each)), psutil.Process()
    prepare([engine.spec], print)
    before, random = process.memory_info().rss, np.random.default_rng(0)
    for first in range(0, users * each, 10_000):
        numbers = np.arange(first, first + 10_000)
        user, item = (
            Column([f"id{n}" for n in ids.tolist()])
            for ids in (numbers // each, random.zipf(1.3, 10_000) % 5000)
        )
        engine.process(Block(first, numbers.astype(float), user, item))
    target(
        f"MB for {users:,} users with {each} events each",
        (process.memory_info().rss - before) / 1e6,
        at_most=600,
    )
