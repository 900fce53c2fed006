import json
import shutil

import numpy as np
import pytest
from pytest import approx

from hitstream import checkpoints
from hitstream.consumer.exporter.ledger import MAX_MODELS, Ledger
from hitstream.consumer.exporter.liveness import Liveness
from hitstream.errors import HitstreamError
from hitstream.protocol import Protocol
from hitstream.scoreboard.board import Scoreboard
from hitstream.scoreboard.groups import NO_GROUP
from tests.consumer.exporter.support import STREAM, groups_of, publish, writer
from tests.scoreboard.plain import random_ranks
from tests.support import ROOT

A, B = random_ranks(600, seed=1), random_ranks(600, seed=2)
STORED = ROOT / "tests" / "stored"


def ledger_of(*batches):
    ledger = Ledger(STREAM, Scoreboard())
    for batch in batches:
        ledger.take(batch)
    return ledger


def assert_ranks(ledger, name, ranks, first=0):
    assert ledger.board.ranks(name)[0] == first
    np.testing.assert_array_equal(ledger.board.ranks(name)[1], ranks)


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
    ledger = ledger_of(*(records[start : start + size] for start in range(0, len(records), size)))
    assert_ranks(ledger, "a", A)
    model = ledger.summary()["models"]["a"]
    assert (model["repeated"], model["users"], model["items"]) == (250, 7, 9)
    assert (model["rank_seconds"], model["learn_seconds"]) == approx((600 * 3e-6, 600 * 2e-6))
    assert ledger.models["a"].ended
    assert not ledger.problems()


@pytest.mark.parametrize("events", [600, 12, 10])
def test_shards_make_one_model_and_a_missing_one_is_shown(events):
    first, second, third = (
        publish(writer("a", n, shards=3, start=10), A, 10, events, end=True) for n in range(3)
    )
    ledger = ledger_of(third, first)
    assert ledger.problems() == ["Shard 2/3 of a is missing."]
    assert not ledger.models["a"].ended
    assert ledger.summary()["models"]["a"]["events"] == 0
    ledger.take(second)
    assert_ranks(ledger, "a", A[10:events], first=10)
    assert (ledger.models["a"].ended, ledger.problems()) == (True, [])
    assert ledger.models["a"].counts == {"filtered": 4, "unlisted": 3}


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
    ledger = ledger_of(publish(writer("a"), A, 0, 300) + other)
    assert_ranks(ledger, "a", A[:300])
    assert (ledger.rejected["conflict"], ledger.models["a"].ended) == (len(other), False)
    assert f"differs from the first, in which {said}." in ledger.problems()[-1]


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
    ledger = ledger_of(*(records[start : start + size] for start in range(0, len(records), size)))
    assert_ranks(ledger, "a", A)
    model, result = ledger.summary()["models"]["a"], ledger.result("a")
    assert (model["revision"], model["revisions"]) == (result.revision, result.revisions) == (1, [(200, 2)])
    assert "event 200" in ledger.summary()["notes"][0]
    assert ledger.models["a"].ended and not ledger.problems()


def test_an_own_model_stored_without_a_revision_takes_the_first_that_it_is_given():
    unknown, first, edited = (
        writer("a", type="own.py:A", revision=r) for r in (None, "source 1", "source 2")
    )
    ledger = ledger_of(publish(unknown, A, 0, 100) + publish(first, A, 100, 300) + publish(edited, B, 300))
    assert_ranks(ledger, "a", A[:300])
    assert "code has changed" in ledger.problems()[-1]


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
    ledger = ledger_of([*RECORDS[:101], stray, *RECORDS[101:]])
    assert ledger.board.summary() == ledger_of(RECORDS).board.summary()
    assert ledger.models["a"].ended
    assert ledger.problems()[0] == f"Records were left out of the figures: {reason} 1."


def test_lost_results_stop_their_model_until_they_are_published_again():
    ledger = ledger_of(RECORDS[:101], RECORDS[201:])
    assert_ranks(ledger, "a", A[:100])
    assert "from event 100 to 599 are missing" in ledger.problems()[-1]
    assert not ledger.models["a"].ended
    ledger.take(RECORDS)
    assert_ranks(ledger, "a", A)
    assert len(ledger.problems()) == 1


