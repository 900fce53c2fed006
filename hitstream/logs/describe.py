"""What is in a log: the figures of the paper's Table 2, and those that bound a hit rate."""

from typing import Any

import polars as pl

from hitstream.logs.fields.cells import BETWEEN
from hitstream.logs.fields.mapping import NAMED_DETAILS
from hitstream.logs.log import Log


def describe(log: Log) -> dict[str, Any]:
    """As JSON holds it. Shares are from 0 to 1."""
    frame, events = log.frame, len(log)
    new_user, new_item = (frame[part].is_first_distinct() for part in ("user", "item"))
    users, items = int(new_user.sum()), int(new_item.sum())
    values = {name: _count_values(frame[name]) for detail in NAMED_DETAILS for name in log.columns(detail)}
    # The paper has one third dimension, which describes the item. A log without one has its context there.
    third = log.columns("item_attributes") or log.columns("context")
    attribute_values = sum(values[name] for name in third)
    cells = users * items * max(attribute_values, 1)
    scored = events - users
    return {
        "events": events,
        "users": users,
        "items": items,
        "attribute_values": attribute_values,
        "sparsity": max(0.0, 1 - frame.select("user", "item", *third).n_unique() / cells),
        "paper_sparsity": 1 - events / cells if events <= cells else None,
        "repeat_share": 1 - frame.select("user", "item").n_unique() / events,
        "heaviest_user_share": int(frame["user"].unique_counts().to_numpy().max()) / events,
        "equal_time_share": int((frame["time"].diff() == 0).sum()) / events,
        "best_hit_rate": int((~new_user & ~new_item).sum()) / scored if scored else None,
        "first_time": frame["time"][0],
        "last_time": frame["time"][-1],
        "values": values,
        "notices": len(log.notices),
        "fingerprint": log.fingerprint,
        "reading": log.reading,
    }


def _count_values(cells: pl.Series) -> int:
    values = cells.unique().cast(pl.String).str.split(BETWEEN).explode().str.strip_chars()
    return values.filter(values != "").n_unique()
