"""What the sampled lists are like, measured against the events."""

from collections.abc import Sequence
from typing import Final, NamedTuple

import polars as pl

from hitstream.evaluation.results import Results
from hitstream.scoreboard.lists import lots

MOST_LISTED: Final = 5
EARLIER: Final = 3


class ListFigures(NamedTuple):
    lists: int
    coverage: float
    """The share of the catalogue that is in any list."""
    concentration: float
    """The share of all places that go to the most listed items, as many as one list holds."""
    popularity: float
    """The median place of a listed item in the chart of items by their events."""
    novelty: float | None
    """The share of listed items that the user had not had."""
    most_listed: list[tuple[str, float]]
    """Each with the share of the lists that it is in."""


class Example(NamedTuple):
    earlier: list[str]
    """The user's last items, oldest first."""
    chosen: str
    lists: dict[str, Sequence[str]]


def list_figures(results: Results) -> dict[str, ListFigures]:
    """Of the models whose sample has any item."""
    lists = results.lists()
    if lists.is_empty():
        return {}
    events = results.events.select("time", "user", "item").with_row_index("seq").cast({"seq": pl.Int64})
    events = events.with_columns(pl.col("seq") + results.first).drop_nulls()
    places = lists.drop_nulls().select("model", "seq", pl.col("item").cast(events.schema["item"]))
    chart = events.group_by("item").len().with_columns(place=pl.col("len").rank("min", descending=True))
    places = places.join(events.drop("item"), "seq", "left")
    pairs = ["user", "item"]
    moment = pl.col("time" if results.protocol.waits else "seq")
    had = events.join(places, pairs, "semi").group_by(pairs).agg(had_at=moment.min())
    places = places.join(had, pairs, "left").join(chart, "item", "left")
    catalogue = pl.concat([chart["item"], places["item"]]).n_unique()
    is_new = pl.when(pl.col("user").is_not_null()).then((pl.col("had_at") >= moment).fill_null(True))
    found = {}
    for (name,), own in places.partition_by("model", as_dict=True).items():
        count = sum(listed is not None for listed in results.models[str(name)].lists.values())
        times = own["item"].cast(pl.String).value_counts().sort("count", "item", descending=[True, False])
        found[str(name)] = ListFigures(
            lists=count,
            coverage=len(times) / catalogue,
            concentration=int(times["count"].head(results.protocol.depth).sum()) / len(own),
            popularity=own.select(pl.col("place").fill_null(len(chart) + 1).median()).item(),
            novelty=own.select(is_new.mean()).item(),
            most_listed=[(item, listed / count) for item, listed in times.head(MOST_LISTED).rows()],
        )
    return {name: found[name] for name in results.models if name in found}


def examples(results: Results, names: Sequence[str], count: int) -> list[Example]:
    """The first of the sample in the order of its lots, so they are not picked for how they turned out."""
    lists = {name: results.models[name].lists for name in names}
    times, users, items = results.events.select("time", "user", "item")
    events = [seq for seq in lists[names[0]] if users[seq - results.first] is not None]
    by_lot = [events[place] for place in lots(events).argsort().tolist()]
    by_lot.sort(key=lambda seq: -sum(bool(own.get(seq)) for own in lists.values()))
    found = []
    for seq in by_lot[:count]:
        row = seq - results.first
        own = users.head(row).to_physical() == users.to_physical()[row]
        if results.protocol.waits:  # no model knew the rest of the basket
            own &= times.head(row) < times[row]
        shown = {name: listed for name in names if (listed := lists[name].get(seq))}
        found.append(Example(items.head(row).filter(own).tail(EARLIER).to_list(), items[row], shown))
    return found
