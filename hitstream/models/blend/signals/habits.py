"""The situation of a query: the numbers that are the same for all candidates, and tell which signals to trust."""

from typing import Final, NamedTuple

import numpy as np
from numpy import float32

from hitstream.arrays import Floats
from hitstream.kernels.jit import inlined
from hitstream.models.blend.candidates import Visit, squashed
from hitstream.models.blend.signals.history import SESSION_SECONDS
from hitstream.models.tables.vocabulary import MOST_TYPES


class Traits(NamedTuple):
    """What kind of choice a user has just made."""

    repeat: float
    distance: float
    """How far back in the trail the item lay; 0 if it was not there."""
    follower: float
    """It had followed the user's last item before."""
    like_last: float
    familiar: float
    """Its attributes are like those of one of the latest items."""
    popularity: float
    novelty: float
    pause: float


TRAITS: Final = len(Traits._fields)
RATES: Final = (1.0, 0.25, 0.05)
"""A habit is the running mean of a trait, at one of these rates."""
_SESSION_EVENTS: Final = TRAITS * len(RATES)
_HABITS: Final = _SESSION_EVENTS + 1
_OTHERS: Final = 9
_UNWANTED: Final = _OTHERS + _SESSION_EVENTS
SITUATION: Final = _UNWANTED + 1 + MOST_TYPES


def empty_habits(users: int) -> Floats:
    return np.zeros((users, _HABITS), float32)


@inlined
def count_habits(habits: Floats, visit: Visit, traits: Traits) -> None:
    for speed, rate in enumerate(RATES):
        for place, trait in enumerate(traits, speed * TRAITS):
            mean = habits[place] + max(rate, 1 / (visit.events + 1)) * (trait - habits[place])
            habits[place] = mean if mean > 1e-4 else 0  # arithmetic on vanishing floats is slow
    habits[_SESSION_EVENTS] = habits[_SESSION_EVENTS] + 1 if visit.pause < SESSION_SECONDS else 1


@inlined
def describe_situation(
    situation: Floats, habits: Floats, visit: Visit, steps: float, value_events: float, wanted: bool
) -> None:
    """The first number stays 1. `steps` and `value_events` count the events behind the last item's rows."""
    in_session = visit.events > 0 and visit.pause < SESSION_SECONDS
    situation[1] = visit.events == 0
    situation[2] = in_session
    situation[3] = in_session and visit.pause == 0
    situation[4] = 0.4 * squashed(visit.pause / 10)
    situation[5] = 0.5 * squashed(visit.events)
    situation[6] = 0.5 * squashed(habits[_SESSION_EVENTS]) * in_session
    situation[7] = 0.5 * squashed(steps)
    situation[8] = 0.5 * squashed(value_events)
    for habit in range(_SESSION_EVENTS):
        situation[_OTHERS + habit] = habits[habit]
    for place in range(1, _UNWANTED):
        situation[place] -= 0.4  # the network learns more steadily from numbers around zero
    situation[_UNWANTED] = not wanted
    for type in range(1, MOST_TYPES + 1):
        situation[_UNWANTED + type] = len(visit.moments) > 0 and visit.moments[0].type == type
