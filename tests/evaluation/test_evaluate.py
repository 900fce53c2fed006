import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from itertools import starmap

import numpy as np
import pytest

from hitstream import (
    Event,
    HitstreamError,
    LogOptions,
    ModelsFailed,
    Notice,
    Protocol,
    Spec,
    evaluate,
    read_results,
)
from hitstream.evaluation import threads, workers
from hitstream.logs.read import read_log
from hitstream.prequential.engine import Prequential
from tests.study.support import LATEST, Latest, small_file, small_frame
from tests.support import HITSTREAM, ROOT, hitstream


@pytest.mark.parametrize("threads", [1, 3])
def test_ranks_are_the_engines_however_the_work_is_shared(threads, monkeypatch):
    monkeypatch.setattr(workers, "BLOCK", 100)
    monkeypatch.setattr(workers, "MODELS_PER_THREAD", 2)
    log = read_log(small_frame(1500))
    specs = [Spec.of(Latest), *(Spec.of("raisgd", f"seed {seed}", seed=seed) for seed in range(7))]
    results = evaluate(log, specs, threads=threads)
    assert list(results.models) == [spec.name for spec in specs]
    for spec in specs:
        alone = Prequential(spec, Protocol()).process(next(log.stream()))
        np.testing.assert_array_equal(results.ranks_of(spec.name), alone.ranks)


def test_the_model_with_the_longest_to_go_is_served_first(monkeypatch):
    monkeypatch.setattr(workers, "BLOCK", 100)
    process, served = Prequential.process, []

    def timed(engine, block, last=False, choose=None):
        if len(block) > 1:
            served.append(engine.spec.name)
        seconds = 10.0 if engine.spec.name == "slow" else 1.0
        return process(engine, block, last)._replace(rank_seconds=seconds * (not last), learn_seconds=0.0)

    monkeypatch.setattr(Prequential, "process", timed)
    results = evaluate(small_frame(400), ["popular,name=quick", "popular,name=slow"], threads=1)
    assert served == ["quick", *["slow"] * 4, *["quick"] * 3]
    assert results.summary()["models"]["slow"]["seconds"] == 40


def test_models_run_at_the_same_time_and_an_own_model_keeps_its_thread():
    meeting = threading.Barrier(2, timeout=60)

    class Meets(Latest):
        def learn(self, event):
            if not self.events:
                self.thread = threading.get_ident()
                meeting.wait()
            assert self.thread == threading.get_ident()
            super().learn(event)

    specs = [Spec.of(Meets, "one"), Spec.of(Meets, "other"), "popular"]
    assert len(evaluate(small_frame(), specs, threads=2).models) == 3


def test_a_path_a_frame_and_events_give_the_same_results(tmp_path):
    frame = small_frame()
    events = (event for block in read_log(frame).stream() for event in block)
    first, *others = (
        evaluate(log, ["popular"]) for log in (small_file(tmp_path), frame, frame.to_pandas(), events)
    )
    assert all(results.ranks().equals(first.ranks()) for results in others)
    ranks, (row,) = first.ranks()["popular"].drop_nulls(), first.frame().to_dicts()
    assert (row["model"], row["scored"], row["hit_rate@5"]) == (
        "popular",
        2940,
        ranks.is_between(1, 5).mean(),
    )


def test_notices_reach_the_models():
    events = [Event("ann", "tea"), Event("ann", "tea"), Notice("unavailable", "tea"), Event("ann", "tea")]
    assert evaluate(events, ["popular"]).ranks()["popular"].to_list() == [None, 1, 0]


def test_a_failure_is_raised_with_the_results_of_the_others():
    with pytest.raises(ModelsFailed, match="2 of 3 models failed: Latest, raisgd") as caught:
        evaluate(small_frame(), [Spec.of(Latest, fail_at=700), "popular", "raisgd,learn_rate=9"])
    results = caught.value.results
    assert list(results.models) == ["popular"]
    assert "event 700" in results.failed["Latest"]
    assert "learn_rate" in results.failed["raisgd"]


def test_a_failure_sets_the_exit_status_and_costs_no_other_results(tmp_path):
    models = ["-m", f"{LATEST},fail_at=5,chatty=true", "-m", "popular"]
    done = hitstream(
        "evaluate", small_file(tmp_path), *models, "--json", "--out", tmp_path / "out", status=1, cwd=ROOT
    )
    summary = json.loads(done.stdout)
    assert (list(summary["models"]), list(summary["failed"])) == (["popular"], ["Latest"])
    assert "1 of 2 models failed: Latest" in done.stderr
    assert read_results(tmp_path / "out").summary() == summary
    assert "out of order" in (tmp_path / "out/report.html").read_text()


def test_the_summary_has_the_promised_fields(tmp_path, command):
    summary = command(
        "evaluate", small_file(tmp_path), "-m", "popular", "-m", "raisgd", "--json", "--window", 100
    )
    assert (summary["events"], summary["window"], summary["leaks"]) == (3000, 100, [])
    model, (pair,) = summary["models"]["raisgd"], summary["pairs"]
    assert list(model["hit_rate"]) == ["1", "5", "10", "20"]
    assert model["settings"] == Spec.of("raisgd").settings
    assert min(model["seconds"], summary["seconds"]) > 0
    assert (pair["a"], pair["b"], pair["winner"]) == ("popular", "raisgd", None)
    assert 0 < pair["n10"] + pair["n01"] <= 100
    assert pair["mcnemar"] == pytest.approx((pair["n10"] - pair["n01"]) ** 2 / (pair["n10"] + pair["n01"]))


def test_the_table_shows_names_as_text_and_marks_a_leak(tmp_path, command):
    printed = command(
        "evaluate", small_file(tmp_path), "-m", "popular,name=[red]x[/red]", "--context", "item_category"
    )
    assert "[red]x[/red]" in printed
    assert "Leak: the context column 'item_category'" in printed


