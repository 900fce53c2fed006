"""A server on a run's events."""

import json
import re
import signal
import threading
from dataclasses import replace
from random import Random

import numpy as np
import pytest

import hitstream
from hitstream import Event, Notice, Protocol, checkpoints
from hitstream.consumer.model.consume import Checkpointing, consume
from hitstream.consumer.model.terms import known_protocol, settle_protocol
from hitstream.consumer.server import app
from hitstream.consumer.server.loading import load_models
from hitstream.consumer.server.served import named_in_run
from hitstream.events import Block
from hitstream.logs.generate import generate
from hitstream.logs.sample import UserSample
from hitstream.models.specs import parse_spec, parse_specs
from hitstream.producers.notices import notify
from hitstream.producers.replay import replay
from hitstream.runs.roster import roster_of
from hitstream.testing import sample_events
from tests.consumer.exporter.support import scrape
from tests.consumer.server.support import Client, answering, started
from tests.kafka.fixtures import own_cluster
from tests.models.test_queries import LEARNERS, varied
from tests.producers.relay.support import Live, click
from tests.support import ROOT
from tests.support import hitstream as command
from tests.transport.support import (
    beside,
    delete_before,
    odd_model,
    own_model,
    published,
    run_on,
    until,
    where,
    write,
)


def fields(query):
    names = ("user", "context", "user_attributes", "recent", "exclude", "where", "among")
    found = {name: getattr(query, name) for name in names}
    return found | {"exclude": sorted(query.exclude), "n": 10}


def clicks(*items, user="ann", first=1e6):
    return Block.of([Event(user, item, first + place) for place, item in enumerate(items)])


