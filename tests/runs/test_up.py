"""`up`, `status` and `retire`, as a user starts them."""

import json
import os
import re
import signal
import subprocess
import time

import polars as pl
import psutil
import pytest
from confluent_kafka.admin import NewTopic

from hitstream.consumer.exporter.collect import collect, look
from hitstream.logs.generate import generate
from hitstream.logs.options import LogOptions
from hitstream.logs.read import read_log
from hitstream.protocol import Protocol
from hitstream.runs import keeper
from hitstream.runs.keeper import Keeper, Part
from hitstream.runs.roster import roster_of
from hitstream.transport.cluster import Cluster
from hitstream.transport.ends import read_tail
from hitstream.transport.topics import partitions_of
from tests.producers.relay.support import Live, click
from tests.support import HITSTREAM, ROOT, hitstream
from tests.transport.link import linked_cluster
from tests.transport.support import ANY_PORT, assert_as_offline, has_gone, odd_model, published, run_on, until

SEPTEMBER = 1_725_148_800


def status(*arguments):
    done = subprocess.run([*HITSTREAM, "status", "--json", *map(str, arguments)], capture_output=True)
    found = json.loads(done.stdout)
    assert done.returncode == (0 if found["healthy"] else 1)
    return found


def part(file, name):
    return (roster := roster_of(file)) and roster.parts.get(name)


def has_reached(run, models, count):
    known = partitions_of(run.cluster, run.results) and look(run)["models"]
    return known and all(known.get(name, {}).get("events", 0) >= count for name in models)


def kill(file, name):
    pid = until(lambda: (found := part(file, name)) and found.pid)
    os.kill(pid, signal.SIGKILL)
    until(lambda: part(file, name).pid != pid)


def test_pauses_double_and_only_failures_in_a_row_that_are_the_parts_own_end_it(embedded_run, monkeypatch):
    class Doomed:
        pid, failure, was_cut_off = 1, "It broke.", False

        def __init__(self, command, show, hear, **options):
            Doomed.tell = staticmethod(hear)

        def kill(self):
            pass

    def fail(times, news=None):
        for _ in range(times):
            kept._due = 0
            kept.look(0, 60)
            Doomed.tell(news)
            kept.look(0, 60)
        return kept.status.state

    monkeypatch.setattr(keeper, "Child", Doomed)
    kept = Keeper(Part(name="it", command=[]), embedded_run, (said := []).append, lambda _: None)
    assert fail(4) == fail(1, keeper.Saved(9)) == "restarting"
    Doomed.was_cut_off = True
    assert fail(6) == "restarting"
    Doomed.was_cut_off = False
    assert (fail(3), fail(1)) == ("restarting", "given up")
    assert [int(re.search(r"in (\d+) s", line)[1]) for line in said[:11]] == [
        1,
        2,
        4,
        8,
        1,
        2,
        4,
        8,
        16,
        30,
        30,
    ]


def clickstream(count, history):
    frame = generate(count, 60, 120).select(customer="user", product="item").with_row_index("n")
    for row in frame.iter_rows(named=True):
        n = row.pop("n")
        yield row | {
            "customer": row["customer"] if n % 4 else None,
            "session": f"s{n // 40}",
            "ts": (SEPTEMBER + 2 * (n - history)) * 1000,
            "action": ["view", "purchase", "purchase", "hover", "view"][n % 5],
            "shown": [f"i{place}" for place in range(10)],
        }


@pytest.mark.long
def test_the_shops_page_gives_the_ranks_of_evaluate_whatever_is_killed(
    apache_kafka, run_name, processes, tmp_path
):
    live, file = Live(apache_kafka, run_name, partitions=1), tmp_path / "shop.toml"
    events, models = list(clickstream(9000, 3000)), ["logged", "blend", "popular"]
    whole = pl.DataFrame(events, infer_schema_length=None)
    (tmp_path / "history").mkdir()
    whole.head(3000).write_parquet(tmp_path / "history" / "all.parquet")
    text = re.search(r"```toml\n(.*?)```", (ROOT / "docs/shop.md").read_text(), re.DOTALL)[1]
    for theirs, ours in {"shop": run_name, "kafka:9092": apache_kafka, "clicks": live.topic}.items():
        text = text.replace(f'"{theirs}"', f'"{ours}"')
    file.write_text(text.replace("[history]", "checkpoint_every = 0.3\n[history]\nrate = 1000"))

    up = processes.start("up", file, ANY_PORT)
    live.send(events[2500:4000])
    until(lambda: read_tail(live.run))
    kill(file, "replay")
    until(lambda: has_reached(live.run, models, 4000), 400)
    assert "is up already" in hitstream("up", file, status=1).stderr
    for first, name in enumerate([*models, "exporter", "relay"]):
        live.send(events[4000 + 600 * first :][:600])
        kill(file, name)
    until(lambda: has_reached(live.run, models, 7000))

    children = psutil.Process(up.pid).children()
    live.send(events[7000:8000])
    up.kill()
    until(lambda: all(map(has_gone, children)))
    (tmp_path / "history" / "all.parquet").unlink()
    up = processes.start("up", file, ANY_PORT)
    until(lambda: "blend resumes at event" in up.said())
    file.write_text(file.read_text().replace('"popular"]', '"popular", "markov"]'))
    live.send(events[8000:])
    until(lambda: has_reached(live.run, [*models, "markov"], 9000))

    found = status("--config", file)
    assert found["healthy"] and found["events"] == 9000, found
    up.terminate()
    assert up.wait(90) == 0, up.said()
    options = LogOptions(user=["customer", "session"], type="action", served="shown")
    protocol = Protocol(
        learn_on=("view", "purchase"),
        score_on=("purchase",),
        score_from_time=SEPTEMBER,
        learn_delay=60,
        forget_after=30 * 86400,
    )
    assert collect(live.run).summary()["models"]["blend"]["scored"] > 1000
    assert_as_offline(published(live.run), read_log(whole, options), [*models, "markov"], protocol=protocol)
    file.write_text(file.read_text().replace('"1m"', '"2m"'))
    assert "--learn-delay is 1m, not 2m" in hitstream("up", file, status=1).stderr


