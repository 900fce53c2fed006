"""`up` on several machines."""

import os
import signal
import time
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import replace

import msgspec
import polars as pl
import psutil
import pytest

from hitstream.checkpoints.stores import open_store
from hitstream.consumer.exporter.collect import collect
from hitstream.errors import HitstreamError
from hitstream.logs.generate import generate
from hitstream.logs.read import read_log
from hitstream.runs.workers.jobs import Entry, JobList
from hitstream.runs.workers.worker import Report, workers_of
from hitstream.transport.ends import read_tail
from hitstream.transport.receiver import one_off_reader
from hitstream.transport.results import read_results
from hitstream.transport.sender import Sender
from hitstream.transport.topics import ensure_topic, partitions_of
from hitstream.transport.writer import EventWriter
from tests.kafka.fixtures import own_cluster
from tests.producers.relay.support import START, Live
from tests.runs.network import Network
from tests.runs.test_up import has_reached, status
from tests.support import ROOT, hitstream
from tests.transport.support import (
    ANY_PORT,
    assert_as_offline,
    beside,
    block,
    published,
    read_all,
    until,
    where,
)

MODELS = ["popular", "repeat", "markov", "isgd", "raisgd"]
WRITING = "replay+relay"


def clicks(count):
    frame = generate(count, 60, 120).select("user", "item")
    return frame.with_columns(ts=START + pl.int_range(count))


def start_up(processes, file, home, *options, **more):
    """Each has a state folder of its own, as on a machine of its own."""
    return processes.start("up", file, *options, env=os.environ | {"XDG_STATE_HOME": str(home)}, **more)


def settled(run, count, jobs):
    """The workers, if so many share these jobs evenly, and have told how each is."""
    workers = workers_of(run)
    shares = [len(worker.jobs) for worker in workers]
    whole = len(workers) == count and sum(shares) == jobs and max(shares) - min(shares) <= 1
    time.sleep(0 if whole else 0.5)
    return workers if whole and all(len(w.parts) >= len(w.jobs) for w in workers) else None


@pytest.mark.long
def test_workers_agree_on_each_jobs_partition_however_their_files_differ(kafka_run):
    ensure_topic(kafka_run.cluster, kafka_run.events)
    with closing(JobList(kafka_run, 2)) as one, closing(JobList(kafka_run)) as other:
        one.enter({"a": "a", "b": "b"})
        other.enter({"c": "c", "b": "b"})
        with closing(Sender(kafka_run.cluster, kafka_run.jobs)) as stranger:
            stranger.send([b"odd", b'{"v":1,"kind":"job","topic":"an earlier one","name":"d"}'], b"key")
            stranger.flush()
        other.retire("a")
        until(lambda: one.refresh() or one.retired == {"a"})
        assert list(one.models) == list(other.models) == ["a", "b", "c"]
    until(lambda: partitions_of(kafka_run.cluster, kafka_run.jobs) == [0, 1, 2])


@pytest.mark.long
def test_a_worker_with_a_folder_of_its_own_is_refused(kafka_run, tmp_path):
    ensure_topic(kafka_run.cluster, kafka_run.events)
    shared, own = open_store(tmp_path, "shared"), open_store(tmp_path, "own")
    with closing(JobList(kafka_run)) as first, closing(JobList(kafka_run)) as at_the_same_moment:
        first.check_shared(shared)
        with pytest.raises(HitstreamError, match="not where the run's other workers"):
            at_the_same_moment.check_shared(own)
        at_the_same_moment.check_shared(shared)
    assert own.names() == []


def test_the_jobs_records_of_version_1_are_read():
    *entries, report = (ROOT / "tests/stored/jobs-1.jsonl").read_bytes().splitlines()
    found = [msgspec.json.decode(entry, type=Entry) for entry in entries]
    assert [(entry.kind, entry.model) for entry in found] == [
        ("place", None),
        ("job", "isgd"),
        ("retired", None),
    ]
    assert msgspec.json.decode(report, type=Report).parts["isgd 1/2"].state == "running"


