"""Synthetic logs in which tastes shift midway."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any, Final

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hitstream.errors import HitstreamError

START: Final = 1_704_067_200
"""The first second of 2024."""
LATEST: Final = 1_735_689_600
"""A very long log begins earlier, since times in the future would be bad rows."""
OCCASIONS: Final = ("commute", "work", "workout", "cooking", "party", "travel", "study", "evening")
SEGMENTS: Final = 5
LOYALTY: Final = 0.85
"""The share of choices that follow the taste of the day. The others are from any category."""
SHAPES: Final = {
    "lastfm": {"events": 403_798, "users": 280, "items": 196_734, "categories": 21_566},
    "palco": {"events": 508_705, "users": 20_875, "items": 25_262, "categories": 5_163},
    "nowplaying": {"events": 444_086, "users": 4_131, "items": 175_014, "categories": 36_519},
    "renttherunway": {"events": 177_928, "users": 101_233, "items": 5_801, "categories": 68},
    "epinions": {"events": 119_158, "users": 73_794, "items": 33_973, "categories": 2_150},
}
"""The paper's Table 2."""


def generate(
    events: int = 200_000, users: int = 2_000, items: int = 3_000, seed: int = 0, categories: int = 40
) -> pl.DataFrame:
    """A log with one event a second, in which every user, item and category occurs if there is room.

    In the first half each user keeps to a category of their own. In the second half the occasion
    decides, and the items that were least wanted become the favourites.
    """
    if min(events, users, items, categories) < 1 or seed < 0:
        raise HitstreamError("Events, users, items and categories must be 1 or more, and the seed 0 or more.")
    random = np.random.default_rng(seed)
    categories = min(categories, items)
    user = _with_all(random, (users * random.random(events) ** 2).astype(np.int32), users)
    occasion = random.integers(len(OCCASIONS), size=events, dtype=np.int32)
    late = np.arange(events) >= events // 2

    taste = random.integers(categories, size=users, dtype=np.int32)
    fashion = np.resize(random.permutation(categories), len(OCCASIONS)).astype(np.int32)
    category = np.where(late, fashion[occasion], taste[user])
    strays = random.random(events) > LOYALTY
    category[strays] = random.integers(categories, size=strays.sum())

    # Item i is in category i % categories, and Zipf's law holds within a category.
    shelf = (items - category + categories - 1) // categories
    place = np.minimum(((shelf + 1) ** random.random(events)).astype(np.int32), shelf) - 1
    item = _with_all(random, category + categories * np.where(late, shelf - 1 - place, place), items)

    return pl.DataFrame(
        {
            "user": _labels("u", user),
            "item": _labels("i", item),
            "timestamp": min(START, LATEST - events) + np.arange(events),
            "item_category": _labels("c", item % categories),
            "user_segment": _labels("s", taste[user] % SEGMENTS),
            "ctx_occasion": pl.Series(OCCASIONS).gather(occasion),
        }
    )


def _with_all(random: np.random.Generator, drawn: NDArray[np.int32], count: int) -> NDArray[np.int32]:
    """Put each number below `count` that was not drawn in the place of a repeat."""
    absent = np.flatnonzero(np.bincount(drawn, minlength=count) == 0)
    if len(absent):
        repeats = np.flatnonzero(~pl.Series(drawn).is_first_distinct().to_numpy())
        places = random.choice(repeats, min(len(absent), len(repeats)), replace=False)
        drawn[places] = absent[: len(places)]
    return drawn


def _labels(prefix: str, numbers: NDArray[np.int32]) -> pl.Series:
    return (prefix + pl.int_range(int(numbers.max()) + 1, eager=True).cast(pl.String)).gather(numbers)


Write = Callable[[pl.DataFrame, Any], Any]
WRITERS: Final[dict[str, Write]] = {
    ".csv": lambda frame, file: frame.write_csv(file),
    ".tsv": lambda frame, file: frame.write_csv(file, separator="\t"),
    ".jsonl": lambda frame, file: frame.write_ndjson(file),
    ".parquet": lambda frame, file: frame.write_parquet(file),
}


def write_frame(frame: pl.DataFrame, path: Path) -> None:
    packed = path.suffix == ".gz"
    suffix = path.with_suffix("").suffix if packed else path.suffix
    if suffix not in WRITERS:
        raise HitstreamError(
            f"The name {path.name} must end in one of {', '.join(WRITERS)}, or that and .gz."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with gzip.GzipFile(path, "wb", compresslevel=3, mtime=0) if packed else path.open("wb") as file:
        WRITERS[suffix](frame, file)
