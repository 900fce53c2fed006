"""A live topic and a relay of it, for tests."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace

from confluent_kafka.admin import NewTopic

from hitstream.events import Notice
from hitstream.logs.options import LogOptions
from hitstream.producers.relay.position import Counts, read_position
from hitstream.producers.relay.registry import Registry
from hitstream.producers.relay.relay import Relay
from hitstream.producers.relay.source import LiveTopic
from hitstream.transport.cluster import Cluster
from hitstream.transport.ends import short_reader
from hitstream.transport.reader import EventReader
from hitstream.transport.topics import Run, ensure_topic, partitions_of
from tests.transport.support import until

START = 1_700_000_000


def click(number, **more):
    return {"user": f"u{number % 50}", "item": f"i{number}", "ts": START + number, **more}


class Live:
    """A shop's topic, and the run that it is relayed into."""

    def __init__(self, address, name, partitions, source_address=None, topic=None):
        self.run = Run.named(Cluster(address), name)
        self.cluster, self.topic, self.partitions = (
            Cluster(source_address or address),
            topic or f"{name}.clicks",
            partitions,
        )
        self.dead_letters, self.positions = f"{self.run.events}.dead-letters", f"{self.run.events}.position"
        self.producer = self.cluster.producer()
        self.create()
        ensure_topic(self.run.cluster, self.positions, "compact")

    def create(self):
        if self.cluster.kind.manages_topics:
            self.cluster.admin.create_topics([NewTopic(self.topic, self.partitions)])[self.topic].result()
        until(lambda: partitions_of(self.cluster, self.topic))

    def send(self, records, partition=None, producer=None):
        """Deal records out over the partitions, unless one is given."""
        producer = self.producer if producer is None else producer
        for place, record in enumerate(records):
            value = json.dumps(record) if isinstance(record, dict) else record
            producer.produce(
                self.topic, value, partition=place % self.partitions if partition is None else partition
            )
        assert not producer.flush(60)

    def counts(self):
        position = read_position(self.run)
        return position.counts if position else Counts()

    def passed(self):
        counts = self.counts()
        return (
            counts.relayed + counts.unreadable + counts.before_cut_over + counts.filtered + counts.unsampled
        )

    @contextmanager
    def relaying(
        self, since=None, max_wait=0.05, read_uncommitted=False, registry=None, change_fields=False, **options
    ):
        """Run a relay in a thread. Gives a function that waits until it has passed so many records in all."""
        stop = threading.Event()
        run = replace(self.run, cluster=Cluster(self.run.cluster.broker, stop=stop), positions=self.positions)
        cluster = Cluster(self.cluster.broker, stop=stop)
        source = LiveTopic(
            cluster=cluster,
            topic=self.topic,
            group=run.group("relay"),
            max_wait=max_wait,
            read_uncommitted=read_uncommitted,
        )
        relay = Relay(
            source=source,
            run=run,
            options=LogOptions(**options),
            since=since,
            registry=registry and Registry(registry, {}, stop),
            change_fields=change_fields,
            dead_letters=self.dead_letters,
        )
        with ThreadPoolExecutor(1) as pool:
            serving = pool.submit(relay.serve)
            try:
                yield lambda records: until(lambda: serving.done() or self.passed() >= records)
            finally:
                stop.set()
            serving.result()

    def relay(self, records, **options):
        with self.relaying(**options) as wait_for:
            wait_for(records)
        return self.counts()

    def stream(self):
        """All events and notices of the run so far. The reader checks that their numbers have no gap."""
        found = []
        with (
            closing(EventReader(self.run, "test")) as reader,
            closing(short_reader(self.run, self.run.events)) as look,
        ):
            end = look.span()[1]
            reader.begin()
            while dict(reader.position.offsets)[0] < end:
                for part in reader.read(timeout=0.02):
                    found += [part] if isinstance(part, Notice) else part.block
            assert not any(reader.counts.values())
        return found

    def items(self):
        return [event.item for event in self.stream()]

    def events(self):
        return [part for part in self.stream() if not isinstance(part, Notice)]

    def source(self):
        return LiveTopic(cluster=self.cluster, topic=self.topic, group="")
