"""The numbers that describe a candidate. Each is zero or more, and is scaled so that 1 is faint and 100 strong."""

from itertools import count
from typing import Final

from hitstream.kernels.layers import MOST_FEATURES
from hitstream.models.tables.vocabulary import MOST_TYPES

_next = count().__next__

# trends
POPULARITY: Final = tuple(_next() for _ in range(4))  # faded counts, from the shortest half-life on
EVENTS_IDLE: Final = _next()  # high if anybody chose the item a few events ago
SECONDS_IDLE: Final = _next()
NOVELTY: Final = _next()
REPEATED: Final = _next()  # the share of its events that were a user's repeat
OPENINGS: Final = _next()  # how often a user turned to it from something unlike it

# history
OWN: Final = _next()  # the user's faded count
LAST: Final = _next()
OWN_EVENTS_AGO: Final = _next()
OWN_SECONDS_AGO: Final = _next()
OWN_IN_SESSION: Final = _next()
OWN_IN_CONTEXT: Final = _next()
OWN_AT_THIS_HOUR: Final = _next()
OWN_FOLLOWER: Final = _next()  # it came right after the last item, earlier in this user's trail
OWN_NEIGHBOUR: Final = _next()  # it lay close to one of the latest items there

# sequence
FOLLOWS_LAST: Final = _next()
FOLLOWS_EARLIER: Final = _next()
FOLLOWS_FOLLOWER: Final = _next()
PRECEDES_LAST: Final = _next()
LAUNCHED_TOGETHER: Final = _next()  # it first appeared about when the last item did

# neighbours
NEAR_LAST: Final = _next()
NEAR_EARLIER: Final = _next()
NEAR_NEIGHBOUR: Final = _next()

# attributes
LEADS_LAST_VALUE: Final = _next()
LEADS_EARLIER_VALUE: Final = _next()
NEAR_VALUE: Final = _next()
TASTE: Final = tuple(_next() for _ in range(3))  # it shares values with the last item, the latest, the trail
VALUE_POPULARITY: Final = _next()

# context
LEADS_CONTEXT: Final = _next()
LEADS_USER_VALUE: Final = _next()
SUITS_CONTEXT: Final = _next()  # how much likelier than usual it is with these context and user values
SUITS_MOMENT: Final = _next()  # the same for such a pause, length of history and time of day

# Stored weights go by place, so new features come last.
LIKE_HISTORY: Final = _next()  # by the sequence model
LIKE_LAST: Final = _next()
OWN_BY_TYPE: Final = tuple(_next() for _ in range(MOST_TYPES))  # how lately the user had it in such an event
OWN_SESSIONS: Final = _next()  # a count that fades with each of the user's sessions
UNTRIED: Final = _next()  # it was announced, and nobody has chosen it

FEATURES: Final = _next()
assert FEATURES <= MOST_FEATURES
