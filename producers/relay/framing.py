"""What can be said of Confluent's framing without the registry's client, which is an extra."""

from collections.abc import Sequence
from typing import Any, Final, NamedTuple

FRAME_BYTES: Final = 5


class Decoded(NamedTuple):
    values: list[Any]
    """JSON text, or a record's fields."""
    reasons: dict[int, str]
    """By its place, why a value could not be decoded."""


def is_framed(value: bytes) -> bool:
    return len(value) > FRAME_BYTES and value[0] == 0


def without_registry(values: Sequence[bytes | None], sent: Sequence[float]) -> Decoded:
    """What stands in for `Registry.decode` when there is none."""
    reason = (
        "The record is in a schema registry's framing, as Avro and Protobuf are. Give --schema-registry URL."
    )
    framed = [place for place, value in enumerate(values) if value and not value[0] and is_framed(value)]
    return Decoded(list(values), dict.fromkeys(framed, reason))
