import pytest

from hitstream import Event, Protocol, Spec, read_log
from hitstream.consumer.model.vitals import Vitals
from hitstream.events import Block
from hitstream.prequential.engine import Prequential
from tests.support import REAL_LOGS

SCORED, LEARNED = ["nothing_scored"], ["nothing_learned"]


def usual(n):
    return {"user": f"u{n % 40}", "item": f"i{n % 13}", "time": n / 50, "type": "view"}


def complaints(odd, protocol, model="popular", shard=(0, 1), live=True, events=3000, rate=50):
    """At the end of so many events, and after an idle hour."""
    engine = Prequential(Spec.of(model), Protocol(**protocol), shard)
    vitals = Vitals(engine, shard)
    for first in range(0, events, 100):
        block = Block.of([Event(**usual(n) | odd(n)) for n in range(first, first + 100)], first)
        vitals.observe(block, engine.process(block).ranks, live, first / rate)
    return vitals.complaints(events / rate), vitals.complaints(events / rate + 3600)


@pytest.mark.parametrize(
    ("odd", "protocol", "kinds", "said"),
    [
        (lambda n: {"user": f"request-{n}"}, {}, SCORED, "--user"),
        (lambda n: {"user": f"request-{n}"} if n > 1000 else {}, {}, SCORED, "1,900 events"),
        (lambda n: {}, {"score_on": "View"}, SCORED, "'View', only view"),
        (lambda n: {"type": None}, {"score_on": "purchase"}, SCORED, "no event has a type"),
        (lambda n: {}, {"exclude_seen": True}, SCORED, "--exclude-seen"),
        (lambda n: {"time": 7}, {}, LEARNED, "3,000 events wait"),
        (lambda n: {"time": min(n, 1000)}, {}, LEARNED, "--time"),
        (lambda n: {"time": 7}, {"learn_delay": 3600}, LEARNED, "--time"),
        (lambda n: {"time": 1000 - n / 50}, {}, LEARNED, "--time"),
        (lambda n: {}, {"learn_on": "click"}, LEARNED, "'click', only view"),
    ],
)
def test_working_in_vain_is_told_with_its_likely_cause(odd, protocol, kinds, said):
    found, later = complaints(odd, protocol)
    assert [one.kind for one in found] == [one.kind for one in later] == kinds
    assert said in f"{found[0].text} {found[0].advice}"


@pytest.mark.parametrize(
    ("odd", "protocol", "more"),
    [
        (lambda n: {}, {"score_from": 10**6}, {}),
        (lambda n: {}, {"score_from_time": 10**6}, {}),
        (lambda n: {}, {"learn_delay": 3600}, {}),
        (lambda n: {"time": 800} if n == 200 else {}, {"learn_delay": 3600}, {}),
        (lambda n: {"time": 4e9} if n == 200 else {}, {}, {}),
        (lambda n: {}, {"score_on": "purchase"}, {}),
        (lambda n: {}, {"score_on": "purchase", "learn_on": "purchase"}, {}),
        (lambda n: {"type": "rating_4"}, {"score_on": "rating_5"}, {}),
        (lambda n: {"user": f"request-{n}"} if n < 2500 else {}, {}, {}),
        (lambda n: {"time": min(n, 1000)}, {}, {"rate": 10_000}),  # a history's last day
        (lambda n: {}, {}, {"shard": (500, 1024)}),
        (lambda n: {}, {}, {"model": "logged", "live": False}),
    ],
)
def test_what_the_protocol_means_and_what_passes_raises_nothing(odd, protocol, more):
    assert complaints(odd, protocol, **more) == ([], [])


def test_live_events_without_served_lists_are_told_for_the_incumbent():
    (complaint,), _ = complaints(lambda n: {}, {}, model="logged")
    assert "--served" in complaint.advice


def test_a_burst_is_given_time_and_told_if_nothing_follows():
    found, later = complaints(lambda n: {"user": f"u{n}", "time": 7}, {}, rate=10_000)
    assert (found, [one.kind for one in later]) == ([], SCORED + LEARNED)


@pytest.mark.long
@pytest.mark.parametrize("name", REAL_LOGS)
def test_a_real_log_at_a_thousand_events_a_second_raises_nothing(data, name):
    engine = Prequential(Spec.of("popular"), Protocol())
    vitals, log = Vitals(engine), read_log(data / f"{name}.csv.gz")
    for block in log.stream(250, engine.details):
        vitals.observe(block, engine.process(block).ranks, False, now := block.first / 1000)
        assert not vitals.complaints(now)
