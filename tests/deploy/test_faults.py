"""Five faults and three harmless look-alikes, side by side: real parts on Apache Kafka, scraped by Prometheus."""

import json
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from hitstream import Protocol, Spec
from hitstream.consumer.model.consume import consume
from tests.consumer.exporter.support import get
from tests.deploy.support import ALERTS, start_prometheus
from tests.producers.relay.support import START, Live
from tests.support import HITSTREAM
from tests.transport.support import ANY_PORT, beside, until, where

FAULTS = {
    "relay_down": "HitstreamRelayDown",
    "relay_unreadable": "HitstreamRelayUnreadable",
    "nothing_scored": "HitstreamNothingScored",
    "nothing_learned": "HitstreamNothingLearned",
    "stalled": "HitstreamModelStalled",
}
HARMLESS = {
    "warm-up": Protocol(score_from=10**6),
    "delay": Protocol(learn_delay=3600),
    "rare": Protocol(score_on=("purchase",)),
}
EACH_ROUND = 20


def click(number, fault=None):
    record = {"user": f"u{number % 30}", "item": f"i{number % 17}", "ts": START + number / 50, "type": "view"}
    changes = {
        "relay_unreadable": {"user": None},
        "nothing_scored": {"user": f"request-{number}"},
        "nothing_learned": {"ts": START + 100},
    }
    return record | changes.get(fault, {})


def status(run):
    done = subprocess.run([*HITSTREAM, "status", *where(run), "--json"], capture_output=True, text=True)
    assert done.stdout, done.stderr
    return done.returncode, [fault["kind"] for fault in json.loads(done.stdout)["faults"]]


@pytest.mark.long
def test_each_fault_is_named_within_a_minute_and_nothing_else_is(apache_kafka, run_name, processes, tmp_path):
    cases = {case: Live(apache_kafka, f"{run_name}-{case}", 1) for case in [*FAULTS, *HARMLESS]}
    followed = [f"--run={live.run.name}" for live in cases.values()]
    exporter = processes.start("export", "--broker", apache_kafka, *followed, ANY_PORT)
    for case, live in cases.items():
        live.send(map(click, range(100)))
        if case == "relay_down":
            relay = processes.start("relay", live.topic, *where(live.run))
        else:
            processes.enter_context(live.relaying(type="type"))
        if case == "stalled":
            model = processes.start("consume", "popular", *where(live.run))
        else:
            work = partial(consume, spec=Spec.of("popular"), protocol=HARMLESS.get(case, Protocol()))
            processes.enter_context(beside(work, live.run))
    address = until(lambda: re.search(r"//(.*)/metrics", exporter.said()))[1]
    ask = start_prometheus(processes, tmp_path / "prometheus", address)

    def summaries():
        time.sleep(0.5)
        runs = json.loads(get(f"http://{address}/summary"))["runs"]
        return {case: runs.get(live.run.name) for case, live in cases.items()}

    def has_begun(summary):
        return summary and summary["relay"] and summary["models"].get("popular", {}).get("events") == 100

    until(lambda: all(map(has_begun, summaries().values())), seconds=300)
    relay.kill()
    model.send_signal(signal.SIGSTOP)
    began, sent, named = time.time(), 100, {}

    def all_are_named():
        nonlocal sent
        for case, live in cases.items():
            live.send(click(number, case) for number in range(sent, sent + EACH_ROUND))
        sent += EACH_ROUND
        for case, summary in summaries().items():
            assert [fault["kind"] for fault in summary["faults"]] in ([], [case]), summary["problems"]
            assert len(summary["problems"]) == len(summary["faults"]), summary["problems"]
            if summary["faults"]:
                named.setdefault(case, round(time.time() - began))
        return named.keys() == FAULTS.keys() and sent > 1000

    def alerting():
        """Each run and alert whose expression has been true since the faults began."""
        span = {"start": began, "end": time.time(), "step": 1}
        return {
            (series["metric"].get("run"), alert["alert"])
            for alert in ALERTS
            for series in ask("query_range", query=alert["expr"], **span)["result"]
        }

    until(all_are_named)
    print(f"Seconds until /summary named each fault: {named}")
    assert max(named.values()) <= 60
    with ThreadPoolExecutor(4) as pool:
        statuses = dict(zip(cases, pool.map(status, [live.run for live in cases.values()]), strict=True))
    assert statuses == {case: (1, [case]) if case in FAULTS else (0, []) for case in cases}
    expected = {(cases[case].run.name, alert) for case, alert in FAULTS.items()}
    until(lambda: alerting() >= expected)
    assert alerting() - {(cases["stalled"].run.name, "HitstreamLagGrowing")} == expected
