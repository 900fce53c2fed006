"""The relay's reports, the consumers' complaints and retirement, from records to the summary."""

import json
import time

import numpy as np
import pytest

from hitstream import checkpoints, read_results
from hitstream.consumer.exporter.collect import look, refusal
from hitstream.consumer.exporter.liveness import Liveness
from hitstream.consumer.exporter.state import RunState
from hitstream.protocol import Protocol
from hitstream.scoreboard.board import Scoreboard
from hitstream.transport.results import Complaint, Refit, RelayReport, Retirement, Setup
from tests.consumer.exporter.support import (
    STREAM,
    exporting,
    last_event,
    publish,
    scrape,
    send,
    summary,
    writer,
)
from tests.scoreboard.plain import random_ranks
from tests.support import ROOT, hitstream
from tests.transport.support import until, where

RANKS = {
    name: random_ranks(8000, rate, seed)
    for seed, (name, rate) in enumerate(zip("abc", (0.1, 0.2, 0.3), strict=True))
}
RETIRE_C = Retirement(stream=STREAM, model="c").encode()


class Watched:
    def __init__(self, folder=None):
        self.state, self.liveness = RunState(STREAM, Scoreboard(folder=folder)), Liveness()

    def at(self, now, *records, events=0):
        self.state.take(records)
        self.liveness.note_stream(self.state, events)
        self.liveness.note_results(self.state, now)
        return self.liveness.summary(self.state)


def kinds(summary):
    return [fault["kind"] for fault in summary["faults"]]


def results_of(names, times=1):
    return [record for name in names for record in publish(writer(name), np.tile(RANKS[name], times))]


@pytest.mark.parametrize("skew", [0, -3600, 3600])
def test_a_relay_is_down_while_it_is_silent_whatever_its_clock_says(skew):
    def report(**more):
        return RelayReport(at=time.time() + skew, **more).encode()

    run = Watched()
    run.at(0, report())
    assert kinds(run.at(5, report())) == kinds(run.at(34)) == []
    assert run.at(36)["problems"][0].startswith("The relay has not reported for 31 seconds. See its output")
    assert kinds(run.at(40, report(waiting_for="the registry"))) == ["relay_waiting"]
    assert kinds(run.at(45, report(stopped=True))) == []
    assert "was stopped" in run.at(90)["faults"][0]["text"]


@pytest.mark.parametrize(
    ("counts", "unreadable"),
    [
        ([(0, 0), (0, 5), (0, 5)], True),
        ([(10**6, 0), (10**6, 4), (10**6, 8), (10**6, 12)], True),
        ([(10**6, 70), (0, 0), (0, 30)], True),  # started again
        ([(0, 1)], False),
        ([(900, 100), (1800, 200)], False),
        ([(500, 0), (500, 1)], False),
        ([(0, 5000), (20, 5000)], False),
    ],
)
def test_records_are_called_unreadable_while_most_of_the_latest_are(counts, unreadable):
    reports = [
        RelayReport(events=n, dead_letters=dead, last_dead_letter="No user." * 999) for n, dead in counts
    ]
    found = Watched().at(0, *(report.encode() for report in reports))
    assert kinds(found) == ["relay_unreadable"] * unreadable
    assert all("No user." in problem and len(problem) < 800 for problem in found["problems"])


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"v": 1, "kind": "relay", "lag": -1}, "malformed"),
        ({"v": 2, "kind": "retire", "stream": STREAM, "model": "a"}, "malformed"),
        ({"v": 1, "kind": "retire", "stream": "other", "model": "a"}, "stream"),
        ({"v": 1, "kind": "retire", "stream": STREAM, "model": "z"}, "unannounced"),
    ],
)
def test_a_stray_report_or_retirement_is_counted_and_changes_nothing(record, reason):
    found = Watched().at(0, *results_of("a"), json.dumps(record).encode())
    assert (found["rejected"][reason], found["relay"], found["models"]["a"]["retired"]) == (1, None, False)


def test_a_complaint_of_any_shard_holds_until_its_next_status():
    run, (one, other) = Watched(), (writer("a", n, shards=2) for n in range(2))
    complaint = Complaint(kind="nothing_scored", text="scores nothing.", advice="Look.")
    found = run.at(0, one.status(0, 0, 0, {}), other.status(0, 0, 0, {}, complaints=[complaint]))
    assert found["problems"] == ["a scores nothing. Look."]
    assert kinds(run.at(1, other.status(0, 0, 0, {}))) == []


def test_a_retired_model_leaves_the_verdicts_and_the_faults_and_keeps_its_results_across_a_restart(tmp_path):
    run, without = Watched(tmp_path), Watched().at(0, *results_of("ab", times=3))
    before = run.at(0, *results_of("abc", times=3), RelayReport(dead_letters=9).encode(), events=25_000)
    assert before["pairs"][0]["interval"] != without["pairs"][0]["interval"]
    run.at(1, RETIRE_C, events=25_000)
    checkpoints.save(tmp_path / checkpoints.LATEST, *run.state.snapshot())
    run.state = RunState.restore(*checkpoints.load(tmp_path), tmp_path)
    after = run.at(100, RelayReport(dead_letters=9).encode(), events=25_000)
    assert (after["pairs"], after["conclusion"]) == (without["pairs"], without["conclusion"])
    assert [fault["model"] or fault["kind"] for fault in after["faults"]] == ["relay_unreadable", "a", "b"]
    assert (after["models"]["c"]["state"], after["models"]["c"]["hits"]) == (
        "retired",
        before["models"]["c"]["hits"],
    )


