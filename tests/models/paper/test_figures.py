"""HitRate@20 on the real logs, against independent programs written from the same equations, and the paper."""

import pytest

import hitstream
from tests.support import REAL_LOGS

pytestmark = pytest.mark.long

SETTINGS = "factors=64,iterations=4,learn_rate=0.05,regularization=0.01"
CONTEXT = ["ctx_rented_for", None, None, "ctx_hour", "ctx_hour"]
ATTRIBUTE = ["item_category", "item_genre", "item_artist", None, None]
SCORED = [76_695, 83_446, 116_927, 392_003, 146_855]
EXACT = {
    "popular": [0.0399, 0.1710, 0.0119, 0.0597, 0.0559],
    "popular,half_life=5000": [0.0553, 0.2370, 0.0252, 0.0750, 0.0624],
}
WITHIN_A_TENTH = {
    f"raisgd,{SETTINGS},negatives=1": [0.0248, 0.0933, 0.0942, 0.0781, 0.6021],
    f"cora,{SETTINGS},negatives=1,user_weight=0,item_weight=1": [0.0258, 0.0925, 0.1083, None, None],
    f"ipitf,{SETTINGS}": [0.0876, 0.2261, 0.0360, 0.0860, 0.4472],
}


@pytest.mark.parametrize("place", range(5), ids=REAL_LOGS)
def test_the_models_give_the_reference_figures(data, place):
    log = hitstream.read_log(
        data / f"{REAL_LOGS[place]}.csv.gz",
        hitstream.LogOptions(context=CONTEXT[place], item_attribute=ATTRIBUTE[place]),
    )
    for spec, figures in (EXACT | WITHIN_A_TENTH).items():
        if figures[place] is not None:
            (row,) = (
                hitstream.evaluate(log, [spec], protocol=hitstream.Protocol(ties="in-order"))
                .frame()
                .to_dicts()
            )
            assert row["scored"] == SCORED[place]
            tolerance = {"abs": 0.00005} if spec in EXACT else {"rel": 0.1}
            assert row["hit_rate@20"] == pytest.approx(figures[place], **tolerance), spec


@pytest.mark.parametrize("spec", ["ipitf", f"ipitf,{SETTINGS}"])
def test_ipitf_gives_the_papers_row_for_renttherunway(data, spec):
    (row,) = (
        hitstream.evaluate(
            data / "renttherunway.csv.gz",
            [spec],
            protocol=hitstream.Protocol(score="known-context", ties="in-order"),
            options=hitstream.LogOptions(context="item_category"),
        )
        .frame()
        .to_dicts()
    )
    assert row["scored"] == 76_649
    found = [row[f"hit_rate@{cutoff}"] for cutoff in (1, 5, 10, 20)]
    assert found == pytest.approx([0.02888, 0.09345, 0.13842, 0.20245], rel=0.1)


@pytest.mark.parametrize("name", REAL_LOGS)
def test_no_factor_model_diverges_with_its_defaults(data, name):
    kinds = ["isgd", "raisgd", "cora", "ifm", "cp", "ipitf"]
    assert list(hitstream.evaluate(data / f"{name}.csv.gz", kinds).models) == kinds
