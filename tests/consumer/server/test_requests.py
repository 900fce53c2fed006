"""What a server answers, and what it refuses. No Kafka takes part."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import pytest

import hitstream
from hitstream import Event, Notice, Protocol, Query
from hitstream.consumer.server import answers, app
from hitstream.consumer.server.loading import load_models, train_models
from hitstream.consumer.server.requests import MAX_BODY_BYTES
from hitstream.models.specs import parse_specs
from tests.consumer.exporter.support import get, scrape
from tests.consumer.server.support import answering, started
from tests.models.test_queries import aisles
from tests.study.support import small_file
from tests.support import ROOT
from tests.support import hitstream as command
from tests.transport.support import own_model

TOKEN = "a token of some length"
FRAGILE = """
import time

class Fragile:
    def learn(self, event): pass
    def recommend(self, query, n):
        if query.user == "slow":
            time.sleep(1)
        return {"slow": [], "fine": ["1-1"]}[query.user]
"""


def trained(*specs, **protocol):
    return train_models(parse_specs(specs), hitstream.read_log(aisles()), Protocol(**protocol))


@pytest.fixture(scope="module")
def server():
    with answering(trained("blend", "popular", "raisgd")) as client:
        yield client


def test_a_query_string_asks_what_a_body_does(server):
    body = {"user": "v3", "n": 4, "recent": ["7-1", "7-2"], "exclude": ["7-29"], "where": {"aisle": [7, 8]}}
    plain = "/v1/recommend?user=v3&n=4&recent=7-1&recent=7-2&exclude=7-29&"
    for where in ("where.aisle=7&where.aisle=8", 'where={"aisle":["7","8"]}'):
        assert server.call(plain + where).json == server.ask(**body)
    assert server.call(
        "/v1/recommend?user=v3&n=4&recent=7-1,7-2&exclude=7-29&where.aisle=7,8"
    ).json == server.ask(**body)
    assert server.call("/v1/recommend?among=7-1%2C7-2").json["items"] == []
    assert (server.ask(**body)["model"], server.ask(**body)["seq"]) == ("blend", 3300)


def test_it_reranks_explains_and_finds_similar_items(server):
    among, everything = ["4-2", "3-29", "unknown", "4-25"], server.ids(model="popular", n=300)
    assert server.ids(among=among, model="popular") == [item for item in everything if item in among]
    first = server.ask(recent=["7-29"], exclude=["7-29"], explain=True)["items"][0]
    assert first["reason"].endswith("7-29")
    assert "reason" not in server.ask(model="popular", explain=True)["items"][0]
    for model in ("blend", "raisgd"):
        similar = server.ids("similar", item="7-29", n=2, model=model)
        assert [item[0] for item in similar] == ["7", "7"]
        assert "7-29" not in similar


def test_on_orders_similar_items_are_those_of_the_same_orders_and_not_the_bestsellers():
    random, events = Random(0), []
    for order in range(1500):
        pair, hits = random.randrange(40), random.sample(range(12), 3)
        items = [f"hat-{pair}", f"scarf-{pair}", *(f"hit-{hit}" for hit in hits)]
        events += [
            Event(f"u{order % 100}", item, 1 + order, item_attributes={"kind": [item[0]]}) for item in items
        ]
    events.append(Notice("unavailable", "scarf-5"))
    with answering(train_models(parse_specs(["blend"]), hitstream.read_log(events), Protocol())) as server:
        assert [server.ids("similar", item=f"hat-{n}", n=1) for n in range(5)] == [
            [f"scarf-{n}"] for n in range(5)
        ]
        found = server.ids("similar", item="hat-5", n=50, where={"kind": ["s"]}, exclude=["scarf-6"])
    assert sorted(found) == sorted(f"scarf-{n}" for n in range(40) if n not in (5, 6))


@pytest.mark.parametrize(
    ("path", "body", "status", "field"),
    [
        ("recommend", {"n": 0}, 400, "n"),
        ("recommend", {"n": 1001}, 400, "n"),
        ("recommend", {"usr": "a"}, 400, "usr"),
        ("recommend", {"user": 1.5}, 400, "user"),
        ("recommend", {"recent": ["a"] * 1001}, 400, "recent"),
        ("recommend", {"exclude": ["a"] * 10_001}, 400, "exclude"),
        ("recommend", {"context": {"a": ["b"]}}, 400, "context"),
        ("recommend", {"where": {"isle": ["4"]}}, 400, "where"),
        ("recommend", {"model": "blent"}, 404, "model"),
        ("recommend", b"user=a", 400, "body"),
        ("recommend", b'{"user": "\xff"}', 400, "body"),
        ("recommend", b" " * (MAX_BODY_BYTES + 1), 413, "body"),
        ("recommend?n=1&n=2", None, 400, "n"),
        ("recommend?n=many", None, 400, "n"),
        ("recommend?time=nan", None, 400, "time"),
        ("recommend?where=hats", None, 400, "where"),
        ("similar", {}, 400, "item"),
        ("similar?item=nothing", None, 404, "item"),
        ("interleave", {"user": "v3"}, 400, "served"),
        ("interleave", {"user": "v3", "rival": "blend"}, 400, "rival"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_refused_by_its_field(server, path, body, status, field):
    reply = server.call(f"/v1/{path}", body)
    assert (reply.status, reply.json["field"]) == (status, field)


def test_what_a_user_has_had_is_left_out_if_the_protocol_says_so(tmp_path):
    had = {event.item for event in aisles() if event.user == "v3"}
    specs = ["blend", "isgd", own_model(tmp_path), f"{ROOT}/examples/vectors.py:RandomIndexing"]
    with answering(models := trained(*specs, exclude_seen=True)) as server:
        for model in models:
            aisle = server.ids(user="v3", model=model.name, recent=["3-0"], where={"aisle": ["3"]}, n=40)
            assert set(aisle) == {f"3-{n}" for n in range(1, 30)} - had
            assert had.isdisjoint(server.ids(user="v3", model=model.name, n=300))


def test_a_token_guards_the_lists_and_no_other_name_than_loopback_does_without_one(server):
    assert server.call("/v1/recommend", headers={"Host": "shop.example"}).status == 403
    with answering(trained("popular"), token=TOKEN.encode()) as guarded:
        given = [{}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Bearer {TOKEN}", "Host": "shop"}]
        assert [guarded.call("/v1/recommend", headers=headers).status for headers in given] == [401, 401, 200]
        assert guarded.call("/health").status == 200


def test_an_own_model_that_fails_or_is_slow_spares_the_others_and_its_users_ids(
    tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(answers, "OWN_MODEL_SECONDS", 0.2)
    (tmp_path / "fragile.py").write_text(FRAGILE)
    with answering(trained(f"{tmp_path}/fragile.py:Fragile", "popular")) as server:
        assert server.ask(user="fine")["items"] == [{"id": "1-1", "score": None}]
        failed = server.call("/v1/recommend?user=ann@example.com")
        assert (failed.status, "KeyError" in failed.json["error"]) == (500, True)
        assert "fragile.py, line 9" in caplog.text
        assert "ann@" not in caplog.text + get(f"{server.url}/metrics")
        slow = server.call("/v1/recommend?user=slow")
        assert (slow.status, slow.headers["retry-after"]) == (503, "1")
        assert server.ids(model="popular")
        counted = scrape(server.url)
        assert [counted["serve_requests_total", "recommend", status] for status in ("200", "500", "503")] == [
            2,
            1,
            1,
        ]


def test_requests_that_have_queued_too_long_are_shed(monkeypatch):
    (model,) = trained("popular")
    serve = model.engine.serve
    monkeypatch.setattr(
        model.engine, "serve", lambda *asked: time.sleep(app.LONGEST_QUEUE_SECONDS) or serve(*asked)
    )
    with answering([model]) as server, ThreadPoolExecutor(30) as pool:
        statuses = list(pool.map(lambda _: server.call("/v1/recommend").status, range(30)))
    assert set(statuses) == {200, 503}


def test_the_command_serves_a_folder_of_saved_models_as_python_opens_them(tmp_path, processes):
    command("generate", log := tmp_path / "events.csv", "--events", 2000)
    own = f"{ROOT}/examples/vectors.py:RandomIndexing"
    command("evaluate", log, "-m", "markov", "-m", own, "--save", saved := tmp_path / "models")
    process, server = started(processes, own, "--load", saved)
    assert process.said().startswith("http://127.0.0.1:")
    assert server.ids(user="u1", model="markov") == hitstream.load(saved / "markov").recommend(
        Query("u1"), 10
    )
    assert len(server.ids(user="u1", model="RandomIndexing")) == 10
    process.terminate()
    assert process.wait(30) == 0
    assert [model.name for model in load_models([saved], ["markov", own])] == ["markov", "RandomIndexing"]
    with pytest.raises(hitstream.HitstreamError, match="No saved model is called 'blend'"):
        load_models([saved], ["blend", own])


@pytest.mark.long
def test_of_a_folder_the_latest_comparisons_best_answers_first(tmp_path):
    file, saved = small_file(tmp_path), tmp_path / "models"
    command("evaluate", file, "-m", "cp", "--save", saved)
    done = command("evaluate", file, "-m", "isgd,learn_rate=0.0001", "-m", "popular", "--save", saved)
    assert "also holds other files: cp." in done.stderr
    assert [model.name for model in load_models([saved], [])] == ["popular", "cp", "isgd"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["blend", "--listen=0.0.0.0:0"], "needs a token"),
        (["logged"], "has none to serve"),
        ([], "Name a model"),
        (["blend", "--interleave-share=5"], "such as 5%"),
    ],
)
def test_the_command_refuses_what_it_cannot_do(arguments, said):
    assert said in command("serve", *arguments, status=1).stderr


@pytest.mark.long
def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_description(tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance,content_type_conformance"
    with answering(trained("blend", "ipitf", "popular"), token=TOKEN.encode()) as server:
        options = [
            f"--checks={checks}",
            "--max-examples=100",
            "--seed=1",
            f"--header=Authorization: Bearer {TOKEN}",
        ]
        program = Path(sys.executable).with_name("schemathesis")
        done = subprocess.run(
            [program, "run", f"{server.url}/openapi.json", *options],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout
        answered = scrape(server.url)
    assert all(answered["serve_requests_total", name, "200"] > 10 for name in ("recommend", "interleave"))
    assert not [key for key in answered if key[0] == "serve_requests_total" and key[2] >= "500"]
