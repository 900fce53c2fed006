"""The protocol at work: events go in, and out come the steps that any model then takes, in order.

All that decides what is scored, learned or forgotten is here, and none of it depends on the model or on how the
stream is cut into blocks.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.events import Codes
from hitstream.kernels.jit import compiled, inlined, int64
from hitstream.models.tables.ids import Sets
from hitstream.models.tables.queue import Queue, head, put_at_tail, take_out
from hitstream.models.tables.vocabulary import members
from hitstream.prequential.clock import AHEAD, NEAR, QUORUM, tick, votes_of
from hitstream.prequential.idle_items import forget_idle_items, note_choice
from hitstream.prequential.state import ProtocolState, Rules
from hitstream.prequential.steps import FORGET, LEARN, RANK, SAMPLE
from hitstream.prequential.waiting import (
    Renumbering,
    earliest_waiting,
    learn_what_is_due,
    note_learned,
    number_as_learned,
    pull_back_wrong_times,
    renumbered,
    sort_in,
    take_slot,
)
from hitstream.ranking.candidates import had, seen_slot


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
    type: Codes
    last: bool
    """The stream ends with them."""


@compiled
def plan(
    rules: Rules,
    state: ProtocolState,
    contexts: Sets,
    events: Arrivals,
    items: Renumbering,
    steps: NDArray[Any],
) -> int:
    """Fill `steps`, and return how many there are."""
    clock, counters, count = state.clock[0], state.counters[0], 0
    forgets = min(rules.forget_after, rules.forget_items_after) < np.inf
    for row in range(len(events.time)):
        acts, user, seq, time = events.acts[row], events.user[row], events.first + row, events.time[row]
        if not acts:
            continue
        known = state.users[user]
        votes = votes_of(clock, time, known.lifetime)
        place = tick(clock, time, votes, forgets and counters.lifetimes > QUORUM)
        if place == NEAR and clock.unchecked:
            pull_back_wrong_times(rules, state)
        if counters.first_waiting < counters.end_of_waiting:
            believed_up_to = np.inf
            if place == AHEAD:
                # A doubted time releases only the earliest events that wait. That is all of them after an orderly
                # pause without a delay, and little harm if the time is wrong.
                believed_up_to = clock.time - rules.learn_delay
                if votes:
                    believed_up_to = max(believed_up_to, earliest_waiting(state))
            count = learn_what_is_due(rules, state, items, time, believed_up_to, seq, steps, count)
        if rules.forget_after < np.inf:
            count = _forget_the_idle(rules, state, user, seq, steps, count)
        arrived = int64(events.item[row])
        if rules.forget_items_after < np.inf:
            count = forget_idle_items(rules, state, items, seq, steps, count)
            arrived = note_choice(state, items, arrived, acts & LEARN != 0, time)

        item = renumbered(items, arrived)
        scored = (rules.new_users or known.lifetime != 0) and seq >= rules.score_from
        scored &= time >= rules.score_from_time
        if not rules.new_contexts:
            for value in members(contexts, events.context[row]):
                scored &= state.context_known[value]
                state.context_known[value] = True
        if known.lifetime == 0:
            counters.lifetimes += 1
            known.lifetime, known.last_seen = counters.lifetimes, -np.inf
        known.last_seen = max(known.last_seen, clock.time, time)
        clock.last_lifetime = known.lifetime
        if rules.exclude_seen:
            scored &= not had(state.seen, known.lifetime, item, seq)
        if not scored or (rules.shards > 1 and seq % rules.shards != rules.shard):
            acts &= ~RANK

        step = steps[count]
        step.seq, step.time, step.acts, step.items = seq, time, acts, counters.items
        step.type, step.unwanted = events.type[row], not events.acts[row] & RANK
        step.user, step.item, step.sample = user, item, 0
        step.context = events.context[row] if rules.reads_context else 0
        step.user_attributes, step.item_attributes = events.user_attributes[row], events.item_attributes[row]
        step.lifetime = known.lifetime if rules.exclude_seen else 0
        if acts & LEARN:
            if rules.takes_samples and item < counters.items:
                step.sample = take_slot(state) if rules.waits else 0
                # Every shard gives out the slot, so that all run out of slots at the same event.
                ours = rules.sample_every == 1 or (seq - rules.shard) % rules.sample_every == 0
                step.acts |= SAMPLE if ours and (step.sample or not rules.waits) else 0
            if rules.waits:
                if counters.first_waiting == counters.end_of_waiting:  # the same rows stay in the cache
                    counters.first_waiting = counters.end_of_waiting = 0
                state.waiting[counters.end_of_waiting] = step
                waiting = state.waiting[counters.end_of_waiting]
                # With its context whatever the model reads, so that a sweep leaves all models the same values.
                waiting.item, waiting.context = arrived, events.context[row]
                sort_in(state, counters.end_of_waiting)
                counters.end_of_waiting += 1
                step.acts ^= LEARN
            else:
                step.item = number_as_learned(items, arrived, counters.items)
                note_learned(state, step, seq)
        count += step.acts != 0
    if events.last:
        count = learn_what_is_due(rules, state, items, np.inf, np.inf, events.first, steps, count)
    return count


@inlined
def _forget_the_idle(
    rules: Rules, state: ProtocolState, arriving: int, seq: int, steps: NDArray[Any], count: int
) -> int:
    """Then the user who is `arriving` goes to the back of the queue."""
    now = state.clock[0].time
    while head(state.idle) >= 0:
        user = head(state.idle)
        if state.users[user].last_seen >= now or state.users[user].last_seen + rules.forget_after > now:
            break
        take_out(state.idle, user)
        state.users[user].lifetime = 0
        steps[count].acts, steps[count].user, steps[count].seq, steps[count].time = FORGET, user, seq, np.nan
        count += 1
    if state.users[arriving].lifetime:
        take_out(state.idle, arriving)
    put_at_tail(state.idle, arriving)
    return count


@compiled
def drop_from_queue(idle: Queue, user: int) -> None:
    take_out(idle, user)


@compiled
def insert_seen(seen: NDArray[Any], rows: NDArray[Any]) -> None:
    for index in range(len(rows)):
        seen[seen_slot(seen, rows[index].lifetime, rows[index].item)] = rows[index]
