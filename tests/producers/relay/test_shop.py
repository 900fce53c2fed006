"""A shop's question from end to end: would a streaming model predict better than what it serves today?"""

import random
from collections import Counter
from datetime import UTC, datetime

import polars as pl
import pytest

from hitstream.checkpoints import load
from hitstream.consumer.exporter.collect import collect
from hitstream.logs.options import LogOptions
from hitstream.logs.read import read_log
from hitstream.producers.relay.position import Counts
from hitstream.protocol import Protocol
from tests.producers.relay.support import START, Live
from tests.support import hitstream
from tests.transport.support import assert_as_offline, published, records, until, where

pytestmark = pytest.mark.long
MODELS = ["markov", "logged", "popular"]
FIELDS = ["--user", "customer", "--user", "session", "--type", "action", "--served", "shown"]
GONE, ERASED = "item-0", "customer-to-erase"
ON_TOPIC, FROM, CRASH, HISTORY, NOTICES, EVENTS = 7000, 7500, 7800, 8000, 12_000, 56_000


def time_of(number):
    return START + 2 * number


def clickstream():
    """Visitors mostly go on to the companion of their last item. Production shows everyone the bestsellers."""
    draw, last = random.Random(9), {}
    for number in range(EVENTS):
        visitor = draw.randrange(40) + number // 200
        bestseller = int(200 * draw.random() ** 3)
        item = last[visitor] = (
            (7 * last[visitor] + 3) % 200 if visitor in last and draw.random() < 0.7 else bestseller
        )
        customer = ERASED if visitor == 55 and number < NOTICES else f"customer-{visitor}"
        shown = [f"item-{place}" for place in range(20)]
        yield {
            **({"customer": customer} if visitor % 3 else {}),
            "session": f"session-{visitor}",
            "product": f"item-{item}",
            "ts": time_of(number) * 1000,
            "action": draw.choices(["view", "purchase", "hover"], [4, 5, 1])[0],
            **({"shown": shown} if number >= ON_TOPIC and draw.random() < 0.9 else {}),
        }


def written(number):
    return datetime.fromtimestamp(time_of(number), UTC).isoformat()


def test_history_then_live_with_a_crash_across_the_cut_over(apache_kafka, run_name, processes, tmp_path):
    live, events = Live(apache_kafka, run_name, partitions=12), list(clickstream())
    whole = pl.DataFrame(events, infer_schema_length=None)
    whole.head(HISTORY).write_parquet(tmp_path / "history.parquet")
    rules = ["--learn-on", "view,purchase", "--score-on", "purchase", "--score-from", written(HISTORY)]
    rules += ["--learn-delay", "3s", "--forget-after", "2h", "--top", 20, "--checkpoint-every", 0.2]

    def consume(name):
        return processes.start("consume", name, *rules, "--state", tmp_path / name, *where(live.run))

    def relay():
        # Generous, so that the order is that of time even if the test's own writing is held up.
        pace = ["--from", written(FROM), "--max-wait", "3s"]
        return processes.start("relay", live.topic, *FIELDS, *pace, *where(live.run))

    def catch_up(count):
        until(lambda: live.passed() == count - ON_TOPIC)
        for name in MODELS:
            until(lambda name=name: saved_at(name) >= count, seconds=300)

    def saved_at(name):
        assert parts[name].poll() is None, parts[name].said()
        return (
            load(tmp_path / name)[0]["position"]["next_seq"]
            if any((tmp_path / name).glob("*.checkpoint"))
            else 0
        )

    def crash(name, start):
        parts[name].kill()
        parts[name].wait()
        parts[name] = start()

    def holds_erased(name):
        return any(ERASED.encode() in path.read_bytes() for path in (tmp_path / name).glob("*.checkpoint"))

    parts = {name: consume(name) for name in MODELS}
    hitstream("replay", tmp_path / "history.parquet", *FIELDS, "--leave-open", *where(live.run))
    live.send(events[ON_TOPIC:CRASH])
    parts["relay"] = relay()
    catch_up(CRASH)

    live.send(events[CRASH:NOTICES])
    crash("relay", relay)
    crash("markov", lambda: consume("markov"))
    catch_up(NOTICES)
    assert all(map(holds_erased, MODELS))

    hitstream("notify", "unavailable", GONE, *where(live.run))
    hitstream("notify", "erase", ERASED, *where(live.run))
    live.send(events[NOTICES : NOTICES + 100])
    catch_up(NOTICES + 100)
    until(lambda: not any(map(holds_erased, MODELS)))
    live.send(events[NOTICES + 100 :])
    catch_up(EVENTS)
    for process in parts.values():
        process.terminate()
        assert process.wait() == 0, process.said()

    assert live.counts() == Counts(relayed=EVENTS - HISTORY, before_cut_over=HISTORY - ON_TOPIC)
    notices = pl.DataFrame({"time": time_of(NOTICES), "kind": ["unavailable", "erase"], "id": [GONE, ERASED]})
    notices.write_csv(tmp_path / "notices.csv")
    options = LogOptions(
        user=["customer", "session"], type="action", served="shown", notices=tmp_path / "notices.csv"
    )
    protocol = Protocol(
        learn_on=("view", "purchase"),
        score_on=("purchase",),
        score_from_time=time_of(HISTORY),
        learn_delay=3,
        forget_after=7200,
    )
    assert_as_offline(published(live.run), read_log(whole, options), MODELS, protocol=protocol)

    pairs = {(pair["a"], pair["b"]): pair for pair in collect(live.run).summary()["pairs"]}
    assert pairs["logged", "markov"]["winner"] == pairs["markov", "popular"]["winner"] == "markov"
    assert "predicts logged events better" in pairs["logged", "markov"]["statement"]
    lists = [result for result in records(live.run, live.run.results) if result.get("top")]
    recommended = Counter(result["seq"] >= NOTICES for result in lists if GONE in result["top"])
    assert recommended[False] and not recommended[True]
