"""A run's figures under their Prometheus names. docs/metrics.md lists them."""

import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from math import comb
from typing import Final

from prometheus_client import Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from hitstream.consumer.exporter.faults import STREAM_FAULTS
from hitstream.consumer.exporter.health import BOUNDS, Histogram
from hitstream.consumer.exporter.reader import ResultsReader
from hitstream.consumer.exporter.summary import LiveModel, RelaySummary
from hitstream.identity import CALL_COUNTS
from hitstream.scoreboard.preference import Preference
from hitstream.scoreboard.summary import Pair

Sample = tuple[str, dict[str, str], float | Histogram | None]
"""A name, its labels and its value. A sample with no value yet is left out."""

HELP: Final = {
    "hit_rate": "Share of hits among the scored events of the window.",
    "mrr": "Mean reciprocal rank in the window.",
    "ndcg": "Normalized discounted cumulative gain in the window.",
    "overall_hit_rate": "Share of hits among all scored events.",
    "overall_mrr": "Mean reciprocal rank over all scored events.",
    "overall_ndcg": "Normalized discounted cumulative gain over all scored events.",
    "window_events": "Scored events now in the window.",
    "hits_total": "Scored events whose item was within the cutoff.",
    "scored_total": "Events that were scored.",
    "events_total": "Events that have a result, scored or not.",
    "mcnemar": "McNemar's statistic in the window of events that both scored.",
    "mcnemar_n10": "Events in the window that only a hit.",
    "mcnemar_n01": "Events in the window that only b hit.",
    "mcnemar_significant": "1 while the statistic is above 6.635. Valid for one look only.",
    "mcnemar_leader": "Who leads in the window: 1 for a, -1 for b, 0 for neither.",
    "difference": "Hit rate of a less that of b, over all events that both scored.",
    "difference_low": "Lower end of the difference's interval, which holds however often one looks.",
    "difference_high": "Upper end of the difference's interval, which holds however often one looks.",
    "verdict": "The winner: 1 for a, -1 for b, 0 while it is too early to tell.",
    "challenger_won": "1 if the verdict at the largest cutoff is for this model, and it is no incumbent.",
    "pair_scored_total": "Events that both scored.",
    "pair_number": "From 1, in the order in which pairs arose. The dashboard colours its lines by it.",
    "pair_differs": "1 if the two differ in this term: start or protocol.",
    "event_seconds": "CPU time for an event, in ranking or in learning.",
    "latency_seconds": "Time from an event's entry into Kafka to its result.",
    "events_per_second": "Results in the last few seconds, for each second.",
    "lag_events": "Events in the stream that have no result yet.",
    "result_age_seconds": "Time since the last result, of the shard that has been silent longest.",
    "stalled": "1 if events wait and no new result has come for 30 seconds.",
    "ended": "1 once the model has finished a replay.",
    "retired": "1 once the model has been retired.",
    "nothing_scored": "1 while events arrive that the model should score, and it scores none.",
    "nothing_learned": "1 while events arrive, and the model learns none.",
    "missing_shards": "Shards that have never reported, or that a stalled model waits for.",
    "start_event": "The first event that the model learned.",
    "waiting_events": "Events that the model has seen, and that are not yet due to be learned.",
    "users": "Users that the model knows.",
    "items": "Items that the model knows.",
    "skipped_total": "Records of the events topic that the consumer left out, or left unscored.",
    "remote_calls_total": "Events for which a remote model was asked.",
    "remote_failed_calls_total": "Those for which no try was answered. They count as misses.",
    "remote_retries_total": "Further tries of calls to a remote model.",
    "repeated_total": "Results that came again, and were counted once.",
    "rejected_total": "Records of the results topic that were left out.",
    "relay_records_total": "Records that the relay has read from its source.",
    "relay_events_total": "Events that the relay has written.",
    "relay_dead_letters_total": "Records that the relay could not read.",
    "relay_skipped_total": "Records that the relay left out on purpose.",
    "relay_lag_records": "Records of the source that the relay has not read yet.",
    "relay_report_age_seconds": "Time since the relay's last report.",
    "relay_down": "1 if the relay has not reported for 30 seconds.",
    "relay_waiting": "1 while the relay waits for a service that is away.",
    "relay_unreadable": "1 while the relay makes more dead letters than events.",
    "impressions_total": "Interleaved lists that have an outcome, from the side of a.",
    "impressions_open": "Interleaved lists that an event may still credit.",
    "preference": "Wins of a less its losses, over all interleaved lists that have an outcome.",
    "preference_low": "Lower end of the preference's interval, which holds however often one looks.",
    "preference_high": "Upper end of the preference's interval, which holds however often one looks.",
    "preference_verdict": "Whom visitors prefer: 1 for a, -1 for b, 0 while it is too early to tell.",
    "draft_unbalanced": "1 if one side has picked first more often than a fair coin allows, or if clocks disagree.",
    "judge_down": "1 if interleaved lists wait and the judge has not reported for 30 seconds.",
    "activity_time_seconds": "Unix time of the run's latest status or report.",
    "exporter_healthy": "1 while the exporter reads the run, hears from Kafka and can checkpoint.",
}


