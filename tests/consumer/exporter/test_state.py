import json
import shutil

import numpy as np
import pytest
from pytest import approx

from hitstream import Event, checkpoints, read_log, read_results, write_results
from hitstream.consumer.exporter.liveness import Liveness
from hitstream.consumer.exporter.state import MAX_MODELS, RunState
from hitstream.consumer.exporter.summary import LiveSummary
from hitstream.errors import HitstreamError
from hitstream.evaluation.results import Results, ResultsSummary
from hitstream.protocol import Protocol
from hitstream.scoreboard.board import Scoreboard
from hitstream.scoreboard.groups import NO_GROUP
from hitstream.scoreboard.summary import ModelSummary
from tests.consumer.exporter.support import STREAM, groups_of, publish, writer
from tests.scoreboard.plain import random_ranks
from tests.support import ROOT

A, B = random_ranks(600, seed=1), random_ranks(600, seed=2)
STORED = ROOT / "tests" / "stored"


def state_of(*batches):
    run_state = RunState(STREAM, Scoreboard())
    for batch in batches:
        run_state.take(batch)
    return run_state


def live_summary(run_state):
    liveness = Liveness()
    liveness.note_results(run_state, 0)
    return liveness.summary(run_state)


def assert_ranks(run_state, name, ranks, first=0):
    assert run_state.board.ranks(name)[0] == first
    np.testing.assert_array_equal(run_state.board.ranks(name)[1], ranks)


def test_a_result_is_plain_json_whatever_the_name():
    name, lists = 'naïve "100%d"', [["tea", 'a"%b'], [], None]
    records = writer(name).results(
        7, np.uint8([3, 0, 255]), np.uint8([0, 63, 5]), 9e-6, 3e-6, np.zeros(3), lists
    )
    fields = ("model", "seq", "group", "scored", "rank", "hit", "micros", "learn_micros", "top")
    assert [[record[field] for field in fields] for record in map(json.loads, records)] == [
        [name, 7, 0, True, 3, True, 4, 1, lists[0]],
        [name, 8, 63, True, 0, False, 4, 1, []],
        [name, 9, 5, False, None, False, 4, 1, None],
    ]


def test_a_shard_reports_the_time_of_blocks_in_which_it_had_no_event():
    shard = writer("a", 2, shards=3)
    records = [
        r for seq in range(3) for r in shard.results(seq, A[:1], groups_of(seq, 1), 0, 1e-6, np.zeros(1))
    ]
    assert [(record["seq"], record["micros"]) for record in map(json.loads, records)] == [(2, 3)]


@pytest.mark.parametrize("size", [1, 7, 401, 900])
def test_results_that_come_again_after_a_crash_are_counted_once(size):
    records = publish(writer("a"), A, 0, 400) + publish(writer("a"), A, 150, end=True)
    run_state = state_of(*(records[start : start + size] for start in range(0, len(records), size)))
    assert_ranks(run_state, "a", A)
    model = live_summary(run_state)["models"]["a"]
    assert (model["repeated"], model["users"], model["items"]) == (250, 7, 9)
    assert (model["rank_seconds"], model["learn_seconds"]) == approx((600 * 3e-6, 600 * 2e-6))
    assert run_state.models["a"].ended
    assert not run_state.problems()


@pytest.mark.parametrize("events", [600, 12, 10])
def test_shards_make_one_model_and_a_missing_one_is_shown(events):
    first, second, third = (
        publish(writer("a", n, shards=3, start=10), A, 10, events, end=True) for n in range(3)
    )
    run_state = state_of(third, first)
    assert run_state.problems() == ["Shard 2/3 of a is missing."]
    assert not run_state.models["a"].ended
    assert run_state.summary()["models"]["a"]["events"] == 0
    run_state.take(second)
    assert_ranks(run_state, "a", A[10:events], first=10)
    assert (run_state.models["a"].ended, run_state.problems()) == (True, [])
    assert run_state.models["a"].counts == {"filtered": 4, "unlisted": 3}


@pytest.mark.parametrize(
    ("terms", "said"),
    [
        ({"settings": {"seed": 1}}, "the settings differ (seed is 0, not 1)"),
        ({"type": "other"}, "the kind of model is 'a', not 'other'"),
        ({"protocol": Protocol(exclude_seen=True)}, "the protocol differs (exclude_seen is False, not True)"),
        ({"start": 300}, "the first event is 0, not 300"),
        ({"shards": 2}, "the number of shards is 1, not 2"),
    ],
)
def test_a_second_consumer_under_the_same_name_is_refused_if_it_differs(terms, said):
    other = publish(writer("a", **terms), B, 300, end=True)
    run_state = state_of(publish(writer("a"), A, 0, 300) + other)
    assert_ranks(run_state, "a", A[:300])
    assert (run_state.rejected["conflict"], run_state.models["a"].ended) == (len(other), False)
    assert f"differs from the first, in which {said}." in run_state.problems()[-1]


