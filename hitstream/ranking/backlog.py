"""Ranks that are put off, so that one pass over the sketch serves many queries.

A hit has to be compared with every item. Once the sketch outgrows the processor's cache, fetching it costs far more
than the arithmetic. So a query that the oldest items do not settle waits, while the model goes on learning.
A row that is about to change is first compared with all that wait, so each rank is that of its own moment.
"""

from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.arrays import Floats
from hitstream.events import MISS, Ranks
from hitstream.kernels.jit import inlined, int64, record_type, subroutine
from hitstream.kernels.simd import GROUP, TILE, dot, lowest_bit, screen_tile
from hitstream.ranking.candidates import Candidates, allowed, beats
from hitstream.ranking.sketch import Probe, Sketch, contenders

PUT_OFF: Final = -2
MOST_PUT_OFF: Final = 32
HEAD_BYTES: Final = 2**18
"""So much of the sketch stays in the cache, and is searched at once. That settles most misses."""
ENTRY: Final = record_type(
    [
        *[(field, "i8") for field in ("now", "lifetime", "item", "rivals", "ahead")],
        *[(field, "f4") for field in ("score", "scale")],
    ]
)


class Backlog(NamedTuple):
    length: NDArray[np.int64]
    """One number."""
    entries: NDArray[Any]
    queries: Floats
    pairs: NDArray[np.uint32]
    slacks: Floats
    bars: Floats
    """With the two before: each entry's probe, and its score in the probe's units."""
    unsettled: NDArray[np.int64]
    changed: NDArray[np.uint32]
    """For each tile, a mask of the items whose rows have changed while queries waited."""
    compared: NDArray[np.uint8]
    """For each of those items: how many entries were compared with an earlier row."""
    beaten: NDArray[np.uint32]
    """And a mask of those that it beat."""


def empty_backlog(items: int, width: int) -> Backlog:
    return Backlog(
        length=np.zeros(1, np.int64),
        entries=np.zeros(MOST_PUT_OFF, ENTRY),
        queries=np.zeros((MOST_PUT_OFF, width), np.float32),
        pairs=np.zeros((MOST_PUT_OFF, width // 2), np.uint32),
        slacks=np.zeros(MOST_PUT_OFF, np.float32),
        bars=np.zeros(MOST_PUT_OFF, np.float32),
        unsettled=np.zeros(MOST_PUT_OFF, np.int64),
        changed=np.zeros(-(-items // TILE), np.uint32),
        compared=np.zeros(items, np.uint8),
        beaten=np.zeros(items, np.uint32),
    )


@inlined
def count_head(width: int) -> int:
    """The items that are searched at once: whole tiles."""
    return HEAD_BYTES // (width * TILE) * TILE


@inlined
def put_off(
    backlog: Backlog, query: Floats, probe: Probe, candidates: Candidates, item: int, score: Any, ahead: int
) -> None:
    """`ahead` counts those among the head. There must be room."""
    place = backlog.length[0]
    backlog.length[0] += 1
    entry = backlog.entries[place]
    entry.now, entry.lifetime, entry.rivals = candidates.now, candidates.lifetime, candidates.items
    entry.item, entry.score, entry.scale, entry.ahead = item, score, probe.scale, ahead
    backlog.slacks[place], backlog.bars[place] = probe.slack, score / probe.scale
    for factor in range(len(query)):
        backlog.queries[place, factor] = query[factor]
    for pair in range(len(probe.pairs)):
        backlog.pairs[place, pair] = probe.pairs[pair]


@subroutine
def compare_before_change(backlog: Backlog, item: int, row: Floats) -> None:
    if item < count_head(len(row)):
        return
    for place in range(backlog.compared[item], backlog.length[0]):
        backlog.beaten[item] |= int64(_beats_entry(backlog, place, item, row)) << place
    backlog.compared[item] = backlog.length[0]
    backlog.changed[item // TILE] |= 1 << item % TILE


@subroutine
def settle_backlog(
    backlog: Backlog, sketch: Sketch, rows: Floats, shared: Candidates, depth: int, ranks: Ranks, first: int
) -> None:
    """Write each entry's rank to `ranks[now - first]`. `shared` has what their candidates have in common."""
    entries, unsettled = backlog.entries[: backlog.length[0]], backlog.unsettled
    left = len(entries)
    for place in range(len(unsettled)):
        unsettled[place] = min(place, left - 1)  # a group that is not full repeats an entry
    for tile in range(count_head(rows.shape[1]) // TILE, len(backlog.changed)):
        changed, beaten = int64(backlog.changed[tile]), 0
        for mask in backlog.beaten[tile * TILE : (tile + 1) * TILE if changed else 0]:
            beaten |= mask
        if tile * TILE < entries[-1].rivals:
            codes, scales, starts = sketch.tiles[tile], sketch.scales[tile], sketch.starts[tile]
            has_missed = False
            for start in range(0, left, GROUP):
                group = unsettled[start:]
                close = screen_tile(codes, scales, starts, backlog.pairs, backlog.slacks, backlog.bars, group)
                for member in range(min(GROUP, left - start) if close or beaten else 0):
                    if (close >> member | beaten >> group[member]) & 1:
                        _count_tile(backlog, sketch, rows, shared, group[member], tile, depth)
                        has_missed |= entries[group[member]].ahead >= depth
            left = _drop_misses(backlog, left, depth) if has_missed else left
        while changed:
            item = tile * TILE + lowest_bit(changed)
            changed &= changed - 1
            backlog.changed[tile] = backlog.compared[item] = backlog.beaten[item] = 0
    for entry in entries:
        ranks[entry.now - first] = entry.ahead + 1 if entry.ahead < depth else MISS
    backlog.length[0] = 0


@subroutine
def _count_tile(
    backlog: Backlog, sketch: Sketch, rows: Floats, shared: Candidates, place: int, tile: int, depth: int
) -> None:
    entry, changed = backlog.entries[place], int64(backlog.changed[tile])
    if tile * TILE >= entry.rivals:
        return
    probe = Probe(backlog.pairs[place], backlog.slacks[place], entry.scale)
    maybe, surely = contenders(sketch, probe, tile, entry.rivals, entry.score)
    candidates = Candidates(
        entry.rivals,
        shared.restricted,
        shared.hidden,
        shared.seen,
        entry.lifetime,
        entry.now,
        shared.listed,
        shared.only,
    )
    lanes = maybe | changed
    while lanes and entry.ahead < depth:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        rival = tile * TILE + lane
        if changed >> lane & 1 and place < backlog.compared[rival]:
            wins = backlog.beaten[rival] >> place & 1 and rival < entry.rivals
        else:
            wins = maybe >> lane & 1 and (
                surely >> lane & 1 or _beats_entry(backlog, place, rival, rows[rival])
            )
        if wins and allowed(candidates, rival):
            entry.ahead += 1


@inlined
def _beats_entry(backlog: Backlog, place: int, rival: int, row: Floats) -> Any:
    entry = backlog.entries[place]
    return beats(dot(backlog.queries[place], row), rival, entry.score, entry.item)


@inlined
def _drop_misses(backlog: Backlog, left: int, depth: int) -> int:
    kept = 0
    for place in backlog.unsettled[:left]:
        backlog.unsettled[kept] = place
        kept += backlog.entries[place].ahead < depth
    return kept
