"""The options that keep a part of a log."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from hitstream.logs.options import LogOptions
from hitstream.logs.sample import UserSample


def filtered(frame: pl.DataFrame, options: LogOptions) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each option that is in use, and what is left after it."""
    if options.min_rating is not None:
        frame = frame.filter(pl.col("rating") >= options.min_rating).drop("rating")
        yield "--min-rating", frame

    least = {"user": options.min_user_events, "item": options.min_item_events}
    before = None
    # Dropping items can take a user below the minimum, and so on, until both hold.
    while len(frame) != before:
        before = len(frame)
        for part, events in least.items():
            if events > 1:
                frame = frame.filter(pl.len().over(part) >= events)
                yield f"--min-{part}-events", frame

    if options.sample_users:
        users = frame["user"].unique(maintain_order=True)
        if sample := UserSample.of(options):
            users = users.filter(sample.has(users.to_list()))
        else:
            drawn = np.random.default_rng(options.sample_seed).permutation(len(users))
            users = users.gather(drawn[: int(options.sample_users)])
        frame = frame.filter(pl.col("user").is_in(users.implode()))
        yield "--sample-users", frame
