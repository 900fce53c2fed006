"""What a stream is made of: events, one at a time or as a block of columns, and notices between them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import date
from numbers import Integral
from typing import Any, Final, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray

from hitstream.durations import parse_time
from hitstream.errors import HitstreamError

Codes = NDArray[np.int32]
Context = Mapping[str, str]
Attributes = Mapping[str, Sequence[str]]

Ranks = NDArray[np.uint8]
"""One byte for each event: the item's rank from 1, or one of the two values below."""
MISS: Final = 0
UNSCORED: Final = 255

Detail = Literal["context", "user_attributes", "item_attributes", "type", "served"]
"""The optional parts of an event. A reader may leave out those that nobody asked for."""
DETAILS: Final[frozenset[Detail]] = frozenset(get_args(Detail))

MAX_ID_BYTES: Final = 4096
"""The longest id, context value or attribute value, in UTF-8."""
MAX_CELL_VALUES: Final = 1000
"""The most values in one attribute, or in one served list."""
MAX_RECORD_BYTES: Final = 512 * 1024
"""The largest event, as JSON. Half of what a Kafka broker accepts by default."""
_NOTHING: Final[frozenset[str]] = frozenset()
_DATES: Final = (date, np.datetime64)
_WRITTEN_TIMES: Final = (str, *_DATES)


def as_id(value: object) -> str:
    """Ids are text. A whole number stands for its digits, as it does in a log."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | Integral) or (isinstance(value, float) and value.is_integer()):
        return str(int(value) if isinstance(value, float) else value)
    raise HitstreamError(f"An id is text or a whole number, not {value!r:.60}.")


def as_ids(values: Iterable[object] | None) -> list[str]:
    if isinstance(values, str | Integral):
        return [as_id(values)]
    return [] if values is None else [value if type(value) is str else as_id(value) for value in values]


class IdSet(Set[str]):
    """A set that is known to hold text alone, and may be costly to go through."""


@dataclass(frozen=True, slots=True)
class Query:
    """All that a model may know while it ranks. It has no item, so a model cannot peek."""

    user: str
    time: float | None = None
    """Unix seconds. Without it, the latest time that the model has learned."""
    context: Context = field(default_factory=dict)
    user_attributes: Attributes = field(default_factory=dict)
    exclude: Set[str] = _NOTHING
    served: Sequence[str] | None = None
    recent: Sequence[str] = ()
    """Items that the user has just had and the model has not learned, oldest first."""
    where: Attributes | None = None
    """The allowed values of item attributes. An item needs one of each attribute's."""
    among: Collection[str] | None = None
    """The only items to rank."""

    def __post_init__(self) -> None:
        if isinstance(self.time, _WRITTEN_TIMES):
            object.__setattr__(self, "time", parse_time(self.time, "Query.time"))
        if type(self.recent) is not tuple or self.recent:
            object.__setattr__(self, "recent", tuple(as_ids(self.recent)))
        if self.among is not None:
            object.__setattr__(self, "among", as_ids(self.among))
        if self.where is not None:
            object.__setattr__(self, "where", {name: as_ids(values) for name, values in self.where.items()})
        if type(self.user) is not str:
            object.__setattr__(self, "user", as_id(self.user))
        if not isinstance(self.exclude, IdSet) and self.exclude is not _NOTHING:
            object.__setattr__(self, "exclude", frozenset(as_ids(self.exclude)))
        if self.served is not None and not set(map(type, self.served)) <= {str}:
            object.__setattr__(self, "served", as_ids(self.served))


class Ranking(NamedTuple):
    """The answer to a query, best first."""

    items: list[str]
    scores: list[float] | None = None
    """They compare within one answer alone. None for an own model that gives only a list."""
    reasons: list[str] | None = None


