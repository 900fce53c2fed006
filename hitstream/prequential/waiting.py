"""The events that were tested and wait to be learned, in order of time."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.events import Codes
from hitstream.kernels.jit import inlined
from hitstream.models.tables.queue import ahead_of, tail
from hitstream.prequential.clock import LEAP
from hitstream.prequential.state import ProtocolState, Rules
from hitstream.prequential.steps import LEARN, MOST_SAMPLES
from hitstream.ranking.candidates import seen_slot


class Renumbering(NamedTuple):
    """Items get numbers as they arrive, and models need them numbered as they are learned. The two orders differ
    when a late event overtakes one that waits. The arrays are for the numbers from `first` on."""

    first: int
    new: Codes
    old: Codes
    named_as: Codes
    """Whose id each has: its own, unless it is a forgotten item that has come back."""
    used: NDArray[np.int64]
    """One number. The rest of the arrays is spare, for such items."""


def no_renumbering(first: int, end: int, spare: int) -> Renumbering:
    numbers = np.arange(first, end + spare, dtype=np.int32)
    return Renumbering(first, numbers, numbers.copy(), numbers.copy(), np.array([end - first]))


@inlined
def renumbered(items: Renumbering, item: Any) -> Any:
    return item if item < items.first else items.new[item - items.first]


@inlined
def as_arrived(items: Renumbering, item: Any) -> Any:
    return item if item < items.first else items.old[item - items.first]


@inlined
def take_slot(state: ProtocolState) -> int:
    """0 if all are taken."""
    counters = state.counters[0]
    if counters.free_slots:
        counters.free_slots -= 1
        return state.free_slots[counters.free_slots]  # type: ignore[no-any-return]
    if counters.sample_slots == MOST_SAMPLES:
        return 0
    counters.sample_slots += 1
    return counters.sample_slots  # type: ignore[no-any-return]


@inlined
def sort_in(state: ProtocolState, place: int) -> None:
    """Move a waiting step in front of those with later times. The row behind the last is spare."""
    waiting, first, time = state.waiting, state.counters[0].first_waiting, state.waiting[place].time
    users = state.waiting_users
    if place > first and waiting[place - 1].time > time:
        waiting[-1] = waiting[place]
        while place > first and waiting[place - 1].time > time:
            waiting[place], users[place] = waiting[place - 1], users[place - 1]
            place -= 1
        waiting[place] = waiting[-1]
    users[place] = waiting[place].user


@inlined
def earliest_waiting(state: ProtocolState) -> float:
    counters = state.counters[0]
    while counters.first_waiting < counters.end_of_waiting:
        if state.waiting[counters.first_waiting].acts:
            return state.waiting[counters.first_waiting].time  # type: ignore[no-any-return]
        counters.first_waiting += 1
        state.blanks[0] -= 1
    return -np.inf


@inlined
def pull_back_wrong_times(rules: Rules, state: ProtocolState) -> None:
    """The stream has gone on from its clock, so whatever lies far ahead of that was wrong. It counts as now."""
    clock, counters = state.clock[0], state.counters[0]
    wrong = counters.end_of_waiting
    while wrong > counters.first_waiting and state.waiting[wrong - 1].time > clock.time + LEAP:
        wrong -= 1
    for place in range(wrong, counters.end_of_waiting):
        state.waiting[place].time = clock.time
        sort_in(state, place)
    user = tail(state.idle) if rules.forget_after < np.inf else -1
    while user >= 0 and clock.unchecked:
        if state.users[user].last_seen > clock.time + LEAP:
            # Not to the clock itself: an event of theirs may wait up to there.
            state.users[user].last_seen = clock.time + LEAP
        user, clock.unchecked = ahead_of(state.idle, user), clock.unchecked - 1
    clock.unchecked = 0
    if counters.latest_learned > clock.time + LEAP:
        counters.latest_learned = clock.time


@inlined
def note_learned(state: ProtocolState, step: Any, since: int) -> None:
    counters = state.counters[0]
    counters.items, counters.latest_learned = (
        max(counters.items, step.item + 1),
        max(counters.latest_learned, step.time),
    )
    if step.lifetime:
        row = state.seen[seen_slot(state.seen, step.lifetime, step.item)]
        if row.lifetime == 0:
            row.lifetime, row.since, row.user, row.item = step.lifetime, since, step.user, step.item
            counters.seen += 1


@inlined
def learn_what_is_due(
    rules: Rules,
    state: ProtocolState,
    items: Renumbering,
    now: float,
    up_to: float,
    seq: int,
    steps: NDArray[Any],
    count: int,
) -> int:
    """`now` is the time of the event to be tested, not the clock: so a late basket does not predict itself."""
    counters = state.counters[0]
    while counters.first_waiting < counters.end_of_waiting:
        due = state.waiting[counters.first_waiting]
        if due.time >= now or due.time + rules.learn_delay > now or due.time > up_to:
            break
        counters.first_waiting += 1
        if not due.acts:
            state.blanks[0] -= 1
            continue
        if count and steps[count - 1].seq == due.seq and steps[count - 1].time == due.time:
            count -= 1  # nothing has come between its test and now, so one step does both
            steps[count].acts |= LEARN
        else:
            steps[count] = due
            steps[count].acts, steps[count].items = LEARN, counters.items
            steps[count].context *= rules.reads_context
        steps[count].item = number_as_learned(items, due.item, counters.items)
        note_learned(state, steps[count], seq - 1)
        count += 1
        if due.sample:
            state.free_slots[counters.free_slots] = due.sample
            counters.free_slots += 1
    return count


@inlined
def number_as_learned(items: Renumbering, item: Any, learned: int) -> Any:
    """An item that is learned for the first time takes the next number, in exchange for its own."""
    number = renumbered(items, item)
    if number <= learned:
        return number
    other = items.old[learned - items.first]
    items.new[other - items.first], items.old[number - items.first] = number, other
    items.new[item - items.first], items.old[learned - items.first] = learned, item
    return learned