class RunCollector(Collector):
    def __init__(self, readers: Sequence[ResultsReader]) -> None:
        self._readers = readers

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        for reader in self._readers:
            with reader.lock:
                for name, labels, value in _samples(reader):
                    if value is not None:
                        _add(families, name, {"run": reader.run.name, **labels}, value)
        return iter(families.values())


def _add(families: dict[str, Metric], name: str, labels: dict[str, str], value: float | Histogram) -> None:
    full = f"hitstream_{name}"
    if name not in families:
        kind = "histogram" if isinstance(value, Histogram) else "counter" if "_total" in name else "gauge"
        families[name] = Metric(full.removesuffix("_total"), HELP[name], kind)
    add = families[name].add_sample
    if not isinstance(value, Histogram):
        add(full, labels, value)
    elif count := sum(value.counts):
        for bound, below in zip([*BOUNDS, float("inf")], accumulate(value.counts), strict=True):
            add(f"{full}_bucket", labels | {"le": floatToGoString(bound)}, below)  # type: ignore[no-untyped-call]
        add(f"{full}_count", labels, count)
        add(f"{full}_sum", labels, value.total)


def _samples(reader: ResultsReader) -> Iterator[Sample]:
    yield "exporter_healthy", {}, not reader.trouble()
    summary, run_state = reader.summary(), reader.run_state
    if not (summary and run_state):
        return
    for reason, count in summary["rejected"].items():
        yield "rejected_total", {"reason": reason}, count
    yield "activity_time_seconds", {}, run_state.latest_activity()
    faults = {(fault["kind"], fault["model"]) for fault in summary["faults"]}
    if summary["relay"]:
        yield from _relay(summary["relay"])
        for kind in ("relay_down", "relay_waiting", "relay_unreadable"):
            yield kind, {}, (kind, None) in faults
    if summary["interleaving"]:
        yield "judge_down", {}, ("judge_down", None) in faults
    for found in summary["interleaving"]:
        yield from _preference(found)
    for name, model in summary["models"].items():
        health, labels = run_state.models[name], {"model": name}
        yield from _quality(labels, model)
        yield "retired", labels, model["retired"]
        if model["retired"]:
            continue
        for kind in STREAM_FAULTS:
            yield kind, labels, (kind, name) in faults
        yield from _health(labels, model)
        yield "event_seconds", labels | {"phase": "rank"}, health.ranking
        yield "event_seconds", labels | {"phase": "learn"}, health.learning
        yield "latency_seconds", labels, health.latency
    joined = {name: place for place, name in enumerate(summary["models"])}
    for pair in summary["pairs"]:
        earlier, later = sorted((joined[pair["a"]], joined[pair["b"]]))
        yield "pair_number", {"a": pair["a"], "b": pair["b"]}, comb(later, 2) + earlier + 1
        yield from _pair(pair, summary["models"])


