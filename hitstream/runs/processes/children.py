"""hitstream commands as child processes, none of which outlives its parent."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, Final

from hitstream.errors import flag
from hitstream.runs.channel import LEASE, LEASED, SUPERVISED, TALKATIVE, Done, Failed, Pulse, Ready, Refitting
from hitstream.runs.processes.spares import start_spare

PATIENCE: Final = 10
"""A model may take this many times as long as its slowest call so far: one that refits takes ever longer."""


class Child:
    """Its text goes to `show`, and any news but that of its own state to `hear`."""

    def __init__(
        self,
        arguments: Sequence[str],
        show: Callable[[str], None],
        hear: Callable[[Any], None] = lambda _: None,
        talkative: bool = False,
        leased: bool = False,
    ) -> None:
        """One that is `leased` takes nothing over, and writes no event, outside the times that `renew` gives."""
        inherited = {SUPERVISED: "1", "PYTHONPATH": os.pathsep.join(sys.path), "PYTHONIOENCODING": "utf-8"}
        inherited |= {TALKATIVE: "1"} if talkative else {}
        inherited |= {LEASED: "1"} if leased else {}
        # It is told all that it needs, and must not look into a file that has been edited since.
        outer = {name: value for name, value in os.environ.items() if name != "HITSTREAM_CONFIG"}
        command = [sys.executable, "-P", "-u", "-m", "hitstream"]
        self._process = start_spare(command, arguments, outer | inherited) or subprocess.Popen(
            [*command, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=outer | inherited,
            start_new_session=True,  # Ctrl-C reaches the parent alone, which then ends its children
        )
        self._lease = 0.0
        self.ready: Ready | None = None
        self.pid, self.is_done, self.was_cut_off = self._process.pid, False, False
        self._still: float | None = None
        """Seconds since its model was last seen to move. None for a child that does not say."""
        self._longest, self._refitting = 0.0, False
        self._place = "a call"
        self._error: str | None = None
        self._listeners = [
            threading.Thread(target=self._listen, args=(self._process.stdout, hear), daemon=True),
            threading.Thread(target=_pass_on, args=(self._process.stderr, show), daemon=True),
        ]
        for listener in self._listeners:
            listener.start()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @property
    def failure(self) -> str | None:
        """Why it ended, if it has ended before its work was done."""
        if self.is_done or (status := self._process.poll()) is None:
            return None
        self._join(10)  # its last lines may still be on their way
        if self.is_done:
            return None
        if status < 0:
            hint = ", perhaps for want of memory" if -status == signal.SIGKILL else ""
            return f"Its process was killed by signal {-status}{hint}."
        return self._error or f"Its process ended with status {status}."

    def hang(self, waited: float, timeout: float) -> str | None:
        """Where its model hangs, if it does. Time is the caller's waits, which leave out a Ctrl-Z."""
        if self.is_done or self._still is None or self._refitting:
            return None
        self._still += waited
        if self._still <= (limit := max(timeout, PATIENCE * self._longest)):
            return None
        return (
            f"It has not returned from {self._place} for {limit:,.0f} seconds. "
            "If it is only slow, raise --hang-timeout."
        )

    def renew(self, lease: float) -> None:
        if lease != self._lease and self._process.stdin:
            self._lease, pipe = lease, self._process.stdin.fileno()
            with suppress(OSError):  # it has ended, or has been suspended for hours
                os.set_blocking(pipe, False)
                os.write(pipe, LEASE.pack(lease))

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._join(1)
        if self._process.stdin:
            self._process.stdin.close()

    def _join(self, seconds: float) -> None:
        for listener in self._listeners:
            listener.join(seconds / 2)

    def _listen(self, channel: IO[bytes], hear: Callable[[Any], None]) -> None:
        with channel, suppress(EOFError, pickle.UnpicklingError):  # it may die in the middle of its news
            while True:
                match news := pickle.load(channel):
                    case Ready():
                        self.ready = news
                    case Done():
                        self.is_done = True
                    case Failed(reason, cut_off):
                        self._error, self.was_cut_off = reason, cut_off
                    case Refitting(begins):
                        self._refitting = begins
                    case Pulse(str(place)):
                        self._place = place
                    case Pulse():
                        self._longest = max(self._longest, self._still or 0)
                        self._still, self._place = 0.0, "a call"
                    case _:
                        hear(news)


def _pass_on(text: IO[bytes], show: Callable[[str], None]) -> None:
    with text:
        for line in text:
            show(line.decode(errors="replace").rstrip())


def as_arguments(options: Mapping[str, Any]) -> list[str]:
    """The command line that gives these values to parameters of these names."""
    arguments = []
    for name, value in options.items():
        for each in value if isinstance(value, list) else [value]:
            if each is not None and each is not False:
                arguments.append(flag(name) if each is True else f"{flag(name)}={each}")
    return arguments
