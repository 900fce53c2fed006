"""From a choice to new weights and counts."""

from typing import Any

import numpy as np

from hitstream.compiled import inlined_view, subroutine
from hitstream.models.blend.attributes import Labels, count_attributes, likeness
from hitstream.models.blend.context import count_context
from hitstream.models.blend.habits import Traits, count_habits
from hitstream.models.blend.history import count_history
from hitstream.models.blend.latent import draw_item
from hitstream.models.blend.samples import train_on_sample
from hitstream.models.blend.slate import Visit, squashed
from hitstream.models.blend.state import State, labels_of, visit_of
from hitstream.models.blend.together import count_together
from hitstream.models.blend.trends import count_trends
from hitstream.models.steps import Ask, Choice
from hitstream.models.tally import holds


@subroutine
def take_in(state: State, settings: Any, ask: Ask, choice: Choice) -> None:
    visit, item, table = visit_of(state, ask), choice.item, state.scratch.features
    if item == ask.items:
        draw_item(state.latent, item)
    if state.samples.heads[choice.sample].length:
        train_on_sample(state.samples, choice.sample, table, state.network, state.latent, visit, settings)
    traits = _traits(state, labels_of(ask), visit, choice, item == ask.items)
    count_habits(state.habits[ask.user], visit, traits)
    count_trends(state.trends, visit, item, ask.items, traits.repeat, traits.like_last)
    count_together(state.together, state.history.trails, visit, item)
    count_attributes(state.shelves, labels_of(ask), visit, item, choice.attributes)
    count_context(state.contexts, visit, item)
    count_history(state.history, visit, item, ask.context)
    state.events[0] += 1


@inlined_view
def _traits(state: State, labels: Labels, visit: Visit, choice: Choice, new: bool) -> Traits:
    item, slow = choice.item, state.trends.speeds.slow
    follower = like_last = familiar = distance = 0.0
    for back, earlier in enumerate(visit.recent):
        if back < 32 and familiar < 1 and choice.attributes:
            familiar = max(familiar, likeness(labels, choice.attributes, earlier))
        if back == 0:
            follower, like_last = holds(state.together.followers, earlier, item), familiar
        if earlier == item and not distance:
            distance = back + 1
    age = 0 if new else visit.now - state.trends.items[item].first
    return Traits(
        repeat=1.0 * holds(state.history.own, visit.user, item),
        distance=np.float64(squashed(distance)),
        follower=follower,
        like_last=like_last,
        familiar=familiar,
        popularity=np.float64(squashed(slow.counts[item] / slow.weight[0])),
        novelty=np.float64(squashed(1e5 / (age + 1000))),
        pause=0.4 * np.float64(squashed(visit.pause / 10)),
    )
