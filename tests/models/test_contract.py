"""What holds for every model in the list, and for the examples."""

import copy
import doctest
import sys
from dataclasses import replace

import pytest

import hitstream
from hitstream import Event, Notice, Protocol, Query, checkpoints
from hitstream.errors import Diverged
from hitstream.events import Block
from hitstream.models.registry import MODELS, built_in
from hitstream.models.specs import parse_spec
from hitstream.prequential.engine import Prequential
from hitstream.testing import CHECKS, EVERY_EVENT, answers, check_model, sample_events
from tests.support import ROOT

SPECS = [
    *MODELS,
    "ifm,attributes=true,context=false",
    "popular,half_life=3",
    "ipitf,factors=5",
    "blend,networks=3",
]
LEARNERS = [spec for spec in SPECS if spec != "logged"]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("spec", SPECS)
def test_every_model_passes_the_shipped_checks(spec, check):
    check(parse_spec(spec))


@pytest.mark.parametrize("example", ["recent.py:Recent", "river_mf.py:RiverMF", "vectors.py:RandomIndexing"])
def test_the_examples_pass_them_too(example):
    check_model(f"{ROOT}/examples/{example}")


@pytest.mark.parametrize("kind", MODELS)
def test_the_example_in_each_docstring_runs(kind):
    result = doctest.testmod(sys.modules[built_in(kind).__module__])
    assert result.attempted and not result.failed


@pytest.mark.parametrize("kind", MODELS)
def test_each_setting_is_described_and_its_search_space_is_valid(kind):
    spec = parse_spec(kind)
    assert all(field.description for field in built_in(kind).settings_type.model_fields.values())
    for name, values in spec.space.items():
        assert [spec.replace(**{name: value}).settings[name] for value in values] == list(values)


@pytest.mark.parametrize("spec", LEARNERS)
def test_a_long_list_holds_every_allowed_item_once(spec):
    model, events = parse_spec(spec).build(), sample_events(3000, items=700, uniform=True)
    assert model.recommend(Query("u1"), 5) == []
    for event in events:
        model.learn(event)
    items = {event.item for event in events}
    everything = model.recommend(events[-1].query(frozenset({"i1", "never seen"})), 10_000)
    assert sorted(everything) == sorted(items - {"i1"})
    assert model.recommend(events[-1].query(frozenset({"i1"})), 7) == everything[:7]
    assert "i1" in model.recommend(events[-1].query(), 10_000)


@pytest.mark.parametrize("spec", SPECS)
def test_the_score_rule_changes_which_events_are_ranked_and_no_rank(spec):
    some, every = (
        answers(Prequential(parse_spec(spec), Protocol(score=rule), top=10), sample_events())
        for rule in ("known-context", "all")
    )
    scored = [seq for seq, (_, best) in enumerate(some) if best is not None]
    assert 300 < len(scored) < len(every)
    assert [some[seq] for seq in scored] == [every[seq] for seq in scored]


@pytest.mark.parametrize("spec", SPECS)
def test_with_every_option_on_block_size_and_restarts_change_nothing(spec, tmp_path):
    events = [replace(event, type="vbx"[seq * 7 % 5 % 3]) for seq, event in enumerate(sample_events(900))]
    protocol = replace(
        EVERY_EVENT,
        exclude_seen=True,
        learn_on=("v", "b"),
        score_on=("b",),
        learn_delay=200,
        forget_after=900,
    )

    def run(size, restart):
        engine, found = Prequential(parse_spec(spec), protocol, top=5), []
        for start in range(0, len(events), 100):
            found += answers(engine, events[start : start + 100], size, start)
            engine.apply(Notice("erase", events[start + 99].user))
            engine.apply(Notice("available" if start % 300 else "unavailable", f"i{start // 300}"))
            if restart:
                checkpoints.save(tmp_path / "saved", *engine.snapshot())
                engine = Prequential(parse_spec(spec), protocol, top=5)
                engine.restore(*checkpoints.load(tmp_path / "saved"))
        return found, engine.counts, engine.users, engine.items

    assert run(100, restart=False) == run(3, restart=True)


