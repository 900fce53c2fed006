import asyncio
import json
from collections import Counter
from time import perf_counter

import pytest

from hitstream import HitstreamError, ModelsFailed, Notice, Protocol, Query, Spec, evaluate
from hitstream.consumer.server.served import ServedModel
from hitstream.models.own import remote
from hitstream.models.specs import parse_spec
from hitstream.prequential.engine import Prequential
from hitstream.testing import answers, sample_events
from tests.consumer.server.support import answering
from tests.models.own.service import listed, serving, sound
from tests.study.support import small_file
from tests.support import hitstream

EVENTS = sample_events(300)


class Local:
    """The service's lists, without HTTP."""

    def learn(self, event):
        pass

    forget = learn

    def recommend(self, query, n):
        return listed({"user": query.user, "context": query.context, "exclude": query.exclude, "n": n})


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(remote, "FIRST_PAUSE", 0.001)


def compared(service, settings="", events=EVENTS, **rules):
    results = evaluate(events, [f"{service.url},name=remote{settings}", Local], progress=False, **rules)
    return results, results.ranks()["remote"], results.ranks()["Local"]


@pytest.mark.parametrize("rules", [{}, {"exclude_seen": True, "learn_delay": "2m", "forget_after": "10m"}])
@pytest.mark.parametrize("keep_alive", [True, False])
def test_calls_in_parallel_give_the_ranks_and_lists_of_a_serial_loop(rules, keep_alive):
    events = [*EVENTS[:150], Notice("unavailable", "i3"), *EVENTS[150:]]
    with serving(keep_alive=keep_alive) as service:
        results, ours, local = compared(service, ",retries=0", events, **rules)
    assert ours.to_list() == local.to_list() and ours.max() > 0
    assert results.models["remote"].lists == results.models["Local"].lists
    assert results["remote"]["counts"]["calls"] == len(service.asked) == ours.count()
    assert not any("item" in asked for asked in service.asked)


def test_calls_overlap_up_to_the_limit():
    under_way, most, full = 0, 0, asyncio.Event()

    async def answer(asked):
        nonlocal under_way, most
        most = max(most, under_way := under_way + 1)
        if under_way == 8:
            full.set()
        await full.wait()
        under_way -= 1
        return sound(asked)

    with serving(answer) as service:
        _, ours, local = compared(service, ",parallel=8,timeout=60")
    assert most == 8 and ours.to_list() == local.to_list()


@pytest.mark.parametrize("fault", [(503, "busy"), (429, "slow down"), None])
def test_a_passing_fault_is_retried_and_costs_no_hit(fault):
    count = iter(range(10**6))
    with serving(lambda asked: fault if next(count) in (20, 90) else sound(asked)) as service:
        results, ours, local = compared(service)
    assert ours.to_list() == local.to_list() and results["remote"]["counts"]["failed_calls"] == 0
    assert len(service.asked) == ours.count() + 2


@pytest.mark.parametrize(
    ("fault", "tries"),
    [((500, "no"), 3), ((404, "no"), 1), ((200, {"items": ["i1"]}), 1), ((200, "x" * 5000), 1)],
)
def test_a_call_that_still_fails_is_a_counted_miss(fault, tries, monkeypatch, caplog):
    monkeypatch.setattr(remote, "MOST_BYTES", 4000)
    with serving(lambda asked: fault if asked["user"] == "u1" else sound(asked)) as service:
        results, ours, local = compared(service, ",retries=2")
    theirs = [event.user == "u1" for event in EVENTS]
    failed = local.filter(theirs).count()
    assert ours.to_list() == [rank and rank * (not hit) for rank, hit in zip(local, theirs, strict=True)]
    assert Counter(asked["user"] for asked in service.asked)["u1"] == failed * tries
    assert f"{failed} of the {local.count()} calls to remote failed" in " ".join(results.warnings())
    assert caplog.text.count("Each such call is a miss") == 1


