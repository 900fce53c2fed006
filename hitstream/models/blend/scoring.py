"""From a query to scores: nominate candidates, describe them, and weigh the descriptions."""

from typing import Any

import numpy as np

from hitstream.compiled import inlined_view, subroutine
from hitstream.models.blend.attributes import Labels, consult_attributes, describe_taste
from hitstream.models.blend.context import consult_context, describe_suitability, mark_rarity
from hitstream.models.blend.features import FEATURES
from hitstream.models.blend.habits import describe_situation
from hitstream.models.blend.history import consult_history
from hitstream.models.blend.latent import add_latent
from hitstream.models.blend.network import weigh, whole_batches
from hitstream.models.blend.slate import Slate, Visit, column_of, values_of
from hitstream.models.blend.state import State, labels_of, visit_of
from hitstream.models.blend.together import consult_neighbours, consult_sequence
from hitstream.models.blend.trends import consult_trends
from hitstream.models.factors import fill
from hitstream.models.steps import Ask


@subroutine
def assess(state: State, settings: Any, ask: Ask, wanted: int) -> None:
    """Fill the empty sheet. With a `wanted` item (else -1), the scores are left out unless it is a candidate."""
    sheet, table, _, rarity = state.scratch
    slate, visit = Slate(sheet, table), visit_of(state, ask)
    _consult_signals(slate, np.bool_(True), state, settings, ask, visit)
    if wanted >= 0 and not column_of(sheet, wanted):
        return
    columns = sheet.lines[0] + 1
    for feature in range(FEATURES):
        fill(table[feature, : whole_batches(columns)], 0)
    mark_rarity(rarity, state.contexts, visit)
    _consult_signals(slate, np.bool_(False), state, settings, ask, visit)
    for value in visit.context:
        rarity[value] = 0
    if settings.attributes and len(state.shelves.scratch):
        describe_taste(slate, state.shelves, labels_of(ask), visit)
    if settings.context:
        describe_suitability(slate, state.contexts, visit)
    if settings.habits:
        steps, shelf = _evidence(state, labels_of(ask), visit)
        describe_situation(state.network.scratch.situation, state.habits[ask.user], visit, steps, shelf)
    weigh(state.network, table, columns)
    scores = state.network.scratch.scores
    if settings.latent:
        add_latent(sheet.items[: sheet.lines[0]], scores[1:], state.latent, visit)
    for line in range(sheet.lines[0]):
        sheet.scores[line] = scores[line + 1]


@inlined_view
def _consult_signals(
    slate: Slate, nominating: Any, state: State, settings: Any, ask: Ask, visit: Visit
) -> None:
    if settings.trends:
        consult_trends(slate, nominating, state.trends, visit, ask.items)
    if settings.history:
        consult_history(slate, nominating, state.history, visit, ask.world.contexts, state.scratch.rarity)
    if settings.sequence and visit.events:
        consult_sequence(slate, nominating, state.together, visit)
    if settings.neighbours and visit.events:
        consult_neighbours(slate, nominating, state.together, visit)
    if settings.attributes:
        consult_attributes(slate, nominating, state.shelves, labels_of(ask), visit)
    if settings.context:
        consult_context(slate, nominating, state.contexts, visit)


@inlined_view
def _evidence(state: State, labels: Labels, visit: Visit) -> tuple[float, float]:
    """How many events stand behind the last item's followers, and behind the leaders of its first value."""
    steps = shelf = 0.0
    for last in visit.recent[:1]:
        steps = state.together.followers.heads[last].total
        for value in values_of(labels.sets, labels.set_of_item[last])[:1]:
            shelf = state.shelves.leaders.heads[value].total
    return steps, shelf