def assert_as_in_python(run, specs):
    events, random = [replace(event, time=event.time // 3) for event in sample_events()], Random(0)
    write(run, Block.of(events))
    results = hitstream.evaluate(events, specs, progress=False)
    with answering(specs, run) as server:
        until(lambda: server.call("/health").status == 200)
        until(
            lambda: (
                not any(
                    m["staleness_seconds"] for m in server.reached(len(events)).health()["models"].values()
                )
            )
        )
        for name, model in results.models.items():
            for query in (varied(random, events) for _ in range(25)):
                assert server.ids(model=name, **fields(query)) == model.trained.engine.recommend(query, 10), (
                    name
                )
                if name in LEARNERS:
                    assert server.ids(model=name, **fields(query)) == results.model(name).recommend(query, 10)


def test_served_lists_are_those_of_the_python_api(embedded_run, tmp_path):
    own = [own_model(tmp_path), f"{ROOT}/examples/vectors.py:RandomIndexing"]
    assert_as_in_python(embedded_run, ["blend", "ipitf", "markov", *own])


@pytest.mark.long
def test_that_holds_for_every_model_on_apache_kafka(kafka_run):
    assert_as_in_python(kafka_run, LEARNERS)


def test_a_click_a_notice_and_an_erasure_show_at_once_whatever_the_runs_delay(run, tmp_path):
    settle_protocol(run, Protocol(learn_delay=3600, ties="in-order"))
    with answering(["markov", "repeat"], run, state=tmp_path) as server:
        assert server.reached(0).ids(user="ann") == []
        assert server.health()["models"]["markov"]["state"] == "empty"
        write(run, clicks("oats", "tea", "jam", "tea", "jam", user="bob", first=1), clicks("oats"), end=False)
        assert server.reached(6).ids(user="ann", n=1) == ["tea"]
        write(run, clicks("tea", first=1e6 + 1), end=False)
        assert server.reached(7).ids(user="ann", n=1) == ["jam"]
        notify(run, [Notice("unavailable", "jam"), Notice("erase", "bob")])
        until(lambda: server.ask(user="bob", model="repeat") == server.ask(model="repeat"))
        until(lambda: "jam" not in server.ids(user="ann") + server.ids(among=["jam"]))
    assert not any(b"bob" in file.read_bytes() for file in tmp_path.glob("repeat/*"))
    assert known_protocol(run).learn_delay == 3600


def test_it_starts_from_a_consumers_checkpoint_and_then_from_its_own(embedded_run, caplog):
    caplog.set_level("INFO")
    run, events, spec = embedded_run, sample_events(), parse_spec("itemknn")
    write(run, Block.of(events[:300]), end=False)
    with beside(lambda run: consume(run, spec, Protocol(learn_delay=20), checkpointing=Checkpointing()), run):
        until(lambda: "reads" in caplog.text and len(published(run)("itemknn")) == 300)
    write(run, Block.of(events[300:]), end=False)
    with answering(["itemknn"], run) as first, answering(["itemknn,name=afresh"], run) as afresh:
        lists = [
            [server.reached(len(events)).ids(user=f"u{n}") for n in range(9)] for server in (first, afresh)
        ]
    assert re.search(r"resumes at event 300 .*\n.*the consumer in", caplog.text)
    with answering(["itemknn"], run) as again:
        assert [again.reached(len(events)).ids(user=f"u{n}") for n in range(9)] == lists[0] == lists[1]
    assert f"resumes at event {len(events)}" in caplog.text


def test_a_shards_checkpoint_in_a_shared_place_will_do_and_opens_without_kafka(
    embedded_run, tmp_path, caplog
):
    caplog.set_level("INFO")
    write(embedded_run, clicks(*"abcabca"))
    consume(
        embedded_run,
        parse_spec("markov"),
        Protocol(),
        shard=(0, 2),
        checkpointing=Checkpointing(shared=str(tmp_path)),
    )
    with answering(["markov"], embedded_run, shared=str(tmp_path)) as server:
        assert server.reached(7).ids(user="ann", n=1) == ["b"]
    assert re.search(r"the consumer in .*1-of-2", caplog.text)
    assert [model.name for model in load_models([*tmp_path.glob("*/consume/markov/1-of-2")], [])] == [
        "markov"
    ]
    with answering(
        ["markov,slots=8"], embedded_run, shared=str(tmp_path), state=tmp_path / "other"
    ) as server:
        server.reached(7)
    assert "not the one that the run compares: the settings differ (slots is 64, not 8)" in caplog.text


def test_the_same_command_goes_on_with_the_defaults_that_blend_began_with(embedded_run, caplog):
    caplog.set_level("INFO")
    write(embedded_run, clicks(*"abcabca"))
    for text in ("blend,units=32,learn_rate=0.15", "blend"):
        consume(embedded_run, parse_spec(text), Protocol(), checkpointing=Checkpointing())
    for _ in range(2):
        with answering(["blend"], embedded_run) as server:
            server.reached(7)
    assert caplog.text.count("blend resumes at event 7") == 3
    with pytest.raises(hitstream.HitstreamError, match="units is 32, not 48"):
        consume(embedded_run, parse_spec("blend,units=48"), Protocol(), checkpointing=Checkpointing())


def test_a_checkpoint_of_another_model_takes_only_that_one_out_of_service(embedded_run):
    write(embedded_run, clicks(*"abcabca"))
    with answering(["markov", "popular"], embedded_run) as server:
        server.reached(7)
    with answering(["markov", "popular,half_life=9"], embedded_run) as server:
        until(lambda: "half_life" in str(server.health()["models"]["popular"]["trouble"]))
        until(lambda: server.call("/health").status == 200)


def test_an_erasure_names_the_checkpoints_that_it_cannot_reach(embedded_run):
    write(embedded_run, clicks(*"abc"), end=False)
    with answering(["markov"], embedded_run) as stopped:
        stopped.reached(3)
    with answering(["popular"], embedded_run) as running:
        running.reached(3)
        said = command("notify", "erase", "ann", *where(embedded_run)).stdout
    assert re.findall(r"serve/(\w+)/1 only when", said) == ["markov"]


def test_a_kind_does_not_stand_for_a_model_that_the_run_calls_otherwise():
    run = ["popular,half_life=50,name=trend", "markov,slots=8"]
    assert named_in_run(["markov", "trend"], run) == parse_specs(run[::-1])
    with pytest.raises(hitstream.HitstreamError, match=r"no model called 'popular'.*trend"):
        named_in_run(["popular"], run)


def test_users_whom_the_relay_leaves_out_get_productions_list(embedded, run_name):
    live, sample = Live(embedded, run_name, 1), UserSample(0.5)
    live.send(map(click, range(100)))
    live.relay(100, sample_users="50%")
    users = [f"u{n}" for n in range(50)]
    with answering(["popular"], live.run, share=lambda: 1) as server:
        until(
            lambda: (
                [bool(server.ask("interleave", user=user, served=["x"])["impression"]) for user in users]
                == sample.has(users).tolist()
            )
        )


def test_a_model_that_fails_to_learn_is_out_of_service_and_the_others_go_on(embedded_run, tmp_path, caplog):
    write(embedded_run, clicks(*"abcabcabc"), end=False)
    with answering(
        ["markov", odd_model(tmp_path, "odd", "raise KeyError(event.user)", 3)], embedded_run
    ) as server:
        until(
            lambda: (
                server.health()["models"]["odd"]["state"] == "failed" and server.call("/health").status == 200
            )
        )
        assert server.call("/v1/recommend?model=odd").status == 503
        assert server.ids(user="ann", n=1) == ["a"]
    assert "KeyError" in caplog.text
    assert "'ann'" not in caplog.text


def test_the_previous_fit_answers_while_the_next_is_made_and_a_failed_one_spares_the_others(embedded_run):
    fitting, may_end = threading.Event(), threading.Event()

    def fit(history):
        if "c" in history.item_ids:
            fitting.set()
            may_end.wait(60)
        if "d" in history.item_ids:
            raise KeyError(history.user_ids[0])
        return lambda items: np.arange(len(history.item_ids))  # the newest item first

    models, day = [hitstream.Retrained(fit, keep="1h"), "markov"], 86_400
    with answering(models, embedded_run) as server:
        server.reached(0)
        write(embedded_run, clicks("a", user="bob", first=day), end=False)
        write(embedded_run, clicks(*"bb", first=2 * day), end=False)
        assert server.reached(3).ids(user="ann") == ["b", "a"]
        write(embedded_run, clicks(*"cc", first=3 * day), end=False)  # bob and "a" go, so all numbers change
        assert fitting.wait(60)
        meanwhile = server.ask(user="ann")
        may_end.set()
        assert ([item["id"] for item in meanwhile["items"]], meanwhile["seq"] < 5) == (["b", "a"], True)
        assert server.reached(5).ids(user="ann") == ["c", "b"]
        write(embedded_run, clicks(*"dd", first=4 * day), end=False)
        until(lambda: server.health()["models"]["fit"]["state"] == "failed")
        assert "ann" not in server.health()["models"]["fit"]["trouble"]
        assert server.ids(model="markov", user="ann")


@pytest.mark.long
def test_after_retention_has_emptied_the_topic_it_serves_its_checkpoint(kafka_run):
    run, log = kafka_run, hitstream.read_log(list(clicks(*"abcabca")))
    replay(log, run, leave_open=True)
    with answering(["markov"], run) as server:
        until(lambda: server.reached(7).health()["models"]["markov"]["staleness_seconds"] < 1)
    delete_before(run, -1)
    with answering(["markov"], run) as server:
        assert server.reached(7).ids(user="ann", n=1) == ["b"]
        write(run, clicks("b", first=2e6), end=False)
        assert server.reached(8).ids(user="ann", n=1) == ["c"]


@pytest.mark.long
def test_replicas_agree_at_equal_seq_across_kills(kafka_run, processes, tmp_path):
    run, random = kafka_run, Random(0)
    events = [replace(event, time=event.time // 2) for event in sample_events(3000)]
    arguments = ["blend", "raisgd", *where(run), "--checkpoint-every=0.2"]
    _, steady = started(processes, *arguments)
    victim, restarted = started(processes, *arguments, "--state", tmp_path / "state")
    for end in range(1000, len(events) + 1, 1000):
        write(run, Block.of(events[end - 1000 : end - 100]), Notice("erase", f"u{end // 1000}"), end=False)
        until(lambda: (tmp_path / "state/blend/latest.checkpoint").exists())
        victim.kill()
        victim.wait()
        write(run, Block.of(events[end - 100 : end]), end=False)
        victim, restarted = started(processes, *arguments, "--state", tmp_path / "state")
        for model in ("blend", "raisgd"):
            for query in (fields(varied(random, events[:end])) | {"model": model} for _ in range(30)):
                assert steady.reached(end).ask(**query) == restarted.reached(end).ask(**query)
    assert re.search(r"blend resumes at event [1-9]", victim.said())
    victim.send_signal(signal.SIGINT)
    assert victim.wait(60) == 0
    assert checkpoints.load(tmp_path / "state/blend")[0]["position"]["next_seq"] == len(events)


@pytest.mark.long
def test_it_serves_while_kafka_is_away_and_says_how_stale_it_is(run_name, monkeypatch):
    monkeypatch.setattr(app, "STALE_SECONDS", 3)
    with own_cluster() as cluster:
        write(run := run_on(cluster.address, run_name), clicks(*"abcabca"), end=False)
        with answering(["markov"], run, share=lambda: 1) as server:
            until(lambda: server.reached(7).health()["interleaving"]["writable"])
            asked = {"user": "ann", "served": ["x", "y"]}
            assert server.ask("interleave", **asked)["impression"]
            cluster.kill()
            until(lambda: server.health()["models"]["markov"]["state"] == "stale")
            reply = server.call("/v1/recommend?user=ann&n=1")
            assert (reply.json["items"][0]["id"], server.call("/health").status) == ("b", 200)
            assert (
                float(reply.headers["hitstream-staleness"])
                > 3
                < scrape(server.url)["serve_staleness_seconds", "markov"]
            )
            until(lambda: not server.ask("interleave", **asked)["impression"])
            assert server.ids("interleave", **asked) == ["x", "y"]
            assert all(scrape(server.url)["serve_interleaved_total", what] for what in ("lost", "unwritable"))
            cluster.start(1)
            write(run, clicks("b", first=2e6), end=False)
            assert server.reached(8).ids(user="ann", n=1) == ["c"]
            until(lambda: server.health()["models"]["markov"]["state"] == "ok")
            until(lambda: server.ask("interleave", **asked)["impression"])


@pytest.mark.long
def test_up_starts_the_server_and_an_edit_widens_and_stops_the_experiment(tmp_path, processes):
    generate(3000).write_csv(tmp_path / "events.csv")
    text = 'models = ["popular", "markov"]\n[history]\npath = "events.csv"\nleave_open = true\n'
    text += '[serve]\nlisten = "127.0.0.1:0"\nmodels = ["markov"]\ninterleave_window = "1s"\ntoken_file = "token"\n'
    (file := tmp_path / "shop.toml").write_text(text)
    up = processes.start("up", file, "--listen=127.0.0.1:0")
    server = Client(until(lambda: re.search(r"server: (http\S+)\n", up.said()))[1]).reached(3000)
    assert (tmp_path / "token").stat().st_mode & 0o077 == 0
    headers = {"Authorization": f"Bearer {(tmp_path / 'token').read_text().strip()}"}

    def impression():
        return server.call("/v1/interleave", {"user": "u1", "served": ["x"]}, headers).json["impression"]

    assert not impression()
    file.write_text(text + 'interleave_share = "100%"\n')
    until(impression)
    file.write_text(text + 'interleave_share = "0%"\n')
    until(lambda: not impression())
    until(
        lambda: "whether visitors prefer markov to production" in command("status", "--config", file).stdout
    )
    assert "start up again" not in up.said()


@pytest.mark.long
def test_up_serves_the_runs_models_by_name_and_status_tells_of_one_that_fails(tmp_path, processes):
    generate(3000).write_csv(log := tmp_path / "events.csv")
    odd = odd_model(tmp_path, "odd", "assert 'serve' not in __import__('sys').argv")
    (file := tmp_path / "shop.toml").write_text(
        f"models = {json.dumps(['popular,half_life=50', odd])}\n[history]\npath = 'events.csv'\n"
        "[serve]\nlisten = '127.0.0.1:0'\nmodels = ['popular', 'odd']\n"
    )
    up = processes.start("up", file, "--listen=127.0.0.1:0")
    server = Client(until(lambda: re.search(r"server: (http\S+)\n", up.said()))[1])
    tuned, plain = (
        hitstream.evaluate(log, spec).model("popular").recommend(hitstream.Query("new"), 10)
        for spec in ("popular,half_life=50", "popular")
    )
    until(lambda: "odd is out of service" in up.said() and server.call("/health").status == 200)
    until(lambda: server.ids() == tuned != plain)
    until(lambda: roster_of(file).parts["server"].impaired)
    assert "odd is out of service" in command("status", "--config", file, status=1).stdout
    assert "no notice can reach the server" in up.said()


@pytest.mark.long
def test_the_demos_lead_changes_and_it_ends_with_a_report_a_next_step_and_a_request(processes, tmp_path):
    demo = processes.start("demo", "--keep-serving", "--listen=127.0.0.1:0", cwd=tmp_path)
    url, path = until(lambda: re.search(r"curl '(http://[^/]+)(.*)'", demo.said())).groups()
    assert len(Client(url).call(path).json["items"]) == 5
    assert "ipitf takes the lead from" in demo.said()
    assert "hitstream evaluate events.csv" in demo.said()
    assert (tmp_path / "hitstream-demo/report.html").exists()