def test_a_writer_whose_worker_is_out_of_the_group_neither_fences_nor_writes(kafka_run):
    asked, ours = [], [True]
    late = replace(kafka_run, is_ours=lambda: asked.append(1) or ours[0])

    with EventWriter(late) as earlier:
        earlier.write(block(1))
        earlier.commit()
        ours[0] = False
        with beside(lambda _: earlier.write(block(1, 100)) or earlier.commit(), late) as writing:
            until(lambda: len(asked) > 20 or writing.done())
            with EventWriter(kafka_run) as successor, beside(EventWriter, late) as opening:
                del asked[:]
                until(lambda: len(asked) > 20 or opening.done())
                successor.write(block(2, 1))
                successor.mark("end")
                successor.commit()
                assert not (writing.done() or opening.done())
                ours[0] = True
                opening.result(60).__exit__()
            with pytest.raises(HitstreamError, match="has taken over"):
                writing.result(60)
    assert read_all(kafka_run) == list(block(3))


class Watcher:
    """Feeds the live topic steadily, and notes each model's longest wait for a result that it had not given."""

    def __init__(self, live, events):
        self._live, self._events = live, events
        self.sent, self.reached, self.stalls = 0, defaultdict(int), defaultdict(float)

    def work(self, run):
        moved_at = {}
        ensure_topic(run.cluster, run.results)
        with closing(one_off_reader(run, run.results)) as results:
            while not run.cluster.stop.wait(0.2):
                self._live.send(self._events[self.sent : self.sent + 5])
                self.sent, now = self.sent + 5, time.monotonic()
                for name, at in moved_at.items():
                    self.stalls[name] = max(self.stalls[name], now - at)
                batch = read_results(message.value() for message in results.receive(timeout=0))
                for author, columns in batch.results.items():
                    if (seq := int(columns.seq.max()) + 1) > self.reached[author.model]:
                        self.reached[author.model], moved_at[author.model] = seq, now

    def await_progress(self, history):
        """Until every model has an event that is yet to be sent."""
        goal = history + self.sent + 5
        until(lambda: all(self.reached[name] > goal for name in MODELS), 300)


@pytest.mark.long
def test_workers_that_die_are_cut_off_sleep_and_join_give_the_ranks_of_evaluate(
    run_name, processes, tmp_path
):
    whole, history, file = clicks(20_000), 2000, tmp_path / "run.toml"
    whole.head(history).write_parquet(tmp_path / "history.parquet")
    (tmp_path / "shared").mkdir()
    with Network() as network, own_cluster(bound={"FAR": network.address}) as cluster, processes:
        live, machines = Live(cluster.address, run_name, partitions=1), {}
        run, watcher = live.run, Watcher(live, whole[history:].to_dicts())
        file.write_text(
            f"run = '{run_name}'\nbroker = '{cluster.address_of('FAR')}'\nmodels = {MODELS}\nrecords = 'blocks'\n"
            "checkpoints = 'shared'\ncheckpoint_every = 1\n"
            f"[history]\npath = 'history.parquet'\n[live]\ntopic = '{live.topic}'\n"
        )

        def add(*options):
            name, address = network.machine()
            within = ["ip", "netns", "exec", name]
            machines[address] = name, start_up(processes, file, tmp_path / name, *options, within=within)

        def await_workers(count):
            """Gives the machine that writes the events, which is the worst one to lose."""
            workers = until(lambda: settled(run, count, 6), 300)
            watcher.await_progress(history)
            return next(machines[worker.host] for worker in workers if WRITING in worker.jobs)

        def signal_all(processes, number):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)

        with beside(watcher.work, run) as watching:
            add("--export", ANY_PORT), add(), add()
            _, up = await_workers(3)
            listed = cluster.consumer_groups("--describe", "--group", run.group("workers"), "--members")
            assert all(address in listed and f"-{up.pid} " in listed for address, (_, up) in machines.items())
            until(lambda: "exporter: http" in next(iter(machines.values()))[1].said())
            assert ["exporter: http" in up.said() for _, up in machines.values()] == [True, False, False]
            (tmp_path / "history.parquet").unlink()

            up.kill()
            await_workers(2)
            add()
            name, up = await_workers(3)

            network.cut_off(name)
            await_workers(2)
            until(lambda: "out of the group for too long" in up.said())
            network.connect(name)
            _, up = await_workers(3)

            asleep = [psutil.Process(up.pid), *psutil.Process(up.pid).children()]
            processes.callback(signal_all, asleep, signal.SIGKILL)
            signal_all(asleep, signal.SIGSTOP)
            await_workers(2)
            signal_all(asleep[::-1], signal.SIGCONT)
            await_workers(3)
        watching.result()

        count = history + watcher.sent
        until(lambda: all(len(collect(run).board.ranks(name)[1]) == count for name in MODELS))
        found = status(*where(run))
        assert found["healthy"] and len(found["workers"]) == 3, found
        assert not collect(run).problems()
        assert_as_offline(published(run), read_log(whole.head(count)), MODELS)
        print(dict(watcher.stalls))
        assert max(watcher.stalls.values()) < 60
        for folder in (tmp_path / "shared" / read_tail(run).stream / "consume").glob("*/*"):
            until(lambda: len(list(folder.iterdir())) <= 4)  # noqa: B023


