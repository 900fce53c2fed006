"""The relay on Apache Kafka, beside a loop that only consumes, decodes and produces the same records."""

import gc
import time
import uuid
from collections.abc import Callable
from typing import NamedTuple

import orjson
from confluent_kafka import TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer

from benchmarks.harness import table, target
from hitstream.cli.main import YOUNG_OBJECTS
from hitstream.producers.relay.position import read_position
from hitstream.transport.topics import ensure_topic
from tests.kafka.cluster import Cluster
from tests.kafka.registry import SchemaRegistry
from tests.logs.trackers import RECORDS
from tests.producers.relay import orders
from tests.producers.relay.support import START, Live


def plain(n):
    return {"user_id": f"u{n * 7919 % 100_000}", "item_id": f"i{n * n % 9973}", "ts": START * 1000 + n}


def shop(n):
    return {
        "customer": {"id": n * 7919 % 100_000} if n % 3 else None,
        "session": f"s{n // 20}",
        "item": {"id": f"i{n * n % 9973}", "category": [f"c{n % 40}"]},
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(START + n // 100)),
        "context": {"device": "phone"},
        "action": "view",
        "shown": [f"i{(n + place) % 9973}" for place in range(10)],
    }


class Shape(NamedTuple):
    name: str
    records: int
    value: Callable[[int], bytes]
    options: dict
    decode: Callable = orjson.loads
    has_target: bool = True


def shapes(registry):
    def as_json(record):
        return lambda n: orjson.dumps(record(n))

    yield Shape("user, item and time", 600_000, as_json(plain), {})
    nested = {
        "user": ["customer.id", "session"],
        "context": "context.device",
        "type": "action",
        "served": "shown",
    }
    yield Shape("nested, with a served list", 200_000, as_json(shop), nested, has_target=False)
    for preset, record in RECORDS.items():
        yield Shape(f"--preset {preset}", 150_000, as_json(record), {"preset": preset})
    serialize = orders.serializer(registry, 1)
    fields = {"user": ["customer", "session"], "item": "lines[].sku", "time": "placed", "registry": registry}
    deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry}))
    yield Shape(
        "Avro orders of 2.3 lines", 100_000, lambda n: serialize(orders.order(n)), fields, deserialize
    )


def bare(live, events, decode):
    copy = f"{live.topic}.copy"
    ensure_topic(live.cluster, copy)
    consumer, producer = (
        live.cluster.consumer(copy),
        live.cluster.producer({"queue.buffering.max.messages": 0}),
    )
    consumer.assign([TopicPartition(live.topic, partition, 0) for partition in range(live.partitions)])
    while events:
        messages = consumer.consume(min(events, 10_000), 1)
        for message in messages:
            producer.produce(copy, orjson.dumps(decode(message.value())))
        producer.poll(0)
        events -= len(messages)
    producer.flush()
    consumer.close()


def relayed(live, records, options):
    with live.relaying(max_wait=0.5, **options):
        while not (position := read_position(live.run)) or position.records < records:
            time.sleep(0.5)
    assert position.counts.relayed and not position.counts.unreadable


def rate(records, work, *arguments):
    start = time.process_time()
    work(*arguments)
    return records / (time.process_time() - start)


def measure(address, shape, scale):
    live, records = Live(address, uuid.uuid4().hex, partitions=6), int(shape.records * scale)
    for first in range(0, records, 30_000):
        live.send(map(shape.value, range(first, min(first + 30_000, records))))
    limit = rate(records, bare, live, records, shape.decode)
    ours = rate(records, relayed, live, records, shape.options)
    if shape.has_target:
        target(f"the relay's share of a bare loop ({shape.name})", ours / limit, at_least=0.33)
    return shape.name, limit, ours, ours / limit


def main(scale=1):
    gc.set_threshold(YOUNG_OBJECTS)  # as every command does; the bare loop gets it too
    with Cluster(fast=True) as cluster, SchemaRegistry() as registry:
        rows = [measure(cluster.address, shape, scale) for shape in shapes(registry.url)]
    table(
        "The relay, in records per CPU-second, from 6 partitions",
        ["Records", "Bare loop", "relay", "Share"],
        rows,
    )
