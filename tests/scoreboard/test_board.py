import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from hitstream.errors import HitstreamError
from hitstream.protocol import Protocol
from hitstream.scoreboard.board import Scoreboard
from hitstream.scoreboard.groups import NO_GROUP
from hitstream.scoreboard.storage import Gap
from hitstream.scoreboard.timelines import mcnemar_timeline, moving_hit_rate
from tests.scoreboard import plain
from tests.scoreboard.plain import random_groups, random_ranks

RANKS = {
    name: random_ranks(170_000, rate, seed)
    for seed, (name, rate) in enumerate([("c", 0.2), ("a", 0.23), ("b", 0.2)])
}
GROUPS = random_groups(170_000)


def whole(ranks, **options):
    board = Scoreboard(**options)
    for name, own in ranks.items():
        board.add(name, 0, own, GROUPS[: len(own)])
    return board.standings()


WHOLE = whole(RANKS)


@pytest.mark.parametrize("cutoff", [1, 20])
def test_figures_equal_their_definitions(cutoff):
    for name, model in WHOLE["models"].items():
        for figures, window in ((model, None), (model["window"], 5000)):
            expected = plain.measures(RANKS[name], cutoff, window)
            assert {measure: figures[measure][str(cutoff)] for measure in expected} == approx(expected)
    for pair in WHOLE["pairs"]:
        differences, at = (
            plain.paired(RANKS[pair["a"]], RANKS[pair["b"]], cutoff),
            pair["cutoffs"][str(cutoff)],
        )
        assert (at["n10"], at["n01"], approx(at["mcnemar"]), at["significant"]) == plain.sliding(
            differences, 5000
        )
        groups = plain.paired_groups(RANKS[pair["a"]], RANKS[pair["b"]], GROUPS)
        assert at["interval"] == approx(plain.interval(differences, 3, groups))
        assert pair["scored"] == len(differences)


def test_a_pair_speaks_of_the_largest_cutoff():
    assert [(p["a"], p["b"], p["winner"]) for p in WHOLE["pairs"]] == [
        ("a", "b", "a"),
        ("a", "c", "a"),
        ("b", "c", None),
    ]
    assert all(pair["cutoffs"]["20"].items() <= pair.items() for pair in WHOLE["pairs"])


@settings(max_examples=25)
@given(st.randoms(use_true_random=True), st.integers(1, 3))
def test_no_figure_depends_on_batches_order_shards_repeats_or_looks(random, shards):
    board, done = Scoreboard(), {(name, shard): 0 for name in RANKS for shard in range(shards)}
    for name in random.sample(list(RANKS), 3):
        board.join(name, shards=shards)
    while done:
        name, shard = part = random.choice(list(done))
        own, back = RANKS[name][shard::shards], min(done[part], random.choice([0, 0, 900]))
        start, stop = done[part] - back, done[part] + random.choice([1, 999, 1000, 20_000, 70_000])
        groups = GROUPS[shard::shards][start:stop]
        assert board.add(name, shard + start * shards, own[start:stop], groups) == back
        done[part] = stop
        if stop >= len(own):
            del done[part]
        if random.random() < 0.2:
            board.standings()
    assert board.standings() == WHOLE


def test_a_dead_model_stalls_only_its_own_pairs():
    summary = whole(RANKS | {"a": RANKS["a"][:100]})
    assert summary["pairs"][2] == WHOLE["pairs"][2]
    assert summary["pairs"][0]["scored"] == len(plain.paired(RANKS["a"][:100], RANKS["b"], 20))


def test_a_late_challenger_is_compared_from_its_start_and_marked():
    board = Scoreboard()
    board.add("a", 0, RANKS["a"])
    board.standings()
    board.add("b", 100_003, RANKS["b"][100_003:])
    (pair,) = board.standings()["pairs"]
    assert pair["interval"] == approx(
        plain.interval(plain.paired(RANKS["a"][100_003:], RANKS["b"][100_003:], 20), 1)
    )
    assert pair["differs"] == ["start"]


def test_models_of_different_depths_are_compared_only_where_both_know_their_ranks():
    board = Scoreboard()
    board.join("deep", protocol=Protocol(cutoffs=(5, 50)))
    board.join("shallow", protocol=Protocol(cutoffs=(1, 10)))
    (pair,) = board.standings()["pairs"]
    assert (list(pair["cutoffs"]), pair["differs"]) == (["1", "5", "10"], ["protocol"])


def test_the_deepest_cutoff_tells_its_last_rank_from_a_miss():
    summary = whole({"a": np.uint8([250, 0, 255]), "b": np.uint8([0, 0, 0])}, cutoffs=[250])
    assert (summary["models"]["a"]["hit_rate"], summary["pairs"][0]["n10"]) == ({"250": 0.5}, 1)


def test_without_scored_events_there_are_no_rates():
    summary = whole({"a": np.uint8([255]), "b": np.uint8([])})
    assert set(summary["models"]["a"]["hit_rate"].values()) == {None}
    assert [summary["pairs"][0][key] for key in ("mcnemar", "difference", "interval")] == [0, None, None]


