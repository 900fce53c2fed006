"""Saved state: one file, the locked folder of one process, or a place that several machines share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from hitstream.arrays import Arrays
from hitstream.checkpoints.folder import (
    LATEST,
    PREVIOUS,
    CheckpointFolder,
    InUse,
    NotSaved,
    Warn,
    saving,
    to_stderr,
)
from hitstream.checkpoints.format import Damaged, Meta, encoded
from hitstream.checkpoints.shared import SharedCheckpoints, Superseded
from hitstream.checkpoints.stores import Folder, is_url, open_store
from hitstream.errors import HitstreamError

__all__ = [
    "LATEST",
    "PREVIOUS",
    "CheckpointFolder",
    "Checkpoints",
    "Damaged",
    "InUse",
    "Meta",
    "NotSaved",
    "SharedCheckpoints",
    "Superseded",
    "is_state_folder",
    "load",
    "save",
]
Checkpoints = CheckpointFolder | SharedCheckpoints


def save(path: str | Path, meta: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write one file. Whenever this stops, `path` is either the old file or the whole new one."""
    with saving(path):
        Folder(Path(path).parent).write(Path(path).name, encoded(meta, arrays))


def is_state_folder(path: Path) -> bool:
    """Whether it holds one process's checkpoints, its own or shared ones."""
    return (path / LATEST).exists() or any(path.glob("*.claim"))


def load(path: str | Path, warn: Warn = to_stderr) -> tuple[Meta, Arrays]:
    """Read a file, or the newest sound one of a folder or an `s3://` prefix, even while a process is using it."""
    if not (is_url(path) or Path(path).is_dir()):
        return Folder(Path(path).parent).checkpoint(Path(path).name)
    if found := SharedCheckpoints(open_store(path), warn).latest():
        return found
    raise HitstreamError(f"{path} holds no checkpoint yet. In a folder of saved models, name one file.")
