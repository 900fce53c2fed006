"""The rule itself, and smaller runs of the simulation behind docs/statistics.md."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from benchmarks.verdict import LOOK, NONE, Bursts, false_calls, first_verdict, median_calls, one_pair
from hitstream import evaluate
from hitstream.logs.read import read_log
from hitstream.scoreboard.board import Scoreboard
from hitstream.scoreboard.groups import GROUPS, NO_GROUP, user_groups
from hitstream.scoreboard.verdict import Evidence
from tests.scoreboard import plain


def pair_of(differences, groups):
    board = Scoreboard()
    for name, side in (("a", 1), ("b", -1)):
        board.add(name, 0, (differences == side).astype(np.uint8), groups)
    return board.standings()["pairs"][0]


def stream(events, bursts=NONE, difference=0.0, seed=0):
    return one_pair(np.random.default_rng(seed), events, bursts, 0.4, difference)


def test_a_users_group_never_changes_and_groups_fill_evenly():
    assert user_groups(["ann", "bob", "7", "日本", ""]).tolist() == [8, 37, 58, 0, 2]
    counts = np.bincount(user_groups([str(user) for user in range(64_000)]))
    assert len(counts) == GROUPS and 850 < counts.min() < counts.max() < 1150


@pytest.mark.parametrize(("grouped", "needed"), [(True, 4000), (False, 16_000)])
def test_there_is_no_verdict_before_sixteen_blocks_however_clear_the_lead(grouped, needed):
    for events, winner in ((needed - 1, None), (needed, "a")):
        pair = pair_of(np.ones(events), plain.random_groups(events) if grouped else None)
        assert (pair["winner"], pair["events_needed"]) == (winner, needed)


def test_models_that_never_disagreed_still_have_an_interval():
    assert 0 < pair_of(np.zeros(20_000), plain.random_groups(20_000))["interval"][1] < 0.001


@pytest.mark.parametrize("events", [16_000, 31_200, 70_000])
@pytest.mark.parametrize("bursts", [Bursts(200, 0.95), Bursts(200, 0.95, one_user=True)], ids=str)
def test_the_interval_is_that_of_its_definition_and_without_groups_that_of_0_1_0(events, bursts):
    differences, groups = stream(events, bursts)
    listed = differences.tolist()
    assert pair_of(differences, groups)["interval"] == approx(plain.interval(listed, 1, groups.tolist()))
    assert pair_of(differences, None)["interval"] == approx(plain.interval(listed, 1))


@pytest.mark.parametrize("ungrouped", [0, 10_000, 51_000])
@pytest.mark.parametrize("share", [0.05, 0.25, 0.5, 0.95])
def test_one_user_does_not_decide_at_any_share_nor_after_an_upgrade(share, ungrouped):
    differences, groups = stream(100_000)
    crawler = np.random.default_rng(1).random(100_000) < share
    crawler[:ungrouped] = False
    differences[crawler], groups[crawler], groups[:ungrouped] = 1, 7, NO_GROUP
    pair = pair_of(differences, groups)
    assert (pair["winner"], pair["ungrouped"]) == (None, ungrouped)
    if not ungrouped:
        assert ("rests on too few users" if share < 0.3 else "needs more users") in pair["statement"]
        assert pair_of(differences, None)["winner"] == "a"


@pytest.mark.parametrize("grouped", [1, 500, 19_000, 21_000])
def test_a_verdict_stands_while_groups_begin_to_arrive(grouped):
    differences, groups = stream(40_000, difference=0.05)
    groups[:-grouped] = NO_GROUP
    pair = pair_of(differences, groups)
    assert pair["winner"] == "a"
    assert f"{40_000 - grouped:,} of these events came without groups" in pair["statement"]


@pytest.mark.parametrize(
    ("bursts", "difference", "pairs"),
    [
        (NONE, 0.015, 1),
        (NONE, 0.07, 1),
        (Bursts(50, 0.75), 0.08, 28),
        (Bursts(500, 0.65, one_user=True), 0.15, 1),
    ],
)
def test_the_simulations_twin_calls_at_the_same_look_as_the_product(bursts, difference, pairs):
    def first_call(differences, groups):
        evidence = Evidence.empty(1)
        for start in range(0, len(groups), LOOK):
            evidence.extend(differences[None, start : start + LOOK], groups[start : start + LOOK])
            if abs(evidence.difference()) > np.maximum(*evidence.margins(pairs)):
                return evidence.events
        return np.inf

    streams = [stream(40_000, bursts, difference, seed) for seed in range(8)]
    calls = [first_call(*each) for each in streams]
    assert [first_verdict(*each, pairs) for each in streams] == calls
    assert len(set(calls)) > 3


@pytest.mark.parametrize(
    ("points", "disagreement", "most"), [(1, 0.1, 25_000), (20, 0.25, 5000), (20, 0.4, 5000)]
)
def test_a_lead_is_found_the_sooner_the_larger_it_is(points, disagreement, most):
    verdict, _ = median_calls(300, 30_000, NONE, disagreement, points / 100)
    assert verdict <= most


@pytest.mark.long
@pytest.mark.parametrize("disagreement", [0.1, 0.4])
@pytest.mark.parametrize(
    ("models", "streams", "bursts"),
    [
        (2, 2000, NONE),
        (2, 10_000, Bursts(200, 0.95)),
        (2, 10_000, Bursts(2000, 0.95, one_user=True)),
        (8, 300, Bursts(200, 0.95)),
    ],
)
def test_equal_models_rarely_get_a_verdict_though_mcnemar_often_calls_one(
    models, streams, bursts, disagreement
):
    verdict, mcnemar = false_calls(models, streams, 100_000, bursts, disagreement)
    assert verdict <= 0.01
    assert mcnemar > 0.4


def test_a_first_spell_of_five_points_is_not_called_before_it_could_be_seen_to_end():
    spell, groups = stream(16_000, difference=0.05)
    spell[8000:] *= -1
    assert first_verdict(spell, groups, 1) == np.inf


@pytest.mark.long
def test_a_crawler_does_not_make_markov_beat_popular(data):
    events = read_log(data / "movietweetings.csv.gz").frame.select(
        "time", pl.col("user", "item").cast(pl.String)
    )
    count = round(len(events) * 0.048 / 0.952)
    pages = np.resize([f"page-{page}" for page in range(50)], count)
    times = np.linspace(events["time"][0], events["time"][-1], count)
    crawl = pl.DataFrame({"time": times, "user": "crawler", "item": pages})
    results = evaluate(pl.concat([events, crawl]), ["markov", "popular"], progress=False)
    (pair,) = results.summary()["pairs"]
    assert pair["difference"] > 0.02
    assert (pair["winner"], pair["rests_on_few_users"]) == (None, True)