@dataclass(frozen=True, slots=True)
class Event:
    """A user chose an item. `time` is in Unix seconds; `served` is what production showed before."""

    user: str
    item: str
    time: float = 0.0
    context: Context = field(default_factory=dict)
    user_attributes: Attributes = field(default_factory=dict)
    item_attributes: Attributes = field(default_factory=dict)
    type: str | None = None
    served: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if type(self.time) is not float and isinstance(self.time, _DATES):
            object.__setattr__(self, "time", parse_time(self.time, "Event.time"))
        # Anything else that is no text is left for the reader of a log, which can say which event it was.
        if type(self.user) is not str and isinstance(self.user, Integral):
            object.__setattr__(self, "user", as_id(self.user))
        if type(self.item) is not str and isinstance(self.item, Integral):
            object.__setattr__(self, "item", as_id(self.item))

    def query(self, exclude: Set[str] = _NOTHING) -> Query:
        """What could be known just before the user chose."""
        return Query(self.user, self.time, self.context, self.user_attributes, exclude, self.served)


@dataclass(frozen=True, slots=True)
class Notice:
    """A change to the catalogue or to the users. It sits between events and has no number of its own."""

    kind: Literal["unavailable", "available", "erase"]
    id: str
    """The item; for `erase`, the user."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "id", as_id(self.id))


@dataclass(frozen=True, slots=True)
class Announcement(Notice):
    """An item is `available`, with these attributes. The protocol may make it a candidate before any event."""

    attributes: Attributes = field(default_factory=dict)


def first_appearances(codes: NDArray[np.integer[Any]], size: int) -> tuple[Codes, Codes]:
    """The distinct `codes` (all below `size`) as they first appear, and each row's place among them."""
    rows = np.arange(len(codes), dtype=np.int32)
    place = np.empty(size, np.int32)  # only the entries in use are touched, however large `size` is
    place[codes] = len(codes)
    np.minimum.at(place, codes, rows)
    distinct = codes[place[codes] == rows].astype(np.int32)
    place[distinct] = rows[: len(distinct)]
    return distinct, place[codes]


@dataclass(frozen=True, slots=True)
class Column[T]:
    """One value for each event: `values[codes[row]]`, or `values[row]` where there are no codes.

    With codes, every value is in use and they stand in order of first appearance (see `first_appearances`),
    so that work on a value is done once and ids are numbered as the stream brings them.
    """

    values: Sequence[T]
    codes: Codes | None = None

    def __iter__(self) -> Iterator[T]:
        if self.codes is None:
            return iter(self.values)
        return map(self.values.__getitem__, self.codes.tolist())

    def spread(self, by_value: NDArray[Any]) -> NDArray[Any]:
        """From one entry for each of `values` to one for each event."""
        return by_value if self.codes is None else by_value[self.codes]

    def slice(self, start: int, stop: int) -> Column[T]:
        return Column(self.values[start:stop]) if self.codes is None else self.take(np.arange(start, stop))

    def take(self, rows: NDArray[np.integer[Any]]) -> Column[T]:
        if self.codes is None:
            return Column([self.values[row] for row in rows.tolist()])
        distinct, codes = first_appearances(self.codes[rows], len(self.values))
        return Column([self.values[code] for code in distinct.tolist()], codes)


@dataclass(frozen=True, slots=True)
class Block:
    """The events numbered `first`, `first + 1`… as columns. A detail is None where it is absent."""

    first: int
    time: NDArray[np.float64]
    user: Column[str]
    item: Column[str]
    context: Column[Context | None] | None = None
    user_attributes: Column[Attributes | None] | None = None
    item_attributes: Column[Attributes | None] | None = None
    type: Column[str | None] | None = None
    served: Column[Sequence[str] | None] | None = None

    def __len__(self) -> int:
        return len(self.time)

    @classmethod
    def of(cls, events: Collection[Event], first: int = 0) -> Self:
        columns: dict[str, Any] = {
            name: Column([getattr(event, name) for event in events]) for name in ("user", "item", *DETAILS)
        }
        return cls(first, np.array([event.time for event in events], np.float64), **columns)

    def slice(self, start: int, stop: int) -> Block:
        columns = {name: getattr(self, name) for name in ("user", "item", *DETAILS)}
        parts = {name: column and column.slice(start, stop) for name, column in columns.items()}
        return Block(self.first + start, self.time[start:stop], **parts)

    def __iter__(self) -> Iterator[Event]:
        details = {name: column for name in DETAILS if (column := getattr(self, name)) is not None}
        for user, item, time, *values in zip(
            self.user, self.item, self.time.tolist(), *details.values(), strict=True
        ):
            present = {name: value for name, value in zip(details, values, strict=True) if value is not None}
            yield Event(user, item, time, **present)
