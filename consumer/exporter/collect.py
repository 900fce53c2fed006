"""One look at a run's results topic, without following it."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Final

from confluent_kafka import Message

from hitstream.consumer.exporter.liveness import Liveness
from hitstream.consumer.exporter.state import RunState
from hitstream.consumer.exporter.summary import LiveSummary
from hitstream.consumer.folders import default_folder
from hitstream.errors import HitstreamError
from hitstream.scoreboard import DEFAULT_WINDOW
from hitstream.scoreboard.board import Scoreboard
from hitstream.transport.ends import read_tail
from hitstream.transport.receiver import Receiver, one_off_reader
from hitstream.transport.results import REPORT_SECONDS, Setup, Status, read_results
from hitstream.transport.topics import Run, partitions_of

PACE_SECONDS: Final = 0.5
DOUBT_SECONDS: Final = REPORT_SECONDS + 2
"""How long a look waits for a part that seems dead. It may only have been idle, or have a wrong clock."""
MOST_SEARCHED: Final = 400_000_000
"""Bytes, so that a consumer starts soon on a run of any length."""


def collect(run: Run, state: Path | None = None, window: int = DEFAULT_WINDOW) -> RunState:
    """All of a run's results up to now: what an exporter has kept, and what the topic has beyond that."""
    if not (partitions_of(run.cluster, run.results) and (stream := find_stream(run))):
        raise HitstreamError(f"{run.results} on {run.cluster.broker} holds no results. Check --run.")
    run_state = _saved(run, stream, state, window, required=state is not None)
    for values in _batches(run, run_state.offsets):
        run_state.take(values)
    return run_state


def look(run: Run, state: Path | None = None) -> LiveSummary:
    """What the exporter's /summary gives, whether or not one is running."""
    has_results, tail = partitions_of(run.cluster, run.results), None
    if partitions_of(run.cluster, run.events):
        tail = read_tail(run)
    elif not has_results:
        raise HitstreamError(f"{run.cluster.broker} has no topic of the run {run.name!r}. Check --run.")
    run_state, liveness = _saved(run, tail.stream if tail else find_stream(run) or "", state), Liveness()
    if not has_results:
        liveness.note_stream(run_state, tail.next_seq if tail else 0)
        return liveness.summary(run_state)
    with closing(one_off_reader(run, run.results, run_state.offsets)) as receiver:
        for values in _to_the_end(receiver):
            run_state.take(values)
        liveness.note_stream(run_state, tail.next_seq if tail else 0)
        liveness.note_results(run_state, began := time.monotonic())
        liveness.backdate(run_state)
        while True:
            run_state.take(map(Message.value, receiver.receive()))
            liveness.note_results(run_state, now := time.monotonic())
            summary = liveness.summary(run_state)
            in_doubt = any(
                fault["kind"] in ("stalled", "relay_down", "judge_down") for fault in summary["faults"]
            )
            if now - began >= (DOUBT_SECONDS if in_doubt else PACE_SECONDS):
                return summary


def refusal(run: Run, setup: Setup, state: Path | None = None) -> str | None:
    """Why this consumer's results would not take part in the comparison, and what to do."""
    if not partitions_of(run.cluster, run.results):
        return None
    run_state, searched = _saved(run, setup.stream, state), 0
    for values in map(list, _batches(run, run_state.offsets)):
        run_state.take(value for value in values if value and b'"kind"' in value)
        if (searched := searched + sum(map(len, filter(None, values)))) > MOST_SEARCHED:
            break
    return run_state.refusal(setup)


def find_stream(run: Run) -> str | None:
    """The stream of the events topic or, where no event is kept, that of the oldest results."""
    if partitions_of(run.cluster, run.events) and (tail := read_tail(run)):
        return tail.stream
    return next((status.stream for status in statuses(run)), None)


def check_stream(run_state: RunState, stream: str, path: Path) -> None:
    if run_state.stream != stream:
        raise HitstreamError(
            f"{path} holds the figures of the stream {run_state.stream!r}, but the run's topics now hold "
            f"{stream!r}. It is left untouched; give another --state."
        )


def statuses(run: Run) -> Iterator[Status]:
    if partitions_of(run.cluster, run.results):
        for values in _batches(run, {}):
            yield from read_results(values).statuses


def _saved(
    run: Run, stream: str, state: Path | None, window: int | None = None, required: bool = False
) -> RunState:
    """What an exporter has kept, or else an empty state."""
    kept = state or default_folder(stream, "export")
    if not (required or (stream and any((kept / run.name).glob("*.checkpoint")))):
        return RunState(stream, Scoreboard(window=window or DEFAULT_WINDOW))
    run_state = RunState.open(kept, run.name, window)
    check_stream(run_state, stream, kept)
    return run_state


def _batches(run: Run, offsets: Mapping[int, int]) -> Iterator[Iterator[bytes | None]]:
    with closing(one_off_reader(run, run.results, offsets)) as receiver:
        yield from _to_the_end(receiver)


def _to_the_end(receiver: Receiver) -> Iterator[Iterator[bytes | None]]:
    ends = {partition: receiver.span(partition)[1] for partition in receiver.offsets}
    yield map(
        Message.value, receiver.receive(timeout=0.05)
    )  # so that Kafka can object to offsets that it lacks
    for messages in receiver.read_to(ends):
        yield map(Message.value, messages)
