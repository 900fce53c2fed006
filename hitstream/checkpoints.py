"""State on disk: JSON and named arrays in one checksummed file, and the folder that a process keeps it in.

    magic, version, header size | header (JSON) | checksum | the arrays' bytes | checksum

Each checksum is XXH3 of all data before it. The first lets a reader trust the version and the array sizes
before it allocates anything, so the layout up to there stays the same in every version.
"""

import json
import os
import struct
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Final, Self

import numpy as np
from filelock import FileLock, Timeout
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray
from xxhash import xxh3_64

from hitstream.arrays import Arrays
from hitstream.errors import HitstreamError

Meta = dict[str, Any]
Warn = Callable[[str], None]

VERSION: Final = 1
MAGIC: Final = b"hitstream checkpoint\n"
PREFIX: Final = struct.Struct(f"<{len(MAGIC)}sIQ")
PIECE_BYTES: Final = 1 << 20
"""Small enough that a piece is still in the processor's cache when it is hashed."""
LATEST: Final = "latest.checkpoint"
PREVIOUS: Final = "previous.checkpoint"

_to_stderr: Warn = partial(print, "hitstream:", file=sys.stderr, flush=True)


class Damaged(HitstreamError):
    """A file is not the whole checkpoint that was written."""


class InUse(HitstreamError):
    """Another process holds the folder."""


class NotSaved(HitstreamError):
    """The disk refused a checkpoint. The earlier ones are intact, so work can go on."""


def save(path: str | Path, meta: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write one file. Whenever this stops, `path` is either the old file or the whole new one."""
    _commit(Path(path), meta, arrays, move_old_to=None)


def load(path: str | Path, warn: Warn = _to_stderr) -> tuple[Meta, Arrays]:
    """Read a file, or the newest sound one of a folder, even while a process is using that folder."""
    path = Path(path)
    if not path.is_dir():
        return _read(path)
    if found := _newest_sound(path, warn):
        return found[1]
    raise HitstreamError(f"{path} holds no checkpoint yet.")


class CheckpointFolder:
    """The last two checkpoints of one process. It is locked from now until `close` or the process's end."""

    def __init__(self, path: str | Path, warn: Warn = _to_stderr) -> None:
        self.path = Path(path)
        self._warn = warn
        self._latest_is_damaged = False
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)  # it will hold users' ids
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
        found = _newest_sound(self.path, self._warn)
        self._latest_is_damaged = found is not None and found[0] != LATEST
        return found[1] if found else None

    def save(
        self, meta: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]], *, keep_previous: bool = True
    ) -> None:
        """Add a checkpoint. After an erasure, `keep_previous=False` leaves no older one behind."""
        rotate = keep_previous and not self._latest_is_damaged
        _commit(self.path / LATEST, meta, arrays, move_old_to=self.path / PREVIOUS if rotate else None)
        self._latest_is_damaged = False
        if not keep_previous:
            (self.path / PREVIOUS).unlink(missing_ok=True)
            _sync_folder(self.path)

    def close(self) -> None:
        self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _newest_sound(folder: Path, warn: Warn) -> tuple[str, tuple[Meta, Arrays]] | None:
    faults = []
    for name in (LATEST, PREVIOUS):
        try:
            state = _read(folder / name)
        except FileNotFoundError:
            continue
        except Damaged as damage:
            faults.append(str(damage))
            continue
        if faults:
            warn(f"{faults[0]} Falling back to {name}.")
        return name, state
    if faults:
        raise Damaged(f"{' '.join(faults)} Restore {folder} from a backup, or remove it to start again.")
    return None


def _commit(
    path: Path, meta: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]], move_old_to: Path | None
) -> None:
    staged = path.with_name(f"{path.name}.partial")
    try:
        _write(staged, meta, arrays)
        if move_old_to and path.exists():
            path.replace(move_old_to)
        staged.replace(path)
        _sync_folder(path.parent)
    except OSError as error:
        raise NotSaved(f"Could not write {path}: {error.strerror}. Earlier checkpoints are intact.") from None
    finally:
        staged.unlink(missing_ok=True)


def _write(path: Path, meta: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
    layout = {name: _describe(name, array) for name, array in arrays.items()}
    # Not orjson: state holds infinities, and the 128-bit integers of random generators.
    header = json.dumps({"meta": meta, "arrays": layout}).encode()
    start = PREFIX.pack(MAGIC, VERSION, len(header)) + header
    checksum = xxh3_64(start)
    with path.open("wb") as file:
        file.write(start + checksum.digest())
        for array in arrays.values():
            for piece in _pieces(np.ascontiguousarray(array)):
                checksum.update(piece)
                file.write(piece)
        file.write(checksum.digest())
        file.flush()
        os.fsync(file.fileno())


def _read(path: Path) -> tuple[Meta, Arrays]:
    with path.open("rb") as file:
        prefix = file.read(PREFIX.size)
        magic, version, header_size = PREFIX.unpack(prefix.ljust(PREFIX.size, b"\xff"))
        if magic != MAGIC or header_size > os.fstat(file.fileno()).st_size:
            raise Damaged(f"{path} is damaged, or is not a checkpoint.")
        text = file.read(header_size)
        checksum = xxh3_64(prefix + text)

        def verify() -> None:
            if file.read(checksum.digest_size) != checksum.digest():
                raise Damaged(f"{path} is damaged: its checksum does not match.")

        verify()
        if version > VERSION:
            raise HitstreamError(f"{path} has format {version}, from a later hitstream. Upgrade to open it.")
        header = json.loads(text)
        arrays = {name: _allocate(**layout) for name, layout in header["arrays"].items()}
        for array in arrays.values():
            for piece in _pieces(array):
                checksum.update(piece[: file.readinto(piece)])
        verify()
    return header["meta"], arrays


def _describe(name: str, array: NDArray[Any]) -> dict[str, Any]:
    if array.dtype.hasobject:
        raise HitstreamError(f"The array {name!r} holds Python objects. A checkpoint takes plain arrays.")
    return {
        "dtype": dtype_to_descr(array.dtype),
        "aligned": array.dtype.isalignedstruct,
        "shape": array.shape,
    }


def _allocate(dtype: Any, aligned: bool, shape: list[int]) -> NDArray[Any]:
    kind = descr_to_dtype(dtype)
    if aligned:  # numpy's description drops this flag, and numba treats the two as different types
        kind = np.dtype(dict(kind.fields or {}), align=True)  # type: ignore[call-overload]
    if kind.hasobject:
        raise HitstreamError("This checkpoint claims to hold Python objects, which hitstream never writes.")
    return np.empty(shape, kind)


def _pieces(array: NDArray[Any]) -> Iterator[memoryview]:
    """Views of a contiguous array's own memory."""
    memory = array.reshape(-1).view(np.uint8).data
    return (memory[start : start + PIECE_BYTES] for start in range(0, len(memory), PIECE_BYTES))


def _sync_folder(folder: Path) -> None:
    """A rename survives a power cut only once its folder is synced. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
