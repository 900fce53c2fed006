"""From a query to scores: nominate candidates, describe them, and weigh the descriptions."""

from typing import Any

import numpy as np

from hitstream.kernels.jit import inlined_view, subroutine
from hitstream.models.blend.attributes import ItemAttributes, consult_attributes, describe_taste
from hitstream.models.blend.candidates import CandidateFeatures, Visit, column_of, values_of
from hitstream.models.blend.context import consult_context, describe_suitability, mark_rarity
from hitstream.models.blend.features import FEATURES
from hitstream.models.blend.habits import describe_situation
from hitstream.models.blend.history import consult_history
from hitstream.models.blend.latent import add_latent
from hitstream.models.blend.network import weigh, whole_batches
from hitstream.models.blend.state import State, item_attributes_of, visit_of
from hitstream.models.blend.together import consult_neighbours, consult_sequence
from hitstream.models.blend.trends import consult_trends
from hitstream.models.operations import CodedQuery
from hitstream.models.paper.factors import fill


@subroutine
def assess(state: State, settings: Any, query: CodedQuery, wanted: int) -> None:
    """Fill the empty scores. With a `wanted` item (else -1), the scores are left out unless it is a candidate."""
    sparse, table, rarity = state.scratch.sparse, state.scratch.features, state.scratch.rarity
    described, visit = CandidateFeatures(sparse, table), visit_of(state, query)
    _consult_signals(described, np.bool_(True), state, settings, query, visit)
    if wanted >= 0 and not column_of(sparse, wanted):
        return
    columns = sparse.entries[0] + 1
    for feature in range(FEATURES):
        fill(table[feature, : whole_batches(columns)], 0)
    mark_rarity(rarity, state.contexts, visit)
    _consult_signals(described, np.bool_(False), state, settings, query, visit)
    for value in visit.context:
        rarity[value] = 0
    if settings.attributes and len(state.by_value.scratch):
        describe_taste(described, state.by_value, item_attributes_of(query), visit)
    if settings.context:
        describe_suitability(described, state.contexts, visit)
    if settings.habits:
        steps, value_events = _evidence(state, item_attributes_of(query), visit)
        describe_situation(
            state.network.scratch.situation, state.habits[query.user], visit, steps, value_events
        )
    weigh(state.network, table, columns)
    scores = state.network.scratch.scores
    if settings.latent:
        add_latent(sparse.items[: sparse.entries[0]], scores[1:], state.latent, visit)
    for entry in range(sparse.entries[0]):
        sparse.scores[entry] = scores[entry + 1]


@inlined_view
def _consult_signals(
    described: CandidateFeatures,
    nominating: Any,
    state: State,
    settings: Any,
    query: CodedQuery,
    visit: Visit,
) -> None:
    if settings.trends:
        consult_trends(described, nominating, state.trends, visit, query.items)
    if settings.history:
        consult_history(
            described, nominating, state.history, visit, query.vocabulary.contexts, state.scratch.rarity
        )
    if settings.sequence and visit.events:
        consult_sequence(described, nominating, state.together, visit)
    if settings.neighbours and visit.events:
        consult_neighbours(described, nominating, state.together, visit)
    if settings.attributes:
        consult_attributes(described, nominating, state.by_value, item_attributes_of(query), visit)
    if settings.context:
        consult_context(described, nominating, state.contexts, visit)


@inlined_view
def _evidence(state: State, item_attributes: ItemAttributes, visit: Visit) -> tuple[float, float]:
    """How many events stand behind the last item's followers, and behind the leaders of its first value."""
    steps = value_events = 0.0
    for last in visit.recent[:1]:
        steps = state.together.followers.heads[last].total
        for value in values_of(item_attributes.sets, item_attributes.set_of_item[last])[:1]:
            value_events = state.by_value.leaders.heads[value].total
    return steps, value_events
