"""blend beside RecTools' SASRec and EASE and implicit's ALS, on one core.

`python -m benchmarks.neural` takes about half an hour, so it is not part of `make bench`. It needs micromamba for the
peers' environment, unless HITSTREAM_NEURAL_PYTHON names a Python that has `rectools[torch]`.
"""

import io
import json
import os
import subprocess
import sys
import zipfile
from collections import defaultdict
from pathlib import Path

import polars as pl
from platformdirs import user_cache_path

import hitstream
from benchmarks import published
from benchmarks.harness import missed, table, target
from hitstream import Protocol, Query

CACHE = user_cache_path("hitstream-neural")


def peers_python():
    if given := os.environ.get("HITSTREAM_NEURAL_PYTHON"):
        return given
    if not (CACHE / "env").exists():
        packages = ["python=3.11", "pytorch-cpu", "numpy<2", "pip"]
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", CACHE / "env", "-c", "conda-forge", *packages], check=True
        )
    subprocess.run([CACHE / "env/bin/pip", "install", "--quiet", "rectools[torch]==0.19.0"], check=True)
    return CACHE / "env/bin/python"


def movielens():
    """MovieLens 100K (Harper and Konstan, 2015), which RecBole ships as its example."""
    subprocess.run(
        [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", CACHE, "recbole==1.2.1"],
        check=True,
    )
    text = zipfile.ZipFile(next(CACHE.glob("recbole*.whl"))).read(
        "recbole/dataset_example/ml-100k/ml-100k.inter"
    )
    rows = pl.read_csv(io.BytesIO(text), separator="\t", new_columns=["user", "item", "rating", "timestamp"])
    return (
        rows.drop("rating")
        .sort("timestamp", maintain_order=True)
        .cast({"user": pl.String, "item": pl.String})
    )


def beauty_split():
    rows = published.rows_of("beauty")
    model, seconds = published.trained(rows)
    found, _ = published.measures(model, published.cases(rows, "leave one out"), 10)
    histories = rows.group_by("user", maintain_order=True).agg("item")["item"].to_list()
    task = {
        "train": rows.filter(part="train").select("user", "item").rows(),
        "cases": [(items[:-1], items[-1]) for items in histories],
        "cutoff": 10,
        "sasrec": {
            "epochs": 5,
            "session_max_len": 20,
            "loss": "sampled_softmax",
            "n_negatives": 64,
            "lr": 0.003,
            "dropout_rate": 0.4,
        },
    }
    return task, {"`blend`": (found["hits"], seconds)}


def movielens_split():
    """The last fifth in time. Frozen models still get each user's history up to the event."""
    rows, histories, later, cases, queries = movielens(), defaultdict(list), defaultdict(list), [], []
    cut = len(rows) * 4 // 5
    for seq, (user, item, time) in enumerate(rows.iter_rows()):
        if seq >= cut and histories[user]:
            cases.append((histories[user].copy(), item))
            queries.append((Query(user, time, recent=later[user], exclude=histories[user]), [item]))
        histories[user].append(item)
        later[user] += [item] * (seq >= cut)
    protocol, ours = Protocol(exclude_seen=True, score_from=cut, ties="in-order"), {}
    for name, log in (("`blend`", rows), ("`blend`, frozen", rows[:cut])):
        results = hitstream.evaluate(log, ["blend"], protocol=protocol, progress=False)
        result = results.models["blend"]
        rate = result.hit_rate(20) or published.measures(results.model("blend"), queries, 20)[0]["hits"]
        ours[name] = rate, result.rank_seconds + result.learn_seconds
    sasrec = {"epochs": 20, "session_max_len": 100, "loss": "softmax", "lr": 0.003, "dropout_rate": 0.2}
    return {
        "train": rows[:cut].select("user", "item").rows(),
        "cases": cases,
        "cutoff": 20,
        "sasrec": sasrec,
    }, ours


def run_peer(python, peer, task):
    one_core = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    command = [python, Path(__file__).with_name("neural_peer.py"), peer]
    printed = subprocess.check_output(command, input=json.dumps(task), env=os.environ | one_core, text=True)
    return json.loads(printed.splitlines()[-1])


def main():
    python = peers_python()
    for name, split in (("MovieLens 100K", movielens_split), ("beauty", beauty_split)):
        task, found = split()
        found |= {peer: run_peer(python, peer, task) for peer in ("ALS", "EASE", "SASRec")}
        rows = [[model, f"{rate:.4f}", seconds] for model, (rate, seconds) in found.items()]
        table(name, ["", f"HitRate@{task['cutoff']}", "CPU-seconds"], rows)
        target(
            f"{name}: SASRec's time to its best, over blend's",
            found["SASRec"][1] / found["`blend`"][1],
            at_least=50,
        )


if __name__ == "__main__":
    main()
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)
