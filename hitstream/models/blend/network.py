"""The network that weighs a candidate's features x in the situation z, and learns from every choice.

    score = (z @ V) · max(0, x @ W + z @ B)

With d the lead of each other candidate over the chosen one, and R = Σ σ(d) a smooth count of those ahead of it:

    loss = SOFTMAX · ln(1 + Σ exp d) + RANKING · R / (DEPTH + R)

The first term sharpens the top of the list. The second spends the network on choices that a list could hold.
"""

from typing import Annotated, Any, Final, NamedTuple

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from hitstream.arrays import Floats, Saved, aligned_zeros
from hitstream.kernels.jit import inlined, record_type, subroutine
from hitstream.kernels.layers import BATCH, add_multiple, score_batch
from hitstream.models.blend.candidates import COLUMNS, rough_exp, squashed
from hitstream.models.blend.features import FEATURES
from hitstream.models.blend.signals.habits import SITUATION
from hitstream.models.paper.factors import fill

SOFTMAX: Final = 0.45
RANKING: Final = 8.0
DEPTH: Final = 20.0
RIVALS: Final = 8
"""The gradient is estimated from so many of the other candidates, drawn in proportion to their part in it."""
_KEEP: Final = float32(1 - 1e-5)
"""AdaGrad's sums fade, so that learning never stops on an endless stream."""
_B: Final = FEATURES
_V: Final = _B + SITUATION
_ROWS: Final = _V + SITUATION


class Work(NamedTuple):
    situation: Floats
    scores: Floats
    score_gradients: Floats
    """The derivative of the loss by each column's score."""
    biases: Floats
    """z @ B"""
    outputs: Floats
    """z @ V"""
    levels: Floats
    """Of one candidate."""
    gradient: Floats


class Network(NamedTuple):
    weights: Annotated[Floats, Saved("weights")]
    """The rows of W, B and V, with a column for each unit."""
    squares: Annotated[Floats, Saved("squares")]
    average: Annotated[Floats, Saved("average")]
    """A running mean of the weights, which ranks more steadily than they do."""
    scratch: Work


DRAWN: Final = record_type([("column", "i4"), ("item", "i4"), ("score_gradient", "f4"), ("odds", "f4")])
"""The chosen candidate, or a rival. A rival's gradient also stands for those not drawn. Its odds are exp d."""


def new_networks(count: int, units: int, seed: int) -> Network:
    """`count` alike, along the first axis of each table."""
    all_weights, squares, average = aligned_zeros((3, count, _ROWS, units), float32)
    weights = all_weights[0]
    weights[:] = np.random.default_rng(seed).normal(0, 0.1, weights.shape)
    weights[_V + 1 :] = 0
    # Until it knows better, one unit takes all evidence to be good.
    weights[:_B, 0], weights[_B:_V, 0], weights[_V, 0] = 0.2, 0, 1
    work = Work(
        situation=np.eye(1, SITUATION, dtype=float32)[0],
        scores=aligned_zeros((COLUMNS,), float32),
        score_gradients=aligned_zeros((COLUMNS,), float32),
        biases=aligned_zeros((units,), float32),
        outputs=aligned_zeros((units,), float32),
        levels=aligned_zeros((units,), float32),
        gradient=aligned_zeros(weights.shape, float32),
    )
    all_weights[:] = average[:] = weights
    return Network(weights=all_weights, squares=squares, average=average, scratch=work)


@subroutine
def weigh(network: Network, table: Floats, columns: int) -> None:
    """Squash the features in place, and score the first `columns` columns."""
    for feature in range(FEATURES):
        values = table[feature]
        for column in range(whole_batches(columns)):
            values[column] = squashed(values[column])
    score_columns(network.average, network.scratch, table, columns)


@subroutine
def score_columns(weights: Floats, work: Work, table: Floats, columns: int) -> None:
    biases, outputs = work.biases, work.outputs
    fill(biases, 0)
    fill(outputs, 0)
    for place in range(SITUATION):
        add_multiple(biases, work.situation[place], weights[_B + place])
        add_multiple(outputs, work.situation[place], weights[_V + place])
    for first in range(0, columns, BATCH):
        score_batch(table, first, weights, biases, outputs, work.scores)


@inlined
def whole_batches(columns: int) -> int:
    return (columns + BATCH - 1) // BATCH * BATCH


