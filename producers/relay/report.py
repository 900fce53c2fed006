"""What a relay tells of itself: a report on the results topic every few seconds, for the exporter and `status`."""

import logging
import time
from contextlib import suppress
from typing import Self

from confluent_kafka import KafkaException
from msgspec.structs import replace

from hitstream.errors import HitstreamError
from hitstream.producers.relay.position import RelayPosition
from hitstream.transport.cluster import Stopped
from hitstream.transport.results import REPORT_SECONDS, RelayReport
from hitstream.transport.topics import Run, ensure_topic

say = logging.getLogger(__name__)


class Reporter:
    """It never holds the relay up: a report that cannot be delivered is outdated by the next."""

    def __init__(self, run: Run) -> None:
        self._topic, self._due = run.results, 0.0
        self._report = RelayReport()
        self._producer = None
        try:
            ensure_topic(run.cluster, run.results)
        except Stopped:
            raise
        except HitstreamError as error:
            say.warning(f"{error} The relay goes on, but cannot be monitored.")
        else:
            self._producer = run.cluster.producer({"enable.idempotence": False, "message.timeout.ms": 30_000})
        self.lag: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        """A relay that fails, or that another has taken over from, does not claim that it was stopped."""
        if self._producer is not None:
            if failure is None:
                self._send(stopped=True)
            self._producer.flush(2)
            self._producer.purge(blocking=False)

    def note(self, position: RelayPosition) -> None:
        """Call it only with what is committed."""
        counts = position.counts
        self._report = RelayReport(
            stream=position.stream if position.next_seq else None,
            records=position.records,
            events=counts.relayed,
            dead_letters=counts.unreadable,
            skipped={"filtered": counts.filtered, "before_cut_over": counts.before_cut_over}
            | ({"unsampled": counts.unsampled} if counts.unsampled else {}),
            last_dead_letter=position.last_dead_letter,
        )

    def tell(self, waiting_for: str | None = None) -> None:
        """If a report is due."""
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + REPORT_SECONDS
            self._send(waiting_for=waiting_for)

    def _send(self, **state: object) -> None:
        report = replace(self._report, at=round(time.time(), 3), lag=self.lag, **state)
        if self._producer is not None:
            with suppress(KafkaException, BufferError):
                self._producer.produce(self._topic, report.encode(), report.key, 0)
                self._producer.poll(0)
