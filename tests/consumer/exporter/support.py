"""Consumers' records without the consumers, and an exporter to read them."""

import json
import time
from contextlib import contextmanager
from urllib.request import urlopen

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from hitstream.consumer.exporter.reader import ResultsReader
from hitstream.consumer.exporter.server import Server, export
from hitstream.protocol import Protocol
from hitstream.scoreboard.groups import GROUPS
from hitstream.transport.results import ResultWriter, Setup
from hitstream.transport.topics import Run
from tests.transport.support import beside, put, until

STREAM = "9f2c41d7"


def groups_of(first, count):
    """The users take turns."""
    return (np.arange(first, first + count) % GROUPS).astype(np.uint8)


def writer(model, shard=0, **terms):
    usual = {"stream": STREAM, "model": model, "type": model, "settings": {"seed": 0}, "protocol": Protocol()}
    return ResultWriter(Setup(**usual | terms), shard, model, incumbent=model == "logged")


def publish(writer, ranks, start=0, stop=None, end=False):
    """What a consumer sends from its start to its stop: 3 µs of ranking and 2 of learning for each event."""
    part = ranks[start:stop]
    sent = np.full(len(part), time.time() - 0.03)
    return [
        writer.status(start, 0, 0, {}),
        *writer.results(start, part, groups_of(start, len(part)), 3e-6 * len(part), 2e-6 * len(part), sent),
        writer.status(start + len(part), 7, 9, {"filtered": 4, "unlisted": 1}, end, waiting=0 if end else 3),
    ]


@contextmanager
def exporting(run, state, *others):
    """Gives the address, and the future that tells how the exporter ended."""
    servers = []

    def work(run):
        runs = [run, *(Run.named(run.cluster, name) for name in others)]
        with Server([ResultsReader(one, state, 5000, 60) for one in runs], "127.0.0.1:0") as server:
            servers.append(server)
            export(server, run.cluster.stop)

    with beside(work, run) as future:
        yield until(lambda: servers)[0].url, future


def get(url):
    with urlopen(url) as response:
        return response.read().decode()


def scrape(url):
    """Values by their short name and their labels' values, in the order of the labels' names."""
    return {
        (
            sample.name.removeprefix("hitstream_"),
            *(v for k, v in sorted(sample.labels.items()) if k != "run"),
        ): sample.value
        for family in text_string_to_metric_families(get(f"{url}/metrics"))
        for sample in family.samples
    }


def summary(url, run):
    return json.loads(get(f"{url}/summary"))["runs"].get(run.name, {"models": {}})


def reached(url, run, **events):
    return until(lambda: {name: m["events"] for name, m in summary(url, run)["models"].items()} == events)


def last_event(run, seq, stream=STREAM):
    put(run, {"v": 1, "stream": stream, "seq": seq, "time": 0, "user": "u", "item": "i"})


def send(run, *records):
    put(run, *records, topic=run.results)
