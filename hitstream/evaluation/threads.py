"""Threads that run the user's code, which may hang. Python cannot end a thread, so it is left behind."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from itertools import dropwhile
from pathlib import Path
from traceback import walk_stack
from types import FrameType
from typing import Final

HUNG_SECONDS: Final = 10.0
_PACKAGE: Final = f"{Path(__file__).parents[1]}{os.sep}"
_ENGINE: Final = f"{_PACKAGE}prequential{os.sep}"


class Worker(threading.Thread):
    """A daemon, so that the program can end without it."""

    def __init__(self, work: Callable[[], None]) -> None:
        super().__init__(daemon=True)
        self.error: BaseException | None = None
        self._work = work
        self._call: FrameType | None = None
        self._since = time.monotonic()

    def run(self) -> None:
        try:
            self._work()
        except BaseException as error:
            self.error = error

    def hung_in(self) -> str | None:
        """The user's function and line, once looks over `HUNG_SECONDS` have found the same call under way."""
        call = model_call(self.ident or 0)
        if call is not self._call:
            self._call, self._since = call, time.monotonic()
        if call is None or time.monotonic() - self._since < HUNG_SECONDS:
            return None
        return place_of(call)


def model_call(thread: int) -> FrameType | None:
    """The frame of the engine's call into the model. Each call has a new one, so this costs the calls nothing."""
    innermost = sys._current_frames().get(thread)
    stack = [frame for frame, _ in walk_stack(innermost)][::-1] if innermost else []
    call = None
    for call in dropwhile(lambda frame: not frame.f_code.co_filename.startswith(_ENGINE), stack):
        if not call.f_code.co_filename.startswith(_PACKAGE):
            break
    return call


def place_of(call: FrameType) -> str:
    return f"{call.f_code.co_name}() ({call.f_code.co_filename}, line {call.f_lineno})"


def wait_for(workers: Iterable[Worker], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for worker in workers:
        worker.join(max(0, deadline - time.monotonic()))
