"""Threads that run the user's code, which may hang. Python cannot end a thread, so it is left behind."""

import sys
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from traceback import walk_stack
from types import FrameType
from typing import Final

HUNG_SECONDS: Final = 10.0
_NOT_THE_USERS: Final = (f"{Path(__file__).parents[1]}/", threading.__file__)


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
        innermost = sys._current_frames().get(self.ident or 0)
        stack = [frame for frame, _ in walk_stack(innermost)] if innermost else []
        call = next((f for f in reversed(stack) if not f.f_code.co_filename.startswith(_NOT_THE_USERS)), None)
        if call is not self._call:
            self._call, self._since = call, time.monotonic()
        if call is None or time.monotonic() - self._since < HUNG_SECONDS:
            return None
        return f"{call.f_code.co_name} ({call.f_code.co_filename}, line {call.f_lineno})"


def wait_for(workers: Iterable[Worker], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for worker in workers:
        worker.join(max(0, deadline - time.monotonic()))
