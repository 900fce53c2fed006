"""What a model's numbers stand for, and what is known of each user and item whatever the model."""

from collections.abc import Callable, Collection, Sequence
from math import inf
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.arrays import Arrays, packed, under, unpacked, with_room, within
from hitstream.events import Attributes, Codes, Column, Query, Ranking
from hitstream.kernels.jit import inlined_view
from hitstream.models.tables.filters import ItemsByValue, common
from hitstream.models.tables.holders import Holders
from hitstream.models.tables.ids import IdTable, Sets, SetTable, Values
from hitstream.ranking.candidates import EVER, NONE_LISTED, NOTHING_SEEN, Candidates, Seen
from hitstream.ranking.shortlist import NOBODY, Shortlist, empty_shortlist

MOST_TYPES: Final = 6
STRANGER: Final = 0
"""The user of whom nothing is ever learned."""
SET_KINDS: Final = ("context", "user_attributes", "item_attributes")
PERSONAL_KINDS: Final = {"context": "context_values", "user_attributes": "user_values"}
"""The sets whose values may be one person's, each with the field of `Sizes` that counts those values."""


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
            len(context),
            len(user),
            len(item),
            self.samples,
        )
        if self._coded and self._coded[0] == lengths:
            return self._coded[1]
        self._set_of_user = with_room(self._set_of_user, len(self.users.names))
        if self._marked < len(items):
            self._set_of_item = with_room(self._set_of_item, len(items))
            self._hidden = with_room(self._hidden, len(items))
            if self.unavailable:
                self._hidden[self._marked : len(items)] = [
                    n in self.unavailable for n in items[self._marked :]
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
        return [self.items.names[item] for item in shortlist.tolist() if item != NOBODY]

    def set_available(self, item: str, available: bool) -> None:
        (self.unavailable.discard if available else self.unavailable.add)(item)
        if item in self.items.numbers:
            self.coded().hidden[self.items.numbers[item]] = not available

    def renumber_items(self, first: int, names: Sequence[str] = ()) -> None:
        """Replace the items from `first` on, none of which a model has learned yet."""
        self.items.truncate(first)
        if names:
            self.items.add(names)
        self._hidden[first:] = False
        self._marked, self._coded = min(self._marked, first), None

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
            "samples": np.array(self.samples),
            "latest_time": np.array(self.latest_time),
        }
        for kind, table in self.sets.items():
            arrays |= under(kind, table.snapshot())
        return arrays | {f"{kind}.holders": holders.snapshot() for kind, holders in self.holders.items()}

    def restore(self, arrays: Arrays) -> None:
        self.users = IdTable(unpacked(arrays["users"]), arrays["free_users"].tolist())
        self.items = IdTable(unpacked(arrays["items"]))
        self.sets = {kind: SetTable(within(kind, arrays)) for kind in SET_KINDS}
        self.holders = {kind: Holders(self.sets[kind], arrays[f"{kind}.holders"]) for kind in PERSONAL_KINDS}
        self.types, self._by_value = unpacked(arrays["types"]), ItemsByValue(self.sets["item_attributes"])
        self.learned_items = arrays["learned_items"].item()
        self.samples, self.latest_time = arrays["samples"].item(), arrays["latest_time"].item()
        self.unavailable = set(unpacked(arrays["unavailable"]))
        self._set_of_user, self._set_of_item = arrays["set_of_user"], arrays["set_of_item"]
        self._hidden, self._marked, self._coded = np.zeros(0, np.bool_), 0, None
