"""The events that a retrained model has learned, and the form in which its `fit` gets them."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hitstream.arrays import Arrays, packed, unpacked
from hitstream.events import Codes, Event, first_appearances

_COLUMNS: Final = {"users": "i", "items": "i", "types": "i", "times": "d"}


@dataclass(frozen=True, eq=False)
class History:
    """Events in the order in which they were learned. Users and items are numbered from 0, without gaps."""

    users: Codes
    items: Codes
    times: NDArray[np.float64]
    """Unix seconds."""
    types: NDArray[np.object_]
    user_ids: Sequence[str] = field(repr=False)
    item_ids: Sequence[str] = field(repr=False)
    """What each number stands for."""

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def matrix(self) -> Any:
        """A SciPy CSR matrix of users by items, which counts their events."""
        from scipy.sparse import csr_matrix

        shape = len(self.user_ids), len(self.item_ids)
        return csr_matrix((np.ones(len(self), np.float32), (self.users, self.items)), shape)

    @cached_property
    def sequences(self) -> list[NDArray[np.int64]]:
        """Each user's items, oldest first."""
        by_user = self.items[np.argsort(self.users, kind="stable")].astype(np.int64)
        return np.split(by_user, np.cumsum(np.bincount(self.users))[:-1])


class EventStore:
    """A forgotten user's or item's rows lose their id at once, and stay until `drop` is called."""

    def __init__(self) -> None:
        self._columns: dict[str, array[Any]] = {name: array(code) for name, code in _COLUMNS.items()}
        self._user_ids: list[str | None] = []
        self.item_ids: list[str | None] = []
        self.users: dict[str, int] = {}
        self.items: dict[str, int] = {}
        self._types: dict[str | None, int] = {}
        self._items_of: dict[int, array[int]] | None = None

    def __len__(self) -> int:
        return len(self._columns["times"])

    def add(self, event: Event) -> None:
        if (user := self.users.setdefault(event.user, len(self._user_ids))) == len(self._user_ids):
            self._user_ids.append(event.user)
        if (item := self.items.setdefault(event.item, len(self.item_ids))) == len(self.item_ids):
            self.item_ids.append(event.item)
        row = user, item, self._types.setdefault(event.type, len(self._types)), event.time
        for column, value in zip(self._columns.values(), row, strict=True):
            column.append(value)
        if self._items_of is not None:
            self._items_of.setdefault(user, array("i")).append(item)

    def forget(self, user: str) -> None:
        if (number := self.users.pop(user, None)) is not None:
            self._user_ids[number] = None

    def forget_item(self, item: str) -> None:
        if (number := self.items.pop(item, None)) is not None:
            self.item_ids[number] = None

    def items_of(self, user: int | None) -> NDArray[np.int64]:
        """Oldest first. The index is built when it is first needed, since matrix factorisation never asks."""
        if self._items_of is None:
            self._items_of = {}
            for number, item in zip(self._columns["users"], self._columns["items"], strict=True):
                self._items_of.setdefault(number, array("i")).append(item)
        return np.array(self._items_of.get(-1 if user is None else user, ()), np.int64)

    def drop(self, before: float) -> None:
        """Remove the rows of forgotten users and items and those before a time, and number what is left anew."""
        if (len(self.users), len(self.items)) == (
            len(self._user_ids),
            len(self.item_ids),
        ) and before == -np.inf:
            return
        columns = self._arrays(len(self))
        kept = columns["times"] >= before
        for name, ids in (("users", self._user_ids), ("items", self.item_ids)):
            kept &= np.array([id is not None for id in ids], np.bool_)[columns[name]]
        columns = {name: column[kept] for name, column in columns.items()}
        users, columns["users"] = first_appearances(columns["users"], len(self._user_ids))
        items, columns["items"] = first_appearances(columns["items"], len(self.item_ids))
        self._replace(
            columns,
            [self._user_ids[user] for user in users.tolist()],
            [self.item_ids[i] for i in items.tolist()],
        )

    def history(self, events: int) -> History:
        """The first so many. Ids are numbered as they came, so theirs are the lowest numbers."""
        columns = self._arrays(events)
        return History(
            **columns | {"types": np.array(list(self._types), object)[columns["types"]]},
            user_ids=_named(self._user_ids[: columns["users"].max() + 1]),
            item_ids=_named(self.item_ids[: columns["items"].max() + 1]),
        )

    def snapshot(self) -> Arrays:
        return self._arrays(len(self)) | {"ids": packed([self._user_ids, self.item_ids, [*self._types]])}

    def restore(self, arrays: Arrays) -> None:
        user_ids, item_ids, types = unpacked(arrays["ids"])
        self._types = {type: number for number, type in enumerate(types)}
        self._replace(arrays, user_ids, item_ids)

    def _arrays(self, events: int) -> Arrays:
        return {name: np.array(memoryview(column)[:events]) for name, column in self._columns.items()}

    def _replace(self, columns: Arrays, user_ids: list[str | None], item_ids: list[str | None]) -> None:
        self._columns = {name: array(code, columns[name].tobytes()) for name, code in _COLUMNS.items()}
        self._user_ids, self.item_ids, self._items_of = user_ids, item_ids, None
        self.users = {user: number for number, user in enumerate(user_ids) if user is not None}
        self.items = {item: number for number, item in enumerate(item_ids) if item is not None}


def _named(ids: list[str | None]) -> list[str]:
    return [f"forgotten:{number}" if id is None else id for number, id in enumerate(ids)]
