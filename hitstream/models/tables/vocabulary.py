"""What a model's numbers stand for, and what is known of each user and item whatever the model."""

from collections.abc import Callable, Collection, Iterable, Sequence
from math import inf
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hitstream.arrays import Arrays, packed, under, unpacked, with_room, within
from hitstream.events import Attributes, Codes, Column, Query, Ranking
from hitstream.kernels.jit import inlined_view
from hitstream.models.tables.compaction import Compaction, compaction
from hitstream.models.tables.filters import ItemsByValue, common
from hitstream.models.tables.holders import Holders
from hitstream.models.tables.ids import IdTable, Sets, SetTable, Values
from hitstream.models.tables.retention import in_use, recently_used, sweep_above
from hitstream.ranking.candidates import EVER, NONE_LISTED, NOTHING_SEEN, Candidates, Seen
from hitstream.ranking.shortlist import NOBODY, Shortlist, empty_shortlist

MOST_TYPES: Final = 6
STRANGER: Final = 0
"""The user of whom nothing is ever learned."""
SET_KINDS: Final = {
    "context": "context_values",
    "user_attributes": "user_values",
    "item_attributes": "item_values",
}
"""Each with the field of `Sizes` that counts its values."""
PERSONAL_KINDS: Final = ("context", "user_attributes")
"""The sets whose values may be one person's."""
FEWEST_FORGOTTEN: Final = 256
"""Fewer forgotten items are not worth a sweep, nor are fewer than a fifth of all."""


class Sizes(NamedTuple):
    """How many rows a model's tables need."""

    users: int = 0
    items: int = 0
    contexts: int = 0
    """Whole contexts: combinations of values."""
    context_values: int = 0
    user_values: int = 0
    item_sets: int = 0
    item_values: int = 0
    widest: int = 0
    """The most values that one event can carry."""
    samples: int = 0
    """Slots for the training samples of events that wait."""
    pages: int = 0
    long_histories: int = 0
    """These two are for a model that hands out rows from a pool."""


class CodedVocabulary(NamedTuple):
    """The vocabulary, for compiled code. No result may depend on how users, sets or values are numbered."""

    contexts: Sets
    user_sets: Sets
    item_sets: Sets
    set_of_user: Codes
    set_of_item: Codes
    """Each item's attributes, as they were before the current event."""
    hidden: NDArray[np.bool_]
    attribute_changes: NDArray[np.int64]
    """One number: how often `set_of_item` has changed."""


@inlined_view
def members(sets: Sets, number: Any) -> Codes:
    return sets.values[sets.starts[number] : sets.starts[number + 1]]


