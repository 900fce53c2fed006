import numpy as np
import pytest

from hitstream.models.specs import parse_spec
from hitstream.models.tables.randomness import draw_below, draw_normal, seeded
from hitstream.testing import sample_events
from tests.models.paper.twins import TWINS

BRISK_IFM = (
    "ifm,factors=9,learn_rate=0.08,regularization=0.2,weight_regularization=0.1,bias_regularization=0.1"
)


@pytest.mark.parametrize(
    "text",
    [
        *TWINS,
        "isgd,factors=3,iterations=1,seed=5",
        "raisgd,factors=20,negatives=3",
        "cora,event_weight=0.7,user_weight=0.2,item_weight=1.5",
        "ipitf,factors=11,iterations=2",
        f"{BRISK_IFM},context=false",
        f"{BRISK_IFM},attributes=true,iterations=2",
    ],
)
def test_a_model_orders_items_as_its_plain_twin_does(text):
    spec = parse_spec(text)
    model, twin = spec.build(), TWINS[spec.kind](spec.settings)
    for seq, event in enumerate(sample_events(300, items=30)):
        if seq % 3 == 0:
            scores = [twin.score(event.query(), item) for item in model.recommend(event.query(), 100)]
            assert len(scores) == len(twin.items)
            assert np.all(np.diff(scores) <= 1e-5 * np.abs(scores).max(initial=0)), f"event {seq}"
        model.learn(event)
        twin.learn(event)
    rows = model.state.items.rows[: len(twin.items), : spec.settings["factors"]]
    np.testing.assert_allclose(rows, [twin.vectors["item", item] for item in twin.items], atol=1e-4)


def test_new_vectors_are_normal_with_a_deviation_of_a_tenth():
    draw_normal(seeded(1), drawn := np.zeros(200_000, np.float32))
    assert drawn.mean() == pytest.approx(0, abs=0.001)
    assert drawn.std() == pytest.approx(0.1, abs=0.001)
    assert np.mean(np.abs(drawn) > 0.196) == pytest.approx(0.05, abs=0.002)


def test_negative_items_are_drawn_uniformly():
    generator = seeded(2)
    assert np.bincount([draw_below(generator, 7) for _ in range(14_000)]) == pytest.approx(
        [2000] * 7, rel=0.08
    )
