"""Columns that can be read, but whose values show that they are not what their names say."""

from typing import Final

import polars as pl

from hitstream.errors import HitstreamError
from hitstream.logs.fields.cells import ANONYMOUS, BETWEEN, USUALLY_MISSING
from hitstream.logs.fields.mapping import FieldMapping
from hitstream.logs.fields.names import is_personal
from hitstream.logs.files.table import shorten

ENOUGH_EVENTS: Final = 50_000
FEW: Final = 50
"""Among fewer users, events or items than this, values differ by chance."""
NEARLY_ALL: Final = 0.9
_PART: Final = r"""[^\s,;|\[\]'"]+"""


def check_ids(events: pl.DataFrame, mapping: FieldMapping) -> None:
    spread = events.select("user", "item").gather_every(len(events) // ENOUGH_EVENTS + 1)
    if "none" not in mapping.missing:
        for ids in spread:
            _check_commonest(ids)
    _check_single(spread["item"].head(1000).cast(pl.String), mapping.item)
    if "served" in events.columns:
        _check_served(events["served"].drop_nulls().head(1000).cast(pl.String), events["item"])


def _check_served(cells: pl.Series, items: pl.Series) -> None:
    def items_in(lists: pl.Series) -> int:
        return sum(map(known.__contains__, lists.explode().drop_nulls().str.strip_chars().to_list()))

    known = set(items.unique().to_list())
    if items_in(cells.str.extract_all(_PART)) > 10 * items_in(cells.str.split(BETWEEN)):
        raise HitstreamError(
            f"The cells of --served are lists in another form, such as {shorten(cells[0].replace(BETWEEN, '|'))!r}. "
            "Part their items with |, or give a list column in JSON Lines or Parquet."
        )


def _check_commonest(ids: pl.Series) -> None:
    counts = ids.value_counts().top_k(2, by="count").sort("count", descending=True)
    if counts.is_empty() or counts["count"][0] <= (counts["count"][1] if len(counts) > 1 else 1):
        return
    id = counts[ids.name][0]
    if (text := id.split(":", 2)[-1] if id.startswith(ANONYMOUS) else id) in USUALLY_MISSING:
        fallback = " and a second --user, such as the session" * (ids.name == "user")
        raise HitstreamError(
            f"The commonest {ids.name} is {text!r}, with {counts['count'][0] / len(ids):.0%} of the events. "
            f"If that means no {ids.name}, give --missing {text!r}{fallback}. If it is an id, give --missing none."
        )


def _check_single(items: pl.Series, name: str) -> None:
    """An id may have parts. But where most cells have a varying number of parts that look alike, they are lists."""
    shapes = items.str.replace_all(r"\d+", "0").str.extract_all(_PART)
    lengths = shapes.list.len()
    alike = (lengths > 1) & (shapes.list.n_unique() == 1) & shapes.list.first().str.contains("0")
    if 2 * alike.sum() > len(items) and lengths.filter(alike).n_unique() > 1:
        raise HitstreamError(
            f"The cells of {name!r} are lists, such as {shorten(items.filter(alike)[0])!r}, but an event "
            "has one item. Name another column with --item, or write a row for each item that was chosen."
        )


def too_unique(frame: pl.DataFrame, column: str, source: str) -> str | None:
    """What a context or attribute all but names, if anything. No model learns from that, and it may be personal."""
    about_item = column.startswith("item_attributes.")
    if is_personal(source):
        return "a person or a visit"
    start = frame[column].is_not_null().arg_max() or 0
    events = frame.slice(start, ENOUGH_EVENTS).select("user", "item", value=column).drop_nulls()
    if events["value"].n_unique() < FEW:
        return None
    events = events.with_columns(pl.col("value").cast(pl.String).str.split(BETWEEN)).explode("value")
    values = events["value"].n_unique()
    if values >= NEARLY_ALL * len(events) and not (about_item and values <= 1.5 * events["item"].n_unique()):
        return "an event"
    if about_item or events["user"].n_unique() < FEW:
        return None
    holders = events.unique(["user", "value"])["value"]
    return "a user" if holders.is_unique().sum() >= NEARLY_ALL * len(holders) else None
