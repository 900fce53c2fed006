"""Records in Confluent's framing: a zero byte, the id of a schema in a registry, then the payload."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Final
from urllib.parse import urlsplit

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.error import SchemaRegistryError

from hitstream.errors import HitstreamError
from hitstream.events import MAX_RECORD_BYTES
from hitstream.producers.relay.framing import FRAME_BYTES, Decoded, is_framed
from hitstream.producers.relay.protobuf import ProtobufDecoder
from hitstream.transport.cluster import REMIND_SECONDS, Stopped

Decoder = Callable[[bytes], Any]

NO_SUCH_SCHEMA: Final = {40401, 40402, 40403}
"""The registry's own codes. A bare 404 may come from a proxy in front of one that is down."""
REFUSED: Final = {401, 403}
SPREAD_SECONDS: Final = 10
"""How long a new schema may take to reach every server of a registry, or a restarted one to load them all."""
RETRY_SECONDS: Final = 0.5
MOST_UNKNOWN: Final = 10_000
SECRET_WORDS: Final = ("user.info", "password", "secret", "token", "proxy")
say = logging.getLogger(__name__)


class Registry:
    """Each record is decoded by the schema that it was written with, so schemas may evolve in any way.

    A record is undecodable only if a working registry says so. Whatever else goes wrong is waited out.
    """

    def __init__(self, url: str, properties: Mapping[str, str], stop: threading.Event) -> None:
        if any("@" in urlsplit(one.strip()).netloc for one in url.split(",")):
            raise HitstreamError(
                "--schema-registry must not hold a password, which every user of this machine could read. "
                "Put basic.auth.user.info=NAME:PASSWORD into a file, and give --schema-registry-config."
            )
        self.url, self._stop = url, stop
        self.known: int | None = None
        """The id of a schema that was read before. A registry that lacks it has lost its schemas."""
        self.while_waiting: Callable[[str], None] = lambda what: None
        self._secrets = [
            part
            for name, value in properties.items()
            if any(word in name for word in SECRET_WORDS)
            for part in (value, value.partition(":")[2])
            if part
        ]
        given = {name.removeprefix("schema.registry."): value for name, value in properties.items()}
        given.pop("basic.auth.credentials.source", None)  # in every snippet for Java, and needless here
        settings = {**given, "url": url, "timeout": 5, "max.retries": 0}
        try:
            self._client, self._uncached = SchemaRegistryClient(settings), SchemaRegistryClient(settings)
        except (ValueError, TypeError, OSError) as error:
            raise HitstreamError(
                f"The registry's client refuses --schema-registry or its config: {self._redact(error)}"
            ) from None
        self._decoders: dict[bytes, Decoder] = {}
        self._unknown: dict[bytes, float] = {}
        self._back_at = 0.0

    def decode(self, values: Sequence[bytes | None], sent: Sequence[float]) -> Decoded:
        """Values without the framing stay as they are. `sent` has Kafka's timestamps."""
        decoded, now = Decoded(list(values), {}), time.time()
        for place, value in enumerate(values):
            if value is None or not is_framed(value) or len(value) > MAX_RECORD_BYTES:
                continue
            frame = value[:FRAME_BYTES]
            decoder = self._decoders.get(frame) or self._look_up(frame, min(sent[place], now))
            try:
                if decoder is None:
                    raise LookupError(f"{self.url} has no such schema")
                record = decoder(value)
                if not isinstance(record, dict | bytes):
                    raise TypeError("it has no fields")
                decoded.values[place] = record
            except Exception as error:  # decoders raise nearly anything on damaged bytes
                cause = str(error) or type(error).__name__
                decoded.reasons[place] = f"The record cannot be read with schema {_id(frame)}: {cause}."
        return decoded

    def _look_up(self, frame: bytes, sent: float) -> Decoder | None:
        if _id(frame) >= 2**31 or time.monotonic() < self._unknown.get(frame, 0):
            return None
        while not (found := self._persist(partial(self._fetch, _id(frame)))):
            if time.time() > max(sent, self._back_at) + SPREAD_SECONDS:
                if len(self._unknown) >= MOST_UNKNOWN:
                    self._unknown.clear()
                self._unknown[frame] = time.monotonic() + SPREAD_SECONDS
                return None
            self._pause()
        schema, imports = found
        self.known = _id(frame)
        if schema.schema_type == "PROTOBUF":
            self._decoders[frame] = ProtobufDecoder(schema, imports)
        elif schema.schema_type == "JSON":  # left as text, so that it is read exactly as unframed JSON is
            self._decoders[frame] = lambda value: value[FRAME_BYTES:]
        else:
            self._decoders[frame] = AvroDeserializer(self._client)
        say.info(f"Reading records of the {schema.schema_type or 'AVRO'} schema {self.known}.")
        return self._decoders[frame]

    def _fetch(self, id: int) -> tuple[Schema, dict[str, Schema]] | None:
        """A schema and all that it refers to. The client keeps them, so decoding asks for nothing more."""
        try:
            schema = self._client.get_schema(id)
        except SchemaRegistryError as error:
            if error.error_code not in NO_SUCH_SCHEMA:
                raise
            self._check_not_emptied()
            return None
        imports: dict[str, Schema] = {}
        wanted: list[Any] = list(schema.references or ())
        while wanted:
            if (one := wanted.pop()).name not in imports:
                imports[one.name] = self._client.get_version(one.subject, one.version, True).schema
                wanted += imports[one.name].references or ()
        return schema, imports

    def _check_not_emptied(self) -> None:
        if self.known is not None:
            self._uncached.clear_caches()  # type: ignore[no-untyped-call]
            self._uncached.get_schema(self.known)
        elif not self._uncached.get_subjects():
            raise LookupError("it has no schemas at all")

    def _persist[T](self, call: Callable[[], T]) -> T:
        said = None
        while True:
            try:
                result = call()
            except Exception as error:  # the HTTP client's own errors differ between its releases
                cause = self._redact(error)
                if getattr(error, "http_status_code", None) in REFUSED or "CERTIFICATE_VERIFY" in cause:
                    raise HitstreamError(
                        f"Cannot use the schema registry at {self.url}: {cause}. Check --schema-registry-config."
                    ) from None
                if getattr(error, "error_code", None) in NO_SUCH_SCHEMA:
                    cause = f"it has lost schemas, or is another registry: {cause}"
                what = f"the schema registry at {self.url} ({cause})"
                if said is None or time.monotonic() - said > REMIND_SECONDS:
                    said = time.monotonic()
                    say.warning(f"Waiting for {what}. No record is lost meanwhile.")
                self.while_waiting(what)
                self._pause()
            else:
                if said is not None:
                    self._back_at = time.time()
                    say.warning(f"The schema registry at {self.url} is back.")
                return result

    def _pause(self) -> None:
        if self._stop.wait(RETRY_SECONDS):
            raise Stopped("Stopped while waiting for the schema registry.")

    def _redact(self, error: Exception) -> str:
        text = str(error) or type(error).__name__
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return text[:300]


def _id(frame: bytes) -> int:
    return int.from_bytes(frame[1:])
