"""From impressions and events to outcomes."""

import json
import time
from collections import Counter
from contextlib import closing, suppress
from functools import partial
from random import Random

import msgspec
import pytest

from hitstream import Event, Notice, Protocol, checkpoints
from hitstream.consumer.exporter.collect import look
from hitstream.consumer.interleaving import credit
from hitstream.consumer.interleaving import judge as judging
from hitstream.consumer.interleaving.credit import Choice, Credits
from hitstream.consumer.interleaving.impressions import Impression, decode_impression
from hitstream.consumer.model.terms import settle_protocol
from hitstream.events import Block
from hitstream.transport.receiver import one_off_reader
from hitstream.transport.topics import partitions_of
from hitstream.transport.writer import EventWriter
from tests.consumer.exporter.support import exporting, scrape
from tests.consumer.server.support import started
from tests.support import ROOT, hitstream
from tests.transport.support import beside, put, until, where, write


def impression(id="1", time=100, user="ann", items="pxyzw", teams="=ABBA", seq=10):
    return Impression(
        v=1,
        id=id,
        time=time,
        seq=seq,
        window=60,
        user=user,
        a="a",
        b="served",
        items=list(items),
        teams=teams,
    )


def outcomes(credits):
    credits.close_before(1e12)
    (found,) = credits.preferences()
    return {
        name: found[name] for name in ("wins", "losses", "ties", "erased", "cut_short", "open") if found[name]
    }


@pytest.mark.parametrize(
    ("items", "change", "outcome"),
    [
        ("x", {}, "wins"),
        ("xxxyz", {}, "losses"),
        ("xyp?", {}, "ties"),
        ("x", {"seq": 9}, "ties"),
        ("x", {"time": 100}, "ties"),
        ("x", {"time": 161}, "ties"),
        ("x", {"time": 2e9}, "ties"),
        ("x", {"sent": 99}, "ties"),
        ("x", {"sent": 221}, "ties"),
        ("x", {"user": "bob"}, "ties"),
    ],
)
def test_only_distinct_items_of_later_events_within_the_window_count(items, change, outcome):
    credits = Credits()
    credits.add(impression(), 100)
    for item in items:
        credits.credit(Choice(seq=10, time=110, sent=110, user="ann", item=item)._replace(**change))
    assert outcomes(credits) == {outcome: 1}


def test_an_event_credits_the_latest_list_that_held_its_item_and_a_repeated_record_counts_once():
    credits = Credits()
    shown = [
        impression("1"),
        impression("3", 102, items="pqrst"),
        impression("2", 101, teams="=BAAB"),
        impression("1"),
    ]
    assert [credits.add(one, one.time) for one in shown] == [True, True, True, False]
    credits.credit(Choice(10, 110, 110, "ann", "x"))
    assert outcomes(Credits.restored(credits.snapshot())) == {"losses": 1, "ties": 2}


@pytest.mark.parametrize(("error", "balanced"), [(0, True), (-1, False), (3600, False)])
def test_a_shop_clock_that_is_off_gives_no_verdict_to_the_steadier_side(error, balanced):
    """Visitors click at random on four pages each. One side always offers the same item."""
    credits, random = Credits(), Random(0)
    for page in range(8000):
        user, time = f"u{page // 4}", 100 + 2 * page
        teams = random.choice(["AB", "BA"])
        items = ["steady" if team == "A" else f"i{page}" for team in teams]
        credits.add(impression(str(page), time, user, items, teams), time)
        credits.credit(Choice(10, time + 0.1 + error, time + 0.2, user, random.choice(items)))
    credits.close_before(1e12)
    (found,) = credits.preferences()
    assert (found["winner"], found["balanced"], "does not fit" in found["statement"]) == (
        None,
        balanced,
        not balanced,
    )


@pytest.mark.long
def test_a_judge_that_starts_before_the_consumers_takes_up_their_scored_types(embedded_run, monkeypatch):
    monkeypatch.setattr(judging, "REPORT_SECONDS", 0.1)
    run, looks, known = embedded_run, [], judging.known_protocol
    monkeypatch.setattr(judging, "known_protocol", lambda run: looks.append(known(run)) or looks[-1])
    write(run, Block.of([Event("ann", "p", 1, type="view")]), end=False)
    put(run, b"", topic=run.impressions)
    with beside(lambda run: judging.judge(run, None, None), run):
        until(lambda: looks)
        settle_protocol(run, Protocol(score_on=("buy",)))
        until(lambda: looks[-1])
        put(run, msgspec.json.encode(impression(time=time.time(), seq=1)), topic=run.impressions)
        write(
            run,
            Block.of([Event("ann", "x", time.time(), type=kind) for kind in ("view", "view", "buy")]),
            end=False,
        )
        assert until(lambda: sum(found["timely"] for found in look(run)["interleaving"])) == 1


def test_an_erasure_leaves_nothing_of_the_user_and_a_crawler_only_so_many_lists(monkeypatch):
    monkeypatch.setattr(credit, "MOST_OPEN_OF_A_USER", 3)
    monkeypatch.setattr(credit, "MOST_OPEN", 6)
    credits = Credits()
    for number, user in enumerate(["crawler"] * 9 + ["ann", "bob", "cy", "dee"]):
        credits.add(impression(str(number), user=user), 100 + number)
    credits.erase("ann", 10)
    assert not any(b"ann" in array.tobytes() for array in credits.snapshot().values())
    assert outcomes(credits) == {"ties": 12, "cut_short": 7, "erased": 1}


