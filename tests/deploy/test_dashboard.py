"""The dashboard as Grafana's own display code shows it, on what a real Prometheus has scraped from the exporter."""

import json
import re
import subprocess
import time
from contextlib import ExitStack

import numpy as np
import pytest

from hitstream.scoreboard.preference import Tally
from hitstream.transport.results import Complaint, JudgeReport, RelayReport, Retirement
from hitstream.transport.topics import Run
from tests.consumer.exporter.support import STREAM, exporting, last_event, publish, send, writer
from tests.consumer.server.support import answering
from tests.consumer.server.test_requests import trained
from tests.deploy.support import ALERTS, DASHBOARD, program, start_prometheus
from tests.scoreboard.plain import random_ranks
from tests.support import ROOT, missing
from tests.transport.support import until

DISPLAY = ROOT / "tests/deploy/display"
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if "targets" in panel}
RATES = {"blend": 0.4, "ipitf": 0.3, "popular": 0.2, "raisgd": 0.25}
RANKS = {name: random_ranks(12_000, rate, seed) for seed, (name, rate) in enumerate(RATES.items())}
WINNER = "Winner at $cutoff"


class Grafana:
    """Asks what Grafana would ask, with all models chosen."""

    def __init__(self, ask, run):
        self.ask, self.run, self.began = ask, run, time.time()

    def filled(self, text):
        chosen = {"run": self.run, "model": ".+", "cutoff": "20", "__rate_interval": "4s", "__range": "30m"}
        return re.sub(r"\$([a-z_]+)", lambda variable: chosen[variable[1]], text)

    def now(self, query, **more):
        return self.ask("query", query=self.filled(query), **more)["result"]

    def ever(self, query):
        return self.ask(
            "query_range", query=self.filled(query), start=self.began, end=time.time() + 1, step=1
        )["result"]

    def capture(self, title):
        targets, at = PANELS[title]["targets"], time.time()
        answers = [
            self.now(t["expr"], time=at) if t.get("instant") else self.ever(t["expr"]) for t in targets
        ]
        return {"panel": PANELS[title], "answers": answers}


def shown(captures):
    command = [program("node"), DISPLAY / "show.cjs"]
    output = subprocess.check_output(command, input=json.dumps(list(captures.values())), text=True)
    return {key: dict(parts) for key, parts in zip(captures, json.loads(output), strict=True)}


def labels_with_a_number(answer):
    return [one["metric"] for one in answer if any(value != "NaN" for _, value in one["values"])]


