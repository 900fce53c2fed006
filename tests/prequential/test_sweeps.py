"""Streams whose items, sessions and values never stop being new."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

import hitstream
from hitstream import (
    Announcement,
    Event,
    HitstreamError,
    Notice,
    Protocol,
    Query,
    Retrained,
    Spec,
    checkpoints,
)
from hitstream.events import MISS, UNSCORED
from hitstream.models.specs import parse_spec
from hitstream.prequential import sweeps
from hitstream.prequential.engine import Prequential
from hitstream.testing import answers
from tests.models.test_contract import LEARNERS, SPECS
from tests.support import ROOT

SPAN = 60
FORGETTING = Protocol(score="all", forget_items_after=SPAN, forget_after=SPAN)


@pytest.fixture(autouse=True)
def small_limits(monkeypatch, frequent_sweeps_of_items):
    monkeypatch.setattr("hitstream.prequential.sweeps.STRIDE", 32)
    monkeypatch.setattr("hitstream.models.tables.retention.MOST_VALUES", 60)
    monkeypatch.setattr("hitstream.models.tables.retention.NARROW", 5)


def counted(history):
    return lambda items: np.bincount(history.items)


OWN = [Spec.of(f"{ROOT}/examples/vectors.py:RandomIndexing"), Spec.of(Retrained(counted, every=25))]
EVERY_KIND = pytest.mark.parametrize(
    "spec", [*map(parse_spec, SPECS), *OWN], ids=[*SPECS, "vectors", "retrained"]
)


def news(count, seed=0):
    """Most read the latest articles, and some an old one. A few readers stay, and a few events are late."""
    random, events = Random(seed), []
    for seq in range(count):
        article = seq // 4 - int(random.expovariate(0.3 if random.random() < 0.8 else 0.03))
        user = f"reader {seq % 3}" if random.random() < 0.3 else f"session {seq // 6 - random.randrange(3)}"
        details = {
            "context": {"hour": str(seq % 3), "page": f"p{seq - random.randrange(4)}"},
            "user_attributes": {"visit": [f"v{seq // 3}"], "group": [f"g{seq % 2}"]} if seq % 4 else {},
            "item_attributes": {"story": [f"s{article // 2}"], "desk": [f"d{article % 3}"]},
            "served": [f"a{seq // 4 - back}" for back in random.sample(range(30), 10)],
            "type": random.choice("vvvvbx"),
        }
        events.append(Event(user, f"a{article}", 1000 + seq // 2 * 2 - 9 * (seq % 23 == 0), **details))
    return events


@EVERY_KIND
@pytest.mark.parametrize(
    "rules",
    [
        {"ties": "in-order", "forget_items_after": 15},
        {
            "forget_items_after": SPAN,
            "learn_delay": 20,
            "exclude_seen": True,
            "learn_on": ("v",),
            "score_on": ("v", "b"),
        },
        {"score": "known-context", "learn_delay": 50},
    ],
    ids=["brief", "delayed", "only the limit"],
)
def test_block_size_shards_and_restarts_change_no_list(spec, rules, tmp_path):
    events, protocol = news(500), Protocol(**rules, announced_items=True)

    def run(size, shard, restart):
        engine, found = Prequential(spec, protocol, shard, top=5), []
        for start in range(0, len(events), 125):
            found += answers(engine, events[start : start + 125], size, start)
            if spec != OWN[0]:
                engine.apply(Notice("erase", events[start + 120].user))
            engine.apply(Notice("unavailable", events[start + 110].item))
            engine.apply(Announcement("available", events[start].item, {"desk": ["d9"]}))
            if restart:
                checkpoints.save(tmp_path / "saved", *engine.snapshot())
                engine = Prequential(spec, protocol, shard, top=5)
                engine.restore(*checkpoints.load(tmp_path / "saved"))
        return found[1::3], engine.items, engine.counts.get("dropped_values")

    assert run(125, (0, 1), restart=False) == run(7, (1, 3), restart=True)


@pytest.mark.parametrize("spec", [*map(parse_spec, LEARNERS), *OWN], ids=[*LEARNERS, "vectors", "retrained"])
def test_a_forgotten_item_is_on_no_list_and_a_miss_when_it_comes_back(spec):
    engine = Prequential(spec, Protocol(score="all", ties="in-order", forget_items_after=SPAN), top=200)
    events, last_chosen, now, comebacks = news(400), {}, -np.inf, 0
    for event, (rank, best) in zip(events, answers(engine, events), strict=True):
        now = max(now, event.time)
        alive = {item for item, time in last_chosen.items() if time + SPAN > now}
        assert set(best) <= alive if spec.interface == "retrained" else set(best) == alive
        assert event.item in alive or rank == MISS
        comebacks += event.item in last_chosen.keys() - alive
        last_chosen[event.item] = now
    assert comebacks > 10
    alive.add(event.item)
    assert engine.items == len(alive)
    old = list(last_chosen)
    for query in (
        Query("reader 0", recent=old),
        Query("x", among=old),
        Query("x", where={"desk": ["d0", "d1", "d2"]}),
    ):
        served = engine.serve(query, 200, explain=True)
        assert set(served.items) <= alive and served.items
        assert not any("None" in reason for reason in served.reasons or ())


@pytest.mark.parametrize("spec", LEARNERS)
def test_a_sweep_changes_no_score_that_owes_nothing_to_what_it_drops(spec, monkeypatch):
    monkeypatch.setattr(sweeps, "STRIDE", 256)
    monkeypatch.setattr("hitstream.models.tables.retention.MOST_VALUES", 1000)
    old = [
        Event(
            f"old {n}",
            f"old {n}",
            0,
            {"page": f"old {n}"},
            {"visit": [f"old {n}"]},
            {"story": [f"old {n}"]},
        )
        for n in range(206)
    ]
    events, engine = news(50), Prequential(parse_spec(spec), replace(FORGETTING, ties="in-order"))
    answers(engine, [*old, *events])

    def scores():
        among = {event.item for event in events}
        lists = [
            engine.serve(Query(event.user, context=event.context, among=among), 50) for event in events[-20:]
        ]
        return [dict(zip(best.items, best.scores, strict=True)) for best in lists]

    before, vocabulary = scores(), engine.runner.vocabulary
    sweeps.sweep_before(hitstream.events.Block.of(events, 256), engine.planner, engine.runner)
    assert not any(b"old" in array.tobytes() for array in vocabulary.snapshot().values())
    assert vocabulary.learned_items == engine.items + 1
    assert scores() == [pytest.approx(each) for each in before]


@pytest.mark.parametrize("spec", SPECS)
def test_no_table_grows_with_the_stream(spec):
    engine, events, sizes = Prequential(parse_spec(spec), FORGETTING), news(4000), []
    for start in range(0, len(events), 100):
        answers(engine, events[start : start + 100], first=start)
        sizes.append(sum(array.nbytes for array in engine.snapshot()[1].values()))
    assert max(sizes[20:]) < 1.3 * max(sizes[:10])


def test_an_endless_column_is_bounded_and_counted_and_crowds_out_no_other():
    events = [Event("u", f"i{seq % 3}", seq, {"day": str(seq % 3)}) for seq in range(30)]
    events += [Event("u", "i0", seq, {"page": str(seq)}) for seq in range(30, 1000)]
    results = hitstream.evaluate(events, ["popular-in-context"], progress=False)
    alone = Spec.of("popular-in-context").build()
    for event in events:
        alone.learn(event)
    for model in (results.model("popular-in-context"), alone):
        assert model.recommend(Query("u", context={"day": "2"}), 1) == ["i2"]
        assert (kept := len(model.vocabulary.sets["context"].values)) < 100
        assert model.vocabulary.dropped_values == 973 - kept
    assert "Context values dropped because there were too many" in " ".join(results.warnings())


def test_models_that_read_the_context_and_those_that_do_not_are_scored_on_the_same_events():
    events = [Event("u", "i", seq, {"page": str(int(seq % 200 * 0.7) + seq // 3)}) for seq in range(900)]
    protocol = Protocol(score="known-context", learn_delay=80)
    scored = [
        [rank != UNSCORED for rank, _ in answers(Prequential(Spec.of(kind), protocol), events)]
        for kind in ("popular", "ipitf")
    ]
    assert scored[0] == scored[1]


@pytest.mark.parametrize("ties", ["together", "in-order"])
@pytest.mark.parametrize("at", [0, 1, 50])
def test_one_wrong_time_forgets_nothing_and_keeps_no_item_for_ever(ties, at):
    events = [Event(f"u{seq % 7}", f"i{seq % 10}", 1e6 + 200 * seq) for seq in range(120)]
    events[at] = Event("wrong", "wrong", 2e9)
    engine = Prequential(Spec.of("popular"), Protocol(score="all", ties=ties, forget_items_after=5000))
    assert all(
        rank != MISS for seq, (rank, _) in enumerate(answers(engine, events)) if seq > 11 and seq != at
    )
    assert sorted(engine.recommend(Query("u1"), 20)) == [f"i{n}" for n in range(10)]


def test_an_announced_item_has_the_whole_span_from_the_next_event_on():
    engine = Prequential(Spec.of("popular"), Protocol(announced_items=True, forget_items_after=SPAN))
    engine.announce({"fresh": {}})
    events = [Event(f"u{seq}", "tea", 1e6 + seq) for seq in range(SPAN + 2)]
    answers(engine, events[:SPAN])
    assert engine.recommend(Query("u"), 5) == ["tea", "fresh"]
    answers(engine, events[SPAN:], first=SPAN)
    assert engine.recommend(Query("u"), 5) == ["tea"]


def test_a_model_alone_forgets_an_item_when_told_to():
    model = Spec.of("markov").build()
    for item in ["oats", "rye", "tea", "jam", "tea"]:
        model.learn(Event("u", item))
    for item in ("oats", "rye", "never seen"):
        model.forget_item(item)
    assert (model.recommend(Query("u"), 5), model.vocabulary.learned_items) == (["jam", "tea"], 3)


def test_an_own_model_that_cannot_forget_items_is_refused():
    with pytest.raises(HitstreamError, match=r"needs a method forget_item\(self, item\)"):
        Prequential(Spec.of(f"{ROOT}/examples/recent.py:Recent"), Protocol(forget_items_after=60))