@subroutine
def draw_rivals(work: Work, columns: int, chosen: int, now: int, sample: Any, drawn: NDArray[Any]) -> None:
    """Call this after `weigh`. `drawn` gets the chosen column and its rivals, and `sample` their length and sums."""
    scores, score_gradients, own = work.scores, work.score_gradients, work.scores[chosen]
    for column in range(whole_batches(columns)):
        score_gradients[column] = rough_exp(scores[column] - own)
    score_gradients[0] = score_gradients[chosen] = 0
    odds, ahead, total = float32(1), float32(0), float32(0)
    for column in range(columns):
        odds += score_gradients[column]
        ahead += score_gradients[column] / (float32(1) + score_gradients[column])
    for column in range(columns):
        score_gradients[column] = _score_gradient(score_gradients[column], odds, ahead)
        total += score_gradients[column]
    drawn[0].column, drawn[0].score_gradient = chosen, -total
    # Evenly spaced marks along the running sum. The golden ratio moves them from one event to the next.
    step, length = total / float32(RIVALS), 1
    run = step * float32(now * 0.6180339887498949 % 1)
    for column in range(1, columns):
        run += score_gradients[column]
        if run > step and length <= RIVALS and score_gradients[column]:
            score_gradient = step * np.floor(run / step)
            drawn[length].column, drawn[length].score_gradient = column, score_gradient
            drawn[length].odds = rough_exp(scores[column] - own)
            run, length = run - score_gradient, length + 1
    sample.length, sample.odds, sample.ahead = length, odds, ahead


@subroutine
def update_gradients(scores: Floats, sample: Any, drawn: NDArray[Any]) -> None:
    """For a sample that waited while the weights moved: its gradients at today's `scores` of the drawn candidates.

    Old gradients would go on correcting a mistake that earlier samples have already mended. So each rival stands for
    as many others as it did, and the two sums over all candidates change as those over the rivals do.
    """
    odds_then = odds_now = ahead_then = ahead_now = 1e-30
    for place in range(1, len(drawn)):
        rival, now = drawn[place], rough_exp(scores[place] - scores[0])
        others = rival.score_gradient / _score_gradient(rival.odds, sample.odds, sample.ahead)
        odds_then, odds_now = odds_then + others * rival.odds, odds_now + others * now
        ahead_then += others * rival.odds / (1 + rival.odds)
        ahead_now += others * now / (1 + now)
        rival.score_gradient, rival.odds = others, now
    odds = float32(1 + max((sample.odds - 1) / odds_then, 0.5) * odds_now)
    ahead = float32(sample.ahead * ahead_now / ahead_then)
    drawn[0].score_gradient = 0
    for rival in drawn[1:]:
        rival.score_gradient *= _score_gradient(rival.odds, odds, ahead)
        drawn[0].score_gradient -= rival.score_gradient


@inlined
def _score_gradient(own_odds: float32, odds: float32, ahead: float32) -> float32:
    """Of the loss by a rival's score, where `odds` is 1 + Σ exp d and `ahead` is R."""
    softmax, ranking = float32(SOFTMAX / odds), float32(RANKING * DEPTH / (DEPTH + ahead) ** 2)
    behind = float32(1) / (float32(1) + own_odds)
    return own_odds * (softmax + ranking * behind * behind)


@subroutine
def teach(
    network: Network, table: Floats, drawn: NDArray[Any], learn_rate: float32, averaging: float32
) -> None:
    """The first columns are those of the drawn candidates, and they have just been scored."""
    weights, work, gradient = network.weights, network.scratch, network.scratch.gradient
    biases, outputs, levels = work.biases, work.outputs, work.levels
    for column in range(len(drawn)):
        score_gradient = drawn[column].score_gradient
        fill(levels, 0)
        add_multiple(levels, float32(1), biases)
        for feature in range(FEATURES):
            add_multiple(levels, table[feature, column], weights[feature])
        for unit in range(len(levels)):
            gradient[_V, unit] += score_gradient * max(levels[unit], float32(0))
            levels[unit] = outputs[unit] if levels[unit] > 0 else float32(0)
        add_multiple(gradient[_B], score_gradient, levels)
        for feature in range(FEATURES):
            add_multiple(gradient[feature], score_gradient * table[feature, column], levels)
    for place in range(1, SITUATION):  # the situation's first number is 1
        add_multiple(gradient[_B + place], work.situation[place], gradient[_B])
        add_multiple(gradient[_V + place], work.situation[place], gradient[_V])
    # The situation's numbers move together, and all pull on the same few sums: they get smaller steps.
    for first, end, pace in ((0, _B, 1.0), (_B, _V, 0.6), (_V, _ROWS, 0.4)):
        _adagrad(network, first, end, float32(pace * learn_rate))
    average, latest = network.average.reshape(weights.size), weights.reshape(weights.size)
    for place in range(len(average)):
        average[place] += averaging * (latest[place] - average[place])


@inlined
def _adagrad(network: Network, first: int, end: int, learn_rate: float32) -> None:
    """Update these rows, and leave their gradient at zero."""
    size = (end - first) * network.weights.shape[1]
    weights, squares = network.weights[first:end].reshape(size), network.squares[first:end].reshape(size)
    gradient = network.scratch.gradient[first:end].reshape(size)
    for place in range(size):
        squares[place] = _KEEP * squares[place] + gradient[place] * gradient[place]
        weights[place] -= learn_rate * gradient[place] / np.sqrt(squares[place] + float32(1))
        gradient[place] = 0