@pytest.mark.long
def test_on_the_embedded_broker_a_killed_model_goes_on_and_a_broken_one_is_given_up_and_retired(
    processes, tmp_path
):
    """The log is several times what that broker keeps."""
    file, count = tmp_path / "run.toml", 150_000
    generate(count, 200, 300).write_parquet(tmp_path / "log.parquet")
    broken = odd_model(tmp_path, "broken", "1/0")
    file.write_text(
        f"records = 'single'\nmodels = ['popular', '{broken}']\n[history]\npath = 'log.parquet'\n"
    )
    up = processes.start("up", file, ANY_PORT)
    until(lambda: "Gave up on broken" in up.said(), 300)
    roster = roster_of(file)
    run, state = run_on(roster.broker, roster.run), tmp_path / roster.exporter_state
    until(lambda: read_tail(run).next_seq > 50_000)
    kill(file, "popular")
    until(lambda: part(file, "popular").state == "done", 300)
    found = status("--config", file)
    assert "ZeroDivisionError" in found["faults"][0]["text"] and found["parts"]["broken"]["restarts"] >= 4
    assert "Did you mean 'broken'" in hitstream("retire", "brokn", "--config", file, status=1).stderr
    hitstream("retire", "broken", "--config", file)
    said = hitstream("status", "--config", file).stdout
    assert re.search(r"broken +retired", said) and "Nothing is wrong." in said
    ranks = collect(run, state).board.ranks
    assert_as_offline(lambda name: ranks(name)[1], tmp_path / "log.parquet", ["popular"])
    until(lambda: part(file, "broken").state == "stopped")
    up.terminate()
    assert up.wait(90) == 0, up.said()
    assert "not up" in status("--config", file)["error"]


@pytest.mark.long
def test_a_named_embedded_broker_does_not_wait_minutes_for_the_servers_checkpoint(
    embedded_run, processes, tmp_path
):
    file, count = tmp_path / "run.toml", 60_000
    generate(count, 200, 300).write_parquet(tmp_path / "log.parquet")
    file.write_text(
        f"run = '{embedded_run.name}'\nbroker = '{embedded_run.cluster.broker}'\nmodels = ['popular']\n"
        "[history]\npath = 'log.parquet'\n[serve]\nlisten = '127.0.0.1:0'\n"
    )
    processes.start("up", file, ANY_PORT)
    until(lambda: (found := part(file, "popular")) and found.state == "done", 120)
    assert read_tail(embedded_run).next_seq == count


@pytest.mark.long
def test_far_from_a_large_cluster_the_parts_idle_cheaply_and_recover_from_a_drop(processes):
    with linked_cluster(4) as (near, links):
        others = [NewTopic(f"other-{number}", 1) for number in range(2000)]
        cluster = Cluster(near)
        for made in cluster.admin.create_topics(others, request_timeout=300, operation_timeout=300).values():
            made.result()
        live = Live(near, "far", partitions=12)
        *used, slowest = links
        for link in links:
            link.delay, link.rate = 0.03, 100_000
        slowest.delay = 0.6
        commands = [["relay", live.topic], ["consume", "popular"], ["export", ANY_PORT]]
        parts = [
            processes.start(*command, "--run=far", "--broker", link.address)
            for command, link in zip(commands, used, strict=True)
        ]
        live.send(map(click, range(100)))
        until(lambda: has_reached(live.run, ["popular"], 100), 300)
        far = run_on(slowest.address, "far")
        assert partitions_of(far.cluster, far.events) == [0] and slowest.bytes < 10_000

        def minute():
            """Each link's new connections and bytes, from a fifth of one."""
            before, began = [(link.connections, link.bytes) for link in used], time.monotonic()
            time.sleep(12)
            scale = 60 / (time.monotonic() - began)
            return [
                (k.connections - c, (k.bytes - b) * scale) for k, (c, b) in zip(used, before, strict=True)
            ]

        idle = minute()
        print(idle)
        assert all(opened == 0 and moved < 100_000 for opened, moved in idle), idle

        for link in used:
            link.drop()
        until(lambda: all("unreachable" in part.said() for part in parts))
        live.send(map(click, range(100, 200)))
        for link in used:
            link.is_up = True
        until(lambda: has_reached(live.run, ["popular"], 200) and all("is back" in p.said() for p in parts))
        assert [part.poll() for part in parts] == [None] * 3
