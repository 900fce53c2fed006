"""Compiled code on disk. Each file is written whole and has a checksum, so no process needs a lock to use it."""

import logging
import os
import pickle
import secrets
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, Final

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from platformdirs import user_cache_path
from xxhash import xxh3_64_digest, xxh3_64_hexdigest

UNUSED_SECONDS: Final = 7 * 86400
CHECKSUM_BYTES: Final = 8
log = logging.getLogger(__name__)


def _folder() -> Path | None:
    """A function's code holds that of its callees, so each state of the source has a folder of its own."""
    package = Path(__file__).parents[1]
    parts = ("kernels", "ranking", "models", "prequential")
    digest = sha256(f"{sys.version} {numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for path in sorted(
        [*(path for part in parts for path in (package / part).rglob("*.py")), package / "events.py"]
    ):
        digest.update(path.read_bytes())
    folder = Path(os.environ.get("HITSTREAM_CACHE") or user_cache_path("hitstream")) / digest.hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        folder.touch()
    except OSError:
        return None
    return folder


FOLDER: Final = _folder()
"""None where the user can write no cache: then each process compiles for itself."""


def remove_old_folders() -> None:
    """Those of other releases, once nothing has used them for a week."""
    for folder in FOLDER.parent.glob("[0-9a-f]" * 16) if FOLDER else ():
        with suppress(OSError):
            is_ours = (folder / "lock").exists() or any(folder.glob("*.code"))  # the first is of 0.1.0
            if is_ours and time.time() - folder.stat().st_mtime > UNUSED_SECONDS:
                shutil.rmtree(folder)


class FunctionCache(NullCache):  # type: ignore[misc]
    """In place of numba's, whose index two processes may not write at once, and which trusts a damaged file."""

    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        self._stem, self._folder = f"{function.__module__}.{function.__qualname__}", folder

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        try:
            content = self._path(sig, target_context.codegen()).read_bytes()
        except OSError:
            return None
        if xxh3_64_digest(content[CHECKSUM_BYTES:]) != content[:CHECKSUM_BYTES]:
            return None
        saved_for, parts = pickle.loads(content[CHECKSUM_BYTES:])
        return CompileResult._rebuild(target_context, *parts) if saved_for == sig else None

    def save_overload(self, sig: Any, data: Any) -> None:
        assert not data.library.has_dynamic_globals, f"{self._stem} holds an address, so it cannot be kept"
        path, content = self._path(sig, data.codegen), dumps((sig, data._reduce()))
        staged = path.with_suffix(f".{secrets.token_hex(4)}")
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            staged.write_bytes(xxh3_64_digest(content) + content)
            staged.replace(path)
        except OSError as error:
            with suppress(OSError):
                staged.unlink()
            _warn_once(
                f"Cannot keep compiled code in {self._folder}: {error.strerror}. It will be compiled again."
            )

    def _path(self, sig: Any, codegen: Any) -> Path:
        name = self._stem.rpartition(".")[2]
        return (
            self._folder
            / f"{name}-{xxh3_64_hexdigest(f'{self._stem} {sig} {codegen.magic_tuple()}'.encode())}.code"
        )


_warn_once: Final = cache(log.warning)
