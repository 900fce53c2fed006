"""Telling an own model that hangs from one that is slow: a slow one keeps returning from its calls.

A thread takes the model's pulse, and another process judges it, since a model that hangs in native code may never
let a thread of its own process run again. Under `run` that is the supervisor; otherwise it is `reaper.py`.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path
from traceback import walk_stack
from types import FrameType
from typing import Final

from hitstream.runs import reaper
from hitstream.runs.children import MOVING, STUCK, is_supervised, tell_parent

PULSE_SECONDS: Final = 0.5
_PACKAGE: Final = f"{Path(__file__).parents[1]}{os.sep}"
_ENGINE: Final = f"{_PACKAGE}prequential{os.sep}"


def watch_model(name: str) -> None:
    """Call it on the main thread, which then runs the model, once signals have their handlers."""
    if is_supervised():
        _take_pulse(lambda place: tell_parent(f"{STUCK}{place}" if place else MOVING))
    elif os.name == "posix":
        pipe = _start_reaper(name)
        _take_pulse(lambda place: os.write(pipe, b"" if place else reaper.PULSE))


def _start_reaper(name: str) -> int:
    """Gives the pipe to it. Python writes each signal's number there at once, whatever the model is doing."""
    theirs, ours = os.pipe()
    command = [sys.executable, "-I", "-S", reaper.__file__, name, str(os.getpid())]
    subprocess.Popen(command, stdin=theirs, stdout=subprocess.DEVNULL, start_new_session=True)
    os.close(theirs)
    os.set_blocking(ours, False)
    signal.set_wakeup_fd(ours, warn_on_full_buffer=False)
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
    return ours


def _take_pulse(tell: Callable[[str | None], object]) -> None:
    """Tells where the model is if it has not returned since the last time, and None otherwise."""
    main = threading.get_ident()

    def work() -> None:
        before = None
        with suppress(OSError, KeyError):  # the listener or the main thread has ended
            while True:
                call = _model_call(sys._current_frames()[main])
                tell(_place(call) if call and call is before else None)
                before = call
                time.sleep(PULSE_SECONDS)

    tell(None)
    threading.Thread(target=work, daemon=True).start()


def _model_call(innermost: FrameType) -> FrameType | None:
    """The frame of the engine's call into the model. Each call has a new one, so this costs the calls nothing."""
    stack = [frame for frame, _ in walk_stack(innermost)][::-1]
    call = None
    for call in dropwhile(lambda frame: not frame.f_code.co_filename.startswith(_ENGINE), stack):
        if not call.f_code.co_filename.startswith(_PACKAGE):
            break
    return call


def _place(call: FrameType) -> str:
    return f"{call.f_code.co_name}() ({call.f_code.co_filename}, line {call.f_lineno})"
