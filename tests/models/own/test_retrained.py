from dataclasses import replace
from datetime import timedelta
from functools import partial
from importlib.util import find_spec
from io import BytesIO

import numpy as np
import pytest

import hitstream
from hitstream import Event, HitstreamError, ModelsFailed, Notice, Protocol, Query, Retrained, Spec, evaluate
from hitstream.evaluation import threads, workers
from hitstream.models.specs import parse_spec
from hitstream.prequential.engine import Prequential
from hitstream.testing import answers, check_model, sample_events
from tests.study.support import small_frame
from tests.support import ROOT, missing

HOUR, DAY = 3600, 86_400


def counts(history):
    return history.matrix, np.eye(len(history.item_ids))


def followers(history, weight=1.0):
    table = np.zeros((len(history.item_ids),) * 2)
    for items in history.sequences:
        np.add.at(table, (items[:-1], items[1:]), weight)
    return table


def encoded(history):
    table = followers(history)
    return lambda items: table[items[-1]], np.eye(len(table))


def scored(history, weight=1.0):
    table = followers(history, weight)
    return lambda items: table[items[-1]]


Counts = Retrained(counts, every="1h")


def spying(every="1d", **more):
    """A model, and the histories that it is fitted on."""
    seen = []

    def fit(history):
        seen.append(history)
        return counts(history)

    return Retrained(fit, every, **more), seen


def hourly(hours, user="u"):
    return [Event(user, f"i{hour % 5}", (hour + 0.5) * HOUR) for hour in hours]


@pytest.mark.parametrize("fit", [counts, encoded, scored])
def test_each_kind_of_fit_passes_the_checks_of_every_model(fit):
    check_model(Retrained(fit, every="20m"))


def test_it_is_fitted_once_in_each_period_of_the_stream_and_never_on_the_event_that_it_is_tested_on():
    model, seen = spying()
    ranks = evaluate(hourly(range(72)), model, progress=False).ranks()["fit"]
    assert [len(history) for history in seen] == [1, 25, 49]
    assert ranks.to_list()[:7] == [None, 0, 0, 0, 0, 1, 0]


@pytest.mark.parametrize(("ties", "sizes"), [("together", [5, 10]), ("in-order", [1, 6, 11])])
def test_where_times_are_whole_days_a_fit_has_all_of_yesterday(ties, sizes):
    model, seen = spying()
    events = [Event("u", f"i{n}", day * DAY) for day in range(1, 4) for n in range(5)]
    evaluate(events, model, ties=ties, progress=False)
    assert [len(history) for history in seen] == sizes


def test_a_warm_up_and_a_delay_cost_no_more_fits():
    model, seen = spying()
    evaluate(hourly(range(24 * 10)), model, score_from=24 * 8 + 5, learn_delay="3h", progress=False)
    assert [len(history) for history in seen] == [24 * 8 + 1, 24 * 9 + 1]


@pytest.mark.parametrize("ties", ["together", "in-order"])
def test_one_time_far_ahead_does_not_end_the_refits(ties):
    model, seen = spying(keep="30d")
    events = [Event(f"u{n % 7}", f"i{n % 5}", 100 * DAY + 300.0 * n) for n in range(288 * 4)]
    events[300] = replace(events[300], time=900 * DAY)
    answers(Prequential(Spec.of(model), Protocol(ties=ties)), events)
    assert len(seen) <= 5 and len(seen[-1]) >= 288 * 3


def test_the_history_has_the_events_under_numbers_without_gaps():
    made, seen = spying(keep=timedelta(days=1))
    model = made()
    rows = [("old", "x", 0), ("a", "y", 2), ("b", "z", 3), ("a", "z", 3), ("a", "y", 4)]
    for user, item, day in rows:
        model.learn(Event(user, item, day * DAY, type="view" if item == "y" else None))
    model.recommend(Query("a"), 1)
    (history,) = seen
    assert (history.user_ids, history.item_ids) == (["a", "b"], ["y", "z"])
    assert history.matrix.toarray().tolist() == [[2, 1], [0, 1]]
    assert [items.tolist() for items in history.sequences] == [[0, 1, 0], [1]]
    assert (history.times / DAY).tolist() == [2, 3, 3, 4] and history.types[:2].tolist() == ["view", None]