@pytest.mark.long
def test_workers_take_up_added_models_drop_retired_ones_and_refuse_an_up_that_cannot_share(
    kafka_run, processes, tmp_path
):
    run, (one, other, alone) = kafka_run, (tmp_path / f"{name}.toml" for name in ("one", "other", "alone"))
    clicks(500).write_parquet(tmp_path / "log.parquet")
    (tmp_path / "kafka.properties").write_text("session.timeout.ms=6000")
    text = f"run = '{run.name}'\nbroker = '{run.cluster.broker}'\nkafka_config = 'kafka.properties'\n"
    text += "models = ['popular']\n[history]\npath = 'log.parquet'\nleave_open = true\n"
    alone.write_text(text)
    for file in (one, other):
        file.write_text(f"checkpoints = '.'\n{text}" + "[serve]\nlisten = '127.0.0.1:0'\n" * (file is one))
    first = start_up(processes, one, tmp_path / "1")
    until(lambda: has_reached(run, ["popular"], 500), 300)
    second = start_up(processes, other, tmp_path / "2")
    refused = start_up(processes, alone, tmp_path / "3")
    until(lambda: settled(run, 2, 3))
    assert "hands over" in first.said()

    one.write_text(one.read_text().replace("['popular']", "['popular', 'repeat', 'markov']"))
    until(lambda: settled(run, 2, 5))
    (fault,) = until(lambda: status(*where(run))["faults"])
    assert "The run file of its worker does not have it" in fault["text"]
    other.write_text(one.read_text().partition("[serve]")[0])
    until(lambda: has_reached(run, ["repeat", "markov"], 500), 300)
    assert f"-{second.pid} at " in hitstream("status", *where(run)).stdout

    hitstream("retire", "markov", *where(run))
    until(lambda: "markov is retired" in first.said() + second.said())
    assert refused.wait(120) == 1 and "is up elsewhere" in refused.said() and "checkpoints" in refused.said()
    ensure_topic(run.cluster, run.impressions)
    until(lambda: list(tmp_path.glob("*/judge/*.checkpoint")))
    until(lambda: "server: http" in first.said())
    first.terminate()
    assert first.wait(90) == 0, first.said()
    until(lambda: settled(run, 1, 5) and "The judge reads" in second.said())
    assert "server:" not in second.said()
