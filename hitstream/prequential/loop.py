"""The loop that takes a compiled model through a block's steps. Each model gets a copy, with its operations in it."""

from typing import Any, Final

from hitstream.events import MISS
from hitstream.kernels.jit import SUPPLIED, TRUE, inlined, inlined_view, int64
from hitstream.kernels.timer import nanoseconds
from hitstream.models.operations import coded_query, keep_attributes, target_of
from hitstream.models.tables.vocabulary import CodedVocabulary
from hitstream.prequential.steps import ANNOUNCE, FORGET, FORGET_ITEM, LEARN, RANK, SAMPLE, Job, Steps
from hitstream.ranking.backlog import MOST_PUT_OFF, PUT_OFF
from hitstream.ranking.candidates import Candidates
from hitstream.ranking.shortlist import Shortlist, sort_shortlist, start_shortlist

TIME_EVERY: Final = 17
"""Reading the clock costs as much as an update, so few steps are timed. A prime, to suit any number of shards."""
SHARED_LIST: Final = 3
"""So many events in a row that ask the same, as the lines of a basket do, are ranked from one list."""


learn = forget = rank = shortlist = sample = announce = settle = SUPPLIED


def take_steps(state: Any, settings: Any, vocabulary: CodedVocabulary, job: Job) -> int:
    """The index of the step on which the model diverged, or -1."""
    shared, put_off, lists, failed = False, 0, 0, -1
    for index in range(len(job.steps) + 1):
        is_over = failed >= 0 or index == len(job.steps)
        if put_off and (is_over or put_off == MOST_PUT_OFF or job.steps[index].acts & FORGET_ITEM):
            started, put_off = nanoseconds(), 0
            settle(state, _candidates(job, vocabulary, job.steps[0]), job.depth, job.ranks, job.first)
            job.times[0].ranking += (nanoseconds() - started) // TIME_EVERY
        if is_over:
            break
        step = job.steps[index]
        shared = shared and _asks_the_same(job.steps[index - 1], step, job.turns)
        user, item, items = int64(step.user), int64(step.item), int64(step.items)
        if step.acts & FORGET:
            forget(state, user)
            vocabulary.set_of_user[user] = 0
            continue
        if step.acts & FORGET_ITEM:
            vocabulary.hidden[item] = True
            continue
        query = coded_query(
            vocabulary,
            user,
            step.time,
            step.context,
            step.user_attributes,
            items,
            job.no_items,
            not step.unwanted,
            step.seq,
        )
        timed = index % TIME_EVERY == 0
        started = nanoseconds() if timed else 0
        ranked = shared
        if step.acts & RANK:
            row = step.seq - job.first
            candidates = _candidates(job, vocabulary, step)
            wanted = job.listed[row]
            if wanted or (not shared and _starts_a_run(job.steps, index, job.turns)):
                best = Shortlist(job.lists[lists], job.list_scores) if wanted else job.shared_list
                lists += wanted
                start_shortlist(best)
                if not shortlist(state, settings, query, candidates, best):
                    failed = index
                    continue
                sort_shortlist(best)
                shared = not wanted
            ranked = shared or (0 <= item < items and not vocabulary.hidden[item])
            if shared:
                place = _place_in(job.shared_list, item)
            else:
                place = rank(state, settings, query, candidates, item, job.depth) if ranked else MISS
            if place == PUT_OFF:
                put_off += 1
            elif place < 0:
                failed = index
                continue
            else:
                job.ranks[row] = place
        between = nanoseconds() if timed else 0
        if step.acts & (SAMPLE | LEARN | ANNOUNCE):
            target = target_of(query, item, step.item_attributes, ranked, step.sample, step.type)
            if step.acts & ANNOUNCE:
                announce(state, settings, query, target)
                keep_attributes(query, target)
            if step.acts & SAMPLE:
                sample(state, settings, query, target)
            if step.acts & LEARN:
                if not learn(state, settings, query, target):
                    failed = index
                    continue
                keep_attributes(query, target)
            job.times[0].learning += nanoseconds() - between if timed else 0
        job.times[0].ranking += between - started if step.acts & RANK else 0
    return failed


@inlined_view
def _candidates(job: Job, vocabulary: CodedVocabulary, step: Any) -> Candidates:
    items, hidden = int64(step.items), vocabulary.hidden
    return Candidates(
        items, job.restricted, hidden, job.seen, step.lifetime, step.seq, job.no_items, not TRUE
    )


@inlined
def _asks_the_same(before: Any, step: Any, turns: int) -> bool:
    """And of the same model, since nothing is learned in between."""
    return bool(
        not before.acts & (LEARN | FORGET | FORGET_ITEM | ANNOUNCE)
        and step.acts & (RANK | SAMPLE)
        and (before.user, before.time, before.context) == (step.user, step.time, step.context)
        and (before.user_attributes, before.unwanted) == (step.user_attributes, step.unwanted)
        and (turns == 1 or (step.seq - before.seq) % turns == 0)
    )


@inlined
def _starts_a_run(steps: Steps, first: int, turns: int) -> bool:
    for index in range(first + 1, first + SHARED_LIST):
        if index == len(steps) or not _asks_the_same(steps[index - 1], steps[index], turns):
            return False
    return True


@inlined
def _place_in(best: Shortlist, item: int) -> int:
    for place in range(len(best.items)):
        if best.items[place] == item:
            return place + 1
    return MISS
