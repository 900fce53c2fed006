"""One look at a run's results topic, without following it."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

from confluent_kafka import Message

from hitstream.consumer.exporter.state import RunState
from hitstream.consumer.folders import default_folder
from hitstream.errors import HitstreamError
from hitstream.protocol import Ties
from hitstream.scoreboard import DEFAULT_WINDOW
from hitstream.scoreboard.board import Scoreboard
from hitstream.transport.ends import read_head
from hitstream.transport.receiver import Receiver
from hitstream.transport.results import Status, read_results
from hitstream.transport.topics import Run, partitions_of


def collect(run: Run, state: Path | None = None, window: int = DEFAULT_WINDOW) -> RunState:
    """All of a run's results up to now: what an exporter has kept, and what the topic has beyond that."""
    if not (partitions_of(run.cluster, run.results) and (stream := find_stream(run))):
        raise HitstreamError(f"{run.results} on {run.cluster.broker} holds no results. Check --run.")
    kept = state or default_folder(stream, "export")
    if state or any((kept / run.name).glob("*.checkpoint")):
        run_state = RunState.open(kept, run.name, window)
        check_stream(run_state, stream, kept)
    else:
        run_state = RunState(stream, Scoreboard(window=window))
    for values in _batches(run, run_state.offsets):
        run_state.take(values)
    return run_state


def find_stream(run: Run) -> str | None:
    """The stream of the events topic or, where no event is kept, that of the oldest results."""
    if partitions_of(run.cluster, run.events) and (head := read_head(run)):
        return head.stream
    return next((status.stream for status in _statuses(run)), None)


def find_ties(run: Run, stream: str | None) -> Ties | None:
    """Those of the stream's oldest results. None if it has no results yet."""
    return next((status.protocol.ties for status in _statuses(run) if status.stream == stream), None)


def check_stream(run_state: RunState, stream: str, path: Path) -> None:
    if run_state.stream != stream:
        raise HitstreamError(
            f"{path} holds the figures of the stream {run_state.stream!r}, but the run's topics now hold "
            f"{stream!r}. It is left untouched; give another --state."
        )


def _statuses(run: Run) -> Iterator[Status]:
    if partitions_of(run.cluster, run.results):
        for values in _batches(run, {}):
            yield from read_results(values).statuses


def _batches(run: Run, offsets: Mapping[int, int]) -> Iterator[Iterator[bytes | None]]:
    with closing(Receiver(run.cluster, run.results, run.group("glance"), offsets, follows=False)) as receiver:
        ends = {partition: receiver.span(partition)[1] for partition in receiver.offsets}
        # At least once, so that Kafka can object to offsets that it does not have.
        while True:
            yield map(Message.value, receiver.receive(timeout=0.05))
            if all(offset >= ends[partition] for partition, offset in receiver.offsets.items()):
                return
