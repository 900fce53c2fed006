"""What the report's plain sections cost, and a remote model against a serial loop."""

import asyncio
import json
import multiprocessing
import subprocess
import sys
import tempfile
from http.client import HTTPConnection
from pathlib import Path
from time import perf_counter
from urllib.parse import urlsplit

import hitstream
from benchmarks.harness import measure, real_log, table, target
from hitstream.testing import sample_events
from tests.models.own.service import serving, sound

QUICK = ["-m", "raisgd", "-m", "ipitf", "-m", "popular"]
WITHOUT = """
from hitstream.cli.main import main
from hitstream.evaluation import results
from hitstream.scoreboard.lists import ListSample
ListSample.choose = None
results.break_down = lambda *_: dict.fromkeys(["best", "lift", "repeats", "discoveries", "value", "segments"])
main()
"""
"""The command with no list sampled and no breakdown, and so without the sections that show them."""
WITH = "from hitstream.cli.main import main; main()"


class Serial:
    """The loop that one would write by hand, on one connection that is kept open."""

    def __init__(self, url):
        self.address = urlsplit(url)
        self.connection = HTTPConnection(self.address.netloc)

    def learn(self, event):
        pass

    def recommend(self, query, n):
        body = json.dumps({"user": query.user, "context": query.context, "n": n}).encode()
        self.connection.request("POST", self.address.path, body)
        return [item["id"] for item in json.load(self.connection.getresponse())["items"]]


def serve(pipe):
    async def answer(asked):
        await asyncio.sleep(0.005)
        return sound(asked)

    with serving(answer) as service:
        pipe.send(service.url)
        pipe.recv()


def remote(calls=2000):
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=serve, args=[theirs], daemon=True).start()
    url, log, rates, ranks = ours.recv(), hitstream.read_log(sample_events(calls)), {}, []
    hitstream.evaluate(log.head(100), url, progress=False)
    for name, model in {"serial loop": hitstream.Spec.of(Serial, url=url), "remote model": url}.items():
        began = perf_counter()
        ranks.append(hitstream.evaluate(log, {"m": model}, score="all", progress=False).ranks())
        rates[name] = calls / (perf_counter() - began)
    ours.send(None)
    assert ranks[0].equals(ranks[1])
    table("A service that answers in 5 ms", ["", "Calls a second"], rates.items())
    target("remote model over a serial loop", rates["remote model"] / rates["serial loop"], at_least=10)


def sections(repeats=3):
    asked = ["--value", "ctx_hour", "--segment", "country", "--segment", "weekday"]
    runs = {"without": (WITHOUT, []), "with": (WITH, []), "with a value and two segments": (WITH, asked)}
    seconds = {name: [] for name in runs}
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["evaluate", real_log("onlineretail"), *QUICK, "--out", Path(folder), "--overwrite"]
        for _ in range(repeats + 1):  # the first round compiles
            for name, (code, more) in runs.items():
                command = [sys.executable, "-c", code, *arguments, *more]
                seconds[name].append(measure(command, stderr=subprocess.DEVNULL).wall)
    title = "`evaluate --out` on onlineretail, with raisgd, ipitf and popular"
    best = {name: min(times) for name, times in seconds.items()}
    table(
        title,
        ["Plain sections", "Seconds"],
        best.items(),
    )
    for name in list(runs)[1:]:
        target(f"{name}, over without", best[name] / best["without"], at_most=1.15)


def main():
    sections()
    remote()
