"""From a query to scores: nominate candidates, describe them, and weigh the descriptions."""

from typing import Any, Final

import numpy as np

from hitstream.kernels.jit import inlined_view, int64, subroutine
from hitstream.models.blend.candidates import CandidateFeatures, Visit, nominate, squashed, values_of
from hitstream.models.blend.features import FEATURES
from hitstream.models.blend.learners import learner_for
from hitstream.models.blend.network import weigh, whole_batches
from hitstream.models.blend.signals.attributes import (
    ItemAttributes,
    consult_attributes,
    describe_taste,
    likeness,
)
from hitstream.models.blend.signals.context import consult_context, describe_suitability, mark_rarity
from hitstream.models.blend.signals.embeddings import consult_embeddings
from hitstream.models.blend.signals.habits import Traits, count_habits, describe_situation
from hitstream.models.blend.signals.history import consult_history
from hitstream.models.blend.signals.latent import add_latent
from hitstream.models.blend.signals.together import consult_neighbours, consult_sequence
from hitstream.models.blend.signals.trends import consult_trends
from hitstream.models.blend.state import State, item_attributes_of
from hitstream.models.operations import CodedQuery
from hitstream.models.paper.factors import fill
from hitstream.models.tables.top_counts import holds
from hitstream.ranking.candidates import Candidates, allowed, count_possible, possible
from hitstream.ranking.shortlist import Shortlist, offer, sort_shortlist, start_shortlist
from hitstream.ranking.sparse import SparseScores

FEWEST_CANDIDATES: Final = 64
MOST_FILTERED: Final = 500
FEWEST_FILTERED: Final = 160
"""The most popular of the items that a filter leaves are candidates besides those of the signals: all, if few."""


@subroutine
def nominate_all(state: State, settings: Any, query: CodedQuery, visit: Visit, reach: int) -> None:
    described = CandidateFeatures(state.scratch.sparse, state.scratch.features)
    _consult_signals(described, reach, state, settings, query, visit)


@inlined_view
def make_up_for_exclusions(
    state: State, settings: Any, query: CodedQuery, visit: Visit, candidates: Candidates, depth: int
) -> None:
    """Add allowed candidates for those that are not. These stay, so that what is learned does not depend on this."""
    sparse, nominated = state.scratch.sparse, state.scratch.nominated[0]
    lost = 0
    for entry in range(nominated if candidates.restricted else 0):
        lost += not allowed(candidates, sparse.items[entry])
    if 16 * lost > nominated and not candidates.only:
        nominate_all(state, settings, query, visit, int64(3))
        _keep_allowed(sparse, candidates, nominated, lost)
    if candidates.only:  # nothing is learned from such a query
        _keep_allowed(sparse, candidates, int64(0), nominated)
        few = len(candidates.listed) <= MOST_FILTERED
        most = MOST_FILTERED if few else min(max(FEWEST_FILTERED, 4 * depth), MOST_FILTERED)
        _add_popular(state, candidates, int64(most))
    elif lost and sparse.entries[0] - lost < FEWEST_CANDIDATES:
        _add_popular(state, candidates, int64(FEWEST_CANDIDATES))


@subroutine
def _keep_allowed(sparse: SparseScores, candidates: Candidates, first: int, most: int) -> None:
    end = first
    for item in sparse.items[first : sparse.entries[0]]:
        sparse.entry_of[item] = 0
        if end < first + most and allowed(candidates, item):
            sparse.items[end], end = item, end + 1
            sparse.entry_of[item] = end
    sparse.entries[0] = end


@subroutine
def _add_popular(state: State, candidates: Candidates, most: int) -> None:
    room = state.scratch.popular
    best, found = Shortlist(room.items[:most], room.scores[:most]), 0
    start_shortlist(best)
    for place in range(count_possible(candidates)):
        item = possible(candidates, place)
        count = state.trends.speeds.slowest.counts[item]
        if count > best.scores[0] and allowed(candidates, item):
            offer(best, item, count)
            found += 1
    sort_shortlist(best)
    nominate(state.scratch.sparse, best.items[:found])


