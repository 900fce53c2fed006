"""`hitstream export`."""

from pathlib import Path
from typing import Annotated

import typer

from hitstream.cli.options.kafka import DEFAULT_RUN, KafkaOptions
from hitstream.durations import parse_duration
from hitstream.errors import HitstreamError
from hitstream.runs.channel import Ready, is_supervised, stop_on_signals, tell_parent
from hitstream.scoreboard import DEFAULT_WINDOW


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
