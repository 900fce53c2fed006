"""Id tables: users, items and sets of values, each under a small number that compiled code can index by."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress, pairwise, repeat
from sys import intern
from typing import Any, Final, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray
from xxhash import xxh3_128_intdigest

from hitstream.arrays import Arrays, packed, unpacked, with_room
from hitstream.events import Codes
from hitstream.models.tables.compaction import Compaction

Values = Mapping[str, str | Sequence[str]]
SPARE_SPELLINGS: Final = 100_000
"""One set can be written in endless ways, for example with empty cells under ever-new names."""


class IdTable:
    """Names, numbered as they come. The number of a released name is used again."""

    def __init__(self, names: list[Any], free: Iterable[int] = ()) -> None:
        self.names = names
        """None where a number is not in use."""
        self.free = list(free)
        self._comebacks: dict[str, list[int]] = {}

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Built on first use: a model that was loaded to recommend may never look up an item."""
        numbers = dict(zip(self.names, range(len(self.names)), strict=True))
        numbers.pop(None, None)
        return numbers

    def add(self, names: Sequence[str]) -> Codes:
        numbers = self.find(names)
        if (unknown := numbers < 0).any():
            missing = list(compress(names, unknown.tolist()))
            new = list(dict.fromkeys(missing))
            while new and self.free:
                name, number = new.pop(), self.free.pop()
                self.names[number], self.numbers[name] = name, number
            self.numbers.update(zip(new, range(len(self.names), len(self.names) + len(new)), strict=True))
            self.names += new
            numbers[unknown] = self.find(missing)
        return numbers

    def add_one(self, name: str) -> int:
        number = self.numbers.get(name)
        return int(self.add([name])[0]) if number is None else number

    def find(self, names: Sequence[str]) -> Codes:
        """-1 for a name that is not here."""
        if not names:  # spares a model that was just loaded the building of `numbers`
            return np.zeros(0, np.int32)
        return np.fromiter(map(self.numbers.get, names, repeat(-1)), np.int32, len(names))

    def release(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            del self.numbers[self.names[number]]
            self.names[number] = None
            self.free.append(number)

    def replace_from(self, first: int, names: Sequence[str]) -> None:
        """A name that stands twice means its lower number, until that is retired."""
        if self.names[first:] == list(names):
            return
        for name in self.names[first:]:
            self.numbers.pop(name, None)
        self.names[first:] = names
        for number, name in enumerate(names, first):
            if self.numbers.setdefault(name, number) != number:
                self._comebacks.setdefault(name, []).append(number)

    def retire(self, number: int) -> None:
        """Unlike a released number, it is not used again."""
        numbers, name = self.numbers, self.names[number]
        self.names[number] = None
        del numbers[name]
        if later := self._comebacks.pop(name, None):
            numbers[name] = later.pop(0)
            if later:
                self._comebacks[name] = later

    def compact(self, kept: NDArray[np.intp]) -> None:
        self.names = [self.names[number] for number in kept.tolist()]
        self.__dict__.pop("numbers", None)


class Sets(NamedTuple):
    """The values of set `s` are `values[starts[s]:starts[s + 1]]`, ordered by column name. Set 0 is empty."""

    starts: NDArray[np.int64]
    values: Codes


class SetTable:
    """Numbers each context, or each set of attributes, and each (column, value) within them."""

    def __init__(self, saved: Arrays | None = None) -> None:
        self.sets = Sets(np.zeros(2, np.int64), np.zeros(0, np.int32))
        self.values: list[tuple[str, str] | None] = []
        """None where a value was erased. Its number is not used again, so no set that holds it is ever found."""
        self._last_used = np.zeros(1)
        self.widest = self.kept = 0
        """The most values that any set has had, and the table's size after it was last swept."""
        if saved:
            self.sets = Sets(saved["starts"], saved["members"])
            self.values = [pair and (intern(pair[0]), pair[1]) for pair in unpacked(saved["values"])]
            self._last_used, (self.widest, self.kept) = saved["last_used"], saved["sizes"].tolist()
        self._index()

    def _index(self) -> None:
        self._value_numbers = {pair: number for number, pair in enumerate(self.values) if pair}
        bounds, members = (4 * self.sets.starts).tolist(), self.sets.values.tobytes()
        self._numbers = {members[start:end]: number for number, (start, end) in enumerate(pairwise(bounds))}
        self._by_spelling: dict[int, int] = {}
        self.count = len(self._numbers)
        """Its length, without a call: every query reads it."""

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def size(self) -> int:
        return max(len(self._numbers), len(self.values))

    def add(self, sets: Sequence[Values | None]) -> Codes:
        spellings = map(xxh3_128_intdigest, map(orjson.dumps, sets, repeat(dict)))  # no Python call for each
        numbers = np.fromiter(map(self._by_spelling.get, spellings, repeat(-1)), np.int32, len(sets))
        unknown = numbers < 0
        numbers[unknown] = list(map(self.add_one, compress(sets, unknown.tolist())))
        return numbers

    def add_one(self, values: Values | None) -> int:
        number = self._by_spelling.get(digest := spelling(values))
        if number is None:
            if len(self._by_spelling) > len(self) + SPARE_SPELLINGS:
                self._by_spelling.clear()
            number = self._by_spelling[digest] = self._add_members([*map(self._add_value, _pairs(values))])
        return number

    def lend(self, values: Values) -> int:
        """A number for one query, which adds nothing. An unknown set or value gets the one that the next would."""
        number = self._by_spelling.get(spelling(values))
        if number is None:
            members = [self._value_numbers.get(pair, len(self.values)) for pair in _pairs(values)]
            self._write(len(self), members)
            number = self._numbers.get(array("i", members).tobytes(), len(self))
        return number

    def number_of(self, pair: tuple[str, str]) -> int | None:
        return self._value_numbers.get(pair)

    def pairs_of(self, number: int) -> list[tuple[str, str]]:
        members = self.sets.values[self.sets.starts[number] : self.sets.starts[number + 1]]
        return [pair for value in members.tolist() if (pair := self.values[value])]

    def drop_values(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            del self._value_numbers[self.values[number]]  # type: ignore[arg-type]
            self.values[number] = None
            self._by_spelling.clear()

    def last_used(self) -> NDArray[np.float64]:
        """A view of each set's latest time, for whoever uses the sets to keep up."""
        self._last_used = with_room(self._last_used, len(self))
        return self._last_used[: len(self)]

    def memberships(self) -> tuple[NDArray[np.intp], Codes]:
        """Each pair of a set and one of its values."""
        starts = self.sets.starts[: len(self) + 1]
        return np.repeat(np.arange(len(self)), np.diff(starts)), self.sets.values[: starts[-1]]

    def compact(self, sets: Compaction, values: Compaction) -> None:
        """Every value of a set that stays must stay."""
        (owners, members), lengths = self.memberships(), np.diff(self.sets.starts)[sets.kept]
        sets.move_rows(self.last_used())
        self.sets = Sets(np.append(0, lengths.cumsum()), values.new[members[sets.new[owners] > 0]])
        self.values = [self.values[number] for number in values.kept.tolist()]
        self._index()

    def snapshot(self) -> Arrays:
        starts = self.sets.starts[: len(self) + 1]
        return {
            "values": packed(self.values),
            "starts": starts,
            "members": self.sets.values[: starts[-1]],
            "last_used": self.last_used(),
            "sizes": np.array([self.widest, self.kept]),
        }

    def _add_value(self, pair: tuple[str, str]) -> int:
        number = self._value_numbers.setdefault(pair, len(self.values))
        if number == len(self.values):
            self.values.append(pair)
        return number

    def _add_members(self, members: list[int]) -> int:
        new = len(self)
        number = self._numbers.setdefault(array("i", members).tobytes(), new)
        if number == new:
            self._write(number, members)
            self.count, self.widest = new + 1, max(self.widest, len(members))
        return number

    def _write(self, number: int, members: list[int]) -> None:
        start = int(self.sets.starts[number])
        end = start + len(members)
        if number + 2 > len(self.sets.starts) or end > len(self.sets.values):
            self.sets = Sets(with_room(self.sets.starts, number + 2), with_room(self.sets.values, end))
        self.sets.values[start:end], self.sets.starts[number + 1] = members, end


def spelling(values: Values | None) -> int:
    """A digest, because orjson's bytes each keep a buffer of 4 KB."""
    return xxh3_128_intdigest(orjson.dumps(values, dict))


def most_added_by(sets: Sequence[Values | None]) -> int:
    """A quick bound on what they add to a table's `size`: in JSON, a comma stands between any two values."""
    return orjson.dumps(list(sets), dict).count(b",") + 1


def _pairs(values: Values | None) -> Iterator[tuple[str, str]]:
    for column, cell in sorted((values or {}).items()):
        if cell not in (None, ""):
            for value in dict.fromkeys(map(str, cell)) if isinstance(cell, list | tuple) else [str(cell)]:
                yield intern(str(column)), value
