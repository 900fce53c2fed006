"""What the planner tells a model to do: a list of steps for each block."""

from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.events import Codes, Ranks
from hitstream.kernels.jit import record_type
from hitstream.ranking.shortlist import Shortlist

RANK: Final = 1
LEARN: Final = 2
FORGET: Final = 4
SAMPLE: Final = 8
ANNOUNCE: Final = 16
FORGET_ITEM: Final = 32
MOST_SAMPLES: Final = 32_768
"""An event that finds so many training samples waiting leaves none of its own."""
STEP: Final = record_type(
    [
        ("seq", "i8"),
        ("time", "f8"),
        ("lifetime", "i8"),  # whose earlier items are no candidates; 0 for nobody's
        ("acts", "u1"),
        ("type", "u1"),
        ("unwanted", "?"),  # its type is not scored
        ("user", "i4"),
        ("item", "i4"),  # -1, or `items` and more, for an item that is no candidate
        ("items", "i4"),
        ("context", "i4"),
        ("user_attributes", "i4"),
        ("item_attributes", "i4"),
        ("sample", "i4"),  # the slot of its training sample. Slot 0 is for one that does not wait
    ],
    align=True,
)
TIMES: Final = record_type([("ranking", "i8"), ("learning", "i8")])
Steps = NDArray[Any]


class Job(NamedTuple):
    steps: NDArray[Any]
    first: int
    """The number of the event in row 0 of `ranks` and `listed`."""
    depth: int
    turns: int
    """See `CompiledModel.turns`."""
    restricted: bool
    seen: NDArray[Any]
    no_items: Codes
    """Empty. Compiled code cannot make an array."""
    ranks: Ranks
    listed: NDArray[np.bool_]
    """The rows whose lists are wanted."""
    lists: Codes
    """One for each of those that is ranked, in order."""
    list_scores: NDArray[np.float64]
    shared_list: Shortlist
    """Room for `depth` items."""
    times: NDArray[Any]
    """One row of TIMES: the nanoseconds of those steps that were timed."""
