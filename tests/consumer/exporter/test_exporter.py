"""The exporter on real brokers, seen as Prometheus sees it."""

import json
import shutil
import signal
import subprocess
from urllib.error import HTTPError

import numpy as np
import pytest
from confluent_kafka import TopicPartition
from pytest import approx

from hitstream import evaluate
from hitstream.consumer.exporter.collect import collect
from hitstream.consumer.exporter.metrics import HELP
from hitstream.consumer.exporter.server import Server
from hitstream.consumer.exporter.state import RunState
from hitstream.consumer.model.consume import consume
from hitstream.errors import HitstreamError
from hitstream.logs.generate import generate
from hitstream.logs.read import read_log
from hitstream.models.specs import parse_specs
from hitstream.producers.replay import replay
from hitstream.protocol import Protocol
from hitstream.scoreboard.preference import Tally
from hitstream.transport.brokers import embedded_broker
from hitstream.transport.cluster import Cluster
from hitstream.transport.ends import TailWatcher
from hitstream.transport.results import JudgeReport, RelayReport
from hitstream.transport.topics import Run, ensure_topic, partitions_of
from tests.consumer.exporter.support import (
    STREAM,
    exporting,
    get,
    groups_of,
    last_event,
    publish,
    reached,
    scrape,
    send,
    summary,
    writer,
)
from tests.scoreboard import plain
from tests.support import ROOT, hitstream, missing
from tests.transport.support import Processes, delete_before, run_on, until, where

GROUPS = groups_of(0, 21_000)
RANKS = {
    name: plain.random_ranks(21_000, rate, seed)
    for seed, (name, rate) in enumerate([("logged", 0.1), ('new "one"\\', 0.2), ("old", 0.1)])
}


@pytest.fixture
def run(run_name):
    with embedded_broker() as address:
        yield run_on(address, run_name)


def test_scraped_figures_equal_a_plain_calculation_with_models_out_of_step(run, tmp_path):
    last_event(run, 20_999)
    (tally := Tally()).add([1, 1, -1, 0] * 5000, [f"u{n}" for n in range(20_000)])
    judged = JudgeReport(stream=STREAM, preferences=[tally.preference("new", "served", 1)])
    send(run, RelayReport(skipped={"filtered": 1}, lag=0).encode(), judged.encode())
    with exporting(run, tmp_path) as (url, _):
        for name, start, stop in [(2, 0, 15_000), (0, 0, 70), (1, 0, None), (0, 70, None), (2, 9000, None)]:
            name = list(RANKS)[name]
            send(run, *publish(writer(name), RANKS[name], start, stop))
            scrape(url)
        send(
            run, writer("old").status(21_000, 7, 9, {"calls": 9, "failed_calls": 2, "retries": 6}, waiting=3)
        )
        reached(url, run, **dict.fromkeys(RANKS, 21_000))
        until(lambda: scrape(url).get(("remote_failed_calls_total", "old")) == 2)
        until(lambda: scrape(url).get(("lag_events", "old")) == 0)
        found, text = scrape(url), get(f"{url}/metrics")

    for name, ranks in RANKS.items():
        assert found["waiting_events", name] == 3
        assert found["scored_total", name] == sum(ranks != 255)
        assert found["event_seconds_sum", name, "learn"] == approx(21_000 * 2e-6)
        assert [found["event_seconds_bucket", le, name, "rank"] for le in ("2.5e-06", "5e-06")] == [0, 21_000]
        assert [found["latency_seconds_bucket", le, name] for le in ("0.025", "+Inf")] == [0, 21_000]
        for cutoff in (1, 5, 10, 20):
            assert found["hits_total", str(cutoff), name] == sum((ranks >= 1) & (ranks <= cutoff))
            for prefix, window in (("", 5000), ("overall_", None)):
                for measure, value in plain.measures(ranks, cutoff, window).items():
                    assert found[prefix + measure, str(cutoff), name] == approx(value)
    logged, new, old = RANKS
    for a, b, verdict in [(logged, new, -1), (logged, old, 0), (new, old, 1)]:
        assert found["verdict", a, b, "20"] == verdict
        for cutoff in (1, 5, 10, 20):
            differences, at = plain.paired(RANKS[a], RANKS[b], cutoff), (a, b, str(cutoff))
            n10, n01, *_ = expected = plain.sliding(differences, 5000)
            parts = ("mcnemar_n10", "mcnemar_n01", "mcnemar", "mcnemar_significant", "mcnemar_leader")
            assert [found[part, *at] for part in parts] == approx([*map(float, expected), np.sign(n10 - n01)])
            assert [found[f"difference_{end}", *at] for end in ("low", "high")] == approx(
                plain.interval(differences, 3, plain.paired_groups(RANKS[a], RANKS[b], GROUPS))
            )
    assert (found["challenger_won", new, logged], found["repeated_total", old]) == (1, 6000)
    assert ("challenger_won", logged, new) not in found
    assert [found[name, "new", "served"] for name in ("preference", "preference_verdict")] == [0.25, 1]

    documented = (ROOT / "docs" / "metrics.md").read_text()
    assert [name for name in HELP if f"hitstream_{name} " not in text or f"`{name}`" not in documented] == []
    promtool = shutil.which("promtool") or missing("promtool is not installed")
    subprocess.run([promtool, "check", "metrics"], input=text, text=True, check=True)


