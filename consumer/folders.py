"""Where state goes when no --state is given."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from hitstream.checkpoints import LATEST, CheckpointFolder
from hitstream.errors import HitstreamError


def default_folder(*keys: str) -> Path:
    """Under the user's state folder. Keys come from users and records, so odd ones are made safe."""
    return user_state_path("hitstream").joinpath(*map(file_name, keys))


def unattended_folders(stream: str) -> Iterator[Path]:
    """Those on this machine that hold a stream's users, and that no running process keeps."""
    for role in ("consume", "serve", "judge"):
        for file in sorted(default_folder(stream, role).rglob(LATEST)):
            with suppress(HitstreamError, OSError):
                CheckpointFolder(file.parent).close()
                yield file.parent


def file_name(key: str) -> str:
    safe = re.sub(r"[^a-z0-9-]", "_", key)[:60]
    return key if safe == key else f"{safe}-{hashlib.sha256(key.encode()).hexdigest()[:8]}"
