"""`run` and `demo`, as a user starts them."""

import json
import os
import re
import signal
import socket
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from hitstream import LogOptions, evaluate, read_results
from hitstream.logs.generate import generate
from hitstream.protocol import Protocol
from tests.support import hitstream
from tests.transport.support import (
    ANY_PORT,
    assert_as_offline,
    has_gone,
    odd_model,
    own_model,
    stored,
    until,
    where,
)


@pytest.fixture
def path(tmp_path):
    generate(3000, 60, 120).write_csv(tmp_path / "events.csv")
    return tmp_path / "events.csv"


@pytest.mark.long
def test_announced_items_are_candidates_over_kafka_as_offline(path, tmp_path):
    items, out, models = tmp_path / "items.csv", tmp_path / "out", ["blend", "raisgd"]
    items.write_text("item,shelf\n" + "".join(f"i{item},s{item % 7}\n" for item in reversed(range(130))))
    hitstream(
        "run", path, "-mblend", "-mraisgd", "--items", items, "--announced-items", "--out", out, ANY_PORT
    )
    announced, plain = (
        evaluate(
            path, models, protocol=Protocol(announced_items=flag), options=LogOptions(items=items)
        ).ranks()
        for flag in (True, False)
    )
    assert read_results(out).ranks().equals(announced) and not announced.equals(plain)