def test_a_retired_model_is_in_the_report_and_in_no_metric_that_an_alert_reads(embedded_run, tmp_path):
    run = embedded_run
    last_event(run, 7999)
    send(run, *results_of("bc"), RETIRE_C)
    with exporting(run, tmp_path / "state") as (url, _):
        until(lambda: scrape(url).get(("retired", "c")))
        live, found = summary(url, run), {key[0] for key in scrape(url) if "c" in key}
    overall = {f"overall_{measure}" for measure in ("hit_rate", "mrr", "ndcg")}
    assert found == {"retired", "events_total", "scored_total", "hits_total", "window_events", *overall}
    hitstream("report", *where(run), "--out", tmp_path / "out")
    results = read_results(tmp_path / "out")
    np.testing.assert_array_equal(results.ranks_of("c"), RANKS["c"])
    assert (results.summary()["pairs"], results.summary()["conclusion"]) == ([], live["conclusion"])
    assert "c is retired" in (tmp_path / "out" / "report.html").read_text()


def test_a_relay_that_has_written_no_event_is_seen_and_the_stream_is_taken_up_later(embedded_run, tmp_path):
    run = embedded_run
    send(run, RelayReport(records=50, dead_letters=50).encode())
    assert kinds(look(run)) == ["relay_unreadable"]
    with exporting(run, tmp_path) as (url, _):
        until(lambda: scrape(url).get(("relay_unreadable",)))
        assert summary(url, run)["stream"] is None
        last_event(run, 7999)
        send(run, RelayReport(records=8050, events=8000, dead_letters=50).encode(), *results_of("a"))
        until(lambda: scrape(url).get(("relay_events_total",)) and scrape(url).get(("events_total", "a")))
        assert (summary(url, run)["stream"], summary(url, run)["faults"]) == (STREAM, [])


def test_one_look_dates_a_silence_by_the_records_themselves(embedded_run, monkeypatch):
    monkeypatch.setattr("hitstream.consumer.exporter.collect.DOUBT_SECONDS", 0)
    old = json.loads(writer("dead").status(0, 0, 0, {})) | {"at": time.time() - 60}
    last_event(embedded_run, 99)
    send(embedded_run, old, writer("new").status(0, 0, 0, {}), RelayReport(at=time.time() - 60).encode())
    faults = look(embedded_run)["faults"]
    assert [(fault["kind"], fault["model"]) for fault in faults] == [
        ("relay_down", None),
        ("stalled", "dead"),
    ]


def test_a_consumer_can_learn_that_it_would_be_refused(embedded_run):
    def refused(name, **protocol):
        setup = Setup(
            stream=STREAM, model=name, type=name, settings={"seed": 0}, protocol=Protocol(**protocol)
        )
        return refusal(embedded_run, setup)

    send(embedded_run, *results_of("ac"), RETIRE_C)
    assert (refused("a"), refused("new")) == (None, None)
    assert "learn_delay is 0.0, not 60" in refused("a", learn_delay=60)
    assert "c is retired" in refused("c")


def test_a_model_is_not_stalled_while_it_says_that_it_refits():
    watched, consumer = Watched(), writer("a")

    def state(now, *records):
        return watched.at(now, *records, events=9000)["models"]["a"]["state"]

    state(0, *publish(consumer, RANKS["a"], stop=100))
    beats = [Refit(**consumer._author, at=time.time() + later).encode() for later in (25, 50, 75)]
    assert [state(25 * n, beat) for n, beat in enumerate(beats, 1)] == ["refitting"] * 3
    assert state(110) == "stalled"


def test_sampled_lists_outlive_a_restart_and_only_a_known_consumers_count(tmp_path):
    state, consumer = RunState(STREAM, Scoreboard(folder=tmp_path)), writer("a")
    lists = {1: ["x", "y"], 2: None, 3: ["z" * 900], 8500: ["ahead of its result"]}
    records = consumer.lists(lists, most_bytes=200)
    state.take([*publish(consumer, RANKS["a"]), *records, *writer("a", start=5).lists({4: ["other"]}, 999)])
    restored = RunState.restore(*state.snapshot(), tmp_path)
    assert max(map(len, records)) <= 200 and restored.result("a").lists == {1: ["x", "y"], 2: None, 3: None}


def test_stored_records_of_lists_and_refits_are_read():
    state = RunState(STREAM, Scoreboard())
    state.take((ROOT / "tests/stored/results-lists-1.jsonl").read_bytes().splitlines())
    assert state.result("a").lists == {1: ["tea", "jam"], 2: None}
    assert state.models["a"].last_refit > 0 and state.problems() == []
