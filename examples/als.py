"""implicit's ALS, refitted every night: `hitstream evaluate LOG -m examples/als.py:ALS,every=1d`. Needs implicit."""

from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

from hitstream import Retrained


def fit(history, factors=64, regularization=50.0, alpha=5.0, iterations=10, seed=0):
    with threadpool_limits(1, "blas"):  # implicit has threads of its own
        model = AlternatingLeastSquares(
            factors, regularization, alpha, iterations=iterations, random_state=seed
        )
        model.fit(history.matrix.log1p(), show_progress=False)
    return model.user_factors, model.item_factors


ALS = Retrained(fit, every="1d")
