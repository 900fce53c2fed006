"""hitstream commands as child processes, none of which outlives its parent."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, Final

SUPERVISED: Final = "HITSTREAM_SUPERVISED"
READY: Final = "hitstream is ready"
DONE: Final = "hitstream is done"
MOVING: Final = "hitstream sees its model move"
STUCK: Final = "hitstream sees its model stay in "
ERROR: Final = "hitstream: "
PATIENCE: Final = 10
"""A model may take this many times as long as its slowest call so far: one that refits takes ever longer."""


class Child:
    """`ready` is its first line that holds `greeting`. Its other output goes to `show`."""

    def __init__(self, arguments: Sequence[str], show: Callable[[str], None], greeting: str = READY) -> None:
        inherited = {SUPERVISED: "1", "PYTHONPATH": os.pathsep.join(sys.path), "PYTHONIOENCODING": "utf-8"}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "hitstream", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=os.environ | inherited,
            start_new_session=True,  # Ctrl-C reaches the parent alone, which then ends its children
        )
        self.ready: str | None = None
        self._done = False
        self._still: float | None = None
        """Seconds since its model was last seen to move. None for a child that does not say."""
        self._longest = 0.0
        self._place = "a call"
        self._error: str | None = None
        self._listener = threading.Thread(
            target=self._listen, args=(self._process.stdout, show, greeting), daemon=True
        )
        self._listener.start()

    @property
    def failure(self) -> str | None:
        """Why it ended, if it has ended before its work was done."""
        if self._done or (status := self._process.poll()) is None:
            return None
        self._listener.join(10)  # its last lines may still be on their way
        if self._done:
            return None
        if status < 0:
            hint = ", perhaps for want of memory" if -status == signal.SIGKILL else ""
            return f"Its process was killed by signal {-status}{hint}."
        return self._error or f"Its process ended with status {status}."

    def hang(self, waited: float, timeout: float) -> str | None:
        """Where its model hangs, if it does. Time is the caller's waits, which leave out a Ctrl-Z."""
        if self._done or self._still is None:
            return None
        self._still += waited
        if self._still <= (limit := max(timeout, PATIENCE * self._longest)):
            return None
        return (
            f"It has not returned from {self._place} for {limit:,.0f} seconds. "
            "If it is only slow, raise --hang-timeout."
        )

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._listener.join(1)
        if self._process.stdin:
            self._process.stdin.close()

    def _listen(self, output: IO[str], show: Callable[[str], None], greeting: str) -> None:
        with output:
            for line in map(str.rstrip, output):
                if self.ready is None and greeting in line:
                    self.ready = line
                elif line.endswith(DONE):
                    self._done = True
                elif line.startswith(ERROR):
                    self._error = line.removeprefix(ERROR)
                elif (printed := self._note_pulse(line)) or not line:
                    show(printed)

    def _note_pulse(self, line: str) -> str:
        """Returns the rest of the line: a pulse may come in the middle of what a model prints."""
        if line.endswith(MOVING):
            self._longest = max(self._longest, self._still or 0)
            self._still, self._place = 0.0, "a call"
        printed, _, place = line.removesuffix(MOVING).partition(STUCK)
        self._place = place or self._place
        return printed


def as_arguments(options: Mapping[str, Any]) -> list[str]:
    """The command line that gives these values to parameters of these names."""
    arguments = []
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        for each in value if isinstance(value, list) else [value]:
            if each is not None and each is not False:
                arguments.append(flag if each is True else f"{flag}={each}")
    return arguments


def is_supervised() -> bool:
    return SUPERVISED in os.environ


def tell_parent(news: str) -> None:
    if is_supervised():
        # In one piece, and past `sys.stdout`, which an own model may have replaced.
        os.write(1, f"{news}\n".encode(errors="replace"))


def follow_parent() -> None:
    """End with the parent, even one that is killed: its end closes our standard input."""

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
