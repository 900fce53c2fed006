"""Children that are forked before they are needed, from a parent that has just loaded the models' code.

A new interpreter would spend most of a second on that, and keep its own copy. A fork is safe only before any
library has started its threads, so it comes first, and each spare then waits to be told its command.
"""

import gc
import json
import os
import runpy
import signal
import sys
import threading
import traceback
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Final, NoReturn

from hitstream.runs import channel

PRELOADED: Final = ("hitstream.consumer.model.consume", "hitstream.consumer.exporter.server", "setproctitle")
_waiting: Final[list[Spare]] = []


class Spare:
    """It has as much of `Popen` as `Child` needs."""

    def __init__(self) -> None:
        (orders, stdin), (stdout, news), (stderr, text) = os.pipe(), os.pipe(), os.pipe()
        self.stdin, self.stdout, self.stderr = (
            os.fdopen(stdin, "wb", 0),
            os.fdopen(stdout, "rb"),
            os.fdopen(stderr, "rb"),
        )
        self._status: int | None = None
        _waiting.append(self)
        self.pid = os.fork()
        if not self.pid:
            _serve([orders, news, text])
        for theirs in (orders, news, text):
            os.close(theirs)

    def poll(self, options: int = getattr(os, "WNOHANG", 0)) -> int | None:
        if self._status is None and (ended := os.waitpid(self.pid, options))[0]:
            self._status = os.waitstatus_to_exitcode(ended[1])
        return self._status

    def wait(self) -> None:
        self.poll(0)

    def terminate(self) -> None:
        self._signal(signal.SIGTERM)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)


def fork_spares(models: Sequence[str] | None, shards: int) -> None:
    """For these models' consumers and an exporter, where that is safe. An own model's code may start any thread."""
    from hitstream.models.registry import MODELS
    from hitstream.models.specs import parse_specs
    from hitstream.prequential.preparing import is_prepared, prepare

    has_streams = None not in (sys.stdin, sys.stdout, sys.stderr)
    is_pristine = sys.platform == "linux" and threading.active_count() == 1 and "polars" not in sys.modules
    if not (has_streams and is_pristine and all(text.partition(",")[0] in MODELS for text in models or ())):
        return
    if is_prepared(
        specs := parse_specs(models)
    ):  # otherwise a slip in the log would show only after compiling
        prepare(specs, print)
        for module in PRELOADED:
            import_module(module)
        sys.stdout.flush()
        gc.freeze()  # or the collector would touch, and so copy, every page
        for _ in range(len(specs) * shards + 1):
            Spare()


def start_spare(
    command: Sequence[str], arguments: Sequence[str], environment: Mapping[str, str]
) -> Spare | None:
    """None if there is none left. It shows as `command` with its arguments, which it gives to hitstream."""
    while _waiting:
        if (spare := _waiting.pop()).poll() is None:
            spare.stdin.write(json.dumps([command, arguments, environment]).encode() + b"\n")
            return spare
    return None


def _serve(streams: Sequence[int]) -> NoReturn:
    """Never back into the parent's code, whatever happens."""
    status = 1
    try:
        os.setsid()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        for spare in _waiting:  # a child ends when its input closes, so no other may hold that open
            for end in (spare.stdin, spare.stdout, spare.stderr):
                end.close()
        if order := os.fdopen(0, "rb", 0, closefd=False).readline():
            _become(*json.loads(order))
        status = 0
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _become(command: list[str], arguments: list[str], environment: dict[str, str]) -> None:
    from setproctitle import setproctitle

    setproctitle(" ".join([*command, *arguments]))
    os.environ.clear()
    os.environ.update(environment)
    sys.stdout = sys.stderr = os.fdopen(2, "w", 1, "utf-8", "backslashreplace", closefd=False)
    sys.argv[1:] = arguments
    channel.forget_parent()
    runpy.run_module("hitstream", run_name="__main__")
