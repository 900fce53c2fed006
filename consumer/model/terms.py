"""The protocol that a run remembers, so that no consumer has to be told it twice, or can be told it wrong."""

import secrets
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Final, Literal

import msgspec
from msgspec import Struct

from hitstream.consumer.exporter.collect import find_stream, statuses
from hitstream.errors import HitstreamError, flag
from hitstream.protocol import Protocol
from hitstream.transport import memory
from hitstream.transport.identity import topic_id
from hitstream.transport.records import MALFORMED
from hitstream.transport.topics import Run, ensure_topic

KEY: Final = b"protocol:"
UNITS: Final = {"d": 86400, "h": 3600, "m": 60, "s": 1}


class _Claim(Struct, kw_only=True):
    """The first one holds. Each has a key of its own, so compaction keeps their order."""

    v: Literal[1] = 1
    topic: str
    """The id of the events topic: a run whose topics were deleted is a new run."""
    protocol: dict[str, Any]


def settle_protocol(run: Run, asked: Protocol, given: Collection[str] | None = None) -> Protocol:
    """The run's protocol, which is `asked` if it has none yet. Refuses one that differs in a `given` option."""
    protocol = _remembered(run, asked)
    if found := differences(protocol, asked, given):
        raise HitstreamError(
            f"The run {run.name!r} has another protocol: {found}. Leave out the protocol's options to take the "
            "run's, or start a new run."
        )
    return protocol


def adopt(stored: Protocol, asked: Protocol, given: Collection[str] | None) -> Protocol:
    """`stored`, but for the options that were given. None stands for all."""
    return replace(stored, **{name: getattr(asked, name) for name in _fields(given)})


def differences(stored: Protocol, asked: Protocol, given: Collection[str] | None) -> str:
    names = dict.fromkeys(
        _option(name) for name in _fields(given) if getattr(stored, name) != getattr(asked, name)
    )
    return ", ".join(f"{flag(name)} is {_shown(stored, name)}, not {_shown(asked, name)}" for name in names)


def described(protocol: Protocol) -> str:
    changed = dict.fromkeys(
        _option(n) for n in _fields(None) if getattr(protocol, n) != getattr(Protocol(), n)
    )
    options = (f"{flag(name)} {_shown(protocol, name)}".removesuffix(" on") for name in changed)
    return " ".join(options) or "the default protocol"


def known_protocol(run: Run) -> Protocol | None:
    """For a reader that has no say in it. The events topic must exist."""
    return _claimed(run, topic_id(run.cluster, run.events)) or _of_oldest_results(run)


def _of_oldest_results(run: Run) -> Protocol | None:
    """A run from 0.1.0 made no claim, and a cluster may not allow one."""
    stream = find_stream(run)
    return next((status.protocol for status in statuses(run) if status.stream == stream), None)


def _remembered(run: Run, asked: Protocol) -> Protocol:
    ensure_topic(run.cluster, run.events)
    topic = topic_id(run.cluster, run.events)
    if claimed := _claimed(run, topic):
        return claimed
    protocol = _of_oldest_results(run) or asked
    if not memory.can_remember(run, "consumers that start together may take different protocols"):
        return protocol
    claim = msgspec.json.encode(_Claim(topic=topic, protocol=protocol.as_dict()))
    memory.remember(run, {KEY + secrets.token_hex(8).encode(): claim})
    return _claimed(run, topic) or protocol  # another may have been first


def _claimed(run: Run, topic: str) -> Protocol | None:
    for key, value in memory.entries(run):
        with suppress(*MALFORMED):
            if key.startswith(KEY) and (claim := msgspec.json.decode(value, type=_Claim)).topic == topic:
                return Protocol.stored(claim.protocol)
    return None


def _fields(given: Collection[str] | None) -> list[str]:
    return [name for name in Protocol.__dataclass_fields__ if given is None or _option(name) in given]


def _option(field: str) -> str:
    return field.removesuffix("_time")


def _shown(protocol: Protocol, option: str) -> str:
    if option == "score_from" and protocol.score_from_time is not None:
        return datetime.fromtimestamp(protocol.score_from_time, UTC).isoformat()
    match value := getattr(protocol, option):
        case bool():
            return "on" if value else "off"
        case None | ():
            return "unset"
        case tuple():
            return ",".join(map(str, value))
        case int() | float() if option != "score_from":
            unit = next((unit for unit, seconds in UNITS.items() if value and not value % seconds), "s")
            return f"{value / UNITS[unit]:.12g}{unit}"
    return str(value)