@pytest.mark.parametrize("option", [{"window": 0}, {"threads": 0}])
def test_a_wrong_option_is_refused_before_the_log_is_read(option):
    with pytest.raises(HitstreamError, match=next(iter(option))):
        evaluate("no such file", ["popular"], **option)


@pytest.mark.parametrize("option", ["score_on", "learn_on"])
def test_types_that_match_nothing_are_refused_with_those_that_there_are(option):
    events = [Event("ann", "tea", type="view"), Event("ann", "jam", type="buy"), Event("bob", "jam")]
    with pytest.raises(HitstreamError, match=r"purchase matches no .* buy, view"):
        evaluate(events, ["popular"], protocol=Protocol(**{option: "purchase"}))
    with pytest.raises(HitstreamError, match="with `type`"):
        evaluate(small_frame(), ["popular"], protocol=Protocol(**{option: "purchase"}))


def test_a_time_column_with_one_value_stops_unless_the_order_is_asked_for():
    frame = small_frame()
    constant = frame.with_columns(timestamp=1_700_000_000)
    with pytest.raises(HitstreamError, match=r"same time, 2023-11-14.*time='none'"):
        evaluate(constant, ["popular"])
    expected = evaluate(constant, ["popular"], protocol=Protocol(ties="in-order")).ranks()
    assert evaluate(constant, ["popular"], options=LogOptions(time="none")).ranks().equals(expected)
    assert evaluate(frame.drop("timestamp"), ["popular"]).ranks().equals(expected)
    assert evaluate(starmap(Event, frame["user", "item"].rows()), ["popular"]).ranks().equals(expected)


def test_the_summary_says_what_a_delay_means_without_times():
    events, protocol = [Event("ann", "tea")] * 5, Protocol(learn_delay=2)
    assert "--learn-delay means 2 events" in evaluate(events, ["popular"], protocol=protocol).warnings()[0]
    assert evaluate(small_frame(), ["popular"], protocol=protocol).problems == []


def test_hung_models_hold_up_no_other_and_ctrl_c_gives_the_others_results(monkeypatch):
    monkeypatch.setattr(threads, "HUNG_SECONDS", 0.1)
    monkeypatch.setattr(workers, "MODELS_PER_THREAD", 1)
    monkeypatch.setattr(workers, "GRACE_SECONDS", 0)
    released, wait_for = threading.Event(), workers.wait_for

    class Hangs(Latest):
        def learn(self, event):
            released.wait(120)

    def interrupt_once_popular_has_ended(threads, seconds):
        wait_for(threads, seconds)
        if seconds and not threads[-1].is_alive():
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(workers, "wait_for", interrupt_once_popular_has_ended)
    with pytest.raises(KeyboardInterrupt) as caught:
        evaluate(small_frame(), [Spec.of(Hangs, "one"), Spec.of(Hangs, "other"), "popular"], threads=1)
    released.set()
    assert list(caught.value.results.models) == ["popular"]
    assert "Model other has not returned from learn" in caught.value.results.failed["other"]


def test_a_slow_model_is_not_taken_for_hung(monkeypatch, capsys):
    monkeypatch.setattr(threads, "HUNG_SECONDS", 0.1)

    class Slow(Latest):
        def learn(self, event):
            time.sleep(0.002)

    evaluate(small_frame(400), [Slow])
    assert "has not returned" not in capsys.readouterr().err


HANGS = """
import threading
from concurrent.futures import ThreadPoolExecutor

def hang():
    print("hanging", flush=True)
    {}

class Hangs:
    def learn(self, event): hang()
    def recommend(self, query, n): return []
"""


@pytest.mark.long
@pytest.mark.parametrize(
    "source",
    [
        HANGS.format("while True: pass"),
        HANGS.format("ThreadPoolExecutor().submit(threading.Event().wait).result()"),
        HANGS.format("threading.Event().wait()") + "hang()",
    ],
    ids=["in a loop", "in a pool", "as it is imported"],
)
def test_ctrl_c_ends_the_command_while_a_model_hangs(tmp_path, source):
    (tmp_path / "hangs.py").write_text(source)
    arguments = ["evaluate", small_file(tmp_path), "-m", "./hangs.py:Hangs", "-m", "popular"]
    with subprocess.Popen([*HITSTREAM, *arguments], stderr=subprocess.PIPE, cwd=tmp_path) as process:
        assert b"hanging\n" in process.stderr
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        process.kill()
    assert process.returncode == 130


def test_evaluate_loads_no_library_that_only_the_study_tools_need(tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        *HITSTREAM[1:],
        "evaluate",
        small_file(tmp_path),
        "-m",
        "popular",
    ]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "polars" in loaded
    assert not loaded & {"matplotlib", "optuna", "jinja2", "confluent_kafka"}


@pytest.mark.long
def test_a_terminal_shows_progress_and_ctrl_c_ends_the_work(tmp_path):
    methods = " def learn(self, event): time.sleep(0.005)\n def recommend(self, query, n): return []"
    (tmp_path / "slow.py").write_text(f"import time\nclass Slow:\n{methods}")
    ours, theirs = os.openpty()
    arguments = ["evaluate", small_file(tmp_path, 100_000), "-m", "./slow.py:Slow", "--out", "out"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([*HITSTREAM, *arguments], stderr=theirs, cwd=tmp_path, env=environment) as process:
        os.close(theirs)
        shown = b""
        while b"512 events" not in shown:
            shown += os.read(ours, 65536)
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(120)
        process.kill()
    assert process.returncode == 130
    os.close(ours)
    assert not (tmp_path / "out").exists()
