"""Groups of users. They let the verdict see that a lead rests on few users, without knowing any user's id."""

from collections.abc import Sequence
from typing import Final

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

GROUPS: Final = 64
NO_GROUP: Final = 255

Groups = NDArray[np.uint8]
"""One byte for each event: its user's group, or NO_GROUP where that is not known."""


def user_groups(users: Sequence[str]) -> Groups:
    """Each user's group. Results store it, so the hash must never change."""
    hashes = np.fromiter(map(xxh3_64_intdigest, map(str.encode, users)), np.uint64, len(users))
    return (hashes % GROUPS).astype(np.uint8)
