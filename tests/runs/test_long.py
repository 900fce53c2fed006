"""Whole logs, long streams and killed processes. Every rank must be that of `evaluate`."""

import os
import random
import re
import secrets
import signal
import time

import polars as pl
import pytest

from hitstream.consumer.exporter.state import RunState
from hitstream.logs.generate import generate
from hitstream.transport.ends import read_tail
from tests.support import REAL_LOGS, hitstream
from tests.transport.support import ANY_PORT, assert_as_offline, own_model, stored, until, where

pytestmark = pytest.mark.long


def run_models(path, specs, out, *options):
    return ["run", path, *(f"--model={spec}" for spec in specs), "--out", out, ANY_PORT, *options]


@pytest.mark.parametrize("name", REAL_LOGS)
def test_run_equals_evaluate_on_a_real_log(run, data, name, tmp_path):
    path, specs = data / f"{name}.csv.gz", ["raisgd", "ipitf", "popular"]
    hitstream(
        *run_models(path, specs, tmp_path / "out", *([] if run.cluster.kind.drops_unread else where(run)))
    )
    assert_as_offline(stored(tmp_path / "out"), path, specs)


def test_two_million_events_pass_the_embedded_broker_with_a_much_slower_model(tmp_path):
    path, own = tmp_path / "long.parquet", own_model(tmp_path)
    generate(2_000_000).select("user", "item", "timestamp").write_parquet(path)
    hitstream(*run_models(path, ["popular", f"{own},nap=1,nap_every=100000"], tmp_path / "out"))
    assert_as_offline(stored(tmp_path / "out"), path, ["popular", own])


def test_large_records_pass_the_embedded_broker(tmp_path):
    path, specs = tmp_path / "large.parquet", ["popular", own_model(tmp_path)]
    tags = ["|".join(secrets.token_urlsafe(750) for _ in range(n % 5 * 100 + 1)) for n in range(200)]
    generate(200, 10, 20).with_columns(item_tags=pl.Series(tags)).write_parquet(path)
    hitstream(*run_models(path, specs, tmp_path / "out"))
    assert_as_offline(stored(tmp_path / "out"), path, specs)


def test_a_killed_consumer_stops_holding_the_others_back(processes, tmp_path):
    path, trace = tmp_path / "events.parquet", tmp_path / "pid"
    generate(500_000).write_parquet(path)  # more than the embedded broker holds, even as blocks
    # The whole process is stopped: one whose model merely hangs reads ahead, and holds nobody back.
    stuck = f"{own_model(tmp_path)},freeze_at=0,trace={trace}"
    run = processes.start(*run_models(path, ["popular", stuck], tmp_path / "out"))
    until(lambda: re.search(r"popular: [1-9][\d,]* events[^|\n]*waiting", run.said()))
    os.kill(int(trace.read_text()), signal.SIGKILL)
    assert run.wait(300) == 1
    assert "Model Latest failed. Its process was killed by signal 9" in run.said()
    assert_as_offline(stored(tmp_path / "out"), path, ["popular"])


def test_fifty_kills_change_no_rank(kafka_run, processes, tmp_path):
    """Each victim is killed only after it has shown progress, so that no kill is wasted on its start-up."""
    path, specs, chance = tmp_path / "events.parquet", ["raisgd", "ipitf"], random.Random(5)
    generate(200_000, users=20_000).write_parquet(path)
    often = "--checkpoint-every=0.2"
    commands = {
        "replay": ["replay", path, "--rate=500"],
        "export": ["export", "--state", tmp_path / "export", often, ANY_PORT],
        **{spec: ["consume", spec, "--state", tmp_path / spec, often] for spec in specs},
    }
    folders = {"export": tmp_path / "export" / kafka_run.name, **{spec: tmp_path / spec for spec in specs}}

    def progress(name):
        if name == "replay":
            return read_tail(kafka_run)
        try:
            return (folders[name] / "latest.checkpoint").stat().st_mtime_ns
        except FileNotFoundError:
            return None

    def start(name):
        return progress(name), processes.start(*commands[name], *where(kafka_run))

    running, in_checkpoint = {name: start(name) for name in commands}, 0
    for kill in range(50):
        name = list(commands)[kill % len(commands)]
        before, process = running[name]
        until(lambda: progress(name) not in (before, None) or process.poll() is not None)  # noqa: B023
        time.sleep(chance.uniform(0, 0.4))
        partial = name in folders and folders[name] / "latest.checkpoint.partial"
        if partial and chance.random() < 0.4:
            deadline = time.monotonic() + 2
            while not partial.exists() and time.monotonic() < deadline:
                time.sleep(0.0001)
        process.kill()
        assert process.wait() == -signal.SIGKILL, process.said()
        in_checkpoint += bool(partial and partial.exists())
        running[name] = start(name)
    running["replay"][1].kill()
    hitstream("replay", path, *where(kafka_run))
    for name in specs:
        assert running[name][1].wait(300) == 0, running[name][1].said()

    def finished():
        run_state = RunState.open(tmp_path / "export", kafka_run.name)
        return all(run_state.models[spec].ended for spec in specs) and run_state

    run_state = until(finished)
    assert in_checkpoint >= 3 and sum(run_state.models[spec].repeated for spec in specs) > 0
    assert run_state.problems() == []
    assert_as_offline(lambda name: run_state.board.ranks(name)[1], path, specs)
