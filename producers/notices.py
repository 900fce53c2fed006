"""Notices, sent into a stream while its writer goes on."""

import logging
from collections.abc import Sequence
from contextlib import closing

from hitstream.errors import HitstreamError
from hitstream.events import MAX_ID_BYTES, MAX_RECORD_BYTES, Notice
from hitstream.transport import memory
from hitstream.transport.ends import read_tail
from hitstream.transport.records import decode, encode_notice
from hitstream.transport.sender import Sender
from hitstream.transport.topics import Run, partitions_of

log = logging.getLogger(__name__)


def notify(run: Run, notices: Sequence[Notice]) -> str | None:
    """Gives the stream's id, once Kafka has them all. A notice has no number, so it needs no fence or transaction."""
    for place, notice in enumerate(notices, 1):
        if not 0 < len(notice.id.encode()) <= MAX_ID_BYTES:
            raise HitstreamError(f"Id {place:,} must have 1 to {MAX_ID_BYTES:,} bytes. Nothing was sent.")
    values = list(map(encode_notice, notices))
    for value in values:
        if isinstance(fault := decode(value), str) or len(value) > MAX_RECORD_BYTES:
            cause = fault if isinstance(fault, str) else "too many bytes"
            raise HitstreamError(f"The attributes are over a record's limits ({cause}). Nothing was sent.")
    if not partitions_of(run.cluster, run.events):
        raise HitstreamError(f"There is no run {run.name!r} on {run.cluster.broker}. Check --run.")
    if (tail := read_tail(run)) is None:
        log.warning(f"The run {run.name!r} has no event yet. Is --run right?")
    elif tail.state == "ended":
        raise HitstreamError(
            f"The run {run.name!r} has ended, so no model would read a notice. A replay with --leave-open takes them."
        )
    with closing(Sender(run.cluster, run.events)) as sender:
        sender.send(values)
        sender.flush()
    kept = memory.notices_to_remember(notices, tail.stream if tail else None, tail.next_seq if tail else 0)
    if kept and memory.can_remember(
        run, "a model that starts after retention will not know of these notices"
    ):
        memory.remember(run, kept)
    return tail.stream if tail else None