@pytest.mark.parametrize("size", [1, 50, 5000])
def test_a_model_whose_shards_are_upgraded_in_turn_keeps_its_results_and_is_marked(size):
    old = [writer("a", n, shards=2) for n in range(2)]
    new = [writer("a", n, shards=2, revision=2, settings={"seed": 0, "added": 1}) for n in range(2)]
    records = [
        *publish(old[0], A, 0, 200),
        *publish(new[0], A, 150, end=True),
        *publish(old[1], A, 0, 400),
        *publish(new[1], A, 380, end=True),
    ]
    run_state = state_of(*(records[start : start + size] for start in range(0, len(records), size)))
    assert_ranks(run_state, "a", A)
    model, result = run_state.summary()["models"]["a"], run_state.result("a")
    assert (model["revision"], model["revisions"]) == (1, [[200, 2]])
    assert (result.revision, result.revisions) == (1, [(200, 2)])
    assert "event 200" in run_state.summary()["notes"][0]
    assert run_state.models["a"].ended and not run_state.problems()


def test_an_own_model_stored_without_a_revision_takes_the_first_that_it_is_given():
    unknown, first, edited = (
        writer("a", type="own.py:A", revision=r) for r in (None, "source 1", "source 2")
    )
    run_state = state_of(publish(unknown, A, 0, 100) + publish(first, A, 100, 300) + publish(edited, B, 300))
    assert_ranks(run_state, "a", A[:300])
    assert "code has changed" in run_state.problems()[-1]


def changed(record, **fields):
    return json.dumps(json.loads(record) | fields).encode()


RECORDS = publish(writer("a"), A, end=True)
STATUS, NEXT = RECORDS[0], RECORDS[101]


@pytest.mark.parametrize(
    ("stray", "reason"),
    [
        *((junk, "malformed") for junk in (None, b"", b"\xff", b"7", b"{}", b"1,2", b"[" * 5000, NEXT[:-9])),
        *((changed(NEXT, rank=rank), "malformed") for rank in (-1, 21, 255, 1.5, "1", True)),
        *((changed(NEXT, **field), "malformed") for field in ({"v": 2}, {"seq": 2**70}, {"kind": "later"})),
        (changed(NEXT, micros=-1), "malformed"),
        *((changed(NEXT, group=group), "malformed") for group in (-1, 64, 255, 256, "1")),
        *((changed(STATUS, model="b", protocol=odd), "malformed") for odd in (7, {"cutoffs": 3}, {"new": 1})),
        (changed(STATUS, model="b", protocol={"cutoffs": [0]}), "malformed"),
        (changed(STATUS, model="b", shard=2), "malformed"),
        (changed(STATUS, model="b", stream="other"), "stream"),
        (changed(NEXT, rank=1, stream="other"), "stream"),
        (changed(NEXT, model="b"), "unannounced"),
        (changed(NEXT, seq=10**15), "gap"),
        (changed(RECORDS[-1], seq=601), "gap"),
    ],
)
def test_a_stray_record_is_counted_and_changes_no_figure(stray, reason):
    run_state = state_of([*RECORDS[:101], stray, *RECORDS[101:]])
    assert run_state.board.standings() == state_of(RECORDS).board.standings()
    assert run_state.models["a"].ended
    assert run_state.problems()[0] == f"Records were left out of the figures: {reason} 1."


def test_lost_results_stop_their_model_until_they_are_published_again():
    run_state = state_of(RECORDS[:101], RECORDS[201:])
    assert_ranks(run_state, "a", A[:100])
    assert "from event 100 to 599 are missing" in run_state.problems()[-1]
    assert not run_state.models["a"].ended
    run_state.take(RECORDS)
    assert_ranks(run_state, "a", A)
    assert len(run_state.problems()) == 1


def test_a_topic_whose_start_is_gone_is_read_from_the_first_status_and_says_so():
    run_state = state_of(publish(writer("a"), A, 0, 300)[250:] + publish(writer("a"), A, 300))
    assert_ranks(run_state, "a", A[300:], first=300)
    assert (run_state.models["a"].repeated, run_state.rejected["unannounced"]) == (0, 51)
    assert "deleted the results of a before event 300" in run_state.problems()[0]


def test_models_past_the_limit_are_refused():
    run_state = state_of([writer(f"m{n}").status(0, 0, 0, {}) for n in range(MAX_MODELS + 1)])
    assert (len(run_state.models), run_state.rejected["conflict"]) == (MAX_MODELS, 1)


def test_a_model_is_stalled_only_once_events_have_waited_for_it():
    shards = [writer("a", n, shards=2) for n in range(2)]
    run_state, liveness = state_of(*(publish(shard, A, 0, 100) for shard in shards)), Liveness()

    def look(now, events):
        liveness.note_stream(run_state, events)
        liveness.note_results(run_state, now)
        figures = liveness.figures(run_state, "a")
        return [figures[name] for name in ("state", "lag", "events_per_second", "missing_shards")]

    assert look(0, 100) == ["waiting", 0, None, []]
    assert look(3600, 100) == ["waiting", 0, 0, []]
    run_state.take(publish(shards[0], A, 100))
    assert look(3601, 600)[:2] == ["running", 499]
    assert look(3640, 600) == ["stalled", 499, 0, [2]]
    run_state.take(publish(shards[1], A, 100, 301))
    assert look(3644, 600) == ["running", 299, 50, []]


