"""Consumers' records without the consumers."""

import time

import numpy as np

from hitstream.protocol import Protocol
from hitstream.scoreboard.groups import GROUPS
from hitstream.transport.results import ResultWriter, Setup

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
