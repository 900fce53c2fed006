"""blend on the whole real logs, with its defaults, against the other built-in models."""

import numpy as np
import pytest

import hitstream
from benchmarks import published
from hitstream import Protocol
from hitstream.models.registry import MODELS, built_in
from tests.support import REAL_LOGS

pytestmark = pytest.mark.long
BASELINES = [*(kind for kind in MODELS if built_in(kind).baseline), "popular,half_life=5000"]
FLOORS = dict(zip(REAL_LOGS, (0.108, 0.305, 0.297, 0.425, 0.760), strict=True))
"""HitRate@20 under the paper's protocol."""


def lost_verdicts(results):
    pairs = [pair for pair in results.summary()["pairs"] if "blend" in (pair["a"], pair["b"])]
    assert len(pairs) == len(results.models) - 1
    return [pair["statement"] for pair in pairs if pair["winner"] != "blend"]


@pytest.mark.parametrize("log", REAL_LOGS)
def test_under_the_papers_protocol_blend_beats_every_other_model(log, data):
    kinds = [kind for kind in MODELS if kind != "logged"]
    results = hitstream.evaluate(
        data / f"{log}.csv.gz", kinds, protocol=Protocol(ties="in-order"), progress=False
    )
    assert results.models["blend"].hit_rate(20) >= FLOORS[log]
    assert lost_verdicts(results) == []


@pytest.mark.parametrize("log", [*REAL_LOGS, "deskdrop", "published/tafeng"])
@pytest.mark.parametrize("delay", [0, 60, 3600])
def test_blend_beats_every_baseline_whatever_the_delay(log, delay, data):
    protocol = Protocol(learn_delay=delay)
    results = hitstream.evaluate(
        data / f"{log}.csv.gz", ["blend", *BASELINES], protocol=protocol, progress=False
    )
    rates = {name: model.hit_rate(20) for name, model in results.models.items()}
    assert max(rates, key=rates.get) == "blend"
    if (log, delay) == ("onlineretail", 0):
        assert rates["blend"] >= 0.150


def test_one_pass_over_sports_beats_the_best_published_figures(data):
    rows = published.rows_of("sports")
    found, cases = published.measures(published.trained(rows)[0], published.cases(rows, "leave one out"), 10)
    assert cases == 35_598 and found["hits"] >= 0.060 and found["NDCG"] >= 0.0323


def test_the_order_of_an_invoices_lines_decides_nothing(data):
    log = hitstream.read_log(data / "onlineretail.csv.gz")
    shuffled = log.frame[np.random.default_rng(0).permutation(len(log))].sort("time", maintain_order=True)
    plain, mixed = (hitstream.evaluate(one, progress=False) for one in (log, log.with_frame(shuffled)))
    for name, model in plain.models.items():
        assert mixed.models[name].hit_rate(20) == pytest.approx(model.hit_rate(20), abs=0.01)
    winners = [[pair["winner"] for pair in results.summary()["pairs"]] for results in (plain, mixed)]
    assert winners[0] == winners[1]