def test_a_figure_without_data_is_absent_and_a_dead_model_is_plain_to_see(run, tmp_path, monkeypatch):
    monkeypatch.setattr("hitstream.consumer.exporter.liveness.STALL_SECONDS", 0.2)
    last_event(run, 99)
    send(run, writer("dead").status(0, 0, 0, {}), *publish(writer("old"), RANKS["old"], 0, 100))
    with exporting(run, tmp_path) as (url, _):
        until(lambda: scrape(url).get(("stalled", "dead")))
        found = scrape(url)
        assert summary(url, run)["problems"] == [
            "dead has stalled, 100 events behind. See its output, then start it again or retire it."
        ]
    assert (found["lag_events", "dead"], found["stalled", "old"], found["events_total", "dead"]) == (
        100,
        0,
        0,
    )
    assert {key[0] for key in found if "dead" in key}.isdisjoint(
        [
            "hit_rate",
            "overall_mrr",
            "mcnemar",
            "verdict",
            "difference",
            "result_age_seconds",
            "latency_seconds_sum",
        ]
    )


def test_the_final_figures_are_those_of_evaluate(run, tmp_path):
    log, specs = (
        read_log(generate(2000, 60, 120)),
        parse_specs(["popular", "popular,half_life=50,name=fading"]),
    )
    replay(log, run)
    with exporting(run, tmp_path) as (url, _):
        for spec, shard in [(specs[1], (1, 2)), (specs[0], (0, 1)), (specs[1], (0, 2))]:
            consume(run, spec, Protocol(), shard=shard)
        reached(url, run, popular=2000, fading=2000)
        until(lambda: summary(url, run)["finished"])
        live, offline = summary(url, run), evaluate(log, specs, progress=False).summary()
    assert (live["pairs"], live["conclusion"]) == (offline["pairs"], offline["conclusion"])
    for name, model in offline["models"].items():
        for key in ("scored", "hit_rate", "mrr", "ndcg", "window", "settings"):
            assert live["models"][name][key] == model[key]


def test_several_runs_are_followed_and_one_that_fails_spares_the_others(run, tmp_path):
    other = Run.named(run.cluster, "other")
    with exporting(run, tmp_path) as (url, _):
        send(run, *publish(writer("a"), RANKS["old"], 0, 10))
        reached(url, run, a=10)
        assert json.loads(get(f"{url}/health")) == {"runs": {run.name: "ok"}}
    kept = {file: file.read_bytes() for file in (tmp_path / run.name).iterdir()}
    last_event(run, 0, stream="another")

    with exporting(run, tmp_path, other.name) as (url, future):
        send(other, *publish(writer("b"), RANKS["old"], 0, 20))
        reached(url, other, b=20)
        until(lambda: f'healthy{{run="{run.name}"}} 0' in get(f"{url}/metrics"))
        with pytest.raises(HTTPError, match="503"):
            get(f"{url}/health")
    with pytest.raises(HitstreamError, match=r"now hold 'another'\. It is left untouched"):
        future.result()
    assert kept == {file: file.read_bytes() for file in kept}


def test_a_failed_checkpoint_is_shown_and_tried_again(run, tmp_path):
    obstacle = tmp_path / run.name / "model-0-0.ranks"
    obstacle.mkdir(parents=True)
    send(run, *publish(writer("a"), RANKS["old"], 0, 10, end=True))
    with exporting(run, tmp_path) as (url, future):
        until(lambda: "checkpoint failed" in str(summary(url, run)))
        assert summary(url, run)["models"]["a"]["state"] != "ended"
        obstacle.rmdir()
    future.result()
    assert RunState.open(tmp_path, run.name).models["a"].ended


