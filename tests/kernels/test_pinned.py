from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from hitstream.kernels.jit import compiled
from hitstream.kernels.pinned import Pinned


class Table(NamedTuple):
    flags: Any
    rows: Any


class Twins(NamedTuple):
    one: Table
    other: Table


class State(NamedTuple):
    twins: Twins
    total: Any


@compiled
def add_up(state):
    for table in state.twins:
        for row in range(len(table.flags)):
            state.total[0] += table.flags[row] * table.rows[row, -1]
    state.total[1] = state.twins.other.rows.size


def new_state():
    one = Table(np.array([True, False]), np.arange(6, dtype=np.int16).reshape(2, 3))
    other = Table(np.array([False, True, True]), np.arange(12, dtype=np.int16).reshape(3, 4))
    return State(Twins(one, other), np.zeros(2))


def test_compiled_code_reads_and_writes_the_pinned_arrays_themselves():
    state = new_state()
    add_up(Pinned(state).argument)
    assert state.total.tolist() == [2 + 7 + 11, 12]


def test_a_copy_points_at_its_own_arrays():
    pinned = Pinned(new_state())
    copy = deepcopy(pinned)
    add_up(copy.argument)
    assert (pinned.parts.total[1], copy.parts.total[1]) == (0, 12)