@subroutine
def assess(state: State, settings: Any, query: CodedQuery, visit: Visit) -> None:
    """Score the candidates."""
    sparse, table, rarity = state.scratch.sparse, state.scratch.features, state.scratch.rarity
    described = CandidateFeatures(sparse, table)
    columns, learner = sparse.entries[0] + 1, learner_for(state, query)
    for feature in range(FEATURES):
        fill(table[feature, : whole_batches(columns)], 0)
    mark_rarity(rarity, state.contexts, visit)
    _consult_signals(described, int64(0), state, settings, query, visit)
    for value in visit.context:
        rarity[value] = 0
    if settings.attributes and len(state.by_value.scratch):
        describe_taste(described, state.by_value, item_attributes_of(query), visit)
    if settings.context:
        describe_suitability(described, state.contexts, visit)
    if settings.habits:
        steps, value_events = _evidence(state, item_attributes_of(query), visit)
        _follow_habits(state, item_attributes_of(query), visit)
        describe_situation(
            learner.network.scratch.situation, state.scratch.habits, visit, steps, value_events, query.wanted
        )
    weigh(learner.network, table, columns)
    scores = learner.network.scratch.scores
    if settings.latent:
        add_latent(sparse.items[: sparse.entries[0]], scores[1:], learner.latent, visit)
    for entry in range(sparse.entries[0]):
        sparse.scores[entry] = scores[entry + 1]


@inlined_view
def _consult_signals(
    described: CandidateFeatures,
    reach: int,
    state: State,
    settings: Any,
    query: CodedQuery,
    visit: Visit,
) -> None:
    if settings.trends:
        consult_trends(described, reach, state.trends, visit, query.items)
    if settings.history:
        consult_history(
            described, reach, state.history, visit, query.vocabulary.contexts, state.scratch.rarity
        )
    if settings.sequence and visit.events:
        consult_sequence(described, reach, state.together, visit)
    if settings.neighbours and visit.events:
        consult_neighbours(described, reach, state.together, visit)
    if settings.embeddings and visit.events:
        consult_embeddings(described, reach, learner_for(state, query).embeddings, visit)
    if settings.attributes:
        consult_attributes(described, reach, state.by_value, item_attributes_of(query), visit)
    if settings.context:
        consult_context(described, reach, state.contexts, visit)


@inlined_view
def _evidence(state: State, item_attributes: ItemAttributes, visit: Visit) -> tuple[float, float]:
    """How many events stand behind the last item's followers, and behind the leaders of its first value."""
    steps = value_events = 0.0
    for last in visit.recent[:1]:
        steps = state.together.followers.heads[last].total
        for value in values_of(item_attributes.sets, item_attributes.set_of_item[last])[:1]:
            value_events = state.by_value.leaders.heads[value].total
    return steps, value_events


@subroutine
def _follow_habits(state: State, item_attributes: ItemAttributes, visit: Visit) -> None:
    """Copy the user's habits to scratch, and count in the items that were not learned."""
    habits = state.scratch.habits
    for place in range(len(habits)):
        habits[place] = state.habits[visit.user, place]
    for back in range(visit.unlearned, 0, -1):
        item, pause = visit.recent[back - 1], np.float64(visit.moments[back - 1].pause)
        then = Visit(
            visit.user,
            visit.time,
            visit.now,
            visit.events - back,
            0,
            pause,
            visit.recent[back:],
            visit.moments[back:],
            visit.context,
            visit.user_values,
        )
        count_habits(
            habits,
            then,
            traits_of(state, item_attributes, then, int64(item), int64(item_attributes.set_of_item[item])),
        )


@subroutine
def traits_of(
    state: State, item_attributes: ItemAttributes, visit: Visit, item: int, attributes: int
) -> Traits:
    slow = state.trends.speeds.slow
    follower = like_last = familiar = distance = 0.0
    for back, earlier in enumerate(visit.recent):
        if back < 32 and familiar < 1 and attributes:
            familiar = max(familiar, likeness(item_attributes, attributes, earlier))
        if back == 0:
            follower, like_last = holds(state.together.followers, earlier, item), familiar
        if earlier == item and not distance:
            distance = back + 1
    age = visit.now - state.trends.items[item].first if state.trends.items[item].events else 0
    favourites = state.history.users[visit.user].favourites
    return Traits(
        repeat=1.0 * (distance > 0 or holds(state.history.favourites, favourites, item)),
        distance=np.float64(squashed(distance)),
        follower=follower,
        like_last=like_last,
        familiar=familiar,
        popularity=np.float64(squashed(slow.counts[item] / slow.weight[0])),
        novelty=np.float64(squashed(1e5 / (age + 1000))),
        pause=0.4 * np.float64(squashed(visit.pause / 10)),
    )
