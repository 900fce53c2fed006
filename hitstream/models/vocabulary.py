"""What a model's numbers stand for, and what is known of each user and item whatever the model."""

from collections.abc import Sequence
from math import inf
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.compiled import inlined_view
from hitstream.events import Codes
from hitstream.ids import Arrays, IdTable, Sets, SetTable, packed, unpacked, with_room
from hitstream.models.holders import Holders
from hitstream.models.tables import under, within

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


class World(NamedTuple):
    """The vocabulary, for compiled code. No result may depend on how users, sets or values are numbered."""

    contexts: Sets
    user_sets: Sets
    item_sets: Sets
    set_of_user: Codes
    set_of_item: Codes
    """Each item's attributes, as they were before the current event."""
    hidden: NDArray[np.bool_]


@inlined_view
def members(sets: Sets, number: Any) -> Codes:
    return sets.values[sets.starts[number] : sets.starts[number + 1]]


class Vocabulary:
    def __init__(self) -> None:
        self.users, self.items = IdTable([None]), IdTable([])
        self.sets = {kind: SetTable() for kind in SET_KINDS}
        self.holders = {kind: Holders(self.sets[kind]) for kind in PERSONAL_KINDS}
        self.unavailable: set[str] = set()
        self.samples = 0
        self.latest_time = -inf
        """Of the events that were learned."""
        self._set_of_user, self._set_of_item = np.zeros(0, np.int32), np.zeros(0, np.int32)
        self._hidden = np.zeros(0, np.bool_)
        self._marked = 0  # the items for which `_hidden` is up to date
        self._world: tuple[tuple[int, ...], World] | None = None

    def sizes(self) -> Sizes:
        context, user, item = self.sets.values()
        return Sizes(
            len(self.users.names),
            len(self.items.names),
            len(context),
            len(context.values),
            len(user.values),
            len(item),
            len(item.values),
            context.widest + user.widest + item.widest,
            self.samples,
        )

    def world(self) -> World:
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
        if self._world and self._world[0] == lengths:
            return self._world[1]
        self._set_of_user = with_room(self._set_of_user, len(self.users.names))
        if self._marked < len(items):
            self._set_of_item = with_room(self._set_of_item, len(items))
            self._hidden = with_room(self._hidden, len(items))
            if self.unavailable:
                self._hidden[self._marked : len(items)] = [
                    n in self.unavailable for n in items[self._marked :]
                ]
            self._marked = len(items)
        world = World(context.sets, user.sets, item.sets, self._set_of_user, self._set_of_item, self._hidden)
        self._world = lengths, world
        return world

    def set_available(self, item: str, available: bool) -> None:
        (self.unavailable.discard if available else self.unavailable.add)(item)
        if item in self.items.numbers:
            self.world().hidden[self.items.numbers[item]] = not available

    def renumber_items(self, first: int, names: Sequence[str] = ()) -> None:
        """Replace the items from `first` on, none of which a model has learned yet."""
        self.items.truncate(first)
        if names:
            self.items.add(names)
        self._hidden[first:] = False
        self._marked, self._world = min(self._marked, first), None

    def snapshot(self) -> Arrays:
        world = self.world()
        arrays: Arrays = {
            "users": packed(self.users.names),
            "free_users": np.array(self.users.free, np.int32),
            "items": packed(self.items.names),
            "unavailable": packed(sorted(self.unavailable)),
            "set_of_user": world.set_of_user[: len(self.users.names)],
            "set_of_item": world.set_of_item[: len(self.items.names)],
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
        self.samples, self.latest_time = arrays["samples"].item(), arrays["latest_time"].item()
        self.unavailable = set(unpacked(arrays["unavailable"]))
        self._set_of_user, self._set_of_item = arrays["set_of_user"], arrays["set_of_item"]
        self._hidden, self._marked, self._world = np.zeros(0, np.bool_), 0, None
