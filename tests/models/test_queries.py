"""`Query.recent`, filters, announced items, and the models that `evaluate` leaves."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from random import Random

import polars as pl
import pytest

import hitstream
from hitstream import Announcement, Event, HitstreamError, Protocol, Query, Spec
from hitstream.events import MISS
from hitstream.models.registry import MODELS
from hitstream.models.tables.state import lasting
from hitstream.prequential.engine import Prequential
from hitstream.testing import answers, sample_events
from tests.support import ROOT
from tests.support import hitstream as command

LEARNERS = [kind for kind in MODELS if kind != "logged"]


def trained(spec, events):
    model = spec.build()
    for event in events:
        model.learn(event)
    return model


def aisles(count=3000, seed=0):
    """Each visitor keeps to one of ten aisles of thirty items. In each, the later items are the popular ones."""
    random = Random(seed)
    events = [
        Event("stock", f"{a}-{n}", 0, item_attributes={"aisle": [str(a)]})
        for a in range(10)
        for n in range(30)
    ]
    for seq in range(count):
        item = f"{seq // 5 % 10}-{29 - min(int(random.expovariate(0.3)), 29)}"
        events.append(Event(f"v{seq // 5}", item, 1 + seq, item_attributes={"aisle": [item[0]]}))
    return events


@pytest.mark.parametrize(
    "spec", [Spec.of("markov"), Spec.of("itemknn"), Spec.of("blend")], ids=lambda spec: spec.name
)
def test_recent_items_end_the_history_and_are_not_learned(spec):
    model = trained(spec, aisles())
    before = model.get_state()
    for user in ("v3", "a stranger"):
        best = model.recommend(Query(user, recent=["7-29", "never seen", "7-28", "7-27"]), 3)
        assert {item[0] for item in best} == {"7"}
    assert model.get_state() == before


def test_repeat_counts_recent_items_as_if_it_had_learned_them():
    spec, events = Spec.of("repeat", half_life=3), sample_events()
    recent = [event.item for event in events[:7]]
    learned = trained(spec, [*events, *(Event("u1", item) for item in recent)])
    assert trained(spec, events).recommend(Query("u1", recent=recent), 15) == learned.recommend(
        Query("u1"), 15
    )


@pytest.mark.parametrize("kind", LEARNERS)
def test_a_filtered_list_is_full_and_holds_only_what_is_allowed(kind):
    model = hitstream.evaluate(aisles(), [kind], progress=False).model(kind)
    query = Query("v3", where={"aisle": ["4", 5]}, exclude={"4-29"})
    allowed = {f"{aisle}-{n}" for aisle in (4, 5) for n in range(30)} - {"4-29"}
    assert sorted(model.recommend(query, 100)) == sorted(allowed)
    assert sorted(model.recommend(replace(query, among=["4-1", "4-29", "6-1", "5-2", "none"]), 9)) == [
        "4-1",
        "5-2",
    ]
    assert (
        model.recommend(Query("v3", among=[]), 5)
        == model.recommend(Query("v3", where={"aisle": ["x"]}), 5)
        == []
    )
    if kind != "blend":  # whose filters bring more candidates
        assert model.recommend(query, 9) == [i for i in model.recommend(Query("v3"), 300) if i in allowed][:9]
    model.learn(Event("v3", "4-0", 5000, item_attributes={"aisle": ["9"]}))
    assert "4-0" not in model.recommend(query, 100)
    with pytest.raises(HitstreamError, match=r"No item has the attribute 'isle'. Did you mean 'aisle'"):
        model.recommend(Query("v3", where={"isle": ["4"]}), 5)


def test_a_filter_on_true_or_false_matches_a_frames_column():
    table = pl.DataFrame({"item": ["tea", "jam"], "in_stock": [True, False]})
    model = hitstream.evaluate([Event("u", "jam"), Event("u", "tea")], "popular", items=table).model(
        "popular"
    )
    assert model.recommend(Query("u", where={"in_stock": True}), 2) == ["tea"]


def test_a_new_visitor_who_is_kept_to_a_quiet_aisle_gets_its_popular_items():
    rush = [Event(f"r{seq}", f"other {seq % 400}", 4000 + seq) for seq in range(20_000)]
    model = hitstream.evaluate(aisles() + rush, ["blend"], progress=False).model("blend")
    others = {event.item for event in aisles() + rush if not event.item.startswith("4-")}
    for query in (Query("new", where={"aisle": ["4"]}), Query("new", exclude=others)):
        assert min(int(item[2:]) for item in model.recommend(query, 3)) >= 20


@pytest.mark.parametrize("kind", [*MODELS, f"{ROOT}/examples/vectors.py:RandomIndexing"])
def test_an_announced_item_is_a_candidate_only_if_the_protocol_says_so(kind):
    events = sample_events(items=12)
    for announced in (False, True):
        engine = Prequential(Spec.of(kind), Protocol(announced_items=announced))
        answers(engine, [*events[:-1], replace(events[-1], item="waits")])
        engine.apply(Announcement("available", "fresh", {"tags": ["t1"]}))
        engine.restore(*engine.snapshot())
        later = [
            Event("u1", item, 1e4 + place, served=[item]) for place, item in enumerate(["fresh", "waits"])
        ]
        assert [rank != MISS for rank, _ in answers(engine, later, first=len(events))] == [announced, True]


def test_blend_recommends_announced_items_by_their_attributes(tmp_path):
    """Each user keeps to one of 100 artists, and always plays a track that nobody has."""
    rows = [(f"u{seq % 100}", f"t{seq}", 1_700_000_000 + seq) for seq in range(2000)]
    tracks = pl.DataFrame(
        {"item": [f"t{seq}" for seq in range(2000)], "artist": [f"a{seq % 100}" for seq in range(2000)]}
    )
    tracks.write_csv(tmp_path / "tracks.csv")
    results = hitstream.evaluate(
        pl.DataFrame(rows, ["user", "item", "timestamp"], orient="row"),
        ["blend", "popular"],
        protocol=Protocol(announced_items=True),
        options=hitstream.LogOptions(items=tmp_path / "tracks.csv"),
        progress=False,
    )
    assert results.models["blend"].hit_rate(20) > 0.9 > 0.05 > results.models["popular"].hit_rate(20)


def test_blend_learns_what_each_type_of_event_says():
    """Of the six items that a visitor touches, the one that went into the cart is bought."""
    random, events = Random(0), []
    for visit in range(1000):
        items, cart = random.sample(range(200), 6), random.randrange(6)
        steps = [(item, "cart" if place == cart else "view") for place, item in enumerate(items)]
        for item, kind in [*steps, (items[cart], "buy")]:
            events.append(Event(f"v{visit}", f"i{item}", 1 + len(events), type=kind))
    protocol = Protocol(score_on=("buy",), score_from=3500)
    assert (
        hitstream.evaluate(events, ["blend"], protocol=protocol, progress=False).models["blend"].hit_rate(1)
        > 0.9
    )


def test_saved_models_load_as_evaluate_left_them(tmp_path):
    command("generate", log := tmp_path / "events.csv", "--events", 2000)
    arguments = ["evaluate", log, "-m", "blend", "-m", "popular,name=top", "--save", tmp_path / "models"]
    command(*arguments)
    results = hitstream.evaluate(log, ["blend", "popular,name=top"], progress=False)
    event = list(next(hitstream.read_log(log).stream()))[-1]
    for name in results.models:
        for query in (Query(event.user), Query(event.user, where=event.item_attributes)):
            best = results.model(name).recommend(query, 5)
            assert hitstream.load(tmp_path / "models" / name).recommend(query, 5) == best != []
    assert "--overwrite" in command(*arguments, status=1).stderr
    assert "cannot call a file" in command(*arguments, "-m", "repeat,name=../up", status=1).stderr


def varied(random, events):
    """A query of any kind, much of it about things that the model has never met."""
    event, new = random.choice(events), f"new {random.random()}"
    items = [random.choice(events).item for _ in range(3)] + [new]
    parts = {
        "context": random.choice([event.context, {**event.context, "page": new}, {new: new, "a": "b"}]),
        "user_attributes": {new: [new, "x"]},
        "recent": items,
        "exclude": items,
        "among": items,
        "where": {name: [*values, new] for name, values in event.item_attributes.items()},
    }
    return Query(random.choice([event.user, new]), **dict(random.sample(sorted(parts.items()), 2)))


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize("count", [500, pytest.param(1_000_000 // len(LEARNERS) + 1, marks=pytest.mark.long)])
def test_asking_changes_nothing(kind, count):
    events, random = sample_events(), Random(0)
    asked, left_alone = (trained(Spec.of(kind), events[:300]) for _ in range(2))
    for _ in range(count):
        asked.ranking(varied(random, events[:300]), 5, explain=random.random() < 0.1)
    assert asked.get_state() == left_alone.get_state()
    for event in events[300:]:
        asked.learn(event)
        left_alone.learn(event)
    assert asked.get_state() == left_alone.get_state()


def test_threads_that_ask_at_once_get_the_lists_that_one_would():
    events, random = sample_events(), Random(1)
    model, queries = trained(Spec.of("blend"), events), [varied(random, events) for _ in range(3000)]
    alone = [model.recommend(query, 10) for query in queries]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda query: model.recommend(query, 10), queries)) == alone


@pytest.mark.parametrize("kind", ["blend", "isgd"])
def test_growing_ahead_while_queries_go_on_changes_no_list(kind):
    events, random = aisles(600), Random(2)
    grown, plain = Spec.of(kind).build(), Spec.of(kind).build()

    @contextmanager
    def a_query_comes_first():
        query = varied(random, events)
        assert grown.recommend(query, 5) == plain.recommend(query, 5)
        growths.append(query)
        yield

    growths = []
    for event in events:
        grown.learn(event)
        plain.learn(event)
        grown.grow_ahead(1, a_query_comes_first())
        assert grown.ranking(Query(event.user), 5) == plain.ranking(Query(event.user), 5)
    assert len(growths) > 10
    assert grown.get_state() == plain.get_state()


@pytest.mark.parametrize("kind", LEARNERS)
def test_outgrown_tables_are_freed_without_a_garbage_collection(kind):
    """A server freezes the collector, and the other commands seldom run it."""
    events = sample_events(300, items=700, uniform=True)
    model = trained(Spec.of(kind), events[:5])
    tables = {name: weakref.ref(table) for name, table in lasting(model.state)}
    gc.disable()
    try:
        for event in events[5:]:
            model.learn(event)
        outgrown = [old() for name, table in lasting(model.state) if (old := tables[name])() is not table]
    finally:
        gc.enable()
    assert outgrown and all(table is None for table in outgrown)


def test_a_factor_model_answers_a_session_with_items_like_its_own():
    model = trained(Spec.of("raisgd"), aisles(20_000))
    best = model.recommend(Query("a stranger", recent=["7-29", "7-28"], exclude=["7-29", "7-28"]), 3)
    assert {item[0] for item in best} == {"7"}


def test_blend_gives_reasons_that_are_true():
    random, events = Random(0), []
    for visit in range(1500):
        hat = random.randrange(40)
        for item in (f"hat-{hat}", f"scarf-{hat}", f"other-{int(random.paretovariate(1)) % 50}"):
            events.append(Event(f"v{visit}", item, 1 + len(events)))
    model = trained(Spec.of("blend"), events)
    items, scores, reasons = model.ranking(Query("new", recent=["hat-3"]), 130, explain=True)
    assert (items[0], reasons[0]) == ("scarf-3", "often follows hat-3")
    assert scores == sorted(scores, reverse=True)
    assert [item for item, reason in zip(items, reasons, strict=True) if "follows" in reason] == ["scarf-3"]
    assert not any("hat-" in reason for reason in model.ranking(Query("new"), 130, explain=True).reasons)
