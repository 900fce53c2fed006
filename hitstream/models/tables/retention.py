"""Which values of contexts and attributes stay when their table is swept, and which sets of them."""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.events import Codes
from hitstream.models.tables.ids import SetTable

MOST_VALUES: Final = 100_000
"""A table with more values or sets is swept. Of contexts, half as many stay."""
NARROW: Final = 1000
"""So many values of a column stay however long they were idle: a weekday or a holiday comes again."""


class Retention(NamedTuple):
    sets: NDArray[np.bool_]
    values: NDArray[np.bool_]
    over_limit: int = 0
    """The values that go only because there are too many."""


def sweep_above(table: SetTable, eager: bool) -> int:
    """It must have doubled since the last sweep, so that sweeping costs little for each new value."""
    return max(2 * NARROW if eager else MOST_VALUES, 2 * table.kept)


def in_use(table: SetTable, *held: Codes) -> Retention:
    """The `held` sets, the empty one, and their values."""
    sets, values = np.zeros(len(table), np.bool_), np.zeros(len(table.values), np.bool_)
    sets[0] = True
    for numbers in held:
        sets[numbers] = True
    owners, members = table.memberships()
    values[members[sets[owners]]] = True
    return Retention(sets, values)


def recently_used(table: SetTable, held: Codes, idle_before: float) -> Retention:
    """Columns take turns to keep their latest values, so one with endless values cannot crowd out the others."""
    (owners, members), used, most = table.memberships(), table.last_used(), MOST_VALUES // 2
    latest = np.full(len(table.values), -np.inf)
    np.maximum.at(latest, members, used[owners])
    numbers: dict[str, int] = {}
    columns = np.array([numbers.setdefault(pair[0], len(numbers)) if pair else -1 for pair in table.values])
    by_column = np.lexsort((latest, columns))
    turn = np.empty_like(by_column)
    turn[by_column] = columns[by_column].searchsorted(columns[by_column], "right") - np.arange(len(turn))
    wanted = np.flatnonzero((columns >= 0) & ((turn <= NARROW) | (latest >= idle_before)))
    wanted = wanted[np.lexsort((-latest[wanted], turn[wanted]))]

    sets, values, _ = in_use(table, held)
    values[wanted[:most]] = True
    whole = np.flatnonzero(np.bincount(owners[~values[members]], minlength=len(table)) == 0)
    sets[whole[np.argsort(used[whole], kind="stable")[-most:]]] = True
    return Retention(sets, values, int(np.count_nonzero(~values[wanted])))
