"""A child's side of supervision. Its standard output carries pickled news, and all text goes to standard error."""

import os
import pickle
import signal
import struct
import sys
import threading
import time
from dataclasses import dataclass
from functools import cache
from math import inf
from typing import Final

SUPERVISED: Final = "HITSTREAM_SUPERVISED"
TALKATIVE: Final = "HITSTREAM_TALKATIVE"
LEASED: Final = "HITSTREAM_LEASED"
LEASE: Final = struct.Struct("d")
"""What a worker writes to a child's standard input: the Unix time until which their job is surely theirs."""
_lock: Final = threading.Lock()
_lease = 0.0 if os.environ.pop(LEASED, None) else inf


@dataclass(frozen=True)
class Ready:
    address: str = ""


@dataclass(frozen=True)
class Done:
    pass


@dataclass(frozen=True)
class Failed:
    reason: str
    cut_off: bool = False
    """Whether it only could not reach Kafka."""


@dataclass(frozen=True)
class Impaired:
    """It goes on, but not with all of its work."""

    reason: str


@dataclass(frozen=True)
class Saved:
    offset: int
    """Where it would go on in its topic after a crash."""


@dataclass(frozen=True)
class Pulse:
    stuck_in: str | None
    """Where the model is, if it has not returned since the last pulse."""


@dataclass(frozen=True)
class Refitting:
    """Its model begins or ends a fit, which may take any time."""

    begins: bool


@cache
def _channel() -> int | None:
    if os.environ.pop(SUPERVISED, None) is None:
        return None
    channel = os.dup(1)
    os.dup2(2, 1)
    threading.Thread(target=_follow_parent, daemon=True).start()
    return channel


def forget_parent() -> None:
    """In a fork, which would otherwise keep what its parent found out about itself."""
    _channel.cache_clear()


def is_supervised() -> bool:
    """The first call takes standard output over, so it must come before anything is printed."""
    return _channel() is not None


def is_quiet() -> bool:
    """Whether the parent wants to hear only warnings."""
    return is_supervised() and TALKATIVE not in os.environ


def has_lease() -> bool:
    """By the wall clock, since the other stands still while a machine sleeps."""
    return time.time() < _lease


def tell_parent(news: object) -> None:
    if (channel := _channel()) is not None:
        with _lock, open(channel, "wb", closefd=False) as pipe:
            pickle.dump(news, pipe)


def stop_on_signals(stop: threading.Event, hang_up: bool = False) -> None:
    """Let SIGTERM and Ctrl-C set `stop`, so that the command can save its work. A second one kills it.

    With `hang_up`, so does the closing of its terminal, unless it runs under nohup.
    """

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    if hang_up and hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: stop.set())


def _follow_parent() -> None:
    """And end with it, even if it is killed: its end closes our standard input."""
    global _lease
    while news := os.read(sys.stdin.fileno(), LEASE.size):
        (_lease,) = LEASE.unpack(news)
    os._exit(1)
