"""Behind `tail`: a run's records of either form as JSON lines, one for each event or result."""

import logging
from collections.abc import Iterator
from contextlib import closing
from typing import Literal

import msgspec
from confluent_kafka import Message

from hitstream.errors import HitstreamError
from hitstream.transport.blocks.events import decode, events_in, is_block
from hitstream.transport.blocks.results import decode_results
from hitstream.transport.memory import newest_first
from hitstream.transport.receiver import one_off_reader
from hitstream.transport.records import MALFORMED, encode
from hitstream.transport.topics import Run, partitions_of

Which = Literal["events", "results"]
log = logging.getLogger(__name__)


def tail(run: Run, which: Which, last: int | None, follow: bool) -> Iterator[list[bytes]]:
    """The `last` lines or all, in batches. With `follow`, then those that come, until a stop."""
    topic = run.events if which == "events" else run.results
    if not partitions_of(run.cluster, topic):
        raise HitstreamError(f"{run.cluster.broker} has no topic {topic}. Check --run.")
    with closing(one_off_reader(run, topic)) as receiver:
        end = receiver.span()[1]
        if last is None:
            for messages in receiver.read_to({0: end}):
                yield from (_lines(message, which) for message in messages)
        else:
            backwards: list[bytes] = []
            for message in newest_first(receiver, end):
                if len(backwards) >= last:
                    break
                backwards += reversed(_lines(message, which))
            yield backwards[:last][::-1]
            receiver.seek({0: end})
        while follow and not run.cluster.stop.is_set():
            yield from (_lines(message, which) for message in receiver.receive())


def _lines(message: Message, which: Which) -> list[bytes]:
    value = message.value() or b""
    try:
        if not is_block(value):
            return [msgspec.json.format(value, indent=-1).decode().encode()]
        if which == "results":
            return decode_results(value).singles()
        if not isinstance(record := decode(value), str):
            return list(map(encode, events_in(record)))
        fault = record
    except MALFORMED as error:
        fault = str(error)
    log.warning("The record at offset %d is neither JSON nor a block: %.200s.", message.offset(), fault)
    return []
