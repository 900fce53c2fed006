"""The item vectors that an own model hands over, kept where the ranking kernel can use them."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from hitstream.arrays import Floats
from hitstream.errors import Diverged, ModelError
from hitstream.events import Codes, as_ids
from hitstream.kernels.pinned import Pinned
from hitstream.kernels.simd import LANES
from hitstream.models.contract import Vectors
from hitstream.models.tables.compaction import Compaction
from hitstream.models.tables.ids import IdTable
from hitstream.models.tables.state import carried_over
from hitstream.ranking.candidates import Candidates
from hitstream.ranking.products import (
    Catalogue,
    empty_catalogue,
    list_by_product,
    list_like,
    padded,
    quantise,
    quantise_all,
    rank_by_product,
)
from hitstream.ranking.shortlist import NOBODY, Shortlist, sort_shortlist

MAX_LENGTH = 4096


class ItemVectors:
    """An item whose vector was never handed over has a score of zero."""

    def __init__(self, items: IdTable, pretrained: Vectors, saved: Floats | None = None) -> None:
        self._pretrained = _by_item(pretrained, "pretrained_vectors()")
        self.started = 0
        """So many items have had their pretrained vector, if there is one."""
        self._items, self._length = items, 0 if saved is None else saved.shape[1]
        items_saved = 0 if saved is None else len(saved)
        self._pinned = Pinned(empty_catalogue(items_saved, padded(self._length or LANES)))
        if saved is not None:
            self._catalogue.rows[:, : self._length] = saved
            quantise_all(self._catalogue)

    @property
    def _catalogue(self) -> Catalogue:
        return self._pinned.parts  # type: ignore[no-any-return]

    def snapshot(self) -> Floats:
        return np.ascontiguousarray(self._catalogue.rows[: len(self._items.names), : self._length])

    def update(self, changed: Vectors, learned: int) -> None:
        changed = _by_item(changed, "learn()")
        if self._pretrained and learned > self.started:
            new = self._items.names[self.started : learned]
            changed = {**{n: self._pretrained[n] for n in new if n in self._pretrained}, **changed}
            self.started = learned
        if learned > len(self._catalogue.rows):
            grown = empty_catalogue(2 * learned, self._catalogue.rows.shape[1])
            self._pinned = Pinned(carried_over(self._catalogue, grown))
        for name, vector in changed.items():
            item = self._items.numbers.get(name, learned)
            if item >= learned:
                raise ModelError(
                    f"learn() returned a vector for {name!r}, which was in no event so far. "
                    "Hand such vectors over from pretrained_vectors()"
                )
            row = self._checked(vector)
            self._catalogue.rows[item, : self._length] = row
            if not quantise(self._pinned.argument, item):
                raise Diverged(f"the vector of item {name!r} is not finite")

    def compact(self, items: Compaction) -> None:
        items.move_rows(self._catalogue.rows)
        quantise_all(self._catalogue)
        self.started = items.below(self.started)

    def as_query(self, vector: ArrayLike | None) -> Floats:
        given = 0 if vector is None else self._checked(vector)
        query = np.zeros(self._catalogue.rows.shape[1], np.float32)
        query[: self._length] = given
        return query

    def rank(self, query: Floats, candidates: Candidates, item: int, depth: int) -> int:
        if (rank := rank_by_product(self._pinned.argument, query, candidates, item, depth)) < 0:
            raise Diverged("the query's vector is not finite")
        return rank

    def fill(self, query: Floats, candidates: Candidates, shortlist: Shortlist) -> None:
        shortlist.items[:], shortlist.scores[:] = NOBODY, -np.inf
        if not list_by_product(self._pinned.argument, query, candidates, shortlist):
            raise Diverged("the query's vector is not finite")
        sort_shortlist(shortlist)

    def fill_like(self, items: Codes, candidates: Candidates, shortlist: Shortlist) -> None:
        list_like(self._catalogue, items, candidates, shortlist)

    def _checked(self, vector: ArrayLike) -> Floats:
        array = np.asarray(vector, np.float32)
        if not self._length and array.ndim == 1 and 0 < len(array) <= MAX_LENGTH:
            self._length = len(array)
            self._pinned = Pinned(empty_catalogue(len(self._catalogue.rows), padded(self._length)))
        if array.shape != (self._length or -1,):
            wanted = self._length or f"1 to {MAX_LENGTH}"
            raise ModelError(
                f"it gave a vector of shape {array.shape}; all must be flat, with {wanted} numbers"
            )
        return array


def _by_item(vectors: Vectors, source: str) -> Mapping[str, ArrayLike]:
    if isinstance(vectors, Mapping):
        return vectors
    if not (isinstance(vectors, tuple) and len(vectors) == 2):
        raise ModelError(f"{source} must return {{item: vector}}, or the items' ids and a matrix")
    ids, matrix = as_ids(vectors[0]), np.asarray(vectors[1], np.float32)
    if matrix.ndim != 2 or len(matrix) != len(ids):
        raise ModelError(f"{source} returned {len(ids):,} ids, and a matrix of shape {matrix.shape}")
    return dict(zip(ids, matrix, strict=True))