@pytest.mark.long
def test_a_killed_exporter_comes_back_to_the_same_figures_after_kafka_deleted_the_start(
    apache_kafka, run_name, tmp_path
):
    run, old = run_on(apache_kafka, run_name), RANKS["old"]
    before = publish(writer("a"), old, 0, 18_000) + publish(writer("b"), old[::-1], 0, 500)
    with Processes(tmp_path) as processes:

        def start(*options):
            process = processes.start("export", *where(run), "--listen", "127.0.0.1:0", *options)
            return process, until(process.said).split("/metrics")[0]

        send(run, *before)
        process, url = start("--checkpoint-every", 0)
        reached(url, run, a=18_000, b=500)
        figures = summary(url, run)
        process.kill()
        process.wait()
        for done in run.cluster.admin.delete_records([TopicPartition(run.results, 0, len(before))]).values():
            done.result(60)
        send(run, *publish(writer("a"), old, 17_000, 18_000))

        process, url = start()
        until(lambda: summary(url, run)["models"].get("a", {}).get("repeated") == 1000)
        assert summary(url, run)["pairs"] == figures["pairs"]
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0

    send(run, *publish(writer("a"), old, 18_000, end=True), *publish(writer("b"), old[::-1], 500, end=True))
    report = collect(run)
    np.testing.assert_array_equal([report.board.ranks(name)[1] for name in "ab"], [old, old[::-1]])
    assert report.summary()["pairs"][0]["interval"] == approx(
        plain.interval(plain.paired(old, old[::-1], 20), 1, plain.paired_groups(old, old[::-1], GROUPS))
    )
    hitstream("export", *where(run), "--listen", "127.0.0.1:0", "--until-ended", "a", "--until-ended", "b")
    assert not partitions_of(run.cluster, run.events)


@pytest.mark.long
def test_what_was_read_is_kept_when_the_topic_is_created_again(apache_kafka, run_name, tmp_path):
    run = run_on(apache_kafka, run_name)
    send(run, *publish(writer("a"), RANKS["old"], 0, 50))
    with exporting(run, tmp_path) as (url, future):
        reached(url, run, a=50)
        run.cluster.admin.delete_topics([run.results])[run.results].result(60)
        until(lambda: not partitions_of(run.cluster, run.results))
        ensure_topic(run.cluster, run.results)
        with pytest.raises(HitstreamError, match="deleted"):
            future.result(120)
    np.testing.assert_array_equal(RunState.open(tmp_path, run.name).board.ranks("a")[1], RANKS["old"][:50])


def test_a_taken_port_is_an_error_unless_any_will_do():
    with Server([], "127.0.0.1:0") as first:
        taken = first.url.removeprefix("http://")
        with pytest.raises(HitstreamError, match="Cannot listen on"):
            Server([], taken)
        with Server([], taken, any_port=True) as second:
            assert second.url != first.url
    with pytest.raises(HitstreamError, match="HOST:PORT"):
        Server([], ":9108")


@pytest.mark.long
def test_an_idle_exporter_makes_no_client_and_outlives_the_retention_of_its_events(
    kafka_run, tmp_path, monkeypatch
):
    run, clients, looks = kafka_run, [], []
    make, tail = Cluster._client, TailWatcher.tail
    monkeypatch.setattr("hitstream.consumer.exporter.reader.LOOK_SECONDS", 0.01)
    monkeypatch.setattr(Cluster, "_client", lambda *given: clients.append(1) or make(*given))
    monkeypatch.setattr(TailWatcher, "tail", lambda watcher: looks.append(1) or tail(watcher))

    def look_again():
        enough = len(looks) + 10
        until(lambda: len(looks) > enough)

    last_event(run, 49)
    send(run, *publish(writer("a"), RANKS["old"], 0, 50))
    with exporting(run, tmp_path) as (url, future):
        reached(url, run, a=50)
        look_again()
        made = len(clients)
        delete_before(run, 1)
        look_again()
        assert (len(clients), summary(url, run)["problems"]) == (made, [])
        last_event(run, 50)
        until(lambda: summary(url, run)["events"] == 51)
        delete_before(run, 2)
        last_event(run, 0, stream="another")
        (fault,) = until(lambda: summary(url, run)["faults"])
        assert "A writer has started over" in fault["text"] and not future.done()

        run.cluster.admin.delete_topics([run.events])[run.events].result(60)
        until(lambda: not partitions_of(run.cluster, run.events))
        last_event(run, 0, stream="third")
        with pytest.raises(HitstreamError, match="deleted and created again"):
            future.result(120)
