"""How `ifm` ranks. The terms of ŷ that do not involve the item are alike for all items, and are left out.

Without item attributes, what remains is an inner product: (q, 1)·(v_i, w_i), where q = Σ x_j·v_j over the user's
side. With them, one update moves every item that shares a value, which the kernel's sketch cannot follow. Then
items with the same attributes form a group, and each group has its own query and its own constant.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hitstream.arrays import Floats
from hitstream.events import MISS
from hitstream.kernels.jit import inlined, inlined_view
from hitstream.kernels.simd import dot
from hitstream.models.operations import CodedQuery
from hitstream.models.paper.factors import ONE, add_scaled, fill
from hitstream.models.tables.vocabulary import members
from hitstream.ranking.candidates import Candidates, allowed, beats, count_possible, possible
from hitstream.ranking.shortlist import Shortlist, offer


class Groups(NamedTuple):
    """A group's query is worked out when the first of its items is scored."""

    query_vector: Floats
    turn: NDArray[np.int64]
    """One number, which counts queries."""
    queries: Floats
    constants: Floats
    made_in_turn: NDArray[np.int64]


def empty_groups(count: int, width: int) -> Groups:
    queries, constants = np.zeros((count, width), np.float32), np.zeros(count, np.float32)
    return Groups(
        query_vector=np.zeros(width, np.float32),
        turn=np.zeros(1, np.int64),
        queries=queries,
        constants=constants,
        made_in_turn=np.zeros(count, np.int64),
    )


@inlined_view
def ifm_query(state: Any, settings: Any, query: CodedQuery) -> Floats:
    query_vector: Floats = state.scratch.groups.query_vector
    fill(query_vector, 0)
    add_scaled(query_vector, ONE, state.users.rows[query.user])
    for value in members(query.vocabulary.contexts, query.context):
        add_scaled(query_vector, ONE, state.contexts.rows[value])
    values = members(query.vocabulary.user_sets, query.user_attributes)
    for value in values:
        add_scaled(query_vector, np.float32(1 / len(values)), state.user_values.rows[value])
    query_vector[settings.factors] = 1
    state.scratch.groups.turn[0] += 1
    return query_vector


@inlined
def _score(state: Any, settings: Any, query: CodedQuery, item: int) -> Any:
    """Call `ifm_query` first."""
    groups, group, w = state.scratch.groups, query.vocabulary.set_of_item[item], settings.factors
    query_vector = groups.queries[group]
    if groups.made_in_turn[group] != groups.turn[0]:
        groups.made_in_turn[group] = groups.turn[0]
        fill(query_vector, 0)
        constant, values = np.float32(0), members(query.vocabulary.item_sets, group)
        add_scaled(query_vector, ONE, groups.query_vector)
        for value in values:
            # A value pairs with the user's side, and with the values before it.
            x, row = np.float32(1 / len(values)), state.item_values.rows[value]
            constant += x * dot(query_vector, row)
            add_scaled(query_vector, x, row)
            query_vector[w] = 1
        groups.constants[group] = constant
    return dot(query_vector, state.items.rows[item]) + groups.constants[group]


@inlined
def rank_by_groups(
    state: Any, settings: Any, query: CodedQuery, candidates: Candidates, item: int, depth: int
) -> int:
    ifm_query(state, settings, query)
    score, ahead = _score(state, settings, query, item), 0
    for rival in range(candidates.items):
        if beats(_score(state, settings, query, rival), rival, score, item) and allowed(candidates, rival):
            ahead += 1
            if ahead == depth:
                return MISS
    return ahead + 1


@inlined
def list_by_groups(
    state: Any, settings: Any, query: CodedQuery, candidates: Candidates, best: Shortlist
) -> bool:
    ifm_query(state, settings, query)
    for place in range(count_possible(candidates)):
        item = possible(candidates, place)
        if allowed(candidates, item):
            offer(best, item, _score(state, settings, query, item))
    return True
