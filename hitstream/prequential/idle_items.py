"""Forgetting the items that nobody chooses any more.

A choice only writes the item's time. The heap is put right when the item comes to its top, about once in each span of
`forget_items_after`.
"""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hitstream.kernels.jit import inlined, subroutine
from hitstream.prequential.clock import LEAP, TRUSTED
from hitstream.prequential.state import ProtocolState, Rules
from hitstream.prequential.steps import FORGET_ITEM
from hitstream.prequential.waiting import Renumbering, as_arrived, renumbered
from hitstream.ranking.shortlist import Shortlist, replace_worst

ANNOUNCED: Final = np.inf
"""The `last_seen` of an announced item, until the next event gives it a time."""


@subroutine
def note_choice(state: ProtocolState, items: Renumbering, chosen: int, learns: bool, time: float) -> int:
    """The number, as on arrival, under which the event's item goes now. -1 if it has none."""
    item = chosen
    while item >= 0 and state.items[item].forgotten:
        gone = state.items[item]
        if learns and not gone.comeback:
            gone.comeback, items.named_as[items.used[0]] = items.first + items.used[0], chosen
            items.used[0] += 1
        item = gone.comeback if gone.comeback else -1
    if item >= 0 and (learns or renumbered(items, item) < state.counters[0].items):
        state.items[item].last_seen = max(state.clock[0].time, time)
    return item


@subroutine
def forget_idle_items(
    rules: Rules, state: ProtocolState, items: Renumbering, seq: int, steps: NDArray[Any], count: int
) -> int:
    """Call this once the clock has taken in event `seq`."""
    clock, counters, heap = state.clock[0], state.counters[0], Shortlist(state.idle_items, state.idle_since)
    now, trusted = clock.time, clock.support >= TRUSTED
    if not trusted:
        counters.watched_items = counters.idle_items = 0
    while counters.watched_items < counters.items:
        facts = state.items[as_arrived(items, counters.watched_items)]
        if facts.last_seen == ANNOUNCED:
            if not trusted:
                break
            facts.last_seen = max(now, clock.last_time)
        if not facts.forgotten:
            _push(heap, counters.idle_items, counters.watched_items, min(facts.last_seen, now))
            counters.idle_items += 1
        counters.watched_items += 1
    while counters.idle_items and _is_idle(rules, heap.scores[0], now):
        item = heap.items[0]
        facts = state.items[as_arrived(items, item)]
        if facts.last_seen > now + LEAP and clock.unchecked == 0:  # the stream has gone on from its clock
            facts.last_seen = now
        if not _is_idle(rules, facts.last_seen, now):
            replace_worst(heap, counters.idle_items, item, min(facts.last_seen, now))
            continue
        counters.idle_items = last = counters.idle_items - 1
        replace_worst(heap, last, heap.items[last], heap.scores[last])
        facts.forgotten, step = True, steps[count]
        step.acts, step.item, step.seq, step.time = FORGET_ITEM, item, seq, np.nan
        count += 1
    return count


@inlined
def _is_idle(rules: Rules, since: float, now: float) -> bool:
    return since < now and since + rules.forget_items_after <= now


@inlined
def _push(heap: Shortlist, place: int, item: int, since: float) -> None:
    while place and heap.scores[(place - 1) // 2] > since:
        parent = (place - 1) // 2
        heap.items[place], heap.scores[place] = heap.items[parent], heap.scores[parent]
        place = parent
    heap.items[place], heap.scores[place] = item, since
