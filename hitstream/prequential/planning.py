"""The protocol at work: events go in, and out come the steps that any model then takes, in order.

All that decides what is scored, learned or forgotten is here, and none of it depends on the model or on how the
stream is cut into blocks.
"""

from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.compiled import compiled, inlined
from hitstream.events import Codes
from hitstream.ids import Sets
from hitstream.models.queue import Queue, ahead_of, head, put_at_tail, tail, take_out
from hitstream.models.steps import FORGET, LEARN, MOST_SAMPLES, RANK, SAMPLE
from hitstream.models.vocabulary import members
from hitstream.prequential.clock import AHEAD, LEAP, NEAR, tick, votes_of
from hitstream.ranking.candidates import had, seen_slot

PERSON: Final = np.dtype([("visitor", "i8"), ("last_seen", "f8")])
"""By user. `visitor` numbers this lifetime of the user; it is 0 while the user is unknown."""
TALLY: Final = np.dtype(
    [
        ("visitors", "i8"),
        ("items", "i8"),
        ("seen", "i8"),
        ("first_waiting", "i8"),
        ("end_of_waiting", "i8"),
        ("sample_slots", "i8"),  # the highest that was ever given out
        ("free_slots", "i8"),
        ("latest_learned", "f8"),
    ]
)


class Rules(NamedTuple):
    new_users: bool
    new_contexts: bool
    score_from: int
    score_from_time: float
    exclude_seen: bool
    waits: bool
    """False if each event is learned before the next is tested."""
    learn_delay: float
    forget_after: float
    """Infinite for never."""
    shard: int
    shards: int
    reads_context: bool
    """The model does. The score rule may need the context even if it does not."""
    takes_samples: bool


class Memory(NamedTuple):
    clock: NDArray[Any]
    tally: NDArray[Any]
    people: NDArray[Any]
    idle: Queue
    """The known users, longest idle first. Kept only when users are forgotten."""
    context_known: NDArray[np.bool_]
    seen: NDArray[Any]
    waiting: NDArray[Any]
    """Steps that are yet to be learned, in order of time."""
    free_slots: Codes


class Arrivals(NamedTuple):
    first: int
    time: NDArray[np.float64]
    acts: Codes
    """What each event's type is good for: RANK, LEARN, both or neither."""
    user: Codes
    item: Codes
    context: Codes
    user_attributes: Codes
    item_attributes: Codes
    last: bool
    """The stream ends with them."""


class Renumbering(NamedTuple):
    """Items get numbers as they arrive, and models need them numbered as they are learned. The two orders differ
    when a late event overtakes one that waits. Both arrays are for the numbers from `first` on."""

    first: int
    new: Codes
    old: Codes


@compiled
def plan(
    rules: Rules, memory: Memory, contexts: Sets, events: Arrivals, items: Renumbering, steps: NDArray[Any]
) -> int:
    """Fill `steps`, and return how many there are."""
    clock, tally, count = memory.clock[0], memory.tally[0], 0
    for row in range(len(events.time)):
        acts, user, seq, time = events.acts[row], events.user[row], events.first + row, events.time[row]
        if not acts:
            continue
        person = memory.people[user]
        votes = votes_of(clock, time, person.visitor)
        place = tick(clock, time, votes)
        if place == NEAR and clock.unchecked:
            _pull_back_wrong_times(rules, memory)
        if tally.first_waiting < tally.end_of_waiting:
            believed_up_to = np.inf
            if place == AHEAD:
                # A doubted time releases only the earliest events that wait. That is all of them after an orderly
                # pause without a delay, and little harm if the time is wrong.
                believed_up_to = clock.time - rules.learn_delay
                if votes:
                    believed_up_to = max(believed_up_to, memory.waiting[tally.first_waiting].time)
            count = _learn_what_is_due(rules, memory, items, time, believed_up_to, seq, steps, count)
        if rules.forget_after < np.inf:
            count = _forget_the_idle(rules, memory, user, seq, steps, count)

        item = _renumbered(items, events.item[row])
        scored = (rules.new_users or person.visitor != 0) and seq >= rules.score_from
        scored &= time >= rules.score_from_time
        if not rules.new_contexts:
            for value in members(contexts, events.context[row]):
                scored &= memory.context_known[value]
                memory.context_known[value] = True
        if person.visitor == 0:
            tally.visitors += 1
            person.visitor, person.last_seen = tally.visitors, -np.inf
        person.last_seen = max(person.last_seen, clock.time, time)
        clock.last_lifetime = person.visitor
        if rules.exclude_seen:
            scored &= not had(memory.seen, person.visitor, item, seq)
        if not scored or (rules.shards > 1 and seq % rules.shards != rules.shard):
            acts &= ~RANK

        step = steps[count]
        step.seq, step.time, step.acts, step.items = seq, time, acts, tally.items
        step.user, step.item, step.sample = user, item, 0
        step.context = events.context[row] if rules.reads_context else 0
        step.user_attributes, step.item_attributes = events.user_attributes[row], events.item_attributes[row]
        step.visitor = person.visitor if rules.exclude_seen else 0
        if acts & LEARN:
            if rules.takes_samples and item < tally.items:
                step.sample = _take_slot(memory) if rules.waits else 0
                step.acts |= SAMPLE if step.sample or not rules.waits else 0
            if rules.waits:
                memory.waiting[tally.end_of_waiting] = step
                memory.waiting[tally.end_of_waiting].item = events.item[row]
                _sort_in(memory, tally.end_of_waiting)
                tally.end_of_waiting += 1
                step.acts &= ~LEARN
            else:
                _note_learned(memory, step, seq)
        count += step.acts != 0
    if events.last:
        count = _learn_what_is_due(rules, memory, items, np.inf, np.inf, events.first, steps, count)
    return count


