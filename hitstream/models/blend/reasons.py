"""Why an item is on a list: the kind of evidence without which the network would score it lowest.

Each kind's features are lowered in turn to their mean over the candidates. The reason is the kind whose loss costs
most, among those that the tables bear out. What the latent factors add has no words.
"""

from collections.abc import Callable, Sequence
from typing import Final

import numpy as np

from hitstream.events import Query
from hitstream.models.blend import features as f
from hitstream.models.blend.state import State
from hitstream.models.tables.top_counts import TopCounts
from hitstream.models.tables.vocabulary import Vocabulary

LATEST: Final = 8
"""A reason may name one of so many of the user's latest items."""
NO_REASON: Final = "fills the list"


class Reasons:
    """Reads the working space, so the query must just have been answered. `events` are the user's."""

    def __init__(self, state: State, vocabulary: Vocabulary, query: Query, events: int) -> None:
        self._state, self._vocabulary, self._query = state, vocabulary, query
        self._place = state.events[0] % len(state.networks.weights)
        latest, names = state.scratch.recent[: min(events, LATEST)].tolist(), vocabulary.items.names
        self._latest: list[int] = [item for item in latest if names[item] is not None]

    def strongest(self, names: Sequence[str]) -> list[str]:
        scratch, network = self._state.scratch, self._state.networks
        items = self._vocabulary.items.find(names)
        columns = scratch.sparse.entry_of[items]
        usual = scratch.features[:, 1 : scratch.sparse.entries[0] + 1].sum(axis=1) / max(
            scratch.sparse.entries[0], 1
        )
        own = scratch.features[:, columns].T
        without = np.where(_MASKS[:, None], np.minimum(own, usual), own)
        levels = np.maximum(without @ network.average[self._place, : f.FEATURES] + network.scratch.biases, 0)
        scores = (levels @ network.scratch.outputs).T
        stands_out = (without != own).any(axis=2).T
        return [
            self._first(item, [kind for kind in order if higher[kind]]) if column else NO_REASON
            for item, column, order, higher in zip(
                items.tolist(), columns.tolist(), scores.argsort().tolist(), stands_out.tolist(), strict=True
            )
        ]

    def _first(self, item: int, kinds: list[int]) -> str:
        return next(filter(None, (_KINDS[kind][1](self, item) for kind in kinds)), NO_REASON)

    def _in_row(self, words: str, top: TopCounts, item: int, latest: int) -> str | None:
        """Names the one of the user's latest items in whose row this one has the largest count."""
        rows = [row for row in self._latest[:latest] if row != item]
        counts = (top.counts[rows] * (top.items[rows] == item)).sum(axis=1)
        if not counts.any():
            return None
        often = "often " * bool(counts.max() > 1)
        return f"{often}{words} {self._name(rows[counts.argmax()])}"

    def _follows(self, item: int) -> str | None:
        return self._in_row("follows", self._state.together.followers, item, 3)

    def _precedes(self, item: int) -> str | None:
        return self._in_row("comes before", self._state.together.forerunners, item, 1)

    def _goes_with(self, item: int) -> str | None:
        return self._in_row("goes with", self._state.together.neighbours, item, LATEST)

    def _is_like(self, item: int) -> str | None:
        if not (others := [other for other in self._latest if other != item]):
            return None
        vectors = self._state.embeddings.vectors[self._place]
        cosines = vectors[others] @ vectors[item]
        return (
            f"has the same audience as {self._name(others[cosines.argmax()])}" if cosines.max() > 0 else None
        )

    def _shares_a_value(self, item: int) -> str | None:
        table, set_of_item = self._vocabulary.sets["item_attributes"], self._vocabulary.coded().set_of_item
        own = table.pairs_of(set_of_item[item])
        for other in self._latest:
            for name, value in table.pairs_of(set_of_item[other]) if other != item else ():
                if (name, value) in own:
                    return f"shares the {name} {value} with {self._name(other)}"
        return None

    def _suits_context(self, item: int) -> str | None:
        table, leaders = self._vocabulary.sets["context"], self._state.contexts.context.leaders
        shares = {
            pair: leaders.counts[row][leaders.items[row] == item].sum() / leaders.heads["total"][row]
            for pair in self._query.context.items()
            if (row := table.number_of(pair)) is not None and leaders.heads["used"][row]
        }
        best = max(shares, key=shares.__getitem__, default=None)
        return "is popular when {} is {}".format(*best) if best and shares[best] else None

    def _was_chosen(self, item: int) -> str | None:
        scratch = self._state.scratch
        return "was chosen before" if scratch.features[f.OWN, scratch.sparse.entry_of[item]] else None

    def _name(self, item: int) -> str:
        return self._vocabulary.items.names[item]  # type: ignore[no-any-return]


_KINDS: Final[list[tuple[Sequence[int], Callable[[Reasons, int], str | None]]]] = [
    ([*range(f.OWN, f.OWN_NEIGHBOUR + 1), *f.OWN_BY_TYPE, f.OWN_SESSIONS], Reasons._was_chosen),
    ([f.FOLLOWS_LAST, f.FOLLOWS_EARLIER], Reasons._follows),
    ([f.PRECEDES_LAST], Reasons._precedes),
    ([f.NEAR_LAST, f.NEAR_EARLIER, f.NEAR_NEIGHBOUR, f.FOLLOWS_FOLLOWER], Reasons._goes_with),
    ([f.LIKE_HISTORY, f.LIKE_LAST], Reasons._is_like),
    ([f.LEADS_LAST_VALUE, f.LEADS_EARLIER_VALUE, *f.TASTE], Reasons._shares_a_value),
    ([f.LEADS_CONTEXT, f.SUITS_CONTEXT], Reasons._suits_context),
    ([f.LEADS_USER_VALUE], lambda *_: "is popular with users of the same attributes"),
    ([*f.POPULARITY[:2], f.EVENTS_IDLE, f.SECONDS_IDLE], lambda *_: "was chosen lately"),
    ([*f.POPULARITY[2:], f.OPENINGS], lambda *_: "is popular"),
    ([f.NOVELTY, f.UNTRIED], lambda *_: "is new"),
]
_MASKS: Final = np.array([np.isin(np.arange(f.FEATURES), features) for features, _ in _KINDS])
