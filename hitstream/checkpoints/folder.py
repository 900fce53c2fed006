"""The folder in which one process keeps its last two checkpoints."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Final, Self

from filelock import FileLock, Timeout
from numpy.typing import NDArray

from hitstream.arrays import Arrays
from hitstream.checkpoints.format import Damaged, Meta, encoded
from hitstream.checkpoints.stores import Folder, Store
from hitstream.errors import HitstreamError

Warn = Callable[[str], None]

LATEST: Final = "latest.checkpoint"
PREVIOUS: Final = "previous.checkpoint"

to_stderr: Warn = partial(print, "hitstream:", file=sys.stderr, flush=True)


class InUse(HitstreamError):
    """Another process holds the folder."""


class NotSaved(HitstreamError):
    """The disk or the store refused a checkpoint. The earlier ones are intact, so work can go on."""


class CheckpointFolder:
    """It is locked from now until `close` or the process's end."""

    def __init__(self, path: str | Path, warn: Warn = to_stderr) -> None:
        self.path = Path(path)
        self._files, self._warn = Folder(self.path), warn
        self._latest_is_damaged = False
        self._files.make()
        if any(self.path.glob("*.start")):  # it would find none of those, and never erase a user from them
            raise HitstreamError(
                f"{self.path} holds shared checkpoints. Name their place with --checkpoints."
            )
        self._lock = FileLock(self.path / "lock", thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InUse(
                f"Another process is using the state folder {self.path}. "
                "Stop it, or give this one a folder of its own with --state."
            ) from None

    def latest(self) -> tuple[Meta, Arrays] | None:
        """The newest sound checkpoint, or None in a new folder. Changes no file."""
        found = newest_sound(self._files, [LATEST, PREVIOUS], self._warn)
        self._latest_is_damaged = found is not None and found[0] != LATEST
        return found[1] if found else None

    def save(
        self, meta: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]], *, keep_previous: bool = True
    ) -> None:
        """Add a checkpoint. After an erasure, `keep_previous=False` leaves no older one behind."""
        rotate = keep_previous and not self._latest_is_damaged
        with saving(self.path / LATEST):
            self._files.write(LATEST, encoded(meta, arrays), move_old_to=PREVIOUS if rotate else None)
        self._latest_is_damaged = False
        if not keep_previous:
            self._files.delete(PREVIOUS)

    def close(self) -> None:
        self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def saving(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NotSaved(f"Could not write {path}: {error.strerror}. Earlier checkpoints are intact.") from None


def newest_sound(store: Store, names: Iterable[str], warn: Warn) -> tuple[str, tuple[Meta, Arrays]] | None:
    faults = []
    for name in names:
        try:
            state = store.checkpoint(name)
        except FileNotFoundError:
            continue
        except Damaged as damage:
            faults.append(str(damage))
            continue
        if faults:
            warn(f"{faults[0]} Falling back to {name}.")
        return name, state
    if faults:
        raise Damaged(f"{' '.join(faults)} Restore {store.path} from a backup, or remove it to start again.")
    return None
