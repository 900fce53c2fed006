"""A checkpoint's bytes: JSON and named arrays, checksummed.

    magic, version, header size | header (JSON) | checksum | the arrays' bytes | checksum

Each checksum is XXH3 of all data before it. The first lets a reader trust the version and the array sizes
before it allocates anything, so the layout up to there stays the same in every version.
"""

import json
import struct
from collections.abc import Iterator, Mapping
from typing import Any, Final, Protocol

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray
from xxhash import xxh3_64

from hitstream.arrays import Arrays
from hitstream.errors import HitstreamError

Meta = dict[str, Any]

VERSION: Final = 1
MAGIC: Final = b"hitstream checkpoint\n"
PREFIX: Final = struct.Struct(f"<{len(MAGIC)}sIQ")
PIECE_BYTES: Final = 1 << 20
"""Small enough that a piece is still in the processor's cache when it is hashed."""


class Damaged(HitstreamError):
    """A file is not the whole checkpoint that was written."""


class Source(Protocol):
    def read(self, size: int, /) -> bytes: ...
    def readinto(self, buffer: memoryview, /) -> int: ...


def encoded(meta: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Iterator[bytes | memoryview]:
    """In pieces, so that no array is copied."""
    layout = {name: _describe(name, array) for name, array in arrays.items()}
    # Not orjson: state holds infinities, and the 128-bit integers of random generators.
    header = json.dumps({"meta": meta, "arrays": layout}).encode()
    start = PREFIX.pack(MAGIC, VERSION, len(header)) + header
    checksum = xxh3_64(start)
    yield start + checksum.digest()
    for array in arrays.values():
        for piece in _pieces(np.ascontiguousarray(array)):
            checksum.update(piece)
            yield piece
    yield checksum.digest()


def decoded(file: Source, size: int, path: str) -> tuple[Meta, Arrays]:
    prefix = file.read(PREFIX.size)
    magic, version, header_size = PREFIX.unpack(prefix.ljust(PREFIX.size, b"\xff"))
    if magic != MAGIC or header_size > size:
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