def test_records_and_state_of_format_1_still_open(tmp_path):
    records = (STORED / "results-1.jsonl").read_bytes().splitlines()
    shutil.copytree(STORED / "exporter-state-1", tmp_path / "run")
    resumed = RunState.open(tmp_path, "run")
    assert_ranks(resumed, "a", [255, 1, 0])
    resumed.take(records[resumed.offsets[0] :])
    assert (
        resumed.summary() == state_of(records[: resumed.offsets[0]], records[resumed.offsets[0] :]).summary()
    )
    assert_ranks(resumed, "a", [255, 1, 0, 7, 20])
    assert_ranks(resumed, "b", [255, 0, 2, 2, 0])
    assert all(health.ended for health in resumed.models.values())


def test_a_run_of_format_1_goes_on_under_a_later_revision_with_groups(tmp_path):
    shutil.copytree(STORED / "exporter-state-1", tmp_path / "run")
    run_state = RunState.restore(*checkpoints.load(tmp_path / "run"), tmp_path / "run")
    run_state.take(publish(writer("a", revision=2, protocol=Protocol(ties="in-order")), A, 3, 6))
    checkpoints.save(tmp_path / "run" / checkpoints.LATEST, *run_state.snapshot())
    run_state = RunState.open(tmp_path, "run")
    result = run_state.result("a")
    assert (result.revision, result.revisions) == (1, [(3, 2)])
    assert result.groups.tolist() == [NO_GROUP] * 3 + [3, 4, 5]
    run_state.board.join("c", protocol=Protocol(ties="in-order"))
    assert [pair["differs"] for pair in run_state.board.standings()["pairs"]] == [[]] * 3
    run_state.take(publish(writer("a"), A, 6))
    assert "ties is 'in-order', not 'together'" in run_state.problems()[-1]


def test_what_an_exporter_of_format_1_refused_as_a_conflict_is_read_again():
    meta, arrays = checkpoints.load(STORED / "exporter-state-1")
    assert RunState.restore(meta, arrays, STORED / "exporter-state-1").offsets
    meta["rejected"]["conflict"] = 1
    assert not RunState.restore(meta, arrays, STORED / "exporter-state-1").offsets


def test_the_state_of_something_else_is_refused(tmp_path):
    with pytest.raises(HitstreamError, match="not the state of an exporter"):
        RunState.restore({"model": {}}, {}, tmp_path)


def test_the_incumbent_is_whoever_says_so_and_a_status_of_format_1_goes_by_its_kind():
    def status(name, kind, **said):
        fields = json.loads(writer(name, type=kind).status(0, 0, 0, {}))
        del fields["incumbent"]
        return json.dumps(fields | said).encode()

    run_state = state_of([status("own", "x.py:X", incumbent=True), status("old", "logged"), status("a", "a")])
    assert [model["incumbent"] for model in run_state.summary()["models"].values()] == [True, True, False]
    assert all(pair["logged"] for pair in run_state.summary()["pairs"])


def test_the_live_summary_and_that_of_results_have_the_same_shape_and_figures():
    run_state = state_of(publish(writer("a"), A), publish(writer("logged"), B))
    live = live_summary(run_state)
    log = read_log([Event(f"u{n}", "tea", time=n) for n in range(600)])
    offline = Results.of_log(log, Protocol(), {n: run_state.result(n) for n in run_state.models}).summary()
    assert (live.keys(), offline.keys()) == (LiveSummary.__required_keys__, ResultsSummary.__required_keys__)
    for name, model in offline["models"].items():
        assert model.keys() == ModelSummary.__required_keys__
        assert model.items() <= live["models"][name].items()
    assert [live[key] for key in ("first", "events", "window")] == [0, offline["events"], offline["window"]]


def test_on_results_without_groups_the_exporter_and_a_report_each_say_which_rule_they_used(tmp_path):
    records = map(json.loads, publish(writer("a"), A) + publish(writer("b"), B))
    run_state = state_of(
        [json.dumps({k: v for k, v in one.items() if k != "group"}).encode() for one in records]
    )
    (live,) = run_state.summary()["pairs"]
    assert live["rule"] == "time alone" and "by time alone" in live["statement"]
    log = read_log([Event(f"u{n}", "tea", time=n) for n in range(600)])
    write_results(Results.of_log(log, Protocol(), {name: run_state.result(name) for name in "ab"}), tmp_path)
    report = read_results(tmp_path).summary()
    (problem,) = report["problems"]
    assert report["pairs"][0]["rule"] == "time and users" and "go by time and users" in problem
