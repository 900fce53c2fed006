"""The leak check: a context column or user attribute that the item all but fixes tells models the answer.

Take the events whose item last occurred with another user. A is the share in which the column has the value
it had then, C the share expected from that value's frequency so far, and κ = (A − C) / (1 − C).
"""

from collections.abc import Iterable
from typing import Final

import numpy as np
import polars as pl

from hitstream.logs.fields.cells import BETWEEN

SEEN_WHILE_RANKING: Final = {"context": "context column", "user_attributes": "user attribute"}
"""The details that can leak, and what one of their columns is called."""
LEAKING_KAPPA: Final = 0.8
LEAST_EXPECTED_DISAGREEMENTS: Final = 10
ENOUGH_EVENTS: Final = 100_000
"""κ has long settled by then, and the check stays a small part of reading a large log."""
COPYING_SHARE: Final = 0.8
PARTLY_COPYING_SHARE: Final = 0.1
"""Of the item itself, beyond chance. That much is worth more than the lead of one model over another."""
LEAST_COPIES: Final = 4
ENOUGH_FOR_COPIES: Final = 5_000
NEIGHBOURS: Final = 16
RARE_CHANGES: Final = 0.05
"""An attribute that changes this much more rarely than the user's item counts as constant: people do move."""


def leaking(frame: pl.DataFrame, columns: Iterable[str]) -> dict[str, float | None]:
    """Those of a log's columns that give the item away, each with its κ if that is what shows it."""
    found: dict[str, float | None] = {}
    attributes = [name for name in frame.columns if name.startswith("item_attributes.")]
    for column in columns:
        start = frame[column].is_not_null().arg_max() or 0
        events = frame.slice(start, ENOUGH_EVENTS)
        measured = kappa(frame, column)
        fixed = measured is not None and measured >= LEAKING_KAPPA
        # An attribute has few values, so its copies count only where κ does not speak against them.
        answers = ["item", *attributes] if fixed or measured is None else ["item"]
        copied = any(_copies(events.head(ENOUGH_FOR_COPIES), column, answer) for answer in answers)
        if not (copied or fixed) or _is_the_users_own(events, column, copied):
            continue
        if copied or not (_follows_the_previous_item(events, column) or _follows_the_time(events, column)):
            found[column] = measured if fixed else None
    return found


def evidence(detail: str, name: str, kappa: float | None) -> str:
    how = "gives the item away" if kappa is None else f"is all but fixed by the item (κ = {kappa:.2f})"
    return f"the {SEEN_WHILE_RANKING[detail]} {name!r} {how}"


def kappa(frame: pl.DataFrame, column: str, least: float = LEAST_EXPECTED_DISAGREEMENTS) -> float | None:
    """None where chance predicts fewer than `least` disagreements, which is too few to tell."""
    events = frame.lazy().select("user", "item", value=column).drop_nulls().head(ENOUGH_EVENTS).collect()
    user, item, value = (events[name].to_physical().to_numpy().astype(np.int64) for name in events.columns)
    count = len(events)
    by_item = np.sort(item * count + np.arange(count)) % count
    then, now = by_item[:-1], by_item[1:]
    with_another_user = (item[then] == item[now]) & (user[then] != user[now])
    then, now = then[with_another_user], now[with_another_user]

    # Sorted by value and then by place, a value's frequency before any event is the distance of two searches.
    by_value, asked = np.sort(value * count + np.arange(count)), np.sort(value[then] * count + now)
    place = asked % count
    chance = (np.searchsorted(by_value, asked) - np.searchsorted(by_value, asked - place)) / place
    expected_disagreements = float((1 - chance).sum())
    if expected_disagreements < least:
        return None
    return 1 - int((value[then] != value[now]).sum()) / expected_disagreements


def _copies(events: pl.DataFrame, column: str, answer: str) -> bool:
    """Whether the column holds the event's `answer`, even where that is new to the user, as no history could.

    Unlike κ, this needs no item to come twice, so it works on a few rows.
    """
    rows = events.select(
        cell=pl.col(column).cast(pl.String),
        value=pl.col(answer).cast(pl.String),
        new=pl.struct("user", answer).is_first_distinct(),
        returning=~pl.col("user").is_first_distinct(),
        users_last=pl.col(column).shift().over("user").cast(pl.String),
        streams_last=pl.col(column).shift().cast(pl.String),
    ).drop_nulls(["cell", "value"])
    telling = rows.filter("new", "returning")
    if answer == "item":
        # A user's favourite, or the deal of the day, was in the cells before this event too.
        others = pl.col("cell").shuffle(0), "users_last", "streams_last"
        by_chance = max(_holding(telling.with_columns(cell=other)) for other in others)
        beyond = max(PARTLY_COPYING_SHARE * len(telling), LEAST_COPIES + 6 * by_chance**0.5)
        if _holding(telling) - by_chance >= beyond:
            return True
        # At a user's first event, the column may hold an item from before the log. So those are the last resort.
        if len(telling) < LEAST_COPIES:
            telling = rows.filter("new")
    return all(_holding(part) >= max(LEAST_COPIES, COPYING_SHARE * len(part)) for part in (rows, telling))


def _holding(rows: pl.DataFrame) -> int:
    cell, value = rows["cell"], rows["value"]
    return int(((cell == value) | cell.str.split(BETWEEN).list.contains(value)).sum())


def _is_the_users_own(events: pl.DataFrame, column: str, copied: bool) -> bool:
    """Whether a user attribute is constant for each returning user. With none, only a copy speaks against it."""
    if not column.startswith("user_attributes."):
        return False
    steps = events.drop_nulls(column).select(
        (pl.col(name) != pl.col(name).shift().over("user")).drop_nulls() for name in (column, "item")
    )
    rare = 0 if copied else RARE_CHANGES  # a copy of the whole order changes only from one order to the next
    return steps[column].sum() <= rare * int(steps["item"].sum()) if len(steps) else not copied


def _follows_the_previous_item(events: pl.DataFrame, column: str) -> bool:
    """Where users repeat themselves or keep to a sequence, a column about the past agrees with the item too."""
    before = kappa(events.with_columns(pl.col("item").shift().over("user")), column, LEAST_COPIES)
    return before is not None and before >= (kappa(events, column) or 1)


def _follows_the_time(events: pl.DataFrame, column: str) -> bool:
    """In a busy log an item comes again within the hour, so the weekday agrees with any item of that moment."""
    rows = np.arange(len(events))
    nearby = np.argsort(rows // NEIGHBOURS + np.random.default_rng(0).random(len(rows)))
    other = kappa(events.with_columns(events["item"].gather(nearby)), column, LEAST_COPIES)
    return other is not None and 1 - other < 2 * (1 - (kappa(events, column) or 1))
