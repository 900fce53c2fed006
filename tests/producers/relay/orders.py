"""A shop's orders in Avro, under two versions of their schema."""

import json

from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

from tests.producers.relay.support import START


def schema(version):
    line = [{"name": "sku", "type": "string"}, {"name": "quantity", "type": "int"}]
    if version > 1:  # in front, so that the first schema would misread the rest
        line.insert(0, {"name": "discount", "type": "double", "default": 0})
    lines = {"type": "array", "items": {"type": "record", "name": "Line", "fields": line}}
    fields = [
        {"name": "customer", "type": ["null", "long"]},
        {"name": "session", "type": "string"},
        {"name": "placed", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "lines", "type": lines},
    ]
    if version > 1:
        fields.insert(0, {"name": "created_at", "type": "string", "default": "yesterday"})
    return json.dumps({"type": "record", "name": "Order", "fields": fields})


def order(number):
    """Every 20th has no lines."""
    count = 0 if number % 20 == 19 else 1 + number % 4
    return {
        "customer": number * 7919 % 300 if number % 3 else None,
        "session": f"s{number // 9}",
        "placed": START * 1000 + 250 * number,
        "lines": [{"sku": f"i{(number * number + 7 * n) % 211}", "quantity": 1} for n in range(count)],
    }


def serializer(url, version, topic="orders"):
    settings = {"subject.name.strategy": topic_subject_name_strategy}
    serialize = AvroSerializer(SchemaRegistryClient({"url": url}), schema(version), conf=settings)
    context = SerializationContext(topic, "value")
    serialize(order(0), context)  # registers it now, so that an outage does not stop the shop
    return lambda record: serialize(record, context)
