"""One update of each compiled model is a step down the numerical gradient of the paper's objective."""

import numpy as np
import pytest

from hitstream import Event
from hitstream.models.specs import parse_spec

RATE, PULL, FACTORS = 0.02, 0.3, 8
EVENT = Event("u", "i", 0, {"a": "1", "b": "2"}, {"x": ["1", "2"]}, {"y": ["1", "2", "3"]})


def gradient(objective, point):
    slopes = np.zeros_like(point)
    for index in np.ndindex(point.shape):
        nudge = np.zeros_like(point)
        nudge[index] = 1e-6
        slopes[index] = (objective(point + nudge) - objective(point - nudge)) / 2e-6
    return slopes


def one_update(text, parameters):
    """The parameters before and after, from a model that knows the event's ids and one other item."""
    model = parse_spec(f"{text},learn_rate={RATE},regularization={PULL},iterations=1").build()
    for event in (EVENT, Event("u", "other"), *[EVENT] * 10):
        model.learn(event)
    before = np.vstack(parameters(model.state)).astype(float)
    model.learn(EVENT)
    return before, np.vstack(parameters(model.state)).astype(float)


def squared_error(p):
    """Equations 1 and 6: a product of two vectors, or of more."""
    return (1 - p.prod(axis=0).sum()) ** 2 + PULL * (p**2).sum()


def cofactorization(p):
    """Equation 4."""
    a, b, xs, ys = p[0], p[1], p[2:4], p[4:]
    fit = 0.5 * (1 - a @ b) ** 2 + 0.7 * ((1 - xs @ a) ** 2).mean() + 1.3 * ((1 - ys @ b) ** 2).mean()
    return fit + PULL * (a @ a + b @ b + (xs**2).sum() / len(xs) + (ys**2).sum() / len(ys))


def pairwise(p):
    """BPR's, doubled, because the paper's other objectives are halved to give its updates."""
    a, c1, c2, chosen_u, chosen_c, other_u, other_c = p
    margin = a @ (chosen_u - other_u) + (c1 + c2) @ (chosen_c - other_c)
    return 2 * np.log(1 + np.exp(-margin)) + PULL * (p**2).sum()


def pair(state):
    return [state.users.rows[1], state.items.rows[0]]


@pytest.mark.parametrize(
    ("text", "parameters", "objective"),
    [
        ("isgd", pair, squared_error),
        ("raisgd,negatives=0", pair, squared_error),
        ("cp", lambda s: [*pair(s), s.contexts.rows[:2]], squared_error),
        (
            "cora,negatives=0,event_weight=0.5,user_weight=0.7,item_weight=1.3",
            lambda s: [*pair(s), s.user_values.rows[:2], s.item_values.rows[:3]],
            cofactorization,
        ),
        (
            "ipitf",
            lambda s: [s.users.rows[1], s.contexts.rows[1:3], s.items.rows[:2].reshape(4, -1)],
            pairwise,
        ),
    ],
)
def test_an_update_descends_the_objective(text, parameters, objective):
    before, after = one_update(f"{text},factors={FACTORS}", parameters)
    np.testing.assert_allclose(after - before, -RATE / 2 * gradient(objective, before), atol=5e-8, rtol=1e-3)


def machine(state):
    """A row for each feature, v and then w; and a last row that holds w0."""
    rows = [*pair(state), state.contexts.rows[:2], state.user_values.rows[:2], state.item_values.rows[:3]]
    return np.vstack([*rows, np.eye(FACTORS)[0] * state.bias["w0"]]).astype(float)


def machine_error(p):
    x = np.array([1, 1, 1, 1, 1 / 2, 1 / 2, 1 / 3, 1 / 3, 1 / 3])
    v, w = p[:-1, :-1] * x[:, None], p[:-1, -1] * x
    return (1 - p[-1, 0] - w.sum() - np.triu(v @ v.T, 1).sum()) ** 2


def penalties(state):
    return np.append(state.penalties, state.bias["penalty"]).astype(float)


def pull_on_each(penalty):
    return np.vstack([np.tile(penalty[:-1], (9, 1)), np.full(FACTORS, penalty[-1])])


def test_ifm_descends_its_loss_in_the_parameters_and_in_all_three_regularizers():
    settings = "bias_regularization=0.5,weight_regularization=0.4,regularization=0.3"
    model = parse_spec(
        f"ifm,factors={FACTORS - 1},iterations=1,attributes=true,learn_rate={RATE},{settings}"
    ).build()
    history = []
    for _ in range(5):
        model.learn(EVENT)
        history.append((machine(model.state), penalties(model.state)))
    (earlier, _), (before, penalty), (after, adapted) = history[-3:]

    def loss(p):
        return machine_error(p) + (pull_on_each(adapted) * p**2).sum()

    np.testing.assert_allclose(after - before, -RATE * gradient(loss, before), atol=5e-8, rtol=1e-3)

    def error_had_the_last_update_used(other):
        return machine_error(before - 2 * RATE * pull_on_each(other - penalty) * earlier)

    slopes = gradient(error_had_the_last_update_used, penalty)
    assert np.abs(RATE * slopes).min() > 5e-7
    np.testing.assert_allclose(adapted - penalty, -RATE * slopes, atol=5e-8, rtol=1e-3)