def test_a_sequence_model_sees_items_since_its_fit_and_a_query_filters():
    model = Retrained(scored)()
    for item, time in zip("abcabcab", [0] * 7 + [DAY], strict=True):
        model.learn(Event("u", item, time, item_attributes={"kind": ["vowel" if item == "a" else "other"]}))
    model.learn(Event("new", "c", DAY + 1))
    assert model.recommend(Query("new"), 1) == ["a"]
    assert model.recommend(Query("stranger", recent=["b", "unknown"]), 1) == ["c"]
    assert model.recommend(Query("stranger"), 3) == ["a", "b", "c"]
    assert model.recommend(Query("new", where={"kind": "other"}, among=["a", "c"]), 3) == ["c"]


def test_an_erased_user_is_a_stranger_at_once_and_leaves_with_the_next_fit():
    made, seen = spying()
    engine = Prequential(Spec.of(made), Protocol(ties="in-order"))
    early = [
        *(Event(f"u{n}", "hit", 1) for n in range(3)),
        Event("ann@x", "rare", 2),
        Event("u0", "hit", DAY),
    ]
    answers(engine, early)
    assert engine.recommend(Query("ann@x"), 1) == ["rare"]
    fits = len(seen)
    engine.apply(Notice("erase", "ann@x"))
    assert engine.recommend(Query("ann@x"), 2) == engine.recommend(Query("nobody"), 2) == ["hit", "rare"]
    assert len(seen) == fits and not any(b"ann@x" in a.tobytes() for a in engine.snapshot()[1].values())
    answers(engine, [Event("u1", "hit", 2 * DAY), Event("u1", "hit", 2 * DAY + 1)], first=5)
    assert (seen[-1].item_ids, len(seen[-1])) == (["hit"], 5)


def test_a_restart_refits_from_plain_arrays_and_gives_the_same_answers_after_an_erasure():
    events, protocol = sample_events(), Protocol(forget_after="15m")
    original, resumed = (Prequential(Spec.of(Retrained(scored, "1h")), protocol, top=5) for _ in range(2))
    answers(original, events[:250])
    original.apply(Notice("erase", "u1"))
    meta, arrays = original.snapshot()
    assert {a.dtype.kind for a in np.load(BytesIO(arrays["model.state"].tobytes())).values()} <= set("iuf")
    resumed.restore(meta, {name: array.copy() for name, array in arrays.items()})
    assert answers(resumed, events[250:], first=250) == answers(original, events[250:], first=250)


def test_a_stored_checkpoint_opens():
    model = hitstream.load(ROOT / "tests/stored/retrained-1.checkpoint", Counts)
    assert model.recommend(Query("ann"), 2) == ["jam", "tea"]
    assert model.recommend(Query("erased"), 1) == ["tea"]


def test_evaluate_does_not_take_a_fit_for_a_hang(monkeypatch, capsys):
    looks, hung = [], workers._Schedule.hung
    monkeypatch.setattr(threads, "HUNG_SECONDS", 0)
    monkeypatch.setattr(workers, "TICK_SECONDS", 0.001)

    def slow(history):
        monkeypatch.setattr(workers._Schedule, "hung", lambda self: looks.append(hung(self)) or {})
        while len(looks) < 3:
            pass
        return counts(history)

    evaluate(hourly(range(2)), Retrained(slow))
    assert looks[:3] == [{}] * 3


def test_it_goes_by_its_variable_gives_scores_and_leaves_out_what_is_unavailable():
    events = [*hourly([0, 5, 10, 11, 16, 17, 18]), Notice("unavailable", "i2")]
    results = evaluate(events, [Counts], progress=False)
    served = results.models["Counts"].trained.engine.serve(Query("u", among=["i3", "i2", "i1"]), 5)
    assert served[:2] == (["i1", "i3"], [2, 1])
    assert results.model("Counts").ranking(Query("u"), 5)[:2] == (["i0", "i1", "i3"], [3, 2, 1])


