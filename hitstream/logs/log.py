"""A log in memory: events in stream order, and the notices between them."""

from bisect import bisect
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from math import inf
from threading import Lock
from typing import Any, Final, Self

import orjson
import polars as pl
import xxhash

from hitstream.events import DETAILS, Attributes, Block, Detail, Notice
from hitstream.logs.coding import Coded, values_of

MOST_DETAILS_KEPT: Final = 1 << 17
TOGETHER: Final = 1 << 13
"""Short blocks are made in groups of up to this many events, and of up to `MOST_TOGETHER` blocks."""
MOST_TOGETHER: Final = 64
_coding = Lock()


@dataclass(frozen=True, eq=False)
class Log:
    """What `read_log` gives."""

    frame: pl.DataFrame = field(repr=False)
    """`time` in Unix seconds, then as categorical text `user`, `item` and those of `context.NAME`,
    `item_attributes.NAME`, `user_attributes.NAME`, `type` and `served` that the log has.
    Last come the columns of `--value` and `--segment`, which are no part of an event."""
    reading: Mapping[str, Any] = field(default_factory=dict)
    """How it was read and what was left out, as JSON holds it."""
    notices: tuple[tuple[int, Notice], ...] = field(default=(), repr=False)
    """Each after the number of events that come before it."""
    products: pl.DataFrame | None = field(default=None, repr=False)
    """The rows of `--items`: `item`, perhaps `label`, and the `item_attributes.NAME` that events carry."""
    _coded: dict[str, Coded] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.frame)

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), (self.frame, self.reading, self.notices, self.products)

    @cached_property
    def catalogue(self) -> Mapping[str, Attributes]:
        """The attributes of each item in `--items`, whether it has events or not."""
        if self.products is None:
            return {}
        cells = self.products.drop("item", "label", strict=False)
        found = values_of("item_attributes", cells) if cells.width else [None] * len(self.products)
        return {item: attributes or {} for item, attributes in zip(self.products["item"], found, strict=True)}

    @cached_property
    def labels(self) -> Mapping[str, str]:
        """The items' titles in `--items`, for people to read."""
        if self.products is None or "label" not in self.products.columns:
            return {}
        return dict(self.products.select("item", "label").drop_nulls().iter_rows())

    def columns(self, detail: str) -> list[str]:
        """The frame's columns that hold a detail."""
        return [column for column in self.frame.columns if column.partition(".")[0] == detail]

    def names(self, detail: Detail) -> list[str]:
        """The keys of the events' `context`, `item_attributes` or `user_attributes`."""
        return [column.partition(".")[2] for column in self.columns(detail)]

    def head(self, events: int) -> Self:
        if events >= len(self):
            return self
        notices = tuple(placed for placed in self.notices if placed[0] < events)
        return replace(self, frame=self.frame.head(events), notices=notices)

    def with_frame(self, frame: pl.DataFrame) -> Self:
        """The same log with other cells, or with its rows in another order. Notices stay in their places."""
        return replace(self, frame=frame)

    @cached_property
    def fingerprint(self) -> str:
        """The same for the same stream, whatever kind of file it came from."""
        digest = xxhash.xxh3_64(orjson.dumps(self.notices))
        digest.update(self.frame["time"].to_numpy().astype("<f8", copy=False).data)
        for part in map(self._part, filter(self.columns, ("user", "item", *sorted(DETAILS)))):
            digest.update(part.codes.astype("<i4", copy=False).data)
            for rows in part.distinct.iter_slices(10_000):
                digest.update(orjson.dumps(rows.to_dict(as_series=False), option=orjson.OPT_SORT_KEYS))
        return digest.hexdigest()

    def stream(
        self, size: int = 65536, details: Collection[Detail] = DETAILS, start: int = 0
    ) -> Iterator[Block | Notice]:
        """Blocks of up to `size` events from number `start` on, after the notices just before that event."""
        waiting = deque(placed for placed in self.notices if placed[0] >= start)
        ends = sorted({place for place, _ in waiting} | {len(self)})
        bounds = [first for span in pairwise([start, *ends]) for first in range(*span, size)] + [len(self)]
        for block in self._blocks(bounds, details):
            while waiting and waiting[0][0] <= block.first:
                yield waiting.popleft()[1]
            yield block
        yield from (notice for _, notice in waiting)

    def _blocks(self, bounds: list[int], details: Collection[Detail]) -> Iterator[Block]:
        time = self.frame["time"].to_numpy()
        parts = {name: self._part(name) for name in ("user", "item", *details) if self.columns(name)}
        at = 0
        while at < len(bounds) - 1:
            last = bisect(bounds, bounds[at] + TOGETHER, at + 2, min(at + MOST_TOGETHER, len(bounds))) - 1
            group = bounds[at : last + 1]
            columns = zip(*(part.columns(group) for part in parts.values()), strict=True)
            for (first, end), of_block in zip(pairwise(group), columns, strict=True):
                yield Block(first, time[first:end], **dict(zip(parts, of_block, strict=True)))
            at = last

    def _part(self, name: str) -> Coded:
        with _coding:
            if name not in self._coded:
                keep_up_to = MOST_DETAILS_KEPT if name in DETAILS else inf
                frame = pl.DataFrame([self.frame[column] for column in self.columns(name)])
                self._coded[name] = Coded(frame, partial(values_of, name), keep_up_to)
            return self._coded[name]
