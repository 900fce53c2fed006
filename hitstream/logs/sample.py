"""A share of the users, chosen by a hash of the id: the same ones in any file and any topic."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Final, Self

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from hitstream.logs.options import LogOptions

SALT: Final = 0x73616D706C650000
"""So that who is sampled has nothing to do with the verdict's groups. Runs rest on it, so it never changes."""


@dataclass(frozen=True)
class UserSample:
    """Under one seed, a smaller share is part of every larger one."""

    share: float = 1.0
    seed: int = 0

    @classmethod
    def of(cls, options: LogOptions) -> Self | None:
        """None unless the options give a share."""
        if (share := options.sample_share) is None:
            return None
        return cls(share, options.sample_seed) if share < 1 else cls()

    def __str__(self) -> str:
        return (
            "all users" if self.share == 1 else f"{self.share * 100:g}% of the users, with seed {self.seed}"
        )

    def has(self, users: Sequence[str]) -> NDArray[np.bool_]:
        hashes = map(xxh3_64_intdigest, map(str.encode, users), repeat((SALT + self.seed) % 2**64))
        return np.fromiter(hashes, np.uint64, len(users)) >> np.uint64(11) < self.share * 2**53