def test_a_nightly_model_passes_the_checks_too():
    check_model(Retrained(scored, every="1d"))


def test_the_events_that_its_first_fit_had_to_rank_are_counted():
    results = evaluate(hourly(range(72)), Retrained(scored), progress=False)
    assert results["scored"]["counts"]["early_fit"] == len(range(11, 25))
    assert "a fit that knew under a tenth" in " ".join(results.warnings())
    assert not evaluate(hourly(range(72)), Retrained(scored), score_from=25, progress=False).warnings()


def test_an_edit_of_the_file_that_wraps_a_fit_makes_another_model(tmp_path):
    def revision(number, weight):
        (file := tmp_path / f"wrap{number}.py").write_text(
            f"from {__name__} import Retrained, partial, scored\n"
            f"Nightly = Retrained(partial(scored, weight={weight}))"
        )
        return Spec.of(f"{file}:Nightly").revision

    assert revision(0, 1) == revision(1, 1) != revision(2, 5)
    assert len({Spec.of(Retrained(partial(scored, weight=weight))).revision for weight in (1, 5)}) == 2
    tables = [{("a", "b"): 1, "c": 2}, {"c": 2, ("a", "b"): 1}]
    assert len({Spec.of(Retrained(partial(scored, weight=table))).revision for table in tables}) == 1


def test_schedules_and_settings_tell_models_apart():
    results = evaluate(sample_events(), [Retrained(scored, "10m"), Retrained(scored, timedelta(hours=1))])
    assert list(results) == ["scored every=10m", "scored every=3600.0"]
    spec = parse_spec(f"{__name__}:Counts,keep=2d")
    assert (spec.name, spec.settings) == ("Counts", {"every": "1h", "keep": "2d"})
    assert parse_spec(spec.text) == spec
    with pytest.raises(HitstreamError, match="Did you mean 'weight'"):
        Spec.of(Retrained(scored), wieght=2)
    with pytest.raises(HitstreamError, match="longer than zero"):
        Retrained(scored, every=0)
    with pytest.raises(HitstreamError, match="takes a duration"):
        parse_spec(f"{__name__}:Counts,every=daily")


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda history: None, r"returned None, not \(user_vectors"),
        (lambda history: (np.ones((9, 2)), np.ones((1, 2))), r"user vectors of shape \(9, 2\)"),
        (lambda history: (np.ones((1, 3)), np.ones((1, 2))), "gives a user 3 numbers, where 2 are due"),
        (lambda history: (np.ones((1, 1)), [[np.nan]]), "not a number"),
        (lambda history: 1 / 0, r"at event 1: ZeroDivisionError.*test_retrained.py, line"),
    ],
)
def test_a_fit_that_breaks_its_contract_is_named(fit, message):
    with pytest.raises(ModelsFailed, match=message):
        evaluate(hourly(range(3)), Retrained(fit))


@pytest.mark.long
@pytest.mark.parametrize(
    ("example", "library"),
    [("als.py:ALS,factors=8,regularization=5", "implicit"), ("gru.py:GRU,steps=60", "torch")],
)
def test_the_examples_beat_popularity_and_repeat_themselves(example, library, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # on a busy machine, their threads spin for minutes
    if not find_spec(library):
        missing(f"{library} is not installed")
    frame = small_frame(6000).select("user", "item").with_row_index("time")
    frame = frame.with_columns(time=1_700_000_000 + frame["time"] * 60)
    spec = f"{ROOT}/examples/{example},every=12h,name=batch"
    first, second = (evaluate(frame, [spec, "popular"], score_from="25%", progress=False) for _ in range(2))
    assert first["batch"].hit_rate() > 1.2 * first["popular"].hit_rate()
    assert first.ranks().equals(second.ranks())
