"""Where checkpoints can be kept. A store has named files, each of which appears whole or not at all."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Final

from hitstream.arrays import Arrays
from hitstream.checkpoints.format import Meta, Source, decoded
from hitstream.errors import HitstreamError

UNFINISHED: Final = ".partial"
Pieces = Iterable[bytes | memoryview]


class Store(ABC):
    """Whatever goes wrong is an `OSError`: a `ConnectionError` if it may pass."""

    path: str | Path

    @abstractmethod
    def names(self) -> list[str]:
        """With `UNFINISHED` added to those that are being written, or whose writer died."""

    @abstractmethod
    def open(self, name: str) -> AbstractContextManager[tuple[Source, int]]:
        """The file and its size."""

    @abstractmethod
    def write(self, name: str, pieces: Pieces) -> None: ...

    @abstractmethod
    def delete(self, name: str) -> None:
        """For good. It need not exist."""

    def checkpoint(self, name: str) -> tuple[Meta, Arrays]:
        with self.open(name) as (file, size):
            return decoded(file, size, f"{self.path}/{name}")


class Folder(Store):
    def __init__(self, path: Path) -> None:
        self.path: Path = path

    def make(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)  # it will hold users' ids

    def names(self) -> list[str]:
        return [file.name for file in self.path.iterdir()]

    @contextmanager
    def open(self, name: str) -> Iterator[tuple[Source, int]]:
        with (self.path / name).open("rb") as file:
            yield file, os.fstat(file.fileno()).st_size

    def write(self, name: str, pieces: Pieces, move_old_to: str | None = None) -> None:
        path, staged = self.path / name, self.path / f"{name}{UNFINISHED}"
        try:
            with staged.open("wb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            if move_old_to and path.exists():
                path.replace(self.path / move_old_to)
            staged.replace(path)
            self._sync()
        finally:
            staged.unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)
        self._sync()

    def _sync(self) -> None:
        """A rename survives a power cut only once its folder is synced. Windows has no such call."""
        if os.name == "posix":
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def is_url(place: str | Path) -> bool:
    return "://" in str(place)


def open_store(place: str | Path, *beneath: str) -> Store:
    """A folder, or `s3://BUCKET/PREFIX`. What is `beneath` it is made if need be."""
    if not is_url(place):
        if not Path(place).is_dir():  # to make it would hide a share that is not mounted
            raise HitstreamError(f"There is no folder {place} for the checkpoints. Mount it, or make it.")
        folder = Folder(Path(place).joinpath(*beneath))
        folder.make()
        return folder
    if not str(place).startswith("s3://"):
        raise HitstreamError(
            "Checkpoints go to a folder or to s3://BUCKET/PREFIX. For a store other than Amazon's, "
            "put its address into AWS_ENDPOINT_URL."
        )
    try:
        from hitstream.checkpoints.s3 import Bucket
    except ImportError:
        raise HitstreamError("Checkpoints on S3 need an extra: pip install 'hitstream[s3]'.") from None
    return Bucket("/".join([str(place).rstrip("/"), *beneath]))
