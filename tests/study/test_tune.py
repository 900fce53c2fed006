import shlex

import polars as pl
import pytest

from hitstream import HitstreamError, Protocol, Spec, evaluate
from hitstream.evaluation.workers import Workers
from hitstream.logs.read import read_log
from hitstream.study.search import one_at_a_time
from hitstream.study.tune import tune
from tests.study.support import LATEST, QUIET, Latest, small_file, small_frame


def tuned(frame, spec="raisgd", search="joint", workers=QUIET, protocol=None, **options):
    spec = Spec.of(spec) if isinstance(spec, str) else spec
    return tune(read_log(frame), spec, protocol or Protocol(), workers, search, **{"trials": 26} | options)


@pytest.mark.parametrize("search", ["joint", "paper"])
def test_tuning_never_sees_the_last_three_quarters(search):
    frame, other = small_frame(2000), small_frame(2000, seed=1)
    first = tuned(frame, search=search).as_dict()
    assert tuned(pl.concat([frame[:500], other[500:]]), search=search).as_dict() == first
    assert tuned(pl.concat([frame[:400], other[400:]]), search=search).as_dict() != first


def test_the_seed_decides_the_search_and_the_number_of_cores_does_not():
    one, five, reseeded = (
        tuned(small_frame(2000), workers=Workers(threads, progress=False), seed=seed).as_dict()
        for threads, seed in ((1, 3), (5, 3), (5, 4))
    )
    assert one == five != reseeded
    assert len(one["trials"]) == 1 + 26


def test_the_papers_search_varies_one_setting_and_then_joins_the_best_of_each():
    singles, joined = one_at_a_time(
        {"a": [1, 2, 3], "b": [4, 5]}, lambda s: -abs(s.get("a", 0) - 2) + s.get("b", 0)
    )
    assert singles == [{"a": 1}, {"a": 2}, {"a": 3}, {"b": 4}, {"b": 5}]
    assert joined == [{"a": 2, "b": 5}]


def test_an_own_model_is_tuned_over_its_space_and_failed_trials_do_not_end_that():
    tuning = tuned(small_frame(1000), Spec.of(Latest, skip=0))
    assert [(trial.spec.settings.get("keep"), bool(trial.error)) for trial in tuning.trials] == [
        (keep, keep == 0) for keep in (None, 0, 1, 2, 8)
    ]
    assert tuning.best.spec.settings == {"skip": 0, "keep": 8}


def test_a_trial_that_diverges_is_a_failed_trial(monkeypatch):
    monkeypatch.setattr(Spec.of("raisgd").model_type, "search_space", {"learn_rate": (9.0, 0.02)})
    tuning = tuned(small_frame())
    assert "diverged" in tuning.trials[1].error
    assert tuning.best.hit_rate > 0


def test_a_warm_up_beyond_the_first_quarter_does_not_starve_the_tuning():
    frame = small_frame()
    assert tuned(frame, "popular", protocol=Protocol(score_from=1500)) == tuned(frame, "popular")


@pytest.mark.parametrize(
    ("spec", "events", "message"),
    [
        (Spec.of("logged"), 100, "no settings to tune"),
        (Spec.of("popular", half_life=100), 100, "fixes all that can be tuned"),
        (Spec.of(Latest, fail_at=0), 100, "All 25 trials failed.*out of order"),
        (Spec.of("popular"), 3, "nothing to tune on"),
    ],
)
def test_what_cannot_be_tuned_is_refused_with_the_cause(spec, events, message):
    with pytest.raises(HitstreamError, match=message):
        tuned(small_frame(events), spec)


def test_the_printed_spec_gives_the_printed_hit_rate_on_the_rest(tmp_path, command):
    file = small_file(tmp_path)
    arguments = ["tune", file, "-m", "raisgd,factors=8", "--search", "paper"]
    printed, held_out = command(*arguments), command(*arguments, "--json")["held_out"]["models"]
    option, spec = shlex.split(printed.splitlines()[-1])
    assert option == "-m"
    for name, text in (("tuned", spec), ("default", "raisgd,factors=8")):
        again = evaluate(file, [text], protocol=Protocol(score_from=750)).models["raisgd"]
        assert (again.hit_rate(20), again.settings["factors"]) == (held_out[name]["hit_rate"]["20"], 8)
        assert f"{again.hit_rate(20):.4f}" in printed


def test_settings_that_fail_later_in_the_log_fail_the_command(tmp_path, command):
    with pytest.raises(HitstreamError, match="fail later in the log"):
        command("tune", small_file(tmp_path, 1000), "-m", f"{LATEST},skip=0,fail_at=900")


def test_a_first_quarter_of_one_time_and_a_type_that_matches_nothing_are_refused():
    frame = small_frame().with_columns(timestamp=pl.int_range(3000) // 1000)
    with pytest.raises(HitstreamError, match="first 750 events all have the same time"):
        tuned(frame)
    with pytest.raises(HitstreamError, match="--score-on needs event types"):
        tuned(small_frame(), protocol=Protocol(score_on=("buy",)))
