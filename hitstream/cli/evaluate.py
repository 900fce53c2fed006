"""The `evaluate` command."""

import sys
from contextlib import redirect_stdout, suppress
from typing import Annotated

import typer

from hitstream.cli.options.log import LogPath, ReadOptions
from hitstream.cli.options.output import OutputOptions
from hitstream.cli.options.protocol import Models, ProtocolOptions
from hitstream.errors import HitstreamError

Threads = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Models that run at once. Default: one for each core.")
]


def evaluate(
    log: LogPath,
    *,
    models: Models = None,
    threads: Threads = None,
    output: OutputOptions,
    rules: ProtocolOptions,
    reading: ReadOptions,
) -> None:
    """Compare models on a log without Kafka, as fast as the machine allows."""
    from hitstream.evaluation.evaluate import Interrupted, compare
    from hitstream.evaluation.workers import Workers
    from hitstream.models.specs import parse_specs

    output.check()
    try:
        with redirect_stdout(sys.stderr):  # what an own model prints is no part of the summary
            specs, events = parse_specs(models), reading.read(log)
            results, _ = compare(events, specs, rules.protocol(len(events)), Workers(threads), output.window)
    except Interrupted as interrupt:
        with suppress(HitstreamError):  # the status is that of Ctrl-C
            output.finish(interrupt.results)
        print(f"hitstream: {interrupt}", file=sys.stderr)
        raise
    output.finish(results)