@pytest.mark.parametrize("spec", SPECS)
def test_an_erased_user_is_not_in_the_next_checkpoint(spec, tmp_path):
    engine = Prequential(parse_spec(spec), Protocol(exclude_seen=True, learn_delay=600))
    answers(engine, [replace(event, user=f"person-{event.user}-id") for event in sample_events()])
    checkpoints.save(tmp_path / "before", *engine.snapshot())
    engine.apply(Notice("erase", "person-u1-id"))
    checkpoints.save(tmp_path / "after", *engine.snapshot())
    assert b"person-u1-id" in (tmp_path / "before").read_bytes()
    assert b"person-u1-id" not in (tmp_path / "after").read_bytes()


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("idle", [None, 300])
def test_values_that_only_erased_users_had_go_with_them(spec, idle, tmp_path):
    own = {"context": {"ip": "10.9.8.7", "hour": "1"}, "user_attributes": {"mail": ["old@example.org"]}}
    later = {"user_attributes": {"mail": ["new@example.org"], "group": ["g1"]}}
    events = sample_events()
    events[50:53] = [
        replace(events[50], user=user, **details)
        for user, details in [("ann", own), ("ann", later), ("alias", later)]
    ]
    engine, path = Prequential(parse_spec(spec), Protocol(forget_after=idle)), tmp_path / "saved"
    answers(engine, events)

    def kept():
        checkpoints.save(path, *engine.snapshot())
        engine.restore(*checkpoints.load(path))
        return {
            text for text in (b"10.9.8.7", b"old@", b"new@", b'"g1"', b'"hour"') if text in path.read_bytes()
        }

    before = kept()
    assert spec != "blend" or len(before) == 5
    engine.apply(Notice("erase", "ann"))
    assert kept() == before - {b"10.9.8.7", b"old@"}
    engine.apply(Notice("erase", "alias"))
    assert kept() == before - {b"10.9.8.7", b"old@", b"new@"}


def test_a_value_that_comes_again_after_its_erasure_is_new():
    model = parse_spec("popular-in-context").build()
    for user, item, context in [("bob", "jam", {}), ("bob", "jam", {}), ("ann", "tea", {"ip": "10.9.8.7"})]:
        model.learn(Event(user, item, context=context))
    assert model.recommend(Query("bob", context={"ip": "10.9.8.7"}), 1) == ["tea"]
    model.forget("ann")
    assert model.recommend(Query("bob", context={"ip": "10.9.8.7"}), 1) == ["jam"]
    assert not model.state.in_context.counts.any()


@pytest.mark.parametrize("spec", LEARNERS)
def test_whole_numbers_are_ids_and_a_query_without_a_time_is_asked_now(spec):
    model, events = parse_spec(spec).build(), sample_events()
    for event in events:
        model.learn(Event(int(event.user[1:]), int(event.item[1:]), 1.7e9 + event.time))
    best = model.recommend(Query("2", 1.7e9 + events[-1].time), 21)
    assert model.recommend(Query(2), 21) == best
    assert model.recommend(Query(2, exclude={int(best[0])}), 20) == best[1:]


@pytest.mark.parametrize("spec", LEARNERS)
def test_a_checkpoint_loads_as_a_model(spec, tmp_path):
    events, engine = sample_events(), Prequential(parse_spec(spec), EVERY_EVENT, top=10)
    answers(engine, events[:300])
    meta, arrays = engine.snapshot()
    checkpoints.save(tmp_path / "saved", {"model": meta}, arrays)
    model = hitstream.load(tmp_path / "saved")
    for event, (_, best) in zip(events[300:], answers(engine, events[300:], first=300), strict=True):
        assert model.recommend(event.query(), 10) == best
        model.learn(event)


@pytest.mark.parametrize("spec", LEARNERS)
def test_a_copy_of_a_model_goes_its_own_way(spec):
    model, events = parse_spec(spec).build(), sample_events()
    for event in events[:200]:
        model.learn(event)
    before, twin = model.recommend(events[0].query(), 50), copy.deepcopy(model)
    for event in events[200:]:
        twin.learn(event)
    assert model.recommend(events[0].query(), 50) == before
    for event in events[200:]:
        model.learn(event)
    assert model.recommend(events[0].query(), 50) == twin.recommend(events[0].query(), 50)


@pytest.mark.parametrize("kind", ["isgd", "raisgd", "cora", "cp", "ifm", "ipitf"])
def test_a_model_that_diverges_stops_and_names_the_event_and_the_setting(kind):
    engine = Prequential(parse_spec(f"{kind},learn_rate=10,regularization=10,name=wild"), Protocol())
    with pytest.raises(Diverged, match=r"wild diverged at event \d+.*learn_rate"):
        engine.process(Block.of([Event("u", f"i{seq % 3}", seq) for seq in range(500)]))
