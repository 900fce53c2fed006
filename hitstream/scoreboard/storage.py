"""A model's ranks by event number, and the groups of those events' users, at a byte each.

One store serves three needs: ranks that wait for a slower model or shard, ranks that a late challenger
will be paired with, and the ranks of the whole run for its report.
"""

import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final

import numpy as np

from hitstream.errors import HitstreamError
from hitstream.events import Ranks
from hitstream.scoreboard.groups import NO_GROUP, Groups

SPILL_BYTES: Final = 1 << 20


class Gap(HitstreamError):
    """Ranks came that do not follow those before them."""


@dataclass
class Series:
    """One shard's ranks or groups from event `first` on. With a `path`, all but the newest are in that file."""

    first: int
    path: Path | None
    stored: int = 0
    checksum: int = 0
    newest: bytearray = field(default_factory=bytearray)
    read_only: bool = False

    def __len__(self) -> int:
        return self.stored + len(self.newest)

    def append(self, ranks: Ranks) -> None:
        self.newest += ranks.tobytes()
        if len(self.newest) >= SPILL_BYTES:
            self.store()

    def read(self, start: int, stop: int) -> Ranks:
        newest = np.frombuffer(self.newest[max(start - self.stored, 0) : max(stop - self.stored, 0)], "u1")
        if self.path is None or start >= self.stored:
            return newest
        older = np.fromfile(self.path, np.uint8, min(stop, self.stored) - start, offset=start)
        return np.concatenate([older, newest])

    def store(self) -> None:
        if self.path is None or self.read_only or not self.newest:
            return
        self.path.touch()
        # Not appended: after a crash the file may hold more than the checkpoint knows of.
        with self.path.open("r+b") as file:
            file.seek(self.stored)
            file.write(self.newest)
            file.flush()
            os.fsync(file.fileno())
        self.checksum = zlib.crc32(self.newest, self.checksum)
        self.stored += len(self.newest)
        self.newest = bytearray()

    def verify(self) -> None:
        checksum = 0
        for start in range(0, self.stored, SPILL_BYTES):
            checksum = zlib.crc32(self.read(start, min(start + SPILL_BYTES, self.stored)).data, checksum)
        if checksum != self.checksum:
            raise HitstreamError(
                f"The results in {self.path} are damaged. Restore the file, or move its folder away "
                "to start again from the results that Kafka still has."
            )


@dataclass
class StoredRanks:
    """A model's ranks: a series for each shard. Shard i has the events whose number % shards is i."""

    shards: int
    stem: Path | None
    ranks: dict[int, Series] = field(default_factory=dict)
    groups: dict[int, Series] = field(default_factory=dict)
    """Each begins with its shard's first batch that had groups, and ends where the ranks do."""

    def next(self, shard: int) -> int:
        """The event whose rank is due from this shard."""
        series = self.ranks[shard]
        return series.first + len(series) * self.shards

    def add(self, first: int, ranks: Ranks, groups: Groups | None = None) -> int:
        """Take the ranks of the events `first`, `first + shards`… and say how many were not new."""
        if groups is not None and len(groups) != len(ranks):
            raise ValueError(f"{len(ranks)} ranks came with {len(groups)} groups")
        shard = first % self.shards
        if shard not in self.ranks:
            self.ranks[shard] = Series(first, self._path(shard, "ranks"))
        due = self.next(shard)
        if first > due:
            raise Gap(f"the result of event {due:,} was due, not that of event {first:,}")
        repeats = min((due - first) // self.shards, len(ranks))
        self.ranks[shard].append(ranks[repeats:])
        if groups is not None and shard not in self.groups:
            self.groups[shard] = Series(due, self._path(shard, "groups"))
        if shard in self.groups:
            known = np.full(len(ranks), NO_GROUP, np.uint8) if groups is None else groups
            self.groups[shard].append(known[repeats:])
        return repeats

    def span(self) -> range:
        """The events for which every shard has delivered."""
        if len(self.ranks) < self.shards:
            return range(0)
        first = max(series.first for series in self.ranks.values()) - self.shards + 1
        return range(first, max(first, min(map(self.next, self.ranks))))

    def read(self, events: range) -> Ranks:
        """`events` must lie within the span."""
        return self._read(self.ranks, events)

    def read_groups(self, events: range) -> Groups:
        return self._read(self.groups, events)

    def store(self) -> dict[str, list[list[int]]]:
        """Sync the files, and give what `restore` needs to find them whole."""
        for series in (*self.ranks.values(), *self.groups.values()):
            series.store()
        return {
            key: [[series.first, series.stored, series.checksum] for series in by_shard.values()]
            for key, by_shard in (("tapes", self.ranks), ("group_tapes", self.groups))
        }

    def restore(self, stored: Mapping[str, Any]) -> None:
        for key, suffix, by_shard in (
            ("tapes", "ranks", self.ranks),
            ("group_tapes", "groups", self.groups),
        ):
            for first, length, checksum in stored.get(key, ()):  # 0.1.0 stored no groups
                shard = first % self.shards
                by_shard[shard] = Series(first, self._path(shard, suffix), stored=length, checksum=checksum)
                by_shard[shard].verify()

    def detach(self) -> None:
        self.stem = None
        for series in (*self.ranks.values(), *self.groups.values()):
            series.read_only = True

    def _path(self, shard: int, suffix: str) -> Path | None:
        return self.stem and self.stem.with_name(f"{self.stem.name}-{shard}.{suffix}")

    def _read(self, by_shard: Mapping[int, Series], events: range) -> Ranks:
        """Only series of groups can be absent, or begin among the events."""
        values = np.full(len(events), NO_GROUP, np.uint8)
        for offset, seq in enumerate(events[: self.shards]):
            if (series := by_shard.get(seq % self.shards)) is not None:
                own, start = values[offset :: self.shards], (seq - series.first) // self.shards
                own[max(-start, 0) :] = series.read(max(start, 0), max(start + len(own), 0))
        return values
