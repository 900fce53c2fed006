"""Where state goes when no --state is given."""

import hashlib
import re
from pathlib import Path

from platformdirs import user_state_path


def default_folder(*keys: str) -> Path:
    """Under the user's state folder. Keys come from users and records, so odd ones are made safe."""
    return user_state_path("hitstream").joinpath(*map(file_name, keys))


def file_name(key: str) -> str:
    safe = re.sub(r"[^a-z0-9-]", "_", key)[:60]
    return key if safe == key else f"{safe}-{hashlib.sha256(key.encode()).hexdigest()[:8]}"
