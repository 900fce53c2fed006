"""blend's network against its equations, and the model on events at the edge of what is allowed."""

from random import Random

import numpy as np
import pytest
from numba import njit

from hitstream import Event, Notice, Protocol, Spec
from hitstream.models.blend import network
from hitstream.models.blend.candidates import MOST_CANDIDATES, empty_features
from hitstream.models.blend.features import FEATURES
from hitstream.models.blend.model import Blend
from hitstream.models.blend.samples import HEAD
from hitstream.models.blend.signals.habits import SITUATION
from hitstream.prequential.engine import Prequential
from hitstream.prequential.steps import MOST_SAMPLES
from hitstream.testing import answers

CANDIDATES, CHOSEN = 40, 7


def scores_of(weights, features, situation):
    w, b, v = np.split(weights, [FEATURES, FEATURES + SITUATION])
    return np.maximum(0, features.T @ w + situation @ b) @ (situation @ v)


def loss(scores):
    leads = np.delete(scores, CHOSEN) - scores[CHOSEN]
    ahead = (1 / (1 + np.exp(-leads))).sum()
    return network.SOFTMAX * np.log1p(np.exp(leads).sum()) + network.RANKING * ahead / (network.DEPTH + ahead)


@njit(_nrt=False)
def draw(net, table, now, heads, drawn):
    network.weigh(net, table, CANDIDATES + 1)
    network.draw_rivals(net.scratch, CANDIDATES + 1, CHOSEN + 1, now, heads[0], drawn)


@njit(_nrt=False)
def teach(net, table, drawn):
    """At a rate of zero, the weights stay and `squares` gains the squared gradient."""
    network.teach(net, table, drawn, np.float32(0), np.float32(0))


@njit(_nrt=False)
def update(scores, heads, drawn):
    network.update_gradients(scores, heads[0], drawn)


def taught(now, moved=None):
    """With `moved`, the scores have changed by that much since the rivals were drawn."""
    random, net, table = np.random.default_rng(0), network.new_networks(1, 16, seed=0), empty_features()
    net = net._replace(weights=net.weights[0], squares=net.squares[0], average=net.average[0])
    net.weights[:] = random.normal(0, 0.15, net.weights.shape)
    net.average[:] = net.weights
    net.scratch.situation[1:] = random.uniform(-0.4, 0.6, SITUATION - 1)
    raw = random.exponential(20, (FEATURES, CANDIDATES)) * (random.random((FEATURES, CANDIDATES)) < 0.15)
    table[:, 1 : CANDIDATES + 1] = raw
    heads, drawn = np.zeros(1, HEAD), np.zeros(network.RIVALS + 1, network.DRAWN)
    draw(net, table, now, heads, drawn)
    drawn = drawn[: heads["length"][0]]
    if moved is not None:
        update(net.scratch.scores[drawn["column"]] + moved[drawn["column"] - 1], heads, drawn)
    teach(net, np.ascontiguousarray(table[:, drawn["column"]]), drawn)
    gradients = np.zeros(CANDIDATES)
    gradients[drawn["column"] - 1] = drawn["score_gradient"]
    return net, raw, table[:, 1 : CANDIDATES + 1].astype(float), gradients


def slopes(function, point):
    steps = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    return np.array([function(point + step) - function(point - step) for step in steps]) / 2e-6


def test_scores_follow_the_equation():
    net, raw, features, _ = taught(0)
    assert features == pytest.approx(np.log2(1 + raw) / 4, abs=0.022)
    expected = scores_of(net.weights, features, net.scratch.situation)
    assert net.scratch.scores[1 : CANDIDATES + 1] == pytest.approx(expected, abs=1e-5)


def test_the_drawn_rivals_average_to_the_gradient_of_the_loss():
    scores = taught(0)[0].scratch.scores[1 : CANDIDATES + 1].astype(float)
    mean = np.mean([taught(now)[3] for now in range(600)], axis=0)
    assert mean == pytest.approx(slopes(loss, scores), rel=0.1, abs=1e-3)


def test_a_sample_that_waited_follows_the_gradient_at_the_new_scores():
    scores = taught(0)[0].scratch.scores[1 : CANDIDATES + 1].astype(float)
    moved = np.random.default_rng(1).normal(0, 0.2, CANDIDATES).astype(np.float32)
    moved[CHOSEN] = 4
    mean = np.mean([taught(now, moved)[3] for now in range(600)], axis=0)
    assert mean == pytest.approx(slopes(loss, scores + moved), rel=0.15, abs=1e-3)
    assert mean[CHOSEN] != pytest.approx(slopes(loss, scores)[CHOSEN], rel=0.3)


def test_waiting_samples_are_bounded_and_go_with_their_user():
    engine = Prequential(Spec.of("blend"), Protocol(learn_delay=600))
    answers(engine, [Event("a", "tea", 0), Event("a", "jam", 0)])
    answers(engine, [Event("ab"[seq % 2], "tea", 700) for seq in range(MOST_SAMPLES + 100)], 10_000, first=2)
    assert (engine.snapshot()[1]["model.samples.heads"]["length"] > 0).sum() == MOST_SAMPLES
    engine.apply(Notice("erase", "b"))
    assert engine.snapshot()[1]["model.samples.features"].any(axis=(1, 2)).sum() == MOST_SAMPLES // 2
    engine.finish()
    assert not any(
        array.tobytes().strip(b"\0")
        for name, array in engine.snapshot()[1].items()
        if "model.samples" in name
    )


def test_a_sample_reaches_the_weights_by_the_chain_rule():
    net, _, features, gradients = taught(1)
    gradient = slopes(
        lambda w: gradients @ scores_of(w, features, net.scratch.situation), net.weights.astype(float)
    )
    assert np.sqrt(net.squares).ravel() == pytest.approx(abs(gradient), abs=1e-5)


def test_wild_times_and_wide_events_leave_scores_finite_and_candidates_bounded():
    model, random, most = Blend(memory=512), Random(0), 0
    for _ in range(2500):
        tags = [str(random.randrange(60)) for _ in range(random.choice((0, 1, 40)))]
        event = Event(
            f"u{random.randrange(2)}",
            f"i{random.randrange(2500)}",
            time=random.choice((0, -1e18, 1e-9, 1.7e9, 1e300)),
            context={f"c{column}": random.choice("ab") for column in range(20)},
            user_attributes={"tag": tags},
            item_attributes={"tag": tags},
        )
        model.recommend(event.query(), 5)
        sparse = model.state.scratch.sparse
        assert np.isfinite(sparse.scores[: sparse.entries[0]]).all()
        most = max(most, sparse.entries[0])
        model.learn(event)
    assert 500 < most <= MOST_CANDIDATES
