"""`serve blend` under wrk, while it learns 2,000 events a second from Apache Kafka, beside an empty FastAPI route."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from http.client import HTTPConnection
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.bench_kafka import BARE, delays_of, new_run
from benchmarks.harness import HITSTREAM, table, target
from hitstream.cli.options.kafka import KafkaOptions
from hitstream.logs.generate import generate
from hitstream.logs.read import read_log
from hitstream.producers.replay import replay
from hitstream.transport.ends import read_tail
from hitstream.transport.records import encode_block
from hitstream.transport.sender import Sender
from tests.kafka.cluster import Cluster

USERS, RATE, CATEGORIES, CONNECTIONS = 100_000, 2000, 100, 16
WARM_UP_SECONDS = 5
PLAIN = "/v1/recommend?user=u%d&n=10&context.occasion=work"
SERVED = json.dumps({"user": "u%d", "context": {"occasion": "work"}, "served": [f"i{n}" for n in range(10)]})


def wrk(address, seconds, path=PLAIN, *body, rate=None):
    pause = 1000 * CONNECTIONS / rate - 0.5 if rate else 0
    options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", Path(__file__).with_name("requests.lua")]
    command = ["wrk", *options, f"http://{address}", "--", USERS, pause, path, *body]
    output = subprocess.check_output(
        list(map(str, command)), env=os.environ | ({"PACED": "1"} if rate else {})
    )
    found = json.loads(output.splitlines()[-1])
    assert not found["failed"], output.decode()
    return found


def get(connection, path):
    connection.request("GET", path)
    reply = connection.getresponse()
    return reply.status, json.load(reply)


def await_status(address, path):
    while True:
        with suppress(OSError), closing(HTTPConnection(address)) as connection:
            if get(connection, path)[0] == 200:
                return
        time.sleep(0.2)


@contextmanager
def fastapi():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "benchmarks.empty_route:app",
        f"--port={port}",
        "--log-level=error",
    ]
    with subprocess.Popen([*command, "--no-access-log"]) as process:
        try:
            await_status(address := f"127.0.0.1:{port}", "/v1/recommend")
            yield address
        finally:
            process.kill()


def write_live(broker, name, items, start, sent):
    """One record for each event, outside any transaction, as the bare loop's writer sends them."""
    run = KafkaOptions(broker).open(name)
    tail, sender = read_tail(run), Sender(run.cluster, run.events)
    log = read_log(generate(len(sent), USERS, items, seed=1, categories=CATEGORIES))
    later = (replace(block, time=block.time - log.frame["time"][0] + tail.time + 1) for block in log.stream())
    records = [
        r for block in later for r in encode_block(block, tail.stream, tail.next_seq + block.first, True)
    ]
    start.wait()
    began = time.time()
    for number, record in enumerate(records):
        time.sleep(max(0, began + number / RATE - time.time()))
        sent[number] = time.time()
        sender.producer.produce(run.events, record, partition=0)
        if number % 100 == 0:
            sender.check()


@contextmanager
def learning(broker, events, items, checkpoint_seconds):
    """A server that has caught up with a history, and its live events. Gives the address and when each was sent."""
    run, spawn = new_run(broker), get_context("spawn")
    replay(
        read_log(generate(events, USERS, items, categories=CATEGORIES)),
        replace(run, blocks=True),
        leave_open=True,
    )
    with ExitStack() as stack:
        options = ["--broker", broker, "--run", run.name, "--listen=127.0.0.1:0", "--interleave-share=100%"]
        options += [
            "--state",
            stack.enter_context(TemporaryDirectory()),
            f"--checkpoint-every={checkpoint_seconds}",
        ]
        server = stack.enter_context(
            psutil.Popen([*HITSTREAM, "serve", "blend", *options], stdout=subprocess.PIPE)
        )
        stack.callback(server.kill)
        address = server.stdout.readline().decode().strip().removeprefix("http://")
        start, sent = spawn.Barrier(2), spawn.RawArray("d", 200 * RATE)
        (writer := spawn.Process(target=write_live, args=(broker, run.name, items, start, sent))).start()
        stack.callback(writer.kill)
        await_status(address, "/health")
        start.wait()
        wrk(address, WARM_UP_SECONDS)
        yield address, np.frombuffer(sent), server