@inlined
def _renumbered(items: Renumbering, item: Any) -> Any:
    return item if item < items.first else items.new[item - items.first]


@inlined
def _take_slot(memory: Memory) -> int:
    """0 if all are taken."""
    tally = memory.tally[0]
    if tally.free_slots:
        tally.free_slots -= 1
        return memory.free_slots[tally.free_slots]  # type: ignore[no-any-return]
    if tally.sample_slots == MOST_SAMPLES:
        return 0
    tally.sample_slots += 1
    return tally.sample_slots  # type: ignore[no-any-return]


@inlined
def _sort_in(memory: Memory, place: int) -> None:
    """Move a waiting step in front of those with later times. The row behind the last is spare."""
    waiting, first, time = memory.waiting, memory.tally[0].first_waiting, memory.waiting[place].time
    if place > first and waiting[place - 1].time > time:
        waiting[-1] = waiting[place]
        while place > first and waiting[place - 1].time > time:
            waiting[place] = waiting[place - 1]
            place -= 1
        waiting[place] = waiting[-1]


@inlined
def _pull_back_wrong_times(rules: Rules, memory: Memory) -> None:
    """The stream has gone on from its clock, so whatever lies far ahead of that was wrong. It counts as now."""
    clock, tally = memory.clock[0], memory.tally[0]
    wrong = tally.end_of_waiting
    while wrong > tally.first_waiting and memory.waiting[wrong - 1].time > clock.time + LEAP:
        wrong -= 1
    for place in range(wrong, tally.end_of_waiting):
        memory.waiting[place].time = clock.time
        _sort_in(memory, place)
    user = tail(memory.idle) if rules.forget_after < np.inf else -1
    while user >= 0 and clock.unchecked:
        if memory.people[user].last_seen > clock.time + LEAP:
            # Not to the clock itself: an event of theirs may wait up to there.
            memory.people[user].last_seen = clock.time + LEAP
        user, clock.unchecked = ahead_of(memory.idle, user), clock.unchecked - 1
    clock.unchecked = 0
    if tally.latest_learned > clock.time + LEAP:
        tally.latest_learned = clock.time


@inlined
def _note_learned(memory: Memory, step: Any, since: int) -> None:
    tally = memory.tally[0]
    tally.items, tally.latest_learned = max(tally.items, step.item + 1), max(tally.latest_learned, step.time)
    if step.visitor:
        row = memory.seen[seen_slot(memory.seen, step.visitor, step.item)]
        if row.visitor == 0:
            row.visitor, row.since, row.user, row.item = step.visitor, since, step.user, step.item
            tally.seen += 1


@inlined
def _learn_what_is_due(
    rules: Rules,
    memory: Memory,
    items: Renumbering,
    now: float,
    up_to: float,
    seq: int,
    steps: NDArray[Any],
    count: int,
) -> int:
    """`now` is the time of the event to be tested, not the clock: so a late basket does not predict itself."""
    tally = memory.tally[0]
    while tally.first_waiting < tally.end_of_waiting:
        due = memory.waiting[tally.first_waiting]
        if due.time >= now or due.time + rules.learn_delay > now or due.time > up_to:
            break
        tally.first_waiting += 1
        if count and steps[count - 1].seq == due.seq and steps[count - 1].time == due.time:
            count -= 1  # nothing has come between its test and now, so one step does both
            steps[count].acts |= LEARN
        else:
            steps[count] = due
            steps[count].acts, steps[count].items = LEARN, tally.items
        steps[count].item = _number_as_learned(items, due.item, tally.items)
        _note_learned(memory, steps[count], seq - 1)
        count += 1
        if due.sample:
            memory.free_slots[tally.free_slots] = due.sample
            tally.free_slots += 1
    return count


@inlined
def _number_as_learned(items: Renumbering, item: Any, learned: int) -> Any:
    """An item that is learned for the first time takes the next number, in exchange for its own."""
    number = _renumbered(items, item)
    if number <= learned:
        return number
    other = items.old[learned - items.first]
    items.new[other - items.first], items.old[number - items.first] = number, other
    items.new[item - items.first], items.old[learned - items.first] = learned, item
    return learned


@inlined
def _forget_the_idle(
    rules: Rules, memory: Memory, arriving: int, seq: int, steps: NDArray[Any], count: int
) -> int:
    """Then the user who is `arriving` goes to the back of the queue."""
    now = memory.clock[0].time
    while head(memory.idle) >= 0:
        user = head(memory.idle)
        if memory.people[user].last_seen >= now or memory.people[user].last_seen + rules.forget_after > now:
            break
        take_out(memory.idle, user)
        memory.people[user].visitor = 0
        steps[count].acts, steps[count].user, steps[count].seq, steps[count].time = FORGET, user, seq, np.nan
        count += 1
    if memory.people[arriving].visitor:
        take_out(memory.idle, arriving)
    put_at_tail(memory.idle, arriving)
    return count


@compiled
def drop_from_queue(idle: Queue, user: int) -> None:
    take_out(idle, user)


@compiled
def insert_seen(seen: NDArray[Any], rows: NDArray[Any]) -> None:
    for index in range(len(rows)):
        seen[seen_slot(seen, rows[index].visitor, rows[index].item)] = rows[index]
