"""The counting baselines on the real logs, against what unbounded tables reached there."""

import pytest

from hitstream import evaluate
from hitstream.logs.options import LogOptions
from hitstream.protocol import Protocol
from tests.support import REAL_LOGS

pytestmark = pytest.mark.long
REFERENCE = {
    "popular-in-context": (0.0935, 0.2370, 0.0252, 0.0605, 0.0960),
    "repeat": (0.0029, None, 0.1381, 0.1127, 0.7181),
    "markov": (0.0323, 0.1550, 0.1552, 0.3290, 0.4708),
    "itemknn": (0.0462, 0.2032, 0.2290, 0.3422, 0.6810),
}
"""HitRate@20 on each of REAL_LOGS. Without a context, `popular-in-context` is `popular` at the same half-life."""


@pytest.mark.parametrize("log", REAL_LOGS)
def test_the_baselines_come_within_5_percent_of_the_reference(data, log):
    models = evaluate(
        data / f"{log}.csv.gz", list(REFERENCE), protocol=Protocol(ties="in-order"), progress=False
    ).summary()["models"]
    for kind, figures in REFERENCE.items():
        if reference := figures[REAL_LOGS.index(log)]:
            assert models[kind]["hit_rate"]["20"] >= 0.95 * reference, kind


def test_popular_in_context_beats_the_paper_at_its_own_experiment(data):
    results = evaluate(
        data / "renttherunway.csv.gz",
        ["popular-in-context,half_life=10000"],
        options=LogOptions(context=["item_category"]),
        protocol=Protocol(score="known-context", ties="in-order"),
        progress=False,
    )
    hit_rate = results.summary()["models"]["popular-in-context"]["hit_rate"]
    for cutoff, reference in {"1": 0.0324, "5": 0.1047, "10": 0.1601, "20": 0.2359}.items():
        assert hit_rate[cutoff] >= 0.95 * reference