class Vocabulary:
    def __init__(self) -> None:
        self.users, self.items = IdTable([None]), IdTable([])
        self.sets = {kind: SetTable() for kind in SET_KINDS}
        self.holders = {kind: Holders(self.sets[kind]) for kind in PERSONAL_KINDS}
        self.unavailable: set[str] = set()
        self.types: list[str] = []
        """Event types, as they first came."""
        self.learned_items = 0
        """The first so many. The others are those of events that wait."""
        self.forgotten_items = 0
        """So many of the learned ones have lost their id. They are hidden, until `compact_items` frees their rows."""
        self.dropped_values = 0
        """Context values that went because there were too many."""
        self.samples = 0
        self.latest_time = -inf
        """Of the events that were learned."""
        self._set_of_user, self._set_of_item = np.zeros(0, np.int32), np.zeros(0, np.int32)
        self._hidden = np.zeros(0, np.bool_)
        self._attribute_changes = np.zeros(1, np.int64)
        self._by_value = ItemsByValue(self.sets["item_attributes"])
        self._marked = 0  # the items for which `_hidden` is up to date
        self._coded: tuple[tuple[int, ...], CodedVocabulary] | None = None

    def sizes(self) -> Sizes:
        context, user, item = self.sets.values()
        return Sizes(
            users=len(self.users.names),
            items=len(self.items.names),
            contexts=len(context),
            context_values=len(context.values),
            user_values=len(user.values),
            item_sets=len(item),
            item_values=len(item.values),
            widest=context.widest + user.widest + item.widest,
            samples=self.samples,
        )

    def coded(self) -> CodedVocabulary:
        """The same object until a name or a set is added."""
        items, (context, user, item) = self.items.names, self.sets.values()
        lengths = (
            len(self.users.names),
            len(items),
            context.count,
            user.count,
            item.count,
            self.samples,
        )
        if self._coded and self._coded[0] == lengths:
            return self._coded[1]
        self._set_of_user = with_room(self._set_of_user, len(self.users.names))
        if self._marked < len(items):
            self._set_of_item = with_room(self._set_of_item, len(items))
            self._hidden = with_room(self._hidden, len(items))
            if self.unavailable or self.forgotten_items:
                self._hidden[self._marked : len(items)] = [
                    n is None or n in self.unavailable for n in items[self._marked :]
                ]
            self._marked = len(items)
        vocabulary = CodedVocabulary(
            contexts=context.sets,
            user_sets=user.sets,
            item_sets=item.sets,
            set_of_user=self._set_of_user,
            set_of_item=self._set_of_item,
            hidden=self._hidden,
            attribute_changes=self._attribute_changes,
        )
        self._coded = lengths, vocabulary
        return vocabulary

    def note_use(self, kind: str, sets: Codes, users: Column[str], times: ArrayLike) -> None:
        """These users have had these sets."""
        if holders := self.holders.get(kind):
            holders.note(sets, users)
        if kind == "context":
            np.maximum.at(self.sets[kind].last_used(), sets, times)

    def lend(self, kind: str, values: Values) -> int:
        """See `SetTable.lend`."""
        table = self.sets[kind]
        sets, number = table.sets, table.lend(values)
        if table.sets is not sets:
            self._coded = None
        return number

    def best(
        self, query: Query, n: int, fill: Callable[[Candidates, Shortlist], object], seen: Seen = NOTHING_SEEN
    ) -> Ranking:
        """A shortlist, which `fill` fills from the items that the query allows."""
        only = self.filtered(query)
        if (n := min(n, self.learned_items)) <= 0:
            return Ranking([], [])
        listed = np.sort(self.known_items(query.exclude)) if query.exclude else NONE_LISTED
        if only is not None:
            listed = np.setdiff1d(only, listed, assume_unique=True) if len(listed) else only
        hidden, shortlist = self.coded().hidden, empty_shortlist(n)
        fill(Candidates(self.learned_items, True, hidden, *seen, EVER, listed, only is not None), shortlist)
        items = self.names_of(shortlist.items)
        scores = shortlist.scores[: len(items)].tolist()
        if scores and scores[-1] == -inf:  # the model has no opinion of the last ones
            scored = scores[: scores.index(-inf)]
            scores = scored + [min([0.0, *scored[-1:]])] * (len(items) - len(scored))
        return Ranking(items, scores)

    def filtered(self, query: Query) -> Codes | None:
        """The items that its `where` and `among` leave, in ascending order. None if it has neither."""
        only = None
        if query.where and self.learned_items:
            only = self.items_by_value().matching(query.where)
        if query.among is not None:
            among = np.unique(self.known_items(query.among))
            only = among if only is None else common(among, only)
        return only

    def items_by_value(self) -> ItemsByValue:
        self._by_value.follow(self.coded().set_of_item[: self.learned_items], self._attribute_changes.item())
        return self._by_value

    def known_items(self, names: Collection[str]) -> Codes:
        """The numbers of those that were learned."""
        numbers = self.items.find(list(names))
        return numbers[(numbers >= 0) & (numbers < self.learned_items)]

    def type_number(self, type: str | None) -> int:
        """From 1. Types beyond the first MOST_TYPES count as none, which is 0."""
        if type and type not in self.types and len(self.types) < MOST_TYPES:
            self.types.append(type)
        return self.types.index(type) + 1 if type in self.types else 0

    def describe_items(self, items: Sequence[str], attributes: Column[Attributes | None]) -> None:
        """For a model that does not read attributes, so that a query can still filter by them."""
        numbers, sets = (
            self.items.find(items),
            attributes.spread(self.sets["item_attributes"].add(attributes.values)),
        )
        self.keep_item_sets(numbers, sets)

    def keep_item_sets(self, items: Codes, sets: Codes) -> None:
        known = (items >= 0) & (items < self.learned_items) & (sets > 0)
        set_of_item, items, sets = self.coded().set_of_item, items[known], sets[known]
        self._attribute_changes += np.count_nonzero(set_of_item[items] != sets)
        set_of_item[items] = sets

    def names_of(self, shortlist: Codes) -> list[str]:
        names = self.items.names
        return [name for item in shortlist.tolist() if item != NOBODY and (name := names[item]) is not None]

    def set_available(self, item: str, available: bool) -> None:
        (self.unavailable.discard if available else self.unavailable.add)(item)
        if item in self.items.numbers:
            self.coded().hidden[self.items.numbers[item]] = not available

    def renumber_items(self, first: int, names: Sequence[str] = ()) -> None:
        """Replace the items from `first` on, none of which a model has learned yet."""
        self.items.replace_from(first, names)
        self._hidden[first:] = False
        self._marked, self._coded = min(self._marked, first), None

    def forget_items(self, numbers: Iterable[int]) -> None:
        hidden = self.coded().hidden
        for number in numbers:
            if self.items.names[number] is not None:
                self.items.retire(number)
                hidden[number], self.forgotten_items = True, self.forgotten_items + 1

    @property
    def has_many_forgotten(self) -> bool:
        return self.forgotten_items >= max(FEWEST_FORGOTTEN, self.learned_items // 5)

    def compact_items(self, held: Codes = NONE_LISTED) -> Compaction:
        """One forgotten item stays, to stand for them all in users' histories. The `held` ones stay too."""
        stays = np.array([name is not None for name in self.items.names])
        stays[held] = True
        stays[blank := int(stays.argmin())] = True
        items = compaction(stays, blank)
        items.move_rows(self.coded().set_of_item)
        self.items.compact(items.kept)
        self.learned_items = items.below(self.learned_items)
        self._count_forgotten()
        self._hidden[:], self._marked = False, 0
        self._after_compaction()
        return items

    def room_for_sets(self, kind: str, eager: bool = False) -> int:
        """Below zero once they are due to be swept."""
        return sweep_above(self.sets[kind], eager) - self.sets[kind].size

    def compact_sets(
        self, kind: str, held: Codes = NONE_LISTED, idle_before: float = -inf
    ) -> tuple[Compaction, Compaction] | None:
        """Drop the attributes that nobody has, or the contexts that are idle or too many, unless they are `held`.

        Returns the new numbers of sets and of values. None if too few would go to be worth it.
        """
        table, coded = self.sets[kind], self.coded()
        owned = coded.set_of_user if kind == "user_attributes" else coded.set_of_item
        stay = recently_used(table, held, idle_before) if kind == "context" else in_use(table, held, owned)
        size, table.kept = table.size, int(max(stay.sets.sum(), stay.values.sum()))
        if 4 * table.kept > 3 * size:
            return None
        sets, values = compaction(stay.sets, 0), compaction(stay.values)
        table.compact(sets, values)
        if kind in self.holders:
            self.holders[kind].compact(values)
        if kind != "context":
            owned[:] = sets.new[owned]
        self.dropped_values += stay.over_limit
        self._after_compaction(refilter=kind == "item_attributes")
        return sets, values

    def _after_compaction(self, refilter: bool = True) -> None:
        self._coded = None
        if refilter:
            self._by_value = ItemsByValue(self.sets["item_attributes"])

    def _count_forgotten(self) -> None:
        self.forgotten_items = self.items.names[: self.learned_items].count(None)

    def snapshot(self, unnamed: Collection[int] = ()) -> Arrays:
        """The `unnamed` items keep their rows, and their ids are left out."""
        vocabulary, items = self.coded(), self.items.names[:] if unnamed else self.items.names
        for item in unnamed:
            items[item] = None
        arrays: Arrays = {
            "users": packed(self.users.names),
            "free_users": np.array(self.users.free, np.int32),
            "items": packed(items),
            "unavailable": packed(sorted(self.unavailable)),
            "set_of_user": vocabulary.set_of_user[: len(self.users.names)],
            "set_of_item": vocabulary.set_of_item[: len(self.items.names)],
            "types": packed(self.types),
            "learned_items": np.array(self.learned_items),
            "dropped_values": np.array(self.dropped_values),
            "samples": np.array(self.samples),
            "latest_time": np.array(self.latest_time),
        }
        for kind, table in self.sets.items():
            arrays |= under(kind, table.snapshot())
        return arrays | {f"{kind}.holders": holders.snapshot() for kind, holders in self.holders.items()}

    def restore(self, arrays: Arrays) -> None:
        arrays = arrays if "dropped_values" in arrays else _never_swept(arrays)
        self.users = IdTable(unpacked(arrays["users"]), arrays["free_users"].tolist())
        self.items = IdTable(unpacked(arrays["items"]))
        self.sets = {kind: SetTable(within(kind, arrays)) for kind in SET_KINDS}
        self.holders = {kind: Holders(self.sets[kind], arrays[f"{kind}.holders"]) for kind in PERSONAL_KINDS}
        self.types, self._by_value = unpacked(arrays["types"]), ItemsByValue(self.sets["item_attributes"])
        self.learned_items, self.dropped_values = (
            arrays["learned_items"].item(),
            arrays["dropped_values"].item(),
        )
        self._count_forgotten()
        self.samples, self.latest_time = arrays["samples"].item(), arrays["latest_time"].item()
        self.unavailable = set(unpacked(arrays["unavailable"]))
        self._set_of_user, self._set_of_item = arrays["set_of_user"], arrays["set_of_item"]
        self._hidden, self._marked, self._coded = np.zeros(0, np.bool_), 0, None


def _never_swept(arrays: Arrays) -> Arrays:
    """What was saved before tables were swept, by the engine or by a model's `get_state`."""
    added: Arrays = {"dropped_values": np.array(0)}
    for kind in SET_KINDS:
        lengths = np.diff(arrays[f"{kind}.starts"])
        added[f"{kind}.last_used"] = np.full(len(lengths), max(arrays["latest_time"].item(), 0.0))
        added[f"{kind}.sizes"] = np.array([lengths.max(), 0])
    return arrays | added
