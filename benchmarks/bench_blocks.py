"""What blocks save: `run` beside `evaluate`, and a consumer and the exporter beside themselves on single records."""

import subprocess
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import bare_kafka
from benchmarks.bench_exporter import MODELS, exporter, fill
from benchmarks.bench_kafka import consume, new_run
from benchmarks.harness import HITSTREAM, best_of, measure, real_log, table, target
from hitstream.logs.generate import generate
from hitstream.logs.read import read_log
from hitstream.models.specs import parse_specs
from hitstream.prequential.preparing import prepare
from hitstream.producers.replay import replay
from tests.kafka.cluster import Cluster

COMPARED = ["raisgd", "itemknn", "popular"]


def main(events=2_000_000, results=100_000):
    prepare(parse_specs([*COMPARED, "isgd"]), print)
    whole_run(events)
    with Cluster(fast=True) as cluster:
        consumer(cluster.address)
        intake(cluster.address, results)


def whole_run(events):
    with TemporaryDirectory() as folder:
        generate(events).write_parquet(path := Path(folder) / "log.parquet")
        chosen = [path, *(f"-m{name}" for name in COMPARED)]
        offline = measure([*HITSTREAM, "evaluate", *chosen], stderr=subprocess.DEVNULL)
        ours = measure([*HITSTREAM, "run", *chosen, "--listen=127.0.0.1:0"], stderr=subprocess.DEVNULL)
    rows = [["`evaluate`", offline.cpu, offline.wall], ["`run`", ours.cpu, ours.wall]]
    table(f"{', '.join(COMPARED)} on {events:,} generated events", ["", "CPU seconds", "Seconds"], rows)
    target("run / evaluate, in CPU time", ours.cpu / offline.cpu, at_most=2)


def consumer(broker):
    log, single, blocks = read_log(real_log("renttherunway")), new_run(broker), in_blocks(broker)
    for run in (single, blocks):
        replay(log, run)
    sink = new_run(broker).results
    seconds = {
        "bare loop, single records": best_of(
            3, lambda: bare_kafka.relay(broker, single.events, len(log), sink)
        ),
        "`consume isgd`, single records": consume(single, "isgd")[0],
        "`consume isgd`, blocks": min(consume(blocks, "isgd")[0] for _ in range(3)),
    }
    rows = [[name, len(log) / spent] for name, spent in seconds.items()]
    table("One consumer on renttherunway, on Apache Kafka", ["", "Events per CPU-second"], rows)
    target("consume isgd in blocks / bare loop", rows[2][1] / rows[0][1], at_least=2)


def intake(broker, events):
    """Blocks get more events, so that the exporter's start counts for as little with them."""
    rows = []
    for name, run, count in [
        ("single records", new_run(broker), events),
        ("blocks", in_blocks(broker), 20 * events),
    ]:
        fill(run, count)
        seconds = best_of(2, lambda: exporter(broker, run.name, count))  # noqa: B023
        rows.append([name, count * len(MODELS), count * len(MODELS) / seconds])
    table(
        f"The exporter with {len(MODELS)} models, on Apache Kafka",
        ["", "Results", "Results per CPU-second"],
        rows,
    )
    target("the exporter's intake of blocks / of single records", rows[1][2] / rows[0][2], at_least=10)


def in_blocks(broker):
    return replace(new_run(broker), blocks=True)
