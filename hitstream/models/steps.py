"""The compiled loop that every built-in model runs in: one step after another, rank, then learn.

A model supplies these functions. `state` is its tuple of arrays, and `settings` has the fields of its settings.

    learn(state, settings, ask, choice) -> bool      False if the update was not finite
    forget(state, user)                              leave the user's rows as if never used
    rank(state, settings, ask, candidates, item, depth) -> int
    shortlist(state, settings, ask, candidates, shortlist) -> bool
    sample(state, settings, ask, choice)             optional: keep a training sample of the event as it is tested

`rank` and `shortlist` come from the model's family: see `factors`, `sparse` and `ifm`.
"""

from collections.abc import Callable
from time import CLOCK_MONOTONIC
from typing import Any, Final, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from hitstream.compiled import SUPPLIED, compiled, inlined, int64, specialised
from hitstream.events import MISS, Codes, Ranks
from hitstream.models.vocabulary import World
from hitstream.ranking.candidates import Candidates
from hitstream.ranking.shortlist import Shortlist, sort_shortlist, start_shortlist

RANK: Final = 1
LEARN: Final = 2
FORGET: Final = 4
SAMPLE: Final = 8
MOST_SAMPLES: Final = 32_768
"""An event that finds so many training samples waiting leaves none of its own."""
STEP: Final = np.dtype(
    [
        ("seq", "i8"),
        ("time", "f8"),
        ("visitor", "i8"),  # whose earlier items are no candidates; 0 for nobody's
        ("acts", "i4"),
        ("user", "i4"),
        ("item", "i4"),  # -1, or `items` and more, for an item that was not learned yet
        ("items", "i4"),
        ("context", "i4"),
        ("user_attributes", "i4"),
        ("item_attributes", "i4"),
        ("sample", "i4"),  # the slot of its training sample. Slot 0 is for one that does not wait
    ],
    align=True,
)
TIME_EVERY: Final = 17
"""Reading the clock costs as much as an update, so few steps are timed. A prime, to suit any number of shards."""


class Ask(NamedTuple):
    """A query, in numbers. Like `Query`, it has no item."""

    user: int
    time: float
    context: int
    user_attributes: int
    items: int
    """The items learned so far. The next new one has this number."""
    world: World


class Choice(NamedTuple):
    item: int
    attributes: int
    """The item's attributes from now on."""
    ranked: bool
    """The model has just scored this very query, so its scratch space still holds that work."""
    sample: int


class Job(NamedTuple):
    steps: NDArray[Any]
    first: int
    """The number of the event in row 0 of `ranks` and `lists`."""
    depth: int
    restricted: bool
    seen: NDArray[Any]
    ranks: Ranks
    lists: Codes
    """Has no columns unless lists are wanted."""
    list_scores: NDArray[np.float64]
    clock: NDArray[np.int64]
    """Room for a reading of the clock; then the sampled nanoseconds of ranking, and of learning."""


Loop = Callable[[Any, Any, World, Job], int]
learn = forget = rank = shortlist = sample = SUPPLIED
_clock_gettime = types.ExternalFunction("clock_gettime", types.int32(types.int32, types.uintp))


@inlined
def _nanoseconds(clock: NDArray[np.int64]) -> int:
    _clock_gettime(CLOCK_MONOTONIC, clock.ctypes.data)
    return clock[0] * 1_000_000_000 + clock[1]  # type: ignore[no-any-return]


def _loop(state: Any, settings: Any, world: World, job: Job) -> int:
    """The index of the step on which the model diverged, or -1."""
    for index in range(len(job.steps)):
        step = job.steps[index]
        user, item, items = int64(step.user), int64(step.item), int64(step.items)
        if step.acts & FORGET:
            forget(state, user)
            world.set_of_user[user] = 0
            continue
        user_attributes = step.user_attributes if step.user_attributes else world.set_of_user[user]
        ask = Ask(user, step.time, int64(step.context), int64(user_attributes), items, world)
        timed = index % TIME_EVERY == 0
        started = _nanoseconds(job.clock) if timed else 0
        ranked = False
        if step.acts & RANK:
            row = step.seq - job.first
            candidates = Candidates(items, job.restricted, world.hidden, job.seen, step.visitor, step.seq)
            if len(job.list_scores):
                best = Shortlist(job.lists[row], job.list_scores)
                start_shortlist(best)
                if not shortlist(state, settings, ask, candidates, best):
                    return index
                sort_shortlist(best)
            ranked = 0 <= item < items and not world.hidden[item]
            place = rank(state, settings, ask, candidates, item, job.depth) if ranked else MISS
            if place < 0:
                return index
            job.ranks[row] = place
        between = _nanoseconds(job.clock) if timed else 0
        if step.acts & SAMPLE:
            sample(state, settings, ask, Choice(item, int64(0), ranked, int64(step.sample)))
        if step.acts & LEARN:
            attributes = step.item_attributes if step.item_attributes else world.set_of_item[item]
            if not learn(state, settings, ask, Choice(item, int64(attributes), ranked, int64(step.sample))):
                return index
            world.set_of_user[user], world.set_of_item[item] = user_attributes, attributes
        if timed:
            job.clock[2] += between - started if step.acts & RANK else 0
            job.clock[3] += _nanoseconds(job.clock) - between if step.acts & (LEARN | SAMPLE) else 0
    return -1


def make_loop(name: str, **functions: Callable[..., Any]) -> Loop:
    return compiled(specialised(_loop, name, **{"sample": _no_sample, **functions}))


@inlined
def _no_sample(state: Any, settings: Any, ask: Ask, choice: Choice) -> None:
    """For a model whose update does not depend on how it would have ranked."""


@inlined
def nothing_to_forget(state: Any, user: int) -> None:
    """For a model that keeps nothing on any user."""
