"""One batch-trained peer on one split. `neural` runs this in an environment that has PyTorch and RecTools.

Standard input has `train` (user and item, in order of time), `cases` (history and target) and `cutoff`. Training is
timed and testing is not. The output is the best hit rate, with the CPU-seconds that it took to get there.
"""

import json
import sys
import time

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from implicit.cpu.als import AlternatingLeastSquares
from rectools.dataset import Dataset
from rectools.models import EASEModel, SASRecModel

PATIENCE = 3


def dataset(pairs):
    frame = pd.DataFrame(pairs, columns=["user_id", "item_id"])
    return Dataset.construct(frame.assign(weight=1, datetime=pd.to_datetime(frame.index, unit="s")))


def timed(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def hit_rate(train, cases, cutoff, score):
    """`score` takes histories as rows of a matrix over the items of `train`."""
    column = {item: place for place, item in enumerate(train.item_id_map.external_ids)}
    hits = 0
    for first in range(0, len(cases), 2000):
        part = cases[first : first + 2000]
        had = scipy.sparse.lil_matrix((len(part), len(column)), dtype=np.float32)
        for row, (history, _) in enumerate(part):
            had[row, [column[item] for item in history if item in column]] = 1
        scores = np.asarray(score(had.tocsr()))
        scores[had.nonzero()] = -np.inf
        best = np.argpartition(-scores, cutoff)[:, :cutoff]
        hits += sum(column.get(wanted, -1) in row for (_, wanted), row in zip(part, best, strict=True))
    return hits / len(cases)


def ease(train, cases, cutoff, _):
    for regularization in (100, 500):
        model = EASEModel(regularization=regularization)
        seconds = timed(lambda model=model: model.fit(train))
        yield hit_rate(train, cases, cutoff, lambda had, model=model: had @ model.weight), seconds


def als(train, cases, cutoff, _):
    for factors, regularization, alpha in ((32, 20, 2), (64, 50, 5), (128, 50, 40)):
        model = AlternatingLeastSquares(factors, regularization, alpha, random_state=0, num_threads=1)
        seconds = timed(lambda model=model: model.fit(train.get_user_item_matrix(), show_progress=False))

        def score(had, model=model):
            return model.recalculate_user(np.arange(had.shape[0]), had) @ model.item_factors.T

        yield hit_rate(train, cases, cutoff, score), seconds


def sasrec(train, cases, cutoff, settings):
    """Tested every few epochs, until that has not helped PATIENCE times."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    epochs, length = settings.pop("epochs"), settings["session_max_len"]
    model = SASRecModel(n_factors=64, n_heads=1, deterministic=True, **settings)
    latest = dataset([(case, item) for case, (history, _) in enumerate(cases) for item in history[-length:]])
    most = cutoff + max(len(history) for history, _ in cases)
    rates, seconds = [], 0
    while not rates or len(rates) - 1 - np.argmax(rates) < PATIENCE:
        seconds += timed(lambda: model.fit_partial(train, min_epochs=epochs, max_epochs=epochs))
        lists = model.recommend(np.arange(len(cases)), latest, most, False, on_unsupported_targets="ignore")
        hits = 0
        for case, items in lists.groupby("user_id")["item_id"]:
            history, wanted = cases[case]
            hits += wanted in items.to_numpy()[~np.isin(items, history)][:cutoff]
        rates.append(hits / len(cases))
        print(f"SASRec: {rates[-1]:.4f} after {seconds:.0f} s", file=sys.stderr, flush=True)
        yield rates[-1], seconds


if __name__ == "__main__":
    task = json.load(sys.stdin)
    peer = {"SASRec": sasrec, "EASE": ease, "ALS": als}[sys.argv[1]]
    print(json.dumps(max(peer(dataset(task["train"]), task["cases"], task["cutoff"], task["sasrec"]))))
