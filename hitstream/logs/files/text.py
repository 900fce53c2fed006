"""A file's text, whatever it is compressed with."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Final

from hitstream.errors import HitstreamError
from hitstream.logs.files.table import shorten, unreadable

MAX_LINE: Final = 1 << 24
"""In characters. It is far above an event's limit because a row may hold columns that are not read."""
CHUNK: Final = 1 << 23


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if "xl/workbook.xml" in names:
            raise HitstreamError(f"{path} is an Excel workbook. Save the sheet as CSV.")
        if len(names) != 1:
            raise HitstreamError(f"{path} holds {len(names)} files. Unpack it and name the one to read.")
        return archive.open(names[0])


_OPENERS: Final[dict[bytes, Callable[[Path], Any]]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"PK\x03\x04": _only_member,
}
_DAMAGE: Final = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, zstd.ZstdError)


@dataclass(frozen=True)
class File:
    path: Path
    encoding: str

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") as raw:
            start = raw.peek(8)
            opener = next((opener for magic, opener in _OPENERS.items() if start.startswith(magic)), None)
            try:
                with opener(self.path) if opener else raw as stream:
                    yield stream
            except _DAMAGE as error:
                raise unreadable(str(self.path), error) from None

    def chunks(self, size: int | None = None) -> Generator[str]:
        """The text in pieces of whole lines, each line ending in a line feed."""
        with self.binary() as stream:
            try:
                encoding = "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding
                text = io.TextIOWrapper(stream, encoding)
                while chunk := text.read(size or CHUNK) + text.readline(MAX_LINE + 1):
                    if len(chunk) - chunk.rfind("\n", 0, -1) - 2 > MAX_LINE:
                        raise HitstreamError(
                            f"{self.path} has a line of more than {MAX_LINE:,} characters. "
                            "A log has one event on each line."
                        )
                    yield chunk if chunk.endswith("\n") else chunk + "\n"
            except LookupError:
                raise HitstreamError(f"--encoding: no text encoding is called {self.encoding!r}.") from None
            except UnicodeError as error:
                raise HitstreamError(
                    f"{self.path} is not {self.encoding} text ({error}). "
                    "Name its encoding with --encoding, such as cp1252 or utf-16."
                ) from None

    def quote(self, line: int) -> str:
        before = 0
        for chunk in self.chunks():
            if before + chunk.count("\n") >= line:
                content = chunk.split("\n")[line - before - 1]
                return f"{self.path}, line {line}: {shorten(content)}"
            before += chunk.count("\n")
        return f"{self.path}, line {line}"