def freshness(address, sent, events, seconds):
    """Milliseconds from each event's sending until an answer rests on it. It asks about every millisecond."""
    times, seqs, until = [], [], time.time() + seconds
    with closing(HTTPConnection(address)) as connection:
        while time.time() < until:
            seqs.append(get(connection, PLAIN % (len(seqs) % USERS))[1]["seq"] - events)
            times.append(time.time())
            time.sleep(0.0005)
    numbers = np.arange(seqs[0], seqs[-1])
    return 1000 * (np.array(times)[np.searchsorted(seqs, numbers, "right")] - sent[numbers])


def main(seconds=8, large=1_000_000):
    with Cluster(fast=True) as cluster, fastapi() as empty:
        broker, bare = cluster.address, new_run(cluster.address)
        count = RATE * seconds
        loop, writer = (
            ["relay", broker, bare.events, count, bare.results],
            ["write", broker, bare.events, count, RATE],
        )
        bare_p99 = np.percentile(delays_of(bare, count, [*BARE, *loop], [*BARE, *writer])[count // 3 :], 99)
        wrk(empty, WARM_UP_SECONDS)
        found = {"empty `async` FastAPI route": wrk(empty, seconds)}
        found["the same as a plain function, which takes a thread"] = wrk(empty, seconds, "/plain?user=u%d")
        half = found["empty `async` FastAPI route"]["rate"] / 2
        found["the `async` one at half its rate"] = wrk(empty, 2 * seconds, rate=half)
        with learning(broker, 1_000_000, 100_000, 300) as (address, sent, _):
            found["`/v1/recommend`"] = wrk(address, seconds)
            found["with a filter that leaves 1%"] = wrk(address, seconds, f"{PLAIN}&where.category=c7")
            found["with `explain`"] = wrk(address, seconds, f"{PLAIN}&explain=true")
            found["`/v1/similar`"] = wrk(address, seconds, "/v1/similar?item=i%d")
            found["`/v1/interleave`, all drafted"] = wrk(address, seconds, "/v1/interleave", SERVED)
            delays = freshness(address, sent, 1_000_000, seconds)
        with learning(broker, 1_000_000, 100_000, seconds) as (address, _, _):
            found[f"at that half, a checkpoint every {seconds} s"] = paced = wrk(
                address, 2 * seconds, rate=half
            )
            own_half = found["`/v1/recommend`"]["rate"] / 2
            found["the same at half its own rate"] = wrk(address, 2 * seconds, rate=own_half)
        with learning(broker, 2 * large, large, 300) as (address, _, server):
            found[f"among {large:,} items"] = among_many = wrk(address, seconds)
            print(f"That server holds {server.memory_info().rss / 1e9:.1f} GB.")
    table(
        "Requests, by wrk",
        ["", "A second", "p99, ms"],
        [[name, one["rate"], one["p99"]] for name, one in found.items()],
    )
    rows = [["a bare Kafka loop", "", bare_p99], ["`serve`", *np.percentile(delays, [50, 99])]]
    table("From an event to a list that rests on it", ["", "p50, ms", "p99, ms"], rows)
    plain = found["`/v1/recommend`"]["rate"]
    target("requests a second, over the empty route's", plain / (2 * half), at_least=1)
    target(
        "p99 at half load, over the empty route's",
        paced["p99"] / found["the `async` one at half its rate"]["p99"],
        at_most=3,
    )
    target("p99 from event to list, over the bare loop's", rows[1][2] / bare_p99, at_most=3)
    target(
        "time with a filter, over without", plain / found["with a filter that leaves 1%"]["rate"], at_most=2
    )
    target("time among ten times the items", plain / among_many["rate"], at_most=2)
    target("interleave, over recommend", found["`/v1/interleave`, all drafted"]["rate"] / plain, at_least=0.6)
