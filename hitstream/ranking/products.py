"""Exact ranks and lists where an item's score is the inner product of a query with its row.

A rank is a count of the items that beat the event's own. The count stops at the largest cutoff, so most misses
end within a few tiles, and nothing is sorted.
"""

from typing import Annotated, Final, NamedTuple

import numpy as np

from hitstream.arrays import Floats, Saved
from hitstream.events import MISS, Codes
from hitstream.kernels.jit import compiled, inlined, inlined_view, int64
from hitstream.kernels.simd import LANES, TILE, count_bits, dot, lowest_bit
from hitstream.ranking.backlog import (
    PUT_OFF,
    Backlog,
    compare_before_change,
    count_head,
    empty_backlog,
    put_off,
)
from hitstream.ranking.candidates import NO_CANDIDATES, Candidates, allowed, available, beats
from hitstream.ranking.shortlist import NOBODY, Shortlist, empty_shortlist, offer, sort_shortlist
from hitstream.ranking.sketch import Probe, Sketch, contenders, draw_sketch, empty_sketch, make_probe

DIVERGED: Final = -1
LARGEST_SQUARED_LENGTH: Final = np.float32(1e18)
"""A longer vector counts as not finite: it is about to be, and products with it could overflow."""
FEWEST_HEADS: Final = 2
"""In a catalogue that is not so many times its head, waiting costs more than it saves."""


class Catalogue(NamedTuple):
    rows: Annotated[Floats, Saved("rows")]
    scratch: Sketch
    backlog: Backlog


def padded(factors: int) -> int:
    return -(-factors // LANES) * LANES


def empty_catalogue(items: int, width: int) -> Catalogue:
    return Catalogue(
        np.zeros((items, width), np.float32), empty_sketch(items, width), empty_backlog(items, width)
    )


@inlined
def finite(vector: Floats) -> bool:
    return bool(dot(vector, vector) < LARGEST_SQUARED_LENGTH)


@inlined_view
def row_to_change(catalogue: Catalogue, item: int) -> Floats:
    """The way to a row that will be written to. Call `quantise` afterwards."""
    row: Floats = catalogue.rows[item]
    if catalogue.backlog.length[0]:
        compare_before_change(catalogue.backlog, int64(item), row)
    return row


@compiled
def quantise(catalogue: Catalogue, item: int) -> bool:
    """Call this when an item's row has changed. False if the row is not finite."""
    row = catalogue.rows[item]
    squared_length = dot(row, row)
    if not squared_length < LARGEST_SQUARED_LENGTH:
        return False
    draw_sketch(catalogue.scratch, item, row, squared_length)
    return True


@compiled
def quantise_all(catalogue: Catalogue) -> None:
    for item in range(len(catalogue.rows)):
        quantise(catalogue, item)


@compiled
def rank_by_product(
    catalogue: Catalogue, query: Floats, candidates: Candidates, item: int, depth: int, may_wait: bool = False
) -> int:
    """The rank of `item`, or MISS beyond `depth`. With `may_wait`, it can be PUT_OFF: see `backlog`."""
    squared_length = dot(query, query)
    if not squared_length < LARGEST_SQUARED_LENGTH:
        return DIVERGED
    probe = make_probe(catalogue.scratch, query, np.sqrt(squared_length))
    score = dot(query, catalogue.rows[item])
    rivals = item if _is_zero(query) else candidates.items  # when all tie, only older items can be ahead
    head = count_head(len(query))
    waits = may_wait and rivals == candidates.items and rivals > FEWEST_HEADS * head
    ahead = _count_ahead(catalogue, query, probe, candidates, head if waits else rivals, item, score, depth)
    if ahead >= depth:
        return MISS
    if waits:
        put_off(catalogue.backlog, query, probe, candidates, item, score, ahead)
    return PUT_OFF if waits else ahead + 1


@inlined
def _count_ahead(
    catalogue: Catalogue,
    query: Floats,
    probe: Probe,
    candidates: Candidates,
    rivals: int,
    item: int,
    score: np.float32,
    depth: int,
) -> int:
    """Among the first `rivals` items. It stops at `depth` or a little more."""
    tiles, close_calls = -(-rivals // TILE), catalogue.scratch.close_calls
    ahead = waiting = 0
    for tile in range(tiles):
        maybe, surely = contenders(catalogue.scratch, probe, tile, rivals, score)
        if not maybe and tile < tiles - 1:
            continue
        ahead += _count_allowed(candidates, tile, surely) if candidates.restricted else count_bits(surely)
        # Close calls wait, since most misses are settled without them.
        close_calls[waiting, 0], close_calls[waiting, 1] = tile, maybe & ~surely
        waiting += maybe != surely
        if ahead < depth and (waiting == len(close_calls) or tile == tiles - 1):
            for call in range(waiting):
                unsettled = close_calls[call, 1]
                while unsettled and ahead < depth:
                    rival = close_calls[call, 0] * TILE + lowest_bit(unsettled)
                    unsettled &= unsettled - 1
                    wins = beats(dot(query, catalogue.rows[rival]), rival, score, item)
                    ahead += wins and allowed(candidates, rival) if candidates.restricted else wins
            waiting = 0
        if ahead >= depth:
            break
    return ahead


@compiled
def list_by_product(
    catalogue: Catalogue, query: Floats, candidates: Candidates, shortlist: Shortlist
) -> bool:
    """Offer every item that could make the shortlist. False if the query is not finite."""
    squared_length = dot(query, query)
    if not squared_length < LARGEST_SQUARED_LENGTH:
        return False
    if candidates.only:
        for item in candidates.listed:
            if available(candidates, item):
                offer(shortlist, item, dot(query, catalogue.rows[item]))
        return True
    probe = make_probe(catalogue.scratch, query, np.sqrt(squared_length))
    all_tie = _is_zero(query)
    for tile in range(-(-candidates.items // TILE)):
        worst = np.float32(shortlist.scores[0])
        if all_tie and worst == 0:
            break
        unsettled, _ = contenders(catalogue.scratch, probe, tile, candidates.items, worst)
        while unsettled:
            item = tile * TILE + lowest_bit(unsettled)
            unsettled &= unsettled - 1
            if allowed(candidates, item):
                offer(shortlist, item, dot(query, catalogue.rows[item]))
    return True


def list_like(catalogue: Catalogue, items: Codes, candidates: Candidates, shortlist: Shortlist) -> None:
    """Fill and sort a shortlist, with the mean of these items' rows as the query."""
    shortlist.items[:], shortlist.scores[:] = NOBODY, -np.inf
    list_by_product(catalogue, catalogue.rows[items].mean(axis=0), candidates, shortlist)
    sort_shortlist(shortlist)


def compile_list_like() -> None:
    list_like(empty_catalogue(1, LANES), np.zeros(1, np.int32), NO_CANDIDATES, empty_shortlist(1))


@inlined
def _count_allowed(candidates: Candidates, tile: int, items: int) -> int:
    count = 0
    while items:
        count += allowed(candidates, tile * TILE + lowest_bit(items))
        items &= items - 1
    return count


@inlined
def _is_zero(vector: Floats) -> bool:
    factor = 0
    while factor < len(vector) and vector[factor] == 0:
        factor += 1
    return factor == len(vector)
