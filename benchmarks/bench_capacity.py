"""The terms of docs/capacity.md: what a record costs each part of a run, and what a user and an item cost a model."""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson

from benchmarks import bench_relay
from benchmarks.bench_blocks import in_blocks
from benchmarks.bench_kafka import consume, new_run
from benchmarks.harness import best_of, measure, peak_megabytes, table
from hitstream import Protocol, Spec, checkpoints
from hitstream.events import Block, Column
from hitstream.logs.generate import generate
from hitstream.logs.read import read_log
from hitstream.models.specs import parse_specs
from hitstream.prequential.engine import Prequential
from hitstream.prequential.preparing import prepare
from hitstream.producers.replay import BLOCK_EVENTS, replay
from tests.kafka.cluster import Cluster
from tests.producers.relay.support import Live

SIZES = {"popular": 400_000, "itemknn": 400_000, "raisgd": 400_000, "blend": 60_000}
"""Users, and then items. Each has `EVENTS_EACH` events."""
EVENTS_EACH, FEW = 3, 1000
NESTED = {
    "user": ["customer.id", "session"],
    "context": "context.device",
    "type": "action",
    "served": "shown",
}


def main(events=200_000):
    prepare(parse_specs(list(SIZES)), print)
    with Cluster(fast=True) as cluster:
        rows = [*consumers(cluster.address, events), *relays(cluster.address, events)]
    table(
        "Microseconds of CPU on Apache Kafka, for an event or a source record", ["", "single", "blocks"], rows
    )
    rows = [[f"`{kind}`", *memory(kind, size)] for kind, size in SIZES.items()]
    header = [
        "",
        "Base, MB",
        "Bytes for a user",
        "Bytes for an item",
        "Checkpoint's share of those",
        "Saved, MB/s",
    ]
    table(f"Peak memory of a model that saves, with {EVENTS_EACH} events for each user or item", header, rows)


def consumers(broker, events):
    """All that `consume` takes beyond the model. Most users of a block differ, as on a large site."""
    log = read_log(generate(events, users=events // 3, items=events // 10))

    def offline():
        engine = Prequential(Spec.of("popular"), Protocol())
        for block in log.stream(BLOCK_EVENTS, engine.details):
            engine.process(block)

    alone, micros = best_of(3, offline), []
    for run in (new_run(broker), in_blocks(broker)):
        replay(log, run)
        micros.append((consume(run, "popular")[0] - alone) / events * 1e6)
    yield ["`consume`, beyond its model", *micros]


def relays(broker, records):
    for name, shape, options, count in [
        ("user, item and time", bench_relay.plain, {}, records),
        ("nested, with a served list", bench_relay.shop, NESTED, records // 2),
    ]:
        live = Live(broker, new_run(broker).name, partitions=6)
        for first in range(0, count, 30_000):
            live.send(orjson.dumps(shape(n)) for n in range(first, min(first + 30_000, count)))
        for label, sample in {"": {}, ", 5% of users": {"sample_users": "5%"}}.items():
            micros = []
            for blocks in (False, True):
                live.run = replace(new_run(broker), blocks=blocks)
                live.positions = live.run.positions
                micros.append(
                    1e6 / bench_relay.rate(count, bench_relay.relayed, live, count, options | sample)
                )
            yield [f"`relay`: {name}{label}", *micros]


def memory(kind, size):
    def apart(users, items):
        command = [sys.executable, "-m", __spec__.name, kind, users, items, size * EVENTS_EACH]
        return np.array(json.loads(measure(command).output))

    base, users, items = apart(FEW, FEW), apart(size, FEW), apart(FEW, size)
    per_user, per_item = ((case[0] - base[0]) * 1e6 / (size - FEW) for case in (users, items))
    peak, saved, seconds = users + items - 2 * base
    return base[0], per_user, per_item, saved / peak, saved / seconds


def grown(kind, users, items, events):
    """Peak megabytes, those of the checkpoint, and the seconds that it took. Ids have 12 characters."""
    engine, random = Prequential(Spec.of(kind), Protocol(score_from=events)), np.random.default_rng(0)
    turns = [random.permutation(events) for _ in "ui"]
    for first in range(0, events, BLOCK_EVENTS):
        rows = [turn[first : first + BLOCK_EVENTS] for turn in turns]
        ids = (
            Column([f"{n:012}" for n in (row % count).tolist()])
            for row, count in zip(rows, (users, items), strict=True)
        )
        engine.process(Block(first, np.arange(first, first + len(rows[0]), dtype=float), *ids))
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        seconds = best_of(1, lambda: checkpoints.save(path, *engine.snapshot()), time.perf_counter)
        return peak_megabytes(), path.stat().st_size / 1e6, seconds


if __name__ == "__main__":
    print(json.dumps(grown(sys.argv[1], *map(int, sys.argv[2:]))))
