"""The relay on Apache Kafka, beside a loop that only consumes, parses and produces the same records."""

import time
import uuid

import orjson
from confluent_kafka import TopicPartition

from benchmarks.harness import table, target
from hitstream.transport.topics import ensure_topic
from tests.kafka.cluster import Cluster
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


SHAPES = {
    "user, item and time": (plain, {}),
    "nested, with a session and a served list": (
        shop,
        {"user": ["customer.id", "session"], "type": "action", "served": "shown"},
    ),
}


def bare(live, events):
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
            producer.produce(copy, orjson.dumps(orjson.loads(message.value())))
        producer.poll(0)
        events -= len(messages)
    producer.flush()
    consumer.close()


def relayed(live, events, options):
    with live.relaying(max_wait=0.5, **options):
        while live.passed() < events:
            time.sleep(0.5)
    assert live.counts().relayed == events


def rate(events, work, *arguments):
    start = time.process_time()
    work(*arguments)
    return events / (time.process_time() - start)


def main(events=600_000):
    rows = []
    with Cluster(fast=True) as cluster:
        for name, (record, options) in SHAPES.items():
            live = Live(cluster.address, uuid.uuid4().hex, partitions=6)
            for first in range(0, events, 60_000):
                live.send(map(orjson.dumps, map(record, range(first, min(first + 60_000, events)))))
            limit, ours = rate(events, bare, live, events), rate(events, relayed, live, events, options)
            rows.append((name, limit, ours, ours / limit))
    table(
        "The relay, in records per CPU-second, from 6 partitions",
        ["Records", "Bare loop", "relay", "Share"],
        rows,
    )
    target("the relay's share of a bare loop, on plain records", rows[0][-1], at_least=0.33)
