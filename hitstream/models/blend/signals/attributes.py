"""Items' attributes: the leaders of the values that the user has been choosing, and what goes with those values."""

from typing import Annotated, Any, Final, NamedTuple

import numpy as np
from numpy import float32, uint32

from hitstream.arrays import Floats, Saved
from hitstream.events import Codes
from hitstream.kernels.jit import inlined, subroutine
from hitstream.models.blend import features
from hitstream.models.blend.candidates import CandidateFeatures, Visit, consult, nominate, values_of
from hitstream.models.tables.ids import Sets
from hitstream.models.tables.top_counts import TopCounts, count_at, count_in, empty_top_counts

HALF_LIFE: Final = 30_000.0
WINDOW: Final = 8
"""How many of the user's latest items go with the next."""
REACH: Final = 48
"""How many make up the user's taste."""
MOST_SLOTS: Final = 800
"""A query goes no further back once it has read so many."""


class AttributeTables(NamedTuple):
    """A row for each attribute value."""

    leaders: Annotated[TopCounts, Saved("leaders")]
    companions: Annotated[TopCounts, Saved("companions")]
    """Items of other attributes that users chose around this value's items."""
    announced: Annotated[TopCounts, Saved("announced")]
    """The items that were announced last."""
    scratch: Floats
    """The user's taste for each value. All zeros between queries."""


class ItemAttributes(NamedTuple):
    sets: Sets
    set_of_item: Codes


def empty_attribute_tables(values: int) -> AttributeTables:
    taste = np.zeros((values, len(features.TASTE)), float32)
    return AttributeTables(
        leaders=empty_top_counts(values, 96),
        companions=empty_top_counts(values, 64),
        announced=empty_top_counts(values, 32),
        scratch=taste,
    )


@inlined
def likeness(item_attributes: ItemAttributes, attributes: int, item: Any) -> float:
    """The share of these attributes' values that the item has too."""
    values, shared = values_of(item_attributes.sets, attributes), 0
    for other in values_of(item_attributes.sets, item_attributes.set_of_item[item]):
        for value in values:
            shared += value == other
    return shared / max(len(values), 1)


@inlined
def _starts_run(item_attributes: ItemAttributes, visit: Visit, back: int) -> bool:
    """Several like items in a row count once."""
    of_item, recent = item_attributes.set_of_item, visit.recent
    return bool(back == 0 or of_item[recent[back]] != of_item[recent[back - 1]])


@subroutine
def count_attributes(
    by_value: AttributeTables, item_attributes: ItemAttributes, visit: Visit, item: int, attributes: int
) -> None:
    for value in values_of(item_attributes.sets, attributes):
        count_at(by_value.leaders, value, item, visit.now, HALF_LIFE)
    window = max(
        WINDOW // max(len(values_of(item_attributes.sets, attributes)), 1), 1
    )  # more values, more rows to write
    for back, earlier in enumerate(visit.recent[:window]):
        if item_attributes.set_of_item[earlier] != attributes and _starts_run(item_attributes, visit, back):
            for value in values_of(item_attributes.sets, item_attributes.set_of_item[earlier]):
                count_at(by_value.companions, value, item, visit.now, HALF_LIFE)
            for value in values_of(item_attributes.sets, attributes):
                count_at(by_value.companions, value, earlier, visit.now, HALF_LIFE)


@inlined
def announce_attributes(
    by_value: AttributeTables, item_attributes: ItemAttributes, item: int, attributes: int
) -> None:
    for value in values_of(item_attributes.sets, attributes):
        count_in(by_value.announced, value, item, 1, np.float32(1))


@subroutine
def consult_attributes(
    described: CandidateFeatures,
    reach: int,
    by_value: AttributeTables,
    item_attributes: ItemAttributes,
    visit: Visit,
) -> None:
    slots = 0
    for back, item in enumerate(visit.recent[:REACH]):
        values = values_of(item_attributes.sets, item_attributes.set_of_item[item])
        if slots > MOST_SLOTS:
            break
        if not _starts_run(item_attributes, visit, back):
            continue
        for value in values:
            weight = 800.0 / ((4 + back) * len(values))
            nominees = (96 if back == 0 else 24 if back < WINDOW else 4) // len(values)
            feature = features.LEADS_EARLIER_VALUE if back else features.LEADS_LAST_VALUE
            consult(described, reach, by_value.leaders, value, nominees, feature, weight)
            if reach and back < WINDOW:
                nominate(
                    described.sparse,
                    by_value.announced.items[value, : min(by_value.announced.heads[value].used, nominees)],
                )
            if back < WINDOW:
                nominees = 24 // ((1 + back) * len(values))
                consult(
                    described,
                    reach,
                    by_value.companions,
                    uint32(value),
                    nominees,
                    features.NEAR_VALUE,
                    weight,
                )
                slots += by_value.companions.heads[value].used
            slots += by_value.leaders.heads[value].used


@subroutine
def describe_taste(
    described: CandidateFeatures, by_value: AttributeTables, item_attributes: ItemAttributes, visit: Visit
) -> None:
    sparse, table, taste, recent = (
        described.sparse,
        described.features,
        by_value.scratch,
        visit.recent[:REACH],
    )
    sets, set_of_item = item_attributes.sets, item_attributes.set_of_item
    for back, item in enumerate(recent):
        for value in values_of(sets, set_of_item[item]):
            taste[value, 0] += 0 if back else 8
            taste[value, 1] += float32(16) / float32(back + 1)
            taste[value, 2] += float32(64) / float32(len(recent) + 2)
    for entry in range(sparse.entries[0]):
        values = values_of(sets, uint32(set_of_item[uint32(sparse.items[entry])]))
        last = latest = trail = popularity = float32(0)
        for place in range(len(values)):
            value = uint32(values[place])
            last, latest, trail = last + taste[value, 0], latest + taste[value, 1], trail + taste[value, 2]
            popularity += by_value.leaders.heads[value].total
        each = float32(1) / float32(max(len(values), 1))
        for span, total in enumerate((last, latest, trail)):
            table[features.TASTE[span], entry + 1] = each * total
        table[features.VALUE_POPULARITY, entry + 1] = float32(0.25) * each * popularity
    for item in recent:
        for value in values_of(sets, set_of_item[item]):
            taste[value, 0] = taste[value, 1] = taste[value, 2] = 0