@pytest.mark.long
def test_the_others_finish_as_offline_when_a_model_fails_and_nothing_is_left(path, tmp_path):
    scratch, out = tmp_path / "scratch", tmp_path / "out"
    scratch.mkdir()
    models = ["-m", "isgd,factors=8", "-m", f"{own_model(tmp_path)},fail_at=1000"]
    rules = ["--score-from=25%", "--exclude-seen", "--cutoffs=3,7"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        options = ["--json", "--out", out, "--listen", listen]
        done = hitstream(
            "run", path, *models, *rules, *options, status=1, env=os.environ | {"TMPDIR": scratch}
        )
    assert "Metrics: http://127.0.0.1:" in done.stderr and listen not in done.stderr
    assert re.search(r"1 of 2 models failed: Latest\.\n.*event 1,?000.*out of order", done.stderr)
    assert list(json.loads(done.stdout)["models"]) == ["isgd"]
    protocol = Protocol(score_from=750, exclude_seen=True, cutoffs=(3, 7))
    assert_as_offline(stored(out), path, ["isgd,factors=8"], protocol=protocol)
    assert not (tmp_path / "state-home").exists() and not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), pytest.param(signal.SIGKILL, -9, marks=pytest.mark.long)]
)
def test_a_signal_leaves_no_process_behind(path, processes, tmp_path, number, status):
    options = {"start_new_session": True, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    run = processes.start("run", path, "-m", "popular", "--rate=20", ANY_PORT, **options)
    until(lambda: "popular: " in run.said())
    children = psutil.Process(run.pid).children(recursive=True)
    os.killpg(run.pid, number)
    assert run.wait(60) == status and "Traceback" not in run.said()
    assert len(children) == 2
    until(lambda: all(map(has_gone, children)), 0 if number == signal.SIGINT else 60)


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere each child is a new interpreter")
def test_compiled_models_run_in_forks_that_show_their_command_and_fail_by_name(path, processes, tmp_path):
    evaluate(path, ["popular", "repeat"], progress=False)
    options = ["-m", "popular", "-m", "repeat", "--rate=500", "--out", tmp_path / "out", ANY_PORT]
    run = processes.start("run", path, *options)
    until(lambda: "Metrics:" in run.said())
    (child,) = [
        one for one in psutil.Process(run.pid).children() if "consume repeat" in " ".join(one.cmdline())
    ]
    flags, forked_without_exec = (
        int(Path(f"/proc/{child.pid}/stat").read_text().rpartition(")")[2].split()[6]),
        0x40,
    )
    child.kill()
    assert flags & forked_without_exec and run.wait(120) == 1
    assert "Model repeat failed. Its process was killed by signal 9" in run.said()
    assert_as_offline(stored(tmp_path / "out"), path, ["popular"])


@pytest.mark.long
def test_a_model_that_hangs_or_exits_fails_by_name_and_a_slow_one_finishes(path, tmp_path):
    odd = {"asleep": "time.sleep(1e6)", "native": "sum(range(10**15))", "gone": "os._exit(0)"}
    specs = [odd_model(tmp_path, name, does) for name, does in odd.items()]
    # One batch of this model outlasts the timeout, though no call does.
    specs.append(odd_model(tmp_path, "slow", "self.nap = 0.4", at=2990))
    models = [word for spec in specs for word in ("-m", spec)]
    done = hitstream("run", path, *models, "--hang-timeout=2s", "--json", ANY_PORT, status=1)
    summary = json.loads(done.stdout)
    assert list(summary["models"]) == ["slow"] and summary["models"]["slow"]["events"] == 3000
    assert re.search(r"not returned from learn\(\) \(.*own.py, line \d+\)", summary["failed"]["asleep"])
    assert "has not returned" in summary["failed"]["native"]
    assert "ended with status 0" in summary["failed"]["gone"]


@pytest.mark.long
def test_a_model_that_hangs_while_it_is_made_fails_too(path, tmp_path):
    models = ["-m", "popular", "-m", odd_model(tmp_path, "asleep", "time.sleep(1e6)", at="none")]
    done = hitstream("run", path, *models, "--hang-timeout=2s", "--json", ANY_PORT, status=1)
    assert list(json.loads(done.stdout)["models"]) == ["popular"] and "from __init__()" in done.stderr


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_run_and_consume_while_a_model_hangs(path, embedded_run, processes, tmp_path, number):
    hitstream("replay", path, *where(embedded_run))
    spec = odd_model(tmp_path, "native", "sum(range(10**15))")
    run = processes.start("run", path, "-m", spec, ANY_PORT)
    consumer = processes.start("consume", spec, *where(embedded_run))
    children = []
    for process in (run, consumer):
        until(lambda said=process.said: "about to misbehave" in said())
        children += psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
    assert (run.wait(60), consumer.wait(60)) == (130, -signal.SIGKILL)
    assert "Model native has not returned" in consumer.said()
    until(lambda: all(map(has_gone, children)))


def test_a_type_that_no_event_has_is_refused(path):
    assert "--type" in hitstream("run", path, "-m", "popular", "--score-on=buy", status=1).stderr


@pytest.mark.long
def test_an_edited_model_is_refused_by_its_old_run_and_shows_no_figure(path, embedded_run, tmp_path):
    command = ["run", path, "-m", own_model(tmp_path), ANY_PORT, *where(embedded_run)]
    assert "--ties" not in hitstream(*command, "--ties=in-order").stderr
    assert json.loads(hitstream(*command, "--json").stdout)["protocol"]["ties"] == "in-order"
    source = tmp_path / "own.py"
    source.write_text(source.read_text().replace("> 20", "> 2"))
    done = hitstream(*command, status=1)
    assert "code has changed" in done.stderr and "HR@" not in done.stdout + done.stderr


@pytest.mark.long
def test_run_and_report_give_the_verdicts_of_evaluate(path, embedded_run):
    common = [path, "-m", "popular", "-m", "repeat", "--json"]
    offline, live, reported = (
        json.loads(hitstream(*command).stdout)
        for command in (
            ["evaluate", *common],
            ["run", *common, "--shards=2", ANY_PORT, *where(embedded_run)],
            ["report", "--json", *where(embedded_run)],
        )
    )
    assert offline["pairs"] == live["pairs"] == reported["pairs"]


@pytest.mark.long
def test_the_demo_says_that_it_is_synthetic_and_can_keep_serving(processes, tmp_path):
    demo = processes.start(
        "demo", "--events=2000", "-m", "popular", "--shards=2", "--keep-serving", ANY_PORT, cwd=tmp_path
    )
    address = until(lambda: re.search(r"Still serving (\S+)", demo.said()))[1]
    metrics = build_opener(ProxyHandler({})).open(address).read().decode()
    assert 'hitstream_events_total{model="popular",run="default"} 2000' in metrics
    demo.send_signal(signal.SIGINT)
    assert demo.wait(60) == 0 and "synthetic" in demo.said()


@pytest.mark.long
def test_a_used_run_never_passes_off_its_old_results_as_new_ones(path, kafka_run):
    command = ["run", path, ANY_PORT, *where(kafka_run)]
    hitstream(*command, "-m", "popular")
    assert "half_life is" in hitstream(*command, "-m", "popular,half_life=50", status=1).stderr
    assert "not from this log" in hitstream(*command, "-m", "isgd", "--limit=10", status=1).stderr
