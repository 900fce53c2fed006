"""The `evaluate` command."""

import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Annotated

import typer

from hitstream.cli.options.log import BreakdownReadOptions, LogPath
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
    save: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write each trained model to DIR/NAME.", rich_help_panel="Output"),
    ] = None,
    output: OutputOptions,
    rules: ProtocolOptions,
    reading: BreakdownReadOptions,
) -> None:
    """Compare models on a log without Kafka, as fast as the machine allows."""
    from hitstream.evaluation.evaluate import Interrupted, compare
    from hitstream.evaluation.trained import check_saving, save_models
    from hitstream.evaluation.workers import Workers
    from hitstream.models.specs import parse_specs

    output.check()
    try:
        with redirect_stdout(sys.stderr):  # what an own model prints is no part of the summary
            specs, workers = (
                parse_specs(models),
                Workers(threads, keep_models=bool(save), sample_lists=bool(output.out)),
            )
            if save:
                check_saving(specs, save, output.overwrite)
            events = reading.read(log)
            results, _ = compare(events, specs, rules.protocol(len(events)), workers, output.window)
    except Interrupted as interrupt:
        with suppress(HitstreamError):  # the status is that of Ctrl-C
            output.finish(interrupt.results)
        print(f"hitstream: {interrupt}", file=sys.stderr)
        raise
    try:
        output.finish(results)
    finally:  # one model's failure must not cost the others
        if save:
            trained = {name: one.trained for name, one in results.models.items() if one.trained}
            if others := save_models(trained, results.summary()["best"], save):
                print(f"{save} also holds other files: {', '.join(others)}.", file=sys.stderr)