def test_a_call_that_is_never_answered_times_out_and_the_wait_is_its_time():
    with serving(lambda asked: asyncio.sleep(600)) as service:
        began = perf_counter()
        results, ours, _ = compared(service, ",timeout=50ms,retries=1", EVENTS[:10])
    assert results["remote"]["counts"]["failed_calls"] == ours.count() > 0
    assert 0.1 <= results["remote"]["seconds"] <= perf_counter() - began


def test_a_service_that_never_answers_fails_the_model_and_no_other():
    with serving(lambda asked: (401, "who?")) as service, pytest.raises(ModelsFailed) as caught:
        compared(service, events=sample_events(2000))
    assert "answered none of its first 100 calls. The last: status 401" in str(caught.value)
    assert list(caught.value.results) == ["Local"] and len(service.asked) < 600


def test_repeated_and_excluded_items_take_no_place(monkeypatch):
    monkeypatch.setattr(remote, "MOST_EXCLUDED", 1)
    with serving(
        lambda asked: (200, {"items": [{"id": id} for id in ("a", 7, "a", "b", "c", "d")]})
    ) as service:
        assert Spec.of(service.url).build().recommend(Query("u", exclude={"b", "z"}), 3) == ["a", "7", "c"]
    assert service.asked == [{"user": "u", "n": 1000}]


def test_the_model_and_the_token_are_sent_and_the_token_is_not_stored(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "s3cret")
    with serving() as service:
        for text in (f"http://{service.name},model=007", f"{service.url}?model=007"):
            spec = parse_spec(f"{text},token_env=SHOP_TOKEN")
            spec.build().recommend(Query("u"), 1)
            assert parse_spec(spec.text) == spec and "s3cret" not in repr(spec)
    assert [asked["model"] for asked in service.asked] == ["007", "007"]
    assert all(head.startswith("POST /v1/recommend") and "Bearer s3cret" in head for head in service.heads)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("http://", "is not an address"),
        ("http://localhost:port/", "is not an address"),
        ("http://me:s3cret@localhost/", "cannot hold a password"),
        ("http://localhost/?model=a&api_key=s3cret", "cannot hold a password or a key"),
        ("localhost:8080/v1/recommend", "write http://localhost:8080"),
        ("http://localhost,paralel=3", "Did you mean 'parallel'"),
        ("http://localhost,timeout=0", "above zero"),
        ("http://localhost,token_env=NO_SUCH_VARIABLE", "holds no token"),
    ],
)
def test_a_wrong_spec_is_refused_before_any_call(text, message):
    with pytest.raises(HitstreamError, match=message) as caught:
        parse_spec(text)
    assert "s3cret" not in str(caught.value)


def test_the_counts_go_on_from_a_checkpoint():
    with serving() as service:
        first, second = (Prequential(Spec.of(service.url), Protocol(score="all")) for _ in range(2))
        answers(first, EVENTS[:40])
        second.restore(*first.snapshot())
        answers(second, EVENTS[40:50], first=40)
    assert second.counts["calls"] == 50


@pytest.mark.long
def test_our_own_server_gives_the_lists_of_the_model_that_it_serves():
    engine, model = Prequential(Spec.of("markov"), Protocol(ties="in-order")), Spec.of("markov").build()
    answers(engine, EVENTS)
    for event in EVENTS:
        model.learn(event)
    served = ServedModel(engine)
    served.become_ready()
    queries = [event.query(frozenset({"i1", event.item})) for event in EVENTS]
    with answering([served]) as client:
        found = list(Spec.of(client.url, timeout=60).build().answers(queries, 10))
    assert [answer.items for answer in found] == [model.recommend(query, 10) for query in queries]


@pytest.mark.long
def test_shards_over_kafka_give_the_figures_and_counts_of_evaluate(tmp_path, command):
    def answer(asked):
        return (400, "no") if asked["user"].endswith("7") else sound(asked)

    with serving(answer) as service:
        arguments = [small_file(tmp_path), "-m", f"{service.url},timeout=60", "--json"]
        offline = command("evaluate", *arguments)["models"][service.name]
        online = json.loads(hitstream("run", *arguments, "--shards", 2).stdout)["models"][service.name]
    assert offline["counts"]["failed_calls"] > 0 and online["hits"] == offline["hits"]
    assert offline["counts"].items() <= online["counts"].items()
