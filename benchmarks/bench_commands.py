"""Commands from start to exit, and calls in Python, on a small and a large generated log."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import polars as pl

import hitstream
from benchmarks.bench_serve import await_status
from benchmarks.harness import HITSTREAM, best_of, measure, table, target
from tests.kafka.cluster import Cluster

QUICK = ["-m", "raisgd", "-m", "ipitf", "-m", "popular"]


def seconds(*arguments, repeats=1, **options):
    return min(
        measure([*HITSTREAM, *arguments], stderr=subprocess.DEVNULL, **options).wall for _ in range(repeats)
    )


def first_answer(models):
    began = time.perf_counter()
    with subprocess.Popen(
        [*HITSTREAM, "serve", "--load", models, "--listen=127.0.0.1:0"], stdout=subprocess.PIPE
    ) as server:
        await_status(server.stdout.readline().decode().strip().removeprefix("http://"), "/v1/recommend")
        server.kill()
    return time.perf_counter() - began


def on_kafka(broker, log):
    place = ["--broker", broker, "--run", log.stem]
    commands = {
        "replay": ["replay", log],
        "consume ipitf": ["consume", "ipitf", "--no-checkpoints"],
        "status": ["status"],
        "tail --all": ["tail", "--all"],
        "report --broker": ["report", "--out", log.with_suffix("")],
        "retire": ["retire", "ipitf"],
    }
    return {f"`{name}`": seconds(*command, *place) for name, command in commands.items()}


def in_python(log):
    frame, models = pl.read_csv(log), QUICK[1::2]
    results = hitstream.evaluate(frame, models, progress=False)
    calls = {
        "hitstream.describe(frame)": lambda: hitstream.describe(frame),
        "hitstream.evaluate(frame)": lambda: hitstream.evaluate(frame, models, progress=False).best,
        "results.plot()": results.plot,
    }
    return {f"`{name}`": best_of(2, call, time.perf_counter) for name, call in calls.items()}


def main(sizes=(5_000, 500_000)):
    target("--help, in seconds", seconds("--help", repeats=5), at_most=0.3)
    with tempfile.TemporaryDirectory() as temporary, Cluster(fast=True) as cluster:
        folder, columns = Path(temporary), []
        small = folder / "small.csv"
        seconds("generate", small, "--events", sizes[0])
        cold = {**os.environ, "HITSTREAM_CACHE": str(folder / "cache")}
        print(
            f"A first evaluate, which compiles the default set: {seconds('evaluate', small, env=cold):.0f} s"
        )
        target(
            "a second evaluate of a small file, in seconds", seconds("evaluate", small, env=cold), at_most=2
        )
        seconds("audit", small, *QUICK)  # compiles the baselines
        for size in sizes:
            log, out = folder / f"{size}.csv", folder / f"results-{size}"
            commands = {
                "generate": ["generate", log, "--events", size, "--seed", 11],
                "describe": ["describe", log],
                "evaluate": ["evaluate", log, *QUICK],
                "evaluate --out": ["evaluate", log, *QUICK, "--out", out],
                "run": ["run", log, *QUICK],
                "report": ["report", out],
                "tune -m ipitf": ["tune", log, "-m", "ipitf"],
                "audit": ["audit", log, *QUICK],
                "models": ["models"],
                "init": ["init", log, "--out", folder / f"{size}.toml"],
                "evaluate --save": ["evaluate", log, *QUICK, "--save", folder / f"models-{size}"],
            }
            times = {f"`{name}`": seconds(*command) for name, command in commands.items()}
            times["`serve --load`, to its first answer"] = first_answer(folder / f"models-{size}")
            columns.append(times | on_kafka(cluster.address, log) | in_python(log))
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    table(
        "Seconds from start to exit, with raisgd, ipitf and popular",
        ["", *(f"{n:,} events" for n in sizes)],
        rows,
    )