def test_a_gap_and_a_wrong_window_are_refused():
    board = Scoreboard()
    board.add("a", 0, RANKS["a"][:10])
    with pytest.raises(Gap, match="event 10 was due"):
        board.add("a", 11, RANKS["a"][:10])
    with pytest.raises(HitstreamError, match="--window"):
        Scoreboard(window=0)


def test_ranks_that_wait_go_to_disk_at_a_byte_each(tmp_path):
    board, block = Scoreboard(folder=tmp_path), RANKS["a"][:100_000]
    board.join("slow")
    tracemalloc.start()
    for number in range(120):
        board.add("fast", number * len(block), block)
    board.standings()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6
    assert 11e6 <= sum(file.stat().st_size for file in tmp_path.iterdir()) <= 12e6
    board.add("slow", 0, np.tile(RANKS["b"][:100_000], 120))
    assert board.standings()["pairs"][0]["scored"] == 120 * len(plain.paired(block, RANKS["b"], 20))


@pytest.mark.parametrize("window", [5000, 77])
def test_a_snapshot_goes_on_to_the_same_figures_whatever_came_after_it(tmp_path, window):
    board = Scoreboard(folder=tmp_path)
    for (name, ranks), count in zip(RANKS.items(), (90_000, 500, 170_000), strict=True):
        board.add(name, 0, ranks[:count], GROUPS[:count])
    board.standings()
    meta, arrays = board.snapshot()
    board.add("a", 500, RANKS["c"], GROUPS[::-1])
    board.snapshot()

    board = Scoreboard.restore(json.loads(json.dumps(meta)), arrays, tmp_path, window)
    for name, ranks in RANKS.items():
        board.add(name, 0, ranks, GROUPS)
    assert board.standings() == whole(RANKS, window=window)
    board.snapshot()
    np.testing.assert_array_equal(board.ranks("a")[1], RANKS["a"])
    np.testing.assert_array_equal(board.groups("a"), GROUPS)


@pytest.mark.parametrize("shards", [1, 3])
def test_groups_that_begin_midway_or_pause_are_unknown_elsewhere(tmp_path, shards):
    board, expected = Scoreboard(folder=tmp_path), np.full(1200, NO_GROUP)
    board.join("a", shards=shards)
    for start, stop, known in [(0, 300, False), (150, 600, True), (600, 900, False), (900, 1200, True)]:
        for first in range(start, start + shards):
            events = slice(first, stop, shards)
            board.add("a", first, RANKS["a"][events], GROUPS[events] if known else None)
        board = Scoreboard.restore(*board.snapshot(), tmp_path)
    expected[300:600], expected[900:] = GROUPS[300:600], GROUPS[900:1200]
    board.detach()
    np.testing.assert_array_equal(board.groups("a"), expected)


def test_one_models_groups_serve_its_pairs():
    board = Scoreboard()
    for name, ranks in RANKS.items():
        board.add(name, 0, ranks, GROUPS if name == "b" else None)
    with_b, without_b, _ = board.standings()["pairs"]
    assert with_b == WHOLE["pairs"][0]
    assert without_b["ungrouped"] == without_b["scored"]


def test_a_snapshot_from_before_groups_goes_on_from_its_ranks(tmp_path):
    board, never_stopped = Scoreboard(folder=tmp_path), Scoreboard()
    for name, ranks in RANKS.items():
        for each in (board, never_stopped):
            each.add(name, 0, ranks[:20_000])
    meta, arrays = board.snapshot()
    for model in meta["models"]:
        del model["group_tapes"]
    board = Scoreboard.restore(
        meta, {key: part for key, part in arrays.items() if "group" not in key}, tmp_path
    )
    for name, ranks in RANKS.items():
        for each in (board, never_stopped):
            each.add(name, 20_000, ranks[20_000:], GROUPS[20_000:])
    assert board.standings() == never_stopped.standings()


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[::-1]])
def test_damaged_ranks_are_noticed(tmp_path, damage):
    board = Scoreboard(folder=tmp_path)
    board.add("a", 0, RANKS["a"])
    snapshot = board.snapshot()
    (file,) = tmp_path.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(HitstreamError, match="damaged"):
        Scoreboard.restore(*snapshot, tmp_path)


def test_timelines_show_what_the_windows_showed():
    a, b = RANKS["b"][:3000], RANKS["a"][:3000]
    for place, rate in zip(*moving_hit_rate(a, 10, 700, points=9), strict=True):
        assert rate == approx(plain.measures(a[: place + 1], 10, 700)["hit_rate"])
    places, values = mcnemar_timeline(a, b, 10, 700, points=9)
    assert len(places) == 9
    for place, value in zip(places, values, strict=True):
        n10, n01, statistic, _ = plain.sliding(plain.paired(a[: place + 1], b, 10), 700)
        assert value == approx(statistic if n10 > n01 else -statistic)
