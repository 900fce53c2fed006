"""Faults of the cluster and the disk in mid-run. Every rank must still be that of `evaluate`."""

import json
import re
import signal
import urllib.request

import psutil
import pytest

from hitstream import checkpoints
from hitstream.consumer.exporter.state import RunState
from hitstream.logs.generate import generate
from hitstream.logs.read import read_log
from hitstream.transport.ends import read_tail
from tests.kafka.fixtures import own_cluster
from tests.producers.relay.support import Live, click
from tests.support import missing
from tests.transport.support import assert_as_offline, run_on, until, where

pytestmark = pytest.mark.long
MODELS = ["raisgd", "popular"]
EVENTS = 20_000


class Comparison:
    """The parts of a run as processes. The replay is too slow to end before `finish` restarts it flat out."""

    def __init__(self, run, processes, folder):
        self.run, self._processes, self._folder, self.log = run, processes, folder, folder / "log.parquet"
        generate(EVENTS, 300, 400).write_parquet(self.log)
        self.parts = {}
        for name in ("export", *MODELS):
            self.start(name)
        self.replay = processes.start("replay", self.log, "--rate", 50, *where(run))
        self.advance()

    def start(self, name):
        ends = [f"--until-ended={model}" for model in MODELS]
        command = ["export", "--listen", "127.0.0.1:0", *ends] if name == "export" else ["consume", name]
        state = ["--state", self._folder / name, "--checkpoint-every", 0.5]
        self.parts[name] = self._processes.start(*command, *state, *where(self.run))

    def reached(self):
        """The events that the exporter has from the slowest model."""
        for process in (self.replay, *self.parts.values()):
            assert process.poll() is None, process.said()
        if not (address := re.search(r"http://127.0.0.1:\d+", self.parts["export"].said())):
            return 0
        with urllib.request.urlopen(f"{address[0]}/summary") as answer:
            models = json.load(answer)["runs"].get(self.run.name, {}).get("models", {})
        return min(models.get(name, {}).get("events", 0) for name in MODELS)

    def advance(self):
        """Wait until events that are yet to be written have come through every part."""
        tail = read_tail(self.run)
        until(lambda: self.reached() > (tail.next_seq if tail else 0) + 100, seconds=240)

    def finish(self):
        self.replay.terminate()
        self.replay.wait()
        for process in (self._processes.start("replay", self.log, *where(self.run)), *self.parts.values()):
            assert process.wait(240) == 0, process.said()
        run_state = RunState.open(self._folder / "export", self.run.name)
        assert_as_offline(lambda name: run_state.board.ranks(name)[1], read_log(self.log), MODELS)


def test_a_broker_restart_is_waited_out_aloud(processes, tmp_path):
    with own_cluster() as cluster:
        live = Live(cluster.address, "relayed", partitions=3)
        relay = processes.start("relay", live.topic, *where(live.run))
        comparison = Comparison(run_on(cluster.address, "restart"), processes, tmp_path)
        until(lambda: "Relaying" in relay.said())
        live.send(map(click, range(5000)))
        cluster.stop()
        for process in (relay, comparison.replay, *comparison.parts.values()):
            until(lambda process=process: "unreachable" in process.said())
        cluster.start(1)
        live.send(map(click, range(5000, 10_000)))
        comparison.advance()
        comparison.finish()
        until(lambda: live.passed() >= 10_000)
        assert sorted(live.items()) == sorted(f"i{n}" for n in range(10_000))


def test_the_loss_of_the_leader_in_three_brokers_changes_no_rank(processes, tmp_path):
    # The default of nine seconds before a dead broker is noticed would only make the test slower.
    quick = {"broker.session.timeout.ms": 4000, "broker.heartbeat.interval.ms": 500}
    with own_cluster(3, settings=quick) as cluster:
        run = run_on(cluster.address, "leader")
        comparison = Comparison(run, processes, tmp_path)

        def partition(topic):
            return run.cluster.admin.list_topics(topic, timeout=30).topics[topic].partitions[0]

        for topic in (run.events, run.results):
            until(lambda topic=topic: len(partition(topic).isrs) == 3)
            leader = partition(topic).leader
            cluster.kill(leader)
            comparison.advance()
            if topic == run.events:
                cluster.start(leader)
        comparison.finish()


def test_a_full_disk_at_a_checkpoint_loses_nothing_even_in_a_crash(
    apache_kafka, run_name, processes, tmp_path
):
    if not hasattr(psutil, "RLIMIT_FSIZE"):
        missing("this system cannot limit the file size of a running process")
    comparison = Comparison(run_on(apache_kafka, run_name), processes, tmp_path)
    until(lambda: checkpoints.load(tmp_path / "raisgd")[0]["model"])
    until(lambda: (tmp_path / "export" / run_name / checkpoints.LATEST).exists())
    for process in comparison.parts.values():
        # Room for a few more lines of output, but not for a checkpoint.
        psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (1000, psutil.RLIM_INFINITY))
        until(lambda process=process: "File too large" in process.said())
    comparison.advance()

    psutil.Process(comparison.parts["popular"].pid).rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
    for name in ("raisgd", "export"):
        comparison.parts[name].kill()
        comparison.parts[name].wait()
        comparison.start(name)
    comparison.finish()
    assert "resumes at event" in comparison.parts["raisgd"].said()
    assert checkpoints.load(tmp_path / "popular")[0]["position"]["next_seq"] == EVENTS


def test_a_topic_deleted_and_created_again_is_never_read_as_the_old(
    apache_kafka, run_name, processes, tmp_path
):
    run = run_on(apache_kafka, run_name)
    old = Comparison(run, processes, tmp_path)
    # One model sleeps through it all, and wakes to a topic that is longer than what it had read.
    old.parts["popular"].send_signal(signal.SIGSTOP)
    for topic in (run.events, run.results):
        run.cluster.admin.delete_topics([topic])[topic].result()
    for process in (old.replay, old.parts["raisgd"], old.parts["export"]):
        assert process.wait(120) == 1, process.said()
        assert "deleted" in process.said() and "Traceback" not in process.said(), process.said()

    (tmp_path / "again").mkdir()
    new = Comparison(run, processes, tmp_path / "again")
    new.finish()
    old.parts["popular"].send_signal(signal.SIGCONT)
    assert old.parts["popular"].wait(120) == 1
    assert "deleted" in old.parts["popular"].said(), old.parts["popular"].said()

    before = {path: path.read_bytes() for path in tmp_path.glob("*/**/*.checkpoint")}
    for name in ("raisgd", "export"):
        old.start(name)
        assert old.parts[name].wait(120) == 1
        assert "left untouched" in old.parts[name].said()
    assert {path: path.read_bytes() for path in before} == before
