"""Every model beside the peer libraries, on one core, on the first 30,000 events of four logs."""

import json
import os
import subprocess
import sys
from pathlib import Path

from platformdirs import user_cache_path

from benchmarks.harness import PEER_LOGS, table, target
from benchmarks.offline import LEARNERS, loaded, timed
from hitstream.models.tables.ids import IdTable

HERE = Path(__file__).parent
CPU_SECONDS = {"flurs ISGD": 120, "rtrec SLIM": 120, "river FunkMF": 8}


def peers_python():
    folder = user_cache_path("hitstream-peers")
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", "-r", HERE / "peers.txt"], check=True)
    return folder / "bin/python"


def run_peer(python, peer, log, seconds):
    numbers = [IdTable([]).add(log.frame[column].to_list()).tolist() for column in ("user", "item")]
    done = subprocess.run(
        [python, HERE / "peer.py", peer, str(seconds)],
        input=json.dumps(list(zip(*numbers, log.frame["time"].to_list(), strict=True))),
        env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    return json.loads(done.stdout.splitlines()[-1])


def main(events=30_000):
    python, logs = peers_python(), [loaded(name, events) for name in PEER_LOGS]
    peers = {
        peer: [run_peer(python, peer, log, seconds) for log in logs] for peer, seconds in CPU_SECONDS.items()
    }
    ours = {kind: [timed(log, kind, repeats=3) for log in logs] for kind in LEARNERS}

    def cell(run):
        stopped = f" (first {run['events']:,})" if run["events"] < events else ""
        return f"{run['hit_rate']:.3f}, {run['rate']:,.0f}{stopped}"

    rows = [[peer, *map(cell, runs)] for peer, runs in peers.items()]
    rows += [
        [f"`{kind}`", *(f"{r.hit_rate:.3f}, {r.rate:,.0f}" for r in runs)] for kind, runs in ours.items()
    ]
    table("HitRate@20, then events per CPU-second", ["", *PEER_LOGS], rows)

    for kind, runs in ours.items():
        peer = "rtrec SLIM" if kind == "blend" else "flurs ISGD"
        ratios = [run.rate / theirs["rate"] for run, theirs in zip(runs, peers[peer], strict=True)]
        each = ", ".join(f"{ratio:.0f}" for ratio in ratios)
        target(
            f"{kind} over {peer}, the least of {each}", min(ratios), at_least=200 if kind == "isgd" else 20
        )
    theirs = run_peer(python, "flurs iFM", logs[-1], 20)
    name = f"ifm over flurs iFM ({cell(theirs)}) on {PEER_LOGS[-1]}"
    target(name, ours["ifm"][-1].rate / theirs["rate"], at_least=500)
