"""What the tests on Kafka share."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import numpy as np
import orjson
import psutil
from confluent_kafka import TopicPartition

from hitstream import evaluate, read_results
from hitstream.consumer.exporter.collect import collect
from hitstream.events import Block, Event, Notice
from hitstream.transport.cluster import Cluster
from hitstream.transport.reader import EventReader
from hitstream.transport.receiver import Receiver
from hitstream.transport.sender import Sender
from hitstream.transport.topics import Run
from hitstream.transport.writer import EventWriter
from tests.support import HITSTREAM

ANY_PORT = "--listen=127.0.0.1:0"
OWN_MODELS = '''
import os, pathlib, signal, time

class Latest:
    """The items last chosen by anyone."""
    def __init__(self, fail_at=None, nap=0, nap_every=1, trace=None, freeze_at=None):
        self.items, self.seen = {}, 0
        self.fail_at, self.nap, self.nap_every, self.freeze_at = fail_at, nap, nap_every, freeze_at
        if trace:
            pathlib.Path(trace).write_text(str(os.getpid()))

    def learn(self, event):
        if self.seen == self.fail_at:
            print("about to fail")
            raise ValueError("out of order")
        if self.seen == self.freeze_at:
            signal.raise_signal(signal.SIGSTOP)
        if self.nap and self.seen % self.nap_every == 0:
            time.sleep(self.nap)
        self.seen += 1
        self.items.pop(event.item, None)
        self.items[event.item] = None
        if len(self.items) > 20:
            del self.items[next(iter(self.items))]

    def forget(self, user):
        """It keeps nothing of users."""

    def recommend(self, query, n):
        return [item for item in reversed(self.items) if item not in query.exclude][:n]

class Odd(Latest):
    """Runs a statement in its constructor, or when it has learned `at` events."""
    def __init__(self, does, at=None):
        super().__init__()
        self.does, self.at = does, at
        if at is None:
            exec(does)

    def learn(self, event):
        if self.seen == self.at:
            print("about to misbehave")
            exec(self.does)
        super().learn(event)
'''


def own_model(folder):
    (folder / "own.py").write_text(OWN_MODELS)
    return f"{folder / 'own.py'}:Latest"


def odd_model(folder, name, does, at=100):
    return f'{own_model(folder).replace(":Latest", ":Odd")},name={name},does="{does}",at={at}'


def run_on(broker, name):
    return Run.named(Cluster(broker), name)


def apart(run):
    """The same run, as another process has it: with a stop of its own."""
    return replace(run, cluster=Cluster(run.cluster.broker))


def where(run):
    return ["--broker", run.cluster.broker, "--run", run.name]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


@contextmanager
def beside(work, run):
    """Call `work(run)` in a thread, and stop it as a signal would when the block ends."""
    run = apart(run)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work, run)
        try:
            yield future
        finally:
            run.cluster.stop.set()


def has_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def block(count, first=0):
    return Block.of([Event(f"u{n % 7}", f"i{n}", float(n)) for n in range(first, first + count)])


def write(run, *parts, end=True):
    with EventWriter(run) as writer:
        for part in parts:
            writer.write(part)
        if end:
            writer.mark("end")
        writer.commit()
        return writer.stream


def put(run, *values, topic=None):
    """Append records as a stranger would."""
    with closing(Sender(run.cluster, topic or run.events)) as sender:
        sender.send([orjson.dumps(value) if isinstance(value, dict) else value for value in values])
        sender.flush()


def drain(reader):
    """Every event and notice up to the end marker."""
    found = []

    def step():
        for part in reader.read():
            found.extend([part] if isinstance(part, Notice) else part.block)
        return reader.ended

    until(step)
    return found


def read_all(run):
    with closing(EventReader(run, "test")) as reader:
        return drain(reader)


def records(run, topic):
    with closing(Receiver(run.cluster, topic, "test", follows=False)) as receiver:
        end, found = receiver.span()[1], []
        while receiver.offsets[0] < end:
            found += [orjson.loads(message.value()) for message in receiver.receive()]
        return found


def delete_before(run, offset):
    """What retention does."""
    for done in run.cluster.admin.delete_records([TopicPartition(run.events, 0, offset)]).values():
        done.result(60)


def assert_as_offline(ranks, log, specs, **options):
    """`ranks` gives a model's ranks by its name."""
    offline = evaluate(log, specs, progress=False, **options)
    for name in offline.models:
        np.testing.assert_array_equal(ranks(name), offline.ranks_of(name), err_msg=name, strict=True)


def published(run):
    board = collect(run).board
    return lambda name: board.ranks(name)[1]


def stored(folder):
    return read_results(folder).ranks_of


class Processes(ExitStack):
    """Commands in the background, each with its output in a file. Those left at the end are killed."""

    def __init__(self, folder):
        super().__init__()
        self._folder, self._count = folder, 0

    def start(self, *arguments, within=(), **options):
        self._count += 1
        path = self._folder / f"output-{self._count}.txt"
        with path.open("w") as output:
            process = subprocess.Popen(
                [*within, *HITSTREAM, *map(str, arguments)], stdout=output, stderr=output, **options
            )
        process.said = path.read_text
        self.callback(process.wait)
        self.callback(process.kill)
        return process