def _relay(relay: RelaySummary) -> Iterator[Sample]:
    for name in ("records", "events", "dead_letters"):
        yield f"relay_{name}_total", {}, relay[name]
    for reason, count in relay["skipped"].items():
        yield "relay_skipped_total", {"reason": reason}, count
    yield "relay_lag_records", {}, relay["lag"]
    yield "relay_report_age_seconds", {}, relay["age"]


def _preference(found: Preference) -> Iterator[Sample]:
    labels, (low, high) = {"a": found["a"], "b": found["b"]}, found["interval"] or (None, None)
    outcomes = {
        "win": found["wins"],
        "loss": found["losses"],
        "tie": found["ties"],
        "erased": found["erased"],
    }
    for outcome, count in outcomes.items():
        yield "impressions_total", labels | {"outcome": outcome}, count
    yield "impressions_open", labels, found["open"]
    yield "preference", labels, found["difference"]
    yield "preference_low", labels, low
    yield "preference_high", labels, high
    yield "preference_verdict", labels, {found["b"]: -1, found["a"]: 1}.get(found["winner"] or "", 0)
    yield "draft_unbalanced", labels, not found["balanced"]


def _quality(labels: dict[str, str], model: LiveModel) -> Iterator[Sample]:
    yield "events_total", labels, model["events"]
    yield "scored_total", labels, model["scored"]
    yield "window_events", labels, model["window"]["scored"]
    for cutoff, hits in model["hits"].items():
        at = labels | {"cutoff": cutoff}
        yield "hits_total", at, hits
        for measure in ("hit_rate", "mrr", "ndcg"):
            yield measure, at, None if model["retired"] else model["window"][measure][cutoff]
            yield f"overall_{measure}", at, model[measure][cutoff]


def _health(labels: dict[str, str], model: LiveModel) -> Iterator[Sample]:
    for name in ("events_per_second", "users", "items"):
        yield name, labels, model[name]
    for state in ("stalled", "ended"):
        yield state, labels, model["state"] == state
    yield "missing_shards", labels, len(model["missing_shards"])
    yield "waiting_events", labels, model["waiting"]
    yield "lag_events", labels, model["lag"]
    yield "result_age_seconds", labels, model["last_result"] and max(time.time() - model["last_result"], 0)
    yield "start_event", labels, model["start"]
    yield "repeated_total", labels, model["repeated"]
    for reason, count in model["counts"].items():
        if reason in CALL_COUNTS:
            yield f"remote_{reason}_total", labels, count
        elif reason != "early_fit":
            yield "skipped_total", labels | {"reason": reason}, count


def _pair(pair: Pair, models: Mapping[str, LiveModel]) -> Iterator[Sample]:
    a, b = pair["a"], pair["b"]
    labels, side = {"a": a, "b": b}, {a: 1, b: -1, None: 0}
    yield "pair_scored_total", labels, pair["scored"]
    for term in ("start", "protocol"):
        yield "pair_differs", labels | {"term": term}, term in pair["differs"]
    if not pair["scored"]:
        return
    for cutoff, figures in pair["cutoffs"].items():
        at = labels | {"cutoff": cutoff}
        low, high = figures["interval"] or (None, None)
        yield "mcnemar", at, figures["mcnemar"]
        for name in ("n10", "n01", "significant"):
            yield f"mcnemar_{name}", at, figures[name]
        yield "mcnemar_leader", at, side[figures["leader"]]
        yield "difference", at, figures["difference"]
        yield "difference_low", at, low
        yield "difference_high", at, high
        yield "verdict", at, side[figures["winner"]]
    for model, rival in ((a, b), (b, a)):
        if _seniority(models[model]) <= _seniority(models[rival]):
            yield "challenger_won", {"model": model, "rival": rival}, pair["winner"] == model


def _seniority(model: LiveModel) -> tuple[bool, int]:
    """Production is the incumbent; otherwise the model that started earlier. Equals challenge each other."""
    return model["incumbent"], -model["start"]
