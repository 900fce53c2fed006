"""Consumers and `run` on Apache Kafka, beside bare Kafka loops on the same broker."""

import secrets
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import orjson

from benchmarks import bare_kafka
from benchmarks.harness import HITSTREAM, best_of, measure, real_log, table, target
from hitstream.cli.options.kafka import KafkaOptions
from hitstream.consumer.model import consume as model
from hitstream.logs.generate import generate
from hitstream.logs.read import read_log
from hitstream.models.registry import MODELS
from hitstream.models.specs import parse_spec, parse_specs
from hitstream.prequential.preparing import prepare
from hitstream.producers.replay import replay
from hitstream.protocol import Protocol
from hitstream.transport.receiver import Receiver
from hitstream.transport.topics import ensure_topic
from tests.kafka.cluster import Cluster

BARE = [sys.executable, "-m", "benchmarks.bare_kafka"]
FOUR_MODELS = ["isgd", "raisgd", "ipitf", "popular"]


def main(real_events=None, long_events=2_500_000, run_events=1_000_000, paced_seconds=6):
    prepare(parse_specs(list(MODELS)), print)
    with Cluster(fast=True) as cluster, TemporaryDirectory() as folder:
        log = read_log(real_log("renttherunway"))
        consumers(cluster.address, log.head(real_events or len(log)))
        checkpoints(cluster.address, long_events, Path(folder))
        whole_run(cluster.address, run_events, Path(folder))
        latency(cluster.address, paced_seconds, Path(folder))


def new_run(broker):
    run = KafkaOptions(broker).open(secrets.token_hex(4))
    for topic in (run.events, run.results):
        ensure_topic(run.cluster, topic)
    return run


def consume(run, name, checkpointing=None):
    """CPU and wall seconds, from when the model's code is loaded.

    Each has a results topic to itself, since a consumer begins by reading what others have written there.
    """
    marks, run = [], replace(run, results=new_run(run.cluster.broker).results)

    def mark():
        marks.append(np.array([time.process_time(), time.perf_counter()]))

    model.consume(run, parse_spec(name), Protocol(), checkpointing=checkpointing, ready=mark)
    mark()
    return marks[1] - marks[0]


def consumers(broker, log):
    run = new_run(broker)
    replay(log, run)
    bare = best_of(3, lambda: bare_kafka.relay(broker, run.events, len(log), run.results))
    seconds = {name: min(consume(run, name)[0] for _ in range(3 if name == "isgd" else 1)) for name in MODELS}
    rows = [[name, len(log) / spent, bare / spent] for name, spent in {"bare loop": bare, **seconds}.items()]
    table("`consume` on renttherunway", ["Model", "Events per CPU-second", "Share of a bare loop"], rows)
    target("consume isgd / bare loop", bare / seconds["isgd"], at_least=0.333)


def checkpoints(broker, events, folder):
    """The pauses are timed too, since two whole runs differ by a few percent from noise alone."""
    run, pauses, save = new_run(broker), [], model._Loop._save
    replay(read_log(generate(events, users=events // 20, items=10_000)), run)
    without = consume(run, "isgd")[1]
    with patch.object(
        model._Loop, "_save", lambda loop: pauses.append(best_of(1, lambda: save(loop), time.time))
    ):
        saving = consume(run, "isgd", model.Checkpointing(folder / "state"))[1]
    megabytes = (folder / "state" / "latest.checkpoint").stat().st_size / 1e6
    table(
        f"Default checkpoints of `isgd` over {events:,} events",
        ["Events/s without", "Events/s with", "Checkpoints", "MB each", "Seconds paused"],
        [[events / without, events / saving, len(pauses), megabytes, sum(pauses)]],
    )
    target("share of time in checkpoints", sum(pauses) / saving, at_most=0.05)


def whole_run(broker, events, folder):
    """Both sides write each event, read it and write a result four times, and read every result."""
    run, path = new_run(broker), folder / "run.parquet"
    bare = measure([*BARE, "write", broker, run.events, events]).cpu
    bare += sum(measure([*BARE, "relay", broker, run.events, events, run.results]).cpu for _ in FOUR_MODELS)
    bare += measure([*BARE, "read", broker, run.results, events * len(FOUR_MODELS)]).cpu
    generate(events).write_parquet(path)
    command = [*HITSTREAM, "run", path, *(f"-m{name}" for name in FOUR_MODELS), "--listen=127.0.0.1:0"]
    ours = measure([*command, "--broker", broker], stderr=subprocess.DEVNULL)
    records = events * (1 + 3 * len(FOUR_MODELS))
    table(
        f"`run` with {', '.join(FOUR_MODELS)} on {events:,} generated events",
        ["", "Records per CPU-second", "CPU seconds"],
        [["bare loops", records / bare, bare], ["`run`", records / ours.cpu, ours.cpu]],
    )
    target("run / bare loops", bare / ours.cpu, at_least=0.5)


def latency(broker, seconds, folder, rate=1000):
    """From an event's timestamp until a third process has its result. The first third is a warm-up."""
    count, path = rate * seconds * 3 // 2, folder / "paced.parquet"
    generate(count).write_parquet(path)
    run = new_run(broker)
    loop, writer = (
        ["relay", broker, run.events, count, run.results],
        ["write", broker, run.events, count, rate],
    )
    delays = {"bare loop": delays_of(run, count, [*BARE, *loop], [*BARE, *writer])}
    for name, more in {"`replay`": [], "`replay` in transactions": ["--leave-open"]}.items():
        run = new_run(broker)
        place = ["--broker", broker, "--run", run.name]
        consumer = [*HITSTREAM, "consume", "isgd", "--state", folder / run.name, *place]
        writer = [*HITSTREAM, "replay", path, "--rate", rate, *place, *more]
        delays[f"`consume isgd`, events from {name}"] = delays_of(run, count, consumer, writer)
    run, source = new_run(broker), new_run(broker).events
    place = ["--broker", broker, "--run", run.name]
    with subprocess.Popen(
        [*HITSTREAM, "relay", source, "--time=none", *place], stderr=subprocess.PIPE
    ) as relay:
        relay.stderr.readline()
        consumer = [*HITSTREAM, "consume", "isgd", "--state", folder / run.name, *place]
        writer = [*BARE, "write", broker, source, count, rate]
        delays["the same from a source topic, through `relay`"] = delays_of(
            run, count, consumer, writer, source
        )
        relay.terminate()
    rows = [[name, *np.percentile(spent[count // 3 :], [50, 99])] for name, spent in delays.items()]
    table(f"From produce to result at {rate:,} events/s", ["", "p50, ms", "p99, ms"], rows)
    target("p99 latency / bare loop", rows[1][2] / rows[0][2], at_most=2)
    target("p99 latency through relay / bare loop", rows[3][2] / rows[0][2], at_most=2)


def delays_of(run, count, reading, writing, source=None):
    arrived = []
    with ExitStack() as stack:
        results = stack.enter_context(closing(Receiver(run.cluster, run.results, "watch", follows=False)))
        reader = stack.enter_context(subprocess.Popen(list(map(str, reading)), stderr=subprocess.PIPE))
        stack.callback(reader.terminate)
        reader.stderr.readline()  # each says when it waits for events
        stack.enter_context(subprocess.Popen(list(map(str, writing)), stderr=subprocess.DEVNULL))
        while len(arrived) < count:
            messages, now = results.receive(), time.time()
            arrived += [now for message in messages if "kind" not in orjson.loads(message.value())]
    events = bare_kafka.batches(run.cluster.broker, source or run.events, count)
    return np.array(arrived) * 1000 - [message.timestamp()[1] for batch in events for message in batch]
