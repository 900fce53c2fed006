"""The kernels against a full sort."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hitstream.kernels.jit import compiled
from hitstream.ranking.backlog import MOST_PUT_OFF, PUT_OFF, settle_backlog
from hitstream.ranking.candidates import NONE_LISTED, SEEN, Candidates
from hitstream.ranking.products import (
    DIVERGED,
    empty_catalogue,
    list_by_product,
    padded,
    quantise,
    rank_by_product,
    row_to_change,
)
from hitstream.ranking.shortlist import NOBODY, Shortlist, sort_shortlist
from hitstream.ranking.sparse import empty_scores, list_by_scores, rank_by_scores

SHAPES = {
    "normal": lambda random, shape: random.normal(size=shape),
    "ties": lambda random, shape: random.integers(-1, 2, shape),
    "copies": lambda random, shape: random.normal(size=(3, shape[1]))[random.integers(0, 3, shape[0])],
    "nearly equal": lambda random, shape: 1 + random.normal(size=shape) * 1e-7,
    "close": lambda random, shape: random.normal(size=shape[1]) + random.normal(size=shape) * 0.02,
    "any length": lambda random, shape: (
        random.normal(size=shape) * 10.0 ** random.integers(-30, 7, (shape[0], 1))
    ),
    "one large factor": lambda random, shape: random.normal(size=shape) * np.r_[1e4, np.ones(shape[1] - 1)],
    "underflow": lambda random, shape: random.normal(size=shape) * 1e-23,
    "zero": lambda random, shape: np.zeros(shape),
}


def canonical_scores(rows, query):
    """Eight running sums in 32-bit floats, then folded in halves."""
    sums = np.zeros((len(rows), 8), np.float32)
    for start in range(0, len(query), 8):
        sums += rows[:, start : start + 8] * query[start : start + 8]
    for half in (4, 2, 1):
        sums = sums[:, :half] + sums[:, half:]
    return sums[:, 0]


def draw_candidates(random, items, restricted):
    hidden = random.random(items) < (0.3 if restricted else 0)
    return Candidates(
        int(random.integers(items // 2, items) + 1),
        restricted,
        hidden,
        np.zeros(1, SEEN),
        0,
        0,
        NONE_LISTED,
        False,
    )


def assert_agrees_with_a_sort(scores, candidates, depth, rank, fill):
    order = [
        item for item in np.argsort(-scores[: candidates.items], kind="stable") if not candidates.hidden[item]
    ]
    assert [rank(item) for item in order] == [
        place if place <= depth else 0 for place in range(1, len(order) + 1)
    ]
    shortlist = Shortlist(np.full(depth, NOBODY, np.int32), np.full(depth, -np.inf))
    fill(shortlist)
    sort_shortlist(shortlist)
    assert [item for item in shortlist.items if item != NOBODY] == order[:depth]


@settings(max_examples=500)
@given(
    case=st.builds(
        SimpleNamespace,
        seed=st.integers(0, 2**32),
        items=st.sampled_from([1, 2, 31, 32, 33, 64, 200, 1500]),
        factors=st.sampled_from([1, 2, 8, 13, 64, 128, 1024]),
        rows=st.sampled_from(list(SHAPES)),
        query=st.sampled_from([*SHAPES, "a row", "minus a row"]),
        depth=st.sampled_from([1, 2, 20, 250]),
        restricted=st.booleans(),
    )
)
def test_ranks_and_lists_by_product_are_those_of_a_full_sort(case):
    random = np.random.default_rng(case.seed)
    catalogue = empty_catalogue(case.items, padded(case.factors))
    catalogue.rows[:, : case.factors] = SHAPES[case.rows](random, (case.items, case.factors))
    assert all(quantise(catalogue, item) for item in range(case.items))
    query = catalogue.rows[0] * (-1 if case.query == "minus a row" else 1)
    if case.query in SHAPES:
        query[: case.factors] = SHAPES[case.query](random, (1, case.factors))[0]
    candidates = draw_candidates(random, case.items, case.restricted)
    assert_agrees_with_a_sort(
        canonical_scores(catalogue.rows, query),
        candidates,
        case.depth,
        lambda item: rank_by_product(catalogue, query, candidates, item, case.depth),
        lambda shortlist: list_by_product(catalogue, query, candidates, shortlist),
    )


@compiled
def change_row(catalogue, item, row):
    changing = row_to_change(catalogue, item)
    for factor in range(len(row)):
        changing[factor] = row[factor]
    quantise(catalogue, item)


@compiled
def settle(catalogue, candidates, depth, ranks):
    settle_backlog(catalogue.backlog, catalogue.scratch, catalogue.rows, candidates, depth, ranks, 0)


@pytest.mark.parametrize("restricted", [False, True])
@pytest.mark.parametrize("shape", ["normal", "ties", "copies", "close", "any length"])
def test_a_rank_by_product_that_is_put_off_is_that_of_its_own_moment(shape, restricted):
    random, items, width, depth = np.random.default_rng(0), 900, 1024, 20
    catalogue, hidden = empty_catalogue(items, width), random.random(items) < 0.3 * restricted
    catalogue.rows[:] = SHAPES[shape](random, (items, width))
    assert all(quantise(catalogue, item) for item in range(items))
    queries = SHAPES[shape](random, (3, width)).astype(np.float32)
    ranks, expected, waited = np.zeros(100, np.uint8), [], 0
    for now in range(len(ranks)):
        query, known = queries[now % 3], 700 + 2 * now
        candidates = Candidates(known, restricted, hidden, np.zeros(1, SEEN), 0, now, NONE_LISTED, False)
        order = np.argsort(-canonical_scores(catalogue.rows[:known], query), kind="stable")
        order, place = order[~hidden[order]], random.integers(2 * depth)
        expected.append(place + 1 if place < depth else 0)
        rank = rank_by_product(catalogue, query, candidates, order[place], depth, True)
        waited += rank == PUT_OFF
        ranks[now] = max(rank, 0)
        for item in (order[place], order[random.integers(depth)], random.integers(known), known):
            change_row(catalogue, item, catalogue.rows[random.choice([*order[:3], *order[-3:]])].copy())
        waiting = catalogue.backlog.length[0]
        if waiting == MOST_PUT_OFF or (waiting and now in (2, len(ranks) - 1)):
            settle(catalogue, candidates, depth, ranks)
    assert ranks.tolist() == expected
    assert waited > MOST_PUT_OFF


@pytest.mark.long
@pytest.mark.parametrize("features", ["", "+avx2"])
def test_so_they_are_on_a_processor_with_fewer_instructions(features):
    if features and not np._core._multiarray_umath.__cpu_features__.get("AVX2"):
        pytest.skip("this processor has no AVX2")
    plain = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", __file__, "-k", "by_product"],
        env=plain,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout


@given(st.integers(0, 2**32), st.integers(1, 80), st.sampled_from([1, 5, 100]), st.booleans())
def test_ranks_and_lists_from_sparse_scores_are_those_of_a_full_sort(seed, items, depth, restricted):
    random = np.random.default_rng(seed)
    candidates, sparse = draw_candidates(random, items, restricted), empty_scores(items)
    listed = random.permutation(candidates.items)[: random.integers(0, items + 1)]
    scores = np.full(items, -np.inf)
    scores[listed] = random.integers(-2, 3, len(listed))
    sparse.entries[0], sparse.entry_of[listed] = len(listed), np.arange(len(listed)) + 1
    sparse.items[: len(listed)], sparse.scores[: len(listed)] = listed, scores[listed]
    assert_agrees_with_a_sort(
        scores,
        candidates,
        depth,
        lambda item: rank_by_scores(sparse, candidates, item, depth),
        lambda shortlist: list_by_scores(sparse, candidates, shortlist),
    )


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e20])
def test_a_vector_that_is_not_finite_is_never_ranked(value):
    catalogue = empty_catalogue(1, 8)
    candidates = Candidates(1, False, np.zeros(1, bool), np.zeros(1, SEEN), 0, 0, NONE_LISTED, False)
    assert rank_by_product(catalogue, np.full(8, value, np.float32), candidates, 0, 20) == DIVERGED
    catalogue.rows[0, 3] = value
    assert not quantise(catalogue, 0)
