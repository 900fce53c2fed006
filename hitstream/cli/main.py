"""The `hitstream` command."""

import gc
import os
import sys
import threading
from collections.abc import Callable
from typing import Annotated

import typer

from hitstream import __version__
from hitstream.cli.demo import demo
from hitstream.cli.evaluate import evaluate
from hitstream.cli.live import notify, relay
from hitstream.cli.logs import describe, generate
from hitstream.cli.models import models
from hitstream.cli.options.groups import with_groups
from hitstream.cli.parts import broker, consume, export, replay
from hitstream.cli.report import report
from hitstream.cli.run import run
from hitstream.cli.serve import judge, serve
from hitstream.cli.status import retire, status, tail
from hitstream.cli.study import audit, reproduce, tune
from hitstream.cli.terminal.streams import lasting_streams
from hitstream.cli.up import init, up
from hitstream.errors import HitstreamError, Unreachable
from hitstream.runs.channel import Failed, is_supervised, tell_parent

YOUNG_OBJECTS = 200_000
"""Imports and batches from Kafka make objects by the ten thousand. Collecting as often as usual is costly."""
INTERRUPTED = 130
COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Compare models": [demo, run, evaluate],
    "Keep a comparison running": [init, up, status, retire],
    "Serve the winner": [serve, judge],
    "Study the results": [report, tune, audit, reproduce],
    "Look around": [describe, generate, models],
    "Run the parts on Kafka": [broker, replay, relay, notify, consume, export, tail],
}

# A traceback that showed local variables could show a Kafka password.
app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
for panel, commands in COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(with_groups(command, takes_config=command is not up))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"hitstream {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Run recommenders side by side on an event stream, and know which one is winning."""


def main() -> None:
    gc.set_threshold(YOUNG_OBJECTS)
    supervised = is_supervised()
    try:
        with lasting_streams():
            app(prog_name="hitstream")
    except (HitstreamError, OSError) as error:
        tell_parent(Failed(str(error), isinstance(error, Unreachable)))
        sys.exit(1 if supervised else f"hitstream: {error}")
    except SystemExit as ending:
        # Python's exit would wait for any thread pool in which a hung model is stuck.
        if ending.code == INTERRUPTED and threading.active_count() > 1:
            sys.stdout.flush()
            os._exit(INTERRUPTED)
        raise
    finally:
        gc.freeze()  # spares the interpreter's exit a walk through all of numba
