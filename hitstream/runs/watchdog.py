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
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Final

from hitstream.evaluation.threads import model_call, place_of
from hitstream.runs import reaper
from hitstream.runs.channel import Pulse, Refitting, is_supervised, tell_parent

PULSE_SECONDS: Final = 0.5


def watch_model(name: str) -> None:
    """Call it on the main thread, which then runs the model, once signals have their handlers."""
    if is_supervised():
        _take_pulse(lambda place: tell_parent(Pulse(place)))
    elif os.name == "posix":
        pipe = _start_reaper(name)
        _take_pulse(lambda place: os.write(pipe, b"" if place else reaper.PULSE))


@contextmanager
def while_refitting() -> Iterator[None]:
    tell_parent(Refitting(begins=True))
    try:
        yield
    finally:
        tell_parent(Refitting(begins=False))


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
        with suppress(OSError):  # the listener has ended
            while True:
                call = model_call(main)
                tell(place_of(call) if call and call is before else None)
                before = call
                time.sleep(PULSE_SECONDS)

    tell(None)
    threading.Thread(target=work, daemon=True).start()
