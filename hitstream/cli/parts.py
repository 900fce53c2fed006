"""`replay`, `consume`, `export` and `broker`: parts of a run, each as a process of its own."""

import re
import sys
import threading
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from hitstream.cli.options.config import given
from hitstream.cli.options.kafka import DEFAULT_RUN, KafkaOptions, RunName
from hitstream.cli.options.log import LogPath, ReadOptions
from hitstream.cli.options.protocol import ProtocolOptions
from hitstream.durations import parse_duration
from hitstream.errors import HitstreamError
from hitstream.protocol import MAX_CUTOFF
from hitstream.runs.channel import Done, Ready, Saved, is_supervised, stop_on_signals, tell_parent
from hitstream.scoreboard import DEFAULT_WINDOW

Rate = Annotated[float | None, typer.Option(metavar="N", help="Events a second.")]
Speed = Annotated[float | None, typer.Option(metavar="N", help="Go at N times the log's own clock.")]
SharedPlace = Annotated[
    str | None,
    typer.Option(
        metavar="PLACE", help="Keep checkpoints in this shared folder or s3://BUCKET/PREFIX instead."
    ),
]


def replay(
    log: LogPath,
    kafka: KafkaOptions,
    reading: ReadOptions,
    run: RunName = DEFAULT_RUN,
    rate: Rate = None,
    speed: Speed = None,
    leave_open: Annotated[
        bool, typer.Option("--leave-open", help="Let consumers wait for more, so that relay can carry on.")
    ] = False,
) -> None:
    """Write a log to a run's events topic, flat out unless paced. An interrupted replay resumes."""
    from hitstream.logs.fields.clock import check_times_differ
    from hitstream.producers import replay as replaying
    from hitstream.producers.replay import Pace

    pace, place = Pace(rate, speed), kafka.open(run)
    place.cluster.connect()
    events = reading.read(log, replaying.with_run_fields(reading.options(), place))
    check_times_differ(events)
    stop_on_signals(place.cluster.stop)
    written = replaying.replay(events, place, pace, leave_open)
    earlier = f"; {len(events) - written:,} were there already" if written < len(events) else ""
    print(f"Wrote {written:,} events to {place.events}{earlier}.", file=sys.stderr)
    tell_parent(Done())


def consume(
    ctx: typer.Context,
    spec: Annotated[
        str, typer.Argument(metavar="SPEC", help="A model, such as ipitf,factors=32 or ./mine.py:MyModel.")
    ],
    kafka: KafkaOptions,
    rules: ProtocolOptions,
    run: RunName = DEFAULT_RUN,
    shard: Annotated[
        str, typer.Option(metavar="I/N", help="Learn every event, and rank the I-th of every N.")
    ] = "1/1",
    top: Annotated[
        int, typer.Option(metavar="N", min=0, max=MAX_CUTOFF, help="Add N recommended items to each result.")
    ] = 0,
    state: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="For checkpoints. Default: a folder for this stream, model and shard."
        ),
    ] = None,
    checkpoints: SharedPlace = None,
    checkpoint_every: Annotated[
        str | None, typer.Option(metavar="SECONDS", help="Default: 10, or longer for a large model.")
    ] = None,
    no_checkpoints: Annotated[
        bool, typer.Option("--no-checkpoints", help="Keep nothing, and start afresh every time.")
    ] = False,
) -> None:
    """Run one model on a run's events: test, train, publish. It ends with the replay."""
    from hitstream.consumer.model import consume as model
    from hitstream.models.specs import parse_spec
    from hitstream.prequential.preparing import prepare
    from hitstream.runs.watchdog import watch_model, while_refitting

    every = None if checkpoint_every is None else parse_duration(checkpoint_every, "--checkpoint-every")
    if no_checkpoints and (state or every is not None):
        raise HitstreamError("--no-checkpoints leaves nothing for --state or --checkpoint-every to do.")
    shared = shared_place(
        ctx, checkpoints, "--no-checkpoints" if no_checkpoints else "--state" if state else None
    )
    chosen, protocol, part, place = parse_spec(spec), rules.protocol(), _shard(shard), kafka.open(run)
    place.cluster.connect()
    prepare([chosen], lambda text: print(text, file=sys.stderr))
    stop_on_signals(place.cluster.stop)
    if chosen.interpreted:
        watch_model(chosen.name)
    checkpointing = None if no_checkpoints else model.Checkpointing(state, every, shared)
    ready = partial(tell_parent, Ready())
    model.consume(
        place,
        chosen,
        protocol,
        shard=part,
        top=top,
        checkpointing=checkpointing,
        given=given(ctx, asdict(rules)).keys(),
        ready=ready,
        saved=lambda offset: tell_parent(Saved(offset)),
        while_refitting=while_refitting,
    )
    if not place.cluster.stop.is_set():
        tell_parent(Done())


