"""Checkpoints that pass from one machine to another. There is no lock, which a dead machine would hold for ever.

Each process that takes over has a term, higher than any before, and its files begin with that:

    TERM.claim          makes every earlier term stop at its next look
    TERM.start          lists the earlier checkpoints that still count; any other of an earlier term is late
    TERM.N.checkpoint

A process claims before it lists what to inherit, and lists before it deletes. So it never deletes all that its
successor inherits, however long either is held up. The store need only list what has been written.
"""

import re
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, Final, Literal

import msgspec
from numpy.typing import NDArray

from hitstream.arrays import Arrays
from hitstream.checkpoints.folder import LATEST, PREVIOUS, Warn, newest_sound, saving, to_stderr
from hitstream.checkpoints.format import Damaged, Meta, encoded
from hitstream.checkpoints.stores import UNFINISHED, Store, open_store
from hitstream.errors import HitstreamError, Unreachable

TIDY_SECONDS: Final = 10
RETRY_SECONDS: Final = 60
"""After a failure. A store that is away holds up every call for a while."""
_OF_A_TERM: Final = re.compile(r"(\d{10}-[0-9a-f]{8})\.(claim|start|\d{10}\.checkpoint)(\.partial)?")
_COPIED_IN: Final = (LATEST, PREVIOUS)
"""Those of a locked folder come before the first term, so that a run can move here."""


class Superseded(HitstreamError):
    """Another process has taken the checkpoints over."""


class _Start(msgspec.Struct):
    v: Literal[1]
    inherits: list[str]


class SharedCheckpoints:
    """The last two checkpoints of one model. Anyone may read; `take_over` comes before the first `save`."""

    def __init__(self, store: Store, warn: Warn = to_stderr) -> None:
        self.path, self._store, self._warn = store.path, store, warn
        self._term, self._numbers = "", count(1)
        self._tidy_at = 0.0
        self._kept: list[str] = []
        self._last: str | None = None
        """The one that was last loaded or saved, and so is known to be sound."""

    def latest(self) -> tuple[Meta, Arrays] | None:
        """The newest sound checkpoint, or None in a new place. Changes no file."""
        with _reaching(self.path):
            while names := self._valid():
                if found := newest_sound(self._store, names, self._warn):
                    self._last = found[0]
                    return found[1]
                if names == self._valid():  # otherwise their owner replaced them as we looked
                    raise Damaged(f"{self.path} lists {names[0]}, but does not have it.")
        return None

    def take_over(self) -> None:
        with _reaching(self.path):
            highest = max(map(_term_of, self._store.names()), default="")
            self._term = f"{int(highest[:10] or 0) + 1:010}-{secrets.token_hex(4)}"
            self._store.write(f"{self._term}.claim", [])
            self._kept = self._valid()
            self._store.write(f"{self._term}.start", [msgspec.json.encode(_Start(1, self._kept))])
            self._tidy()

    def save(
        self, meta: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]], *, keep_previous: bool = True
    ) -> None:
        """Add a checkpoint. After an erasure, `keep_previous=False` leaves no older one behind."""
        name = f"{self._term}.{next(self._numbers):010}.checkpoint"
        with saving(f"{self.path}/{name}"):
            try:
                self._store.write(name, encoded(meta, arrays))
            except OSError:
                with suppress(OSError):
                    self._names_unless_superseded()  # a successor deletes what we are in the middle of
                raise
            self._kept = [name, self._last] if keep_previous and self._last else [name]
            self._last = name
            self._tidy(just_saved=name)

    def tidy(self) -> None:
        """Call it often; it acts every few seconds. An earlier process may wake, write a checkpoint and die."""
        if time.monotonic() >= self._tidy_at:
            try:
                self._tidy()
                self._tidy_at = time.monotonic() + TIDY_SECONDS
            except OSError as error:
                self._warn(f"Could not look for late checkpoints in {self.path}: {error.strerror}.")
                self._tidy_at = time.monotonic() + RETRY_SECONDS

    def _tidy(self, just_saved: str | None = None) -> None:
        kept = {*self._kept, f"{self._term}.claim", f"{self._term}.start"}
        for name in self._names_unless_superseded(just_saved):
            if name not in kept and (_term_of(name) or name.removesuffix(UNFINISHED) in _COPIED_IN):
                self._store.delete(name)

    def _names_unless_superseded(self, late: str | None = None) -> list[str]:
        names = self._store.names()
        if max(map(_term_of, names), default="") <= self._term:
            return names
        if late:
            self._store.delete(late)
        raise Superseded(f"Another process has taken over the checkpoints in {self.path}, so this one stops.")

    def _valid(self) -> list[str]:
        """The checkpoints that count, newest first."""
        names, start = self._store.names(), ""
        while start != (start := max((n for n in names if n.endswith(".start") and _term_of(n)), default="")):
            try:
                with self._store.open(start) as (file, size):
                    inherited = msgspec.json.decode(file.read(size), type=_Start).inherits
            except FileNotFoundError:  # a successor has just replaced it
                names = self._store.names()
            except msgspec.DecodeError as error:
                raise Damaged(f"{self.path}/{start} is damaged, or of a later hitstream: {error}.") from None
            else:
                own = [
                    name
                    for name in names
                    if _term_of(name) == _term_of(start) and name.endswith(".checkpoint")
                ]
                return [*sorted(own, reverse=True), *(name for name in inherited if name in names)]
        if start:
            raise Damaged(f"{self.path} lists {start}, but does not have it.")
        return [name for name in _COPIED_IN if name in names]


def check_place(place: str) -> None:
    """Refuse one that cannot be listed, before any work depends on it."""
    with _reaching(place):
        open_store(place).names()


@contextmanager
def _reaching(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise (Unreachable if isinstance(error, ConnectionError) else HitstreamError)(
            f"Cannot use the checkpoints in {path}: {error.strerror}. Check that place and its permissions; "
            "for S3, also AWS_ENDPOINT_URL and the credentials."
        ) from None


def _term_of(name: str) -> str:
    return match[1] if (match := _OF_A_TERM.fullmatch(name)) else ""