def test_the_first_stored_formats_open():
    stored = ROOT / "tests/stored"
    (shown,) = map(decode_impression, (stored / "impressions-1.jsonl").read_bytes().splitlines())
    credits = Credits.restored(checkpoints.load(stored / "judge-1.checkpoint")[1])
    assert not credits.add(shown, shown.time)
    assert outcomes(credits) == {"wins": 1}


def stamped(run, topic):
    with closing(one_off_reader(run, topic)) as receiver:
        messages = [message for batch in receiver.read_to({0: receiver.span()[1]}) for message in batch]
    found = []
    for message in messages:
        with suppress(ValueError):
            found.append(json.loads(message.value()) | {"sent": message.timestamp()[1] / 1000})
    return [record for record in found if "kind" not in record]


def is_ready(client):
    return client.call("/health").status == 200 and client.health()["interleaving"]["writable"]


def plain_counts(impressions, events):
    chosen = {shown["id"]: set() for shown in impressions}
    for event in events:
        earlier = [
            shown
            for shown in impressions
            if shown["user"] == event["user"]
            and event["type"] == "buy"
            and event["item"] in shown["items"]
            and shown["seq"] <= event["seq"]
            and shown["time"] < event["time"] <= shown["time"] + shown["window"]
            and shown["sent"] <= event["sent"] <= shown["sent"] + 2 * shown["window"]
        ]
        if earlier:
            chosen[max(earlier, key=lambda shown: shown["time"])["id"]].add(event["item"])
    counts = Counter()
    for shown in impressions:
        teams = [shown["teams"][shown["items"].index(item)] for item in chosen[shown["id"]]]
        lead = teams.count("A") - teams.count("B")
        counts["wins" if lead > 0 else "losses" if lead < 0 else "ties"] += 1
    return counts


@pytest.mark.long
def test_over_http_and_kafka_with_kills_the_counts_are_those_of_the_two_topics(
    kafka_run, processes, tmp_path
):
    run, random = kafka_run, Random(0)
    settle_protocol(run, Protocol(score_on=("buy",)))
    write(
        run, Block.of([Event(f"u{n % 50}", f"i{n % 30}", 1 + n, type="buy") for n in range(300)]), end=False
    )
    serving = [
        "markov",
        *where(run),
        "--interleave-share=80%",
        "--interleave-window=3s",
        "--checkpoint-every=1",
    ]
    (server, client), judge = started(processes, *serving), processes.start("judge", *where(run))

    def found():
        judged = partitions_of(run.cluster, run.results) and look(run)["interleaving"]
        return judged[0] if judged else {}

    with EventWriter(run) as writer:
        for turn in range(6):
            until(partial(is_ready, client))
            began = time.monotonic()
            while time.monotonic() - began < 4:
                user, served = f"u{random.randrange(200)}", [f"i{n}" for n in random.sample(range(40), 6)]
                items = client.ids("interleave", user=user, served=served)
                for item in random.sample(items, random.randrange(3)):
                    when = time.time() + random.choice([0, 0, 0, -5, 1e6])
                    writer.write(
                        Block.of([Event(user, item, when, type=random.choice(["buy", "buy", "view"]))])
                    )
                writer.commit()
            victim = judge if turn % 2 else server
            victim.kill()
            victim.wait()
            if turn % 2:
                judge = processes.start("judge", *where(run))
            else:
                server, client = started(processes, *serving)
    put(run, b"no impression", topic=run.impressions)
    server.terminate()
    server.wait()
    impressions = stamped(run, run.impressions)
    expected = plain_counts(impressions, stamped(run, run.events))
    assert min(expected[name] for name in ("wins", "losses", "ties")) > 10
    until(lambda: sum(found().get(name, 0) for name in expected) >= len(impressions))
    assert {name: found()[name] for name in expected} == expected
    assert "resumes" in judge.said()

    assert f"{expected['wins']:,}" in hitstream("status", *where(run), status=1).stdout
    with exporting(run, tmp_path / "exporter") as (url, _):
        until(lambda: scrape(url).get(("impressions_total", "markov", "served", "win")) == expected["wins"])

    # A judge that reads it all afterwards comes to the same, and honours an erasure.
    judge.terminate()
    assert judge.wait() == 0
    late = msgspec.structs.replace(impression("late", time.time(), "leaver", seq=0), a="markov")
    put(run, msgspec.json.encode(late), topic=run.impressions)
    write(run, Notice("erase", "leaver"), Block.of([Event("u1", "i1", time.time(), type="buy")]), end=False)
    afterwards = processes.start("judge", *where(run), "--state", state := tmp_path / "afterwards")
    until(lambda: found()["erased"] == 1)
    assert {name: found()[name] for name in expected} == expected
    afterwards.terminate()
    assert afterwards.wait() == 0
    assert not any(b"leaver" in file.read_bytes() for file in state.iterdir())
