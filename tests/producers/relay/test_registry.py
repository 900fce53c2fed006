"""Avro, Protobuf and JSON Schema records, with a real registry."""

import base64
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.type.money_pb2 import Money

from hitstream.errors import HitstreamError
from hitstream.events import Event
from hitstream.producers.relay import registry as module
from hitstream.producers.relay.registry import Registry
from hitstream.transport.cluster import Stopped
from tests.kafka.fixtures import own_registry
from tests.producers.relay import orders
from tests.producers.relay.support import Live
from tests.transport.support import until

LINE = 'syntax = "proto3"; package shop; message Line { string sku = 1; }'
ORDER = """syntax = "proto3"; package shop;
import "line.proto"; import "google/protobuf/timestamp.proto";
message Other { int32 n = 1; }
message Order {
  enum Action { VIEW = 0; BUY = 1; }
  int64 customer_id = 1; Action action = 2; repeated Line lines = 3;
  google.protobuf.Timestamp at = 4; map<string, string> tags = 5;
}"""
SECOND_MESSAGE = b"\x02\x02"
AN_ORDER = b"\x1a\x05\x0a\x03hat" + b"\x22\x02\x08\x3c" + b"\x2a\x06\x0a\x01k\x12\x01v"
"""A line, a time and a tag. Neither the customer nor the action is on the wire, as both are 0."""


@pytest.fixture(scope="module")
def server():
    with own_registry() as started:
        yield started


def client_of(url, properties=None):
    return Registry(url, properties or {}, threading.Event())


def decode(registry, *values):
    decoded = registry.decode(values, [0] * len(values))
    return [decoded.reasons.get(place, value) for place, value in enumerate(decoded.values)]


def framed(schema_id, payload):
    return b"\0" + schema_id.to_bytes(4) + payload


@pytest.mark.long
def test_each_avro_record_is_read_by_its_own_schema_and_a_bad_one_harms_only_itself(server):
    old, new = (orders.serializer(server.url, version)(orders.order(1)) for version in (1, 2))
    strays = [new[:9], framed(9999, b"x"), b"\0\xff\xff\xff\xffx"]
    *read, cut, unknown, absurd, plain, nothing = decode(
        client_of(server.url), old, new, *strays, b"{}", None
    )
    assert [[line["sku"] for line in record["lines"]] for record in read] == [["i1", "i8"]] * 2
    assert ["created_at" in record for record in read] == [False, True]
    assert "cannot be read with schema" in cut and "no such schema" in unknown and "no such schema" in absurd
    assert (plain, nothing) == (b"{}", None)


@pytest.mark.long
def test_protobuf_is_read_from_a_schemas_text_with_its_imports(server, apache_kafka, run_name):
    register = SchemaRegistryClient({"url": server.url}).register_schema
    register("line", Schema(LINE, "PROTOBUF"))
    id = register("order", Schema(ORDER, "PROTOBUF", [SchemaReference("line.proto", "line", 1)]))
    values = [framed(id, SECOND_MESSAGE + AN_ORDER), framed(id, b"\0\x08\x07"), framed(id, b"\x02\x10")]
    order, other, no_such_message = decode(client_of(server.url), *values)
    expected = {"action": "VIEW", "lines": [{"sku": "hat"}], "at": "1970-01-01T00:01:00Z", "tags": {"k": "v"}}
    assert (order, other) == (expected, {"n": 7})
    assert "cannot be read" in no_such_message

    live = Live(apache_kafka, run_name, partitions=1)
    live.send([framed(id, SECOND_MESSAGE + b"\x08\x07" + AN_ORDER)])
    live.relay(1, registry=server.url, user="customer_id", item="lines[].sku", time="at", type="action")
    assert live.events() == [Event("7", "hat", 60, type="VIEW")]


@pytest.mark.long
def test_protobuf_is_read_as_confluents_serializer_writes_it(server):
    settings = {"subject.name.strategy": topic_subject_name_strategy}
    serialize = ProtobufSerializer(Money, SchemaRegistryClient({"url": server.url}), settings)
    value = serialize(Money(currency_code="EUR", units=3), SerializationContext("money", "value"))
    assert decode(client_of(server.url), value) == [{"currency_code": "EUR", "units": 3}]


@pytest.mark.long
def test_a_json_schema_record_keeps_its_text(server):
    schema = json.dumps({"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"})
    id = SchemaRegistryClient({"url": server.url}).register_schema("click", Schema(schema, "JSON"))
    assert decode(client_of(server.url), framed(id, b'{"item": 1.10}')) == [b'{"item": 1.10}']


@pytest.mark.long
def test_a_registry_that_is_down_or_has_lost_its_schemas_is_waited_for(server):
    old, new = (orders.serializer(server.url, version)(orders.order(1)) for version in (1, 2))
    registry, waits = client_of(server.url), []
    registry.while_waiting = waits.append
    decode(registry, old)
    server.stop()
    with ThreadPoolExecutor(1) as pool:
        decoding = pool.submit(decode, registry, new)
        try:
            until(lambda: waits)
            server.start(database="empty")
            until(lambda: decoding.done() or "has lost schemas" in waits[-1])
            assert not decoding.done()
        finally:
            server.stop()
            server.start()
        assert decoding.result()[0]["created_at"] == "yesterday"


@contextmanager
def answering(answer):
    """A stand-in for what the real registry cannot be made to do. `answer(request)` gives a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{http.server_port}"
        finally:
            http.shutdown()


JSON_SCHEMA = (200, {"schema": "{}", "schemaType": "JSON"})
NOT_FOUND = (404, {"error_code": 40403, "message": "Schema not found"})


def test_a_password_is_sent_and_a_wrong_one_stops_the_relay_without_being_shown():
    def answer(request):
        given = base64.b64decode(request.headers["Authorization"].split()[1]).decode()
        return JSON_SCHEMA if given == "ann:right" else (401, {"error_code": 401, "message": f"Not {given}"})

    with answering(answer) as url:
        assert decode(client_of(url, {"basic.auth.user.info": "ann:right"}), framed(1, b"{}")) == [b"{}"]
        with pytest.raises(HitstreamError, match="--schema-registry-config") as refused:
            decode(client_of(url, {"basic.auth.user.info": "ann:wrong-horse"}), framed(1, b"{}"))
    assert "wrong-horse" not in str(refused.value)


def test_a_password_in_the_address_is_refused_without_being_shown():
    with pytest.raises(HitstreamError, match="must not hold a password") as refused:
        client_of("http://ann:horse@127.0.0.1:1")
    assert "horse" not in str(refused.value)


@pytest.mark.parametrize("trouble", [(404, "no backend"), (503, {}), (429, {}), NOT_FOUND])
def test_a_proxys_error_and_a_schema_that_has_yet_to_spread_are_waited_out(trouble, monkeypatch):
    monkeypatch.setattr(module, "RETRY_SECONDS", 0)
    answers = [JSON_SCHEMA, trouble, trouble]
    with answering(lambda request: (200, ["a"]) if "subjects" in request.path else answers.pop()) as url:
        assert client_of(url).decode([framed(1, b"{}")], [time.time()]) == ([b"{}"], {})


def test_a_stop_ends_the_wait():
    stop = threading.Event()
    with answering(lambda request: (503, {})) as url, pytest.raises(Stopped):
        registry = Registry(url, {}, stop)
        registry.while_waiting = lambda what: stop.set()
        decode(registry, framed(1, b"{}"))