def test_a_topic_whose_start_is_gone_is_read_from_the_first_status_and_says_so():
    ledger = ledger_of(publish(writer("a"), A, 0, 300)[250:] + publish(writer("a"), A, 300))
    assert_ranks(ledger, "a", A[300:], first=300)
    assert (ledger.models["a"].repeated, ledger.rejected["unannounced"]) == (0, 51)
    assert "deleted the results of a before event 300" in ledger.problems()[0]


def test_models_past_the_limit_are_refused():
    ledger = ledger_of([writer(f"m{n}").status(0, 0, 0, {}) for n in range(MAX_MODELS + 1)])
    assert (len(ledger.models), ledger.rejected["conflict"]) == (MAX_MODELS, 1)


def test_a_model_is_stalled_only_once_events_have_waited_for_it():
    shards = [writer("a", n, shards=2) for n in range(2)]
    ledger, liveness = ledger_of(*(publish(shard, A, 0, 100) for shard in shards)), Liveness()

    def look(now, events):
        liveness.note_stream(ledger, events)
        liveness.note_models(ledger, now)
        figures = liveness.figures(ledger, "a")
        return [figures[name] for name in ("state", "lag", "events_per_second", "missing_shards")]

    assert look(0, 100) == ["waiting", 0, None, []]
    assert look(3600, 100) == ["waiting", 0, 0, []]
    ledger.take(publish(shards[0], A, 100))
    assert look(3601, 600)[:2] == ["running", 499]
    assert look(3640, 600) == ["stalled", 499, 0, [2]]
    ledger.take(publish(shards[1], A, 100, 301))
    assert look(3644, 600) == ["running", 299, 50, []]


def test_records_and_state_of_format_1_still_open(tmp_path):
    records = (STORED / "results-1.jsonl").read_bytes().splitlines()
    shutil.copytree(STORED / "exporter-state-1", tmp_path / "run")
    resumed = Ledger.open(tmp_path, "run")
    assert_ranks(resumed, "a", [255, 1, 0])
    resumed.take(records[resumed.offsets[0] :])
    assert (
        resumed.summary() == ledger_of(records[: resumed.offsets[0]], records[resumed.offsets[0] :]).summary()
    )
    assert_ranks(resumed, "a", [255, 1, 0, 7, 20])
    assert_ranks(resumed, "b", [255, 0, 2, 2, 0])
    assert all(account.ended for account in resumed.models.values())


def test_a_run_of_format_1_goes_on_under_a_later_revision_with_groups(tmp_path):
    shutil.copytree(STORED / "exporter-state-1", tmp_path / "run")
    ledger = Ledger.restore(*checkpoints.load(tmp_path / "run"), tmp_path / "run")
    ledger.take(publish(writer("a", revision=2, protocol=Protocol(ties="in-order")), A, 3, 6))
    checkpoints.save(tmp_path / "run" / checkpoints.LATEST, *ledger.snapshot())
    ledger = Ledger.open(tmp_path, "run")
    result = ledger.result("a")
    assert (result.revision, result.revisions) == (1, [(3, 2)])
    assert result.groups.tolist() == [NO_GROUP] * 3 + [3, 4, 5]
    ledger.board.join("c", protocol=Protocol(ties="in-order"))
    assert [pair["differs"] for pair in ledger.board.summary()["pairs"]] == [[]] * 3
    ledger.take(publish(writer("a"), A, 6))
    assert "ties is 'in-order', not 'together'" in ledger.problems()[-1]


def test_what_an_exporter_of_format_1_refused_as_a_conflict_is_read_again():
    meta, arrays = checkpoints.load(STORED / "exporter-state-1")
    assert Ledger.restore(meta, arrays, STORED / "exporter-state-1").offsets
    meta["rejected"]["conflict"] = 1
    assert not Ledger.restore(meta, arrays, STORED / "exporter-state-1").offsets


def test_the_state_of_something_else_is_refused(tmp_path):
    with pytest.raises(HitstreamError, match="not the state of an exporter"):
        Ledger.restore({"model": {}}, {}, tmp_path)
