"""The stream's clock: the latest time that is believed. It follows the events alone, so a replay has the same.

A time within LEAP of the clock is believed. One further ahead is either a wrong clock or the end of a pause, and
only the next events can tell. It is doubted until they agree: four users in a row, or 16 times from one user.
Forgetting cannot be undone, so where it is on and users are many, one alone needs 256.
"""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hitstream.kernels.jit import inlined, record_type

LEAP: Final = 900.0
"""Seconds. Less than any slip of a time zone, and than the usual end of a session."""
QUORUM: Final = 16
VOTES_OF_ANOTHER_USER: Final = 4
WARINESS: Final = 16
"""A wary clock counts one user's further times so much less."""
CLOCK: Final = record_type(
    [
        ("time", "f8"),
        ("support", "i8"),  # votes for the clock so far
        ("votes", "i8"),  # for the leap that is in doubt, times WARINESS
        ("leap_to", "f8"),  # the earliest time among its voters
        ("unchecked", "i8"),  # events since the last whose time was near the clock
        ("last_time", "f8"),
        ("last_lifetime", "i8"),
    ]
)
TRUSTED: Final = 2 * VOTES_OF_ANOTHER_USER
"""With less support than this, the clock may still jump back."""
NEAR, AHEAD, BEHIND = range(3)


def new_clock() -> NDArray[Any]:
    clock = np.zeros(1, CLOCK)
    clock["time"] = clock["last_time"] = -np.inf
    return clock


@inlined
def votes_of(clock: Any, time: float, lifetime: int) -> int:
    """The lines of one order are one witness, however many they are."""
    if lifetime == 0 or lifetime != clock.last_lifetime:
        return VOTES_OF_ANOTHER_USER
    return 1 if time != clock.last_time else 0


@inlined
def tick(clock: Any, time: float, votes: int, wary: bool) -> int:
    """Take in an event's time, and say where it lies from the clock as that is now."""
    clock.last_time = time
    if clock.support == 0 or (clock.support < TRUSTED and time < clock.time - LEAP):
        # The very first time had to be taken on trust, and it may be the wrong one.
        clock.time, clock.unchecked, clock.support = time, clock.unchecked + clock.support, 0
    elif time > clock.time + LEAP:
        clock.leap_to = min(clock.leap_to, time) if clock.votes else time
        clock.votes += votes if wary and votes == 1 else votes * WARINESS
        if clock.votes >= QUORUM * WARINESS:
            clock.time, clock.votes, clock.support = clock.leap_to, 0, QUORUM
    if abs(time - clock.time) > LEAP:
        clock.unchecked += 1
        return AHEAD if time > clock.time else BEHIND
    clock.time, clock.votes, clock.support = max(clock.time, time), 0, clock.support + votes
    return NEAR