@pytest.mark.long
def test_every_panel_and_every_alert_in_the_life_of_a_run(embedded_run, tmp_path, monkeypatch):
    if not (DISPLAY / "node_modules").is_dir():
        missing("Grafana's display code is not installed: npm ci --prefix tests/deploy/display")
    monkeypatch.setattr("hitstream.consumer.exporter.liveness.STALL_SECONDS", 2)
    run, old, captures = embedded_run, Run.named(embedded_run.cluster, "an-old-run"), {}

    def results(start, stop):
        send(run, *(record for name in RANKS for record in publish(writer(name), RANKS[name], start, stop)))

    def judged(lead, bias=0):
        tally = Tally()
        outcomes = np.random.default_rng(0).permutation([1] * lead + [1, -1, 0] * 4000).tolist()
        tally.add(outcomes, [f"u{n}" for n in range(len(outcomes))])
        tally.counts |= {"open": 5, "a_first": 6000 + bias, "b_first": 6000}
        send(run, JudgeReport(stream=STREAM, preferences=[tally.preference("blend", "served", 1)]).encode())

    def wait(*queries):
        """Meanwhile visitors come to a server that cannot write impressions."""
        until(
            lambda: (
                time.sleep(0.2)
                or not server.call("/v1/interleave", {"user": "u", "served": []})
                or all(map(grafana.now, queries))
            )
        )

    (served,) = trained("popular")
    served.current_at = time.monotonic() - 100
    send(old, *publish(writer("popular"), RANKS["popular"], 0, 10, end=True))
    with ExitStack() as stack:
        with (
            exporting(run, tmp_path / "state", old.name) as (url, _),
            answering([served], name=run.name, share=lambda: 1) as server,
        ):
            addresses = (address.removeprefix("http://") for address in (url, server.url))
            grafana = Grafana(start_prometheus(stack, tmp_path / "prometheus", *addresses), run.name)
            captures["no experiment"] = grafana.capture("Preferred")
            last_event(run, 999)
            results(0, 1000)
            wait("count(hitstream_events_total == 1000) == 4", "count(hitstream_lag_events == 0) >= 4")
            judged(0)
            wait("hitstream_preference_verdict == 0")
            captures["no preference"] = grafana.capture("Preferred")
            judged(2000, bias=2000)
            wait("hitstream_draft_unbalanced == 1", "hitstream_judge_down == 1")
            judged(2000)
            served.ready = False
            wait("hitstream_preference_verdict == 1", "hitstream_serve_ready == 0")
            until(
                lambda: (
                    server.call("/v1/recommend").status == 503
                    and grafana.now('rate(hitstream_serve_requests_total{status="503"}[4s])')
                )
            )
            captures |= {"early": grafana.capture(WINNER), "no relay": grafana.capture("Relay")}

            send(run, RelayReport(records=5, events=4, skipped={"filtered": 1}, lag=0).encode())
            results(1000, 12_000)
            wait("count(hitstream_events_total == 12000) == 4", "hitstream_relay_lag_records")
            captures["won"] = grafana.capture(WINNER)

            # All goes wrong: a stray record, a missing shard, a model without hits, and the relay.
            complaints = [
                Complaint(kind=f"nothing_{what}", text="", advice="") for what in ("scored", "learned")
            ]
            send(run, b"stray", writer("split", shards=2).status(0, 0, 0, {}))
            send(run, *publish(writer("popular"), np.zeros(17_000, np.uint8), 12_000))
            send(run, writer("popular").status(17_000, 1, 1, {}, complaints=complaints, waiting=600))
            last_event(run, 16_999)
            until(
                lambda: (
                    time.sleep(0.5)
                    or send(run, RelayReport(dead_letters=9, lag=5000).encode())
                    or grafana.now("hitstream_relay_unreadable == 1")
                )
            )
            wait(
                'hitstream_stalled{model="split"} == 1',
                "hitstream_relay_down == 1",
                "hitstream_nothing_scored == 1",
            )
            captures["unsettled"] = grafana.capture(WINNER)

            send(run, Retirement(stream=STREAM, model="split").encode())
            wait("min_over_time(hitstream_retired[3s]) == 1")
            captures |= {title: grafana.capture(title) for title in PANELS}
            _, runs, *by_label = DASHBOARD["templating"]["list"]
            order = grafana.now(re.fullmatch(r"query_result\((.*)\)", runs["query"])[1])
            assert ([one["metric"]["run"] for one in order], runs["sort"]) == ([run.name, old.name], 0)
        until(lambda: time.sleep(0.2) or grafana.now("sum(up) == 0"))
        captures["exporter down"] = grafana.capture(WINNER)

        for title, panel in PANELS.items():
            for target in panel["targets"]:
                found = labels_with_a_number(grafana.ever(target["expr"]))
                wanted = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
                assert found and all(wanted <= set(labels) for labels in found), (
                    title,
                    target["refId"],
                    found,
                )
        for alert in ALERTS:
            found = labels_with_a_number(grafana.ever(alert["expr"]))
            named = set(re.findall(r"\$labels\.(\w+)", alert["annotations"]["summary"]))
            assert found and all(set(labels) == named for labels in found), (alert["alert"], found)
        assert {rule["health"] for rule in grafana.ask("rules")["groups"][0]["rules"]} <= {"ok", "unknown"}
        choices = {}
        for variable in by_label:
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            choices[label] = set(
                grafana.ask(f"label/{label}/values", **{"match[]": grafana.filled(selector)})
            )
        assert choices == {"model": {*RANKS, "split"}, "cutoff": {"1", "5", "10", "20"}}

    panels = shown(captures)
    moments = ("early", "won", "unsettled", WINNER, "exporter down", "no relay", "Relay")
    texts = ["Too early to tell", "blend", "Too early to tell", "blend", "No data", "No relay", "Down"]
    assert [list(panels[moment]) for moment in moments] == [[text] for text in texts]
    preferred = [list(panels[moment]) for moment in ("no experiment", "no preference", "Preferred")]
    assert preferred == [["No experiment"], ["Too early to tell: blend or served"], ["blend"]]
    assert {"split Retired", "popular Scores nothing", "blend Stalled"} <= set(panels["Models"])
    assert panels["Verdicts at $cutoff"]["Verdict"][:3] == ["a wins"] * 3
    assert sorted(panels["Models at $cutoff"]["model"]) == [*RANKS, "split"]

    colours = panels["Moving HitRate@$cutoff"]
    assert len(set(colours.values())) == len(colours) == 5
    for title in ("Throughput", "Lag", "Age of the last result", "Events waiting to be learned"):
        assert panels[title] == colours
    lines = panels["Difference and its interval"]
    pairs = {name: colour for name, colour in lines.items() if "," not in name}
    assert len(set(pairs.values())) == len(pairs) == 6
    for name, colour in pairs.items():
        assert lines[f"{name}, from"] == lines[f"{name}, to"] == colour
        assert panels["McNemar at $cutoff"][name.replace("−", "vs")] == colour
    (waiting,) = captures["Events waiting to be learned"]["answers"]
    assert {one["metric"]["model"]: one["values"][-1][1] for one in waiting}["popular"] == "600"
