"""What the tests of evaluation and of the study tools share."""

import json
import sys
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pytest

from hitstream import Protocol, Results
from hitstream.cli.main import app
from hitstream.evaluation.results import ModelResult
from hitstream.evaluation.workers import Workers
from hitstream.events import UNSCORED
from hitstream.logs.generate import generate
from hitstream.logs.read import read_log

QUIET = Workers(progress=False)


class Latest:
    """Recommends the latest items. It is best with `keep` at 8, and fails with `keep` at 0."""

    search_space: ClassVar = {"keep": [0, 1, 2, 8], "skip": [0, 1, 2, 3, 4, 5]}

    def __init__(self, keep=1, skip=3, fail_at=None, chatty=False):
        self.keep, self.skip, self.fail_at, self.items, self.events = keep, skip, fail_at, {}, 0
        if chatty:
            print("Hello from a model.")

    def learn(self, event):
        if self.events == self.fail_at or not self.keep:
            raise ValueError("out of order")
        self.events += 1
        self.items.pop(event.item, None)
        self.items[event.item] = None

    def recommend(self, query, n):
        return list(reversed(self.items))[self.skip :][: min(n, self.keep)]


LATEST = f"{__name__}:Latest"


def small_frame(events=3000, seed=0):
    return generate(events, users=60, items=200, seed=seed, categories=10)


def small_file(folder, events=3000):
    small_frame(events).write_csv(folder / "events.csv")
    return folder / "events.csv"


def planted(rates, events=3000, seed=0, settings=None, protocol=None):
    """Results in which each named model hits at its rate."""
    log, random = read_log(small_frame(events)), np.random.default_rng(100 + seed)
    new_user = log.frame["user"].is_first_distinct().to_numpy()
    models = {}
    for name, rate in rates.items():
        ranks = np.where(random.random(events) < rate, random.integers(1, 21, events), 0)
        ranks = np.where(new_user, UNSCORED, ranks).astype(np.uint8)
        models[name] = ModelResult(
            ranks=ranks, kind=name, settings=settings or {}, spec=name, rank_seconds=0.2, learn_seconds=0.1
        )
    return Results.of_log(log, protocol or Protocol(), models)


def revised(results, **changes):
    return replace(
        results, models={name: replace(model, **changes) for name, model in results.models.items()}
    )


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs a command in this process. Gives what it printed, parsed if that is JSON."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["hitstream", *map(str, arguments)])
        capsys.readouterr()
        app(sys.argv[1:], standalone_mode=False)
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in arguments else printed

    return run
