"""What `evaluate` adds to the engine, its use of the cores, the report's size, and the paper's experiment."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import HITSTREAM, best_of, measure, real_log, table, target
from hitstream import Protocol, Spec, evaluate
from hitstream.evaluation.workers import BLOCK
from hitstream.logs.generate import generate
from hitstream.logs.read import read_log
from hitstream.prequential.engine import Prequential
from hitstream.report.comparison import write_report

PAPER_SECONDS_PER_EVENT = 0.88 + 0.25 + 0.022 + 0.021
"""The paper's Table 5: iFM, IPITF, CORA and RAISGD."""


def overhead(log):
    spec = Spec.of("isgd")

    def engine_alone():
        engine = Prequential(spec, Protocol())
        for block in log.stream(8 * BLOCK, engine.details):
            engine.process(block)

    bare = best_of(3, engine_alone)
    whole = best_of(3, lambda: evaluate(log, [spec], progress=False).summary())
    rows = [
        ["The engine alone", bare / len(log) * 1e6],
        ["`evaluate` and its summary", whole / len(log) * 1e6],
    ]
    table(f"isgd on {len(log):,} generated events", ["", "CPU µs an event"], rows)
    target("evaluate over the engine alone", whole / bare, at_most=1.25)


def cores(log):
    def seconds(threads):
        models = ["isgd", "raisgd", "ipitf", "popular"]
        return best_of(2, lambda: evaluate(log, models, threads=threads, progress=False), time.perf_counter)

    target("four models, two threads over one", seconds(1) / seconds(2), at_least=1.7)


def report(events, folder):
    log = read_log(generate(events, users=10_000, items=3000))
    models = [
        f"popular,half_life={half_life}" for half_life in (100, 300, 1000, 3000, 10_000, 30_000, 100_000)
    ]
    results = evaluate(log, ["popular", *models], progress=False)
    seconds = best_of(1, lambda: write_report({"": results}, folder), time.perf_counter)
    megabytes = (folder / "report.html").stat().st_size / 1e6
    table(
        "The report",
        ["Events", "Models", "Seconds", "MB"],
        [[events, len(results.models), seconds, megabytes]],
    )
    target("the report's MB", megabytes, at_most=5)


def experiment(limit, folder):
    command = [*HITSTREAM, "reproduce", real_log("renttherunway"), "--threads", 2, "--limit", limit]
    usage = measure([*command, "--out", folder])
    rows = [[limit, usage.wall, usage.megabytes, limit * PAPER_SECONDS_PER_EVENT / 3600]]
    header = ["Events", "Seconds", "MB", "Hours for one untuned pass at the paper's speeds"]
    table("The paper's experiment on renttherunway", header, rows)
    target("the paper's experiment, seconds", usage.wall, at_most=300)


def main(events=1_000_000, report_events=10_000_000, limit=177_928):
    log = read_log(generate(events, users=events // 20, items=5000))
    overhead(log)
    cores(log)
    with TemporaryDirectory() as folder:
        report(report_events, Path(folder, "report"))
        experiment(limit, Path(folder, "experiment"))
