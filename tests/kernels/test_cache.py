"""Compiled code on disk, and the processes that share it."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import hitstream
from tests.transport.support import until

pytestmark = pytest.mark.long


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    hitstream("generate", log := tmp_path / "events.csv", "--events", 500)
    monkeypatch.setenv("HITSTREAM_CACHE", str(tmp_path / "cache"))
    return ["evaluate", log, "-m", "popular"]


def test_processes_that_start_together_compile_once_and_a_damaged_file_is_made_again(evaluate, tmp_path):
    old, foreign, recent = (tmp_path / "cache" / (digit * 16) for digit in "012")
    for folder, file, days in [(old, "lock", 8), (foreign, "notes.txt", 8), (recent, "lock", 6)]:
        folder.mkdir(parents=True)
        (folder / file).touch()
        os.utime(folder, (0, time.time() - days * 86400))
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: hitstream(*evaluate), range(3)))
    assert sum(run.stderr.count("Compiling popular") for run in runs) == 1
    assert (old.exists(), foreign.exists(), recent.exists()) == (False, True, True)

    for number, file in enumerate(tmp_path.glob("cache/*/*.code")):
        content = file.read_bytes()
        file.write_bytes([b"", content[:100], content[:-900] + bytes(900)][number % 3])
    again, warm = hitstream(*evaluate), hitstream(*evaluate)
    assert ("Compiling popular" in again.stderr, "Compiling" in warm.stderr) == (True, False)
    assert again.stdout.splitlines()[2].split()[:6] == runs[0].stdout.splitlines()[2].split()[:6]


def test_a_process_that_is_suspended_while_it_compiles_holds_up_no_other(evaluate, processes):
    suspended = processes.start(*evaluate)
    until(lambda: "Compiling" in suspended.said())
    suspended.send_signal(signal.SIGSTOP)
    assert "Compiling popular" in hitstream(*evaluate, timeout=100).stderr


def test_models_compile_where_no_helper_can_start(tmp_path):
    code = (
        "import sys; from hitstream import Spec; from hitstream.prequential import preparing\n"
        "sys.executable, preparing.usable_cores = 'nowhere', lambda: 2\n"
        "preparing.prepare(specs := [Spec.of('popular'), Spec.of('repeat')], print)\n"
        "assert preparing.is_prepared(specs)"
    )
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"HITSTREAM_CACHE": str(tmp_path)}, check=True
    )
