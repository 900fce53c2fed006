"""The exporter's intake with 8 models, against a bare loop that consumes and parses the same records."""

import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import orjson
from confluent_kafka import OFFSET_BEGINNING, Message, TopicPartition
from prometheus_client import generate_latest

from benchmarks.harness import best_of, table, target
from hitstream.consumer.exporter.metrics import RunCollector
from hitstream.consumer.exporter.reader import BATCH, ResultsReader
from hitstream.protocol import Protocol
from hitstream.scoreboard import DEFAULT_WINDOW
from hitstream.scoreboard.groups import GROUPS
from hitstream.transport.cluster import Cluster
from hitstream.transport.results import ResultWriter, Setup
from hitstream.transport.sender import Sender
from hitstream.transport.topics import Run
from tests.kafka.cluster import Cluster as ApacheKafka

MODELS = [f"model{number}" for number in range(8)]
BLOCK = 500


def fill(run, events):
    random, sender = np.random.default_rng(0), Sender(run.cluster, run.results)
    setups = [
        Setup(stream="9f2c41d7", model=name, type=name, settings={}, protocol=Protocol()) for name in MODELS
    ]
    writers = [ResultWriter(setup, block_bytes=sender.most_bytes if run.blocks else None) for setup in setups]
    for first in range(0, events, BLOCK):
        for writer in writers:
            ranks = (random.integers(1, 21, BLOCK) * (random.random(BLOCK) < 0.2)).astype(np.uint8)
            groups = random.integers(0, GROUPS, BLOCK, np.uint8)
            status = [] if first % 50_000 else [writer.status(first, 0, 0, {})]
            sent = time.time() - random.random(BLOCK) / 100
            sender.send([*status, *writer.results(first, ranks, groups, 0.002, 0.001, sent)], writer.key)
    sender.send([writer.status(events, 0, 0, {}, end=True) for writer in writers])
    sender.flush()


def bare_loop(run, records):
    consumer = run.cluster.consumer("bare")
    consumer.assign([TopicPartition(run.results, 0, OFFSET_BEGINNING)])
    while records > 0:
        messages = consumer.consume(BATCH, 0.05)
        records -= len(orjson.loads(b"[%b]" % b",".join(map(Message.value, messages))))
    consumer.close()


def exporter(address, name, events):
    """All of its work: the reading, a scrape every second, and the checkpoints."""
    run = Run.named(Cluster(address), name)
    with tempfile.TemporaryDirectory() as state:
        reader = ResultsReader(run, Path(state), DEFAULT_WINDOW, 10)
        reading = threading.Thread(target=reader.follow)
        reading.start()
        while reading.is_alive() and not reader.has_ended(MODELS):
            reading.join(1)
            generate_latest(RunCollector([reader]))
        run.cluster.stop.set()
        reading.join()
    assert [pair["scored"] for pair in reader.summary()["pairs"]] == [events] * 28


def compare(address, name, events):
    run, records = Run.named(Cluster(address), name), events * len(MODELS)
    fill(run, events)
    bare = records / best_of(3, lambda: bare_loop(run, records))
    ours = records / best_of(3, lambda: exporter(address, name, events))
    rows = [["bare consume and parse", bare], ["exporter: 28 pairs, 4 cutoffs", ours]]
    table(f"{records:,} results on Apache Kafka", ["Reader", "Results per CPU-second"], rows)
    target("exporter's intake against a bare loop", ours / bare, at_least=0.5)


def main(events=250_000):
    with ApacheKafka(fast=True) as kafka:
        compare(kafka.address, "bench", events)