def export(
    kafka: KafkaOptions,
    run: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            envvar="HITSTREAM_RUN",
            help="A run to follow. Repeat it to follow several.",
            show_default=DEFAULT_RUN,
            rich_help_panel="Kafka",
        ),
    ] = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to serve. Port 0 takes a free one.")
    ] = "127.0.0.1:9108",
    any_port: Annotated[bool, typer.Option("--any-port", help="If the port is taken, pick another.")] = False,
    state: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Where to keep figures and ranks. Without it, in your state folder."
        ),
    ] = None,
    checkpoint_every: Annotated[
        str, typer.Option(metavar="SECONDS", help="The time between checkpoints.")
    ] = "10",
    window: Annotated[
        int, typer.Option(metavar="N", help="Scored events in the moving hit rate and in McNemar's test.")
    ] = DEFAULT_WINDOW,
    until_ended: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL", help="Stop once this model has finished a replay. Repeat it."),
    ] = None,
) -> None:
    """Serve the figures of runs to Prometheus. The first line of output is the address."""
    from hitstream.consumer.exporter import server as exporter
    from hitstream.consumer.exporter.reader import ResultsReader
    from hitstream.runs.figures import tell_figures

    cluster = kafka.cluster()
    runs = [kafka.open(name, cluster) for name in dict.fromkeys(run or [DEFAULT_RUN])]
    if len({one.results for one in runs}) < len(runs) or len({one.events for one in runs}) < len(runs):
        raise HitstreamError("Each run needs topics of its own. Put {run} into the topics' names.")
    stop_on_signals(cluster.stop)
    every = parse_duration(checkpoint_every, "--checkpoint-every")
    readers = [ResultsReader(one, state, window, every) for one in runs]
    with exporter.Server(readers, listen, any_port) as server:
        if is_supervised():
            tell_parent(Ready(f"{server.url}/metrics"))
            tell_figures(readers[0])
        else:
            print(f"{server.url}/metrics", flush=True)
        exporter.export(server, cluster.stop, until_ended or ())


def broker() -> None:
    """Start the embedded broker, to try the other commands on. The first line of output is its address."""
    from hitstream.transport.brokers import embedded_broker

    stop = threading.Event()
    stop_on_signals(stop)
    with embedded_broker() as address:
        print(address, flush=True)
        print(f"In other terminals: export HITSTREAM_BROKER={address}", file=sys.stderr)
        print("It keeps the last 5 MiB of each topic, in memory. Ctrl-C stops it.", file=sys.stderr)
        while not stop.wait(1):
            pass


def shared_place(ctx: typer.Context, place: str | None, rival: str | None) -> str | None:
    """Checked. A `rival` option wins over the run file's place."""
    from hitstream.checkpoints.shared import check_place

    if place and rival and given(ctx, {"checkpoints": place}, typed=True):
        raise HitstreamError(f"Give {rival} or --checkpoints, not both.")
    if rival or not place:
        return None
    check_place(place)
    return place


def _shard(text: str) -> tuple[int, int]:
    from hitstream.transport.records import MAX_SHARDS

    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not (match and 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARDS):
        raise HitstreamError(f"--shard takes I/N with 1 ≤ I ≤ N ≤ {MAX_SHARDS}, such as 2/4, not {text!r}.")
    return int(match[1]) - 1, int(match[2])
