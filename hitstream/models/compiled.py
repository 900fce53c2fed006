"""The base of the compiled models: their tables grow by themselves, and they work alone, with text ids."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from functools import cache, lru_cache, partial
from io import BytesIO
from operator import add
from threading import RLock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hitstream.arrays import Arrays, under, within
from hitstream.errors import Diverged, HitstreamError
from hitstream.events import Codes, Column, Detail, Event, Query, Ranking, as_id
from hitstream.kernels.jit import SUPPLIED, TRUE, entry_point
from hitstream.kernels.pinned import Pinned
from hitstream.models.built_in import BuiltIn
from hitstream.models.operations import (
    UNNUMBERED,
    CodedQuery,
    Operations,
    Target,
    coded_query,
    keep_attributes,
    target_of,
)
from hitstream.models.tables.compaction import Compaction, renumber_items_in
from hitstream.models.tables.ids import Values
from hitstream.models.tables.state import carried_over, carry_scratch_over, corner, filled, lasting
from hitstream.models.tables.vocabulary import (
    PERSONAL_KINDS,
    SET_KINDS,
    STRANGER,
    CodedVocabulary,
    Sizes,
    Vocabulary,
)
from hitstream.ranking.candidates import NO_CANDIDATES, NONE_LISTED, NOTHING_SEEN, Candidates, Seen
from hitstream.ranking.shortlist import Shortlist, empty_shortlist, sort_shortlist, start_shortlist

learn = forget = shortlist = sample = SUPPLIED
MOST_RECENT = 512
EARLY = 0.9
"""So full may a table be before `grow_ahead` grows it."""
_LENT = Sizes(contexts=1, context_values=1, user_values=1)
"""Rows that stay as they were allocated, for what a query brings and no event has had."""
_compiled_for = cache(Operations.within)


@lru_cache(256)
def _entries_for(model: type, settings: bytes) -> dict[Any, Any]:
    """Models that are alike share their entry points, each of which takes numba milliseconds to find."""
    return {}


class CompiledModel(BuiltIn, ABC):
    interface = "compiled"
    details: frozenset[Detail] = frozenset()
    """The optional parts of an event that the model reads."""
    operations: Operations
    turns = 1
    """So many parts of the model take turns to rank and sample events, by their numbers."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.vocabulary = Vocabulary()
        self._record = self.settings.as_record()
        self._room = Sizes()
        self.state = self.allocate(self._room)
        self._coded: CodedVocabulary | None = None
        self._entries = _entries_for(type(self), self._record.tobytes())
        self._axes: dict[str, list[tuple[str, int, int]]] = {}
        self._lock = RLock()  # queries share the working space
        self._attributes = {*vars(self), "_attributes", "details", "operations"}

    @property
    def state(self) -> Any:
        return self._pinned.parts

    @state.setter
    def state(self, state: Any) -> None:
        self._pinned = Pinned(state)

    @abstractmethod
    def allocate(self, size: Sizes) -> Any:
        """The state of a model that has learned nothing. Only one axis of an array may follow `size`."""

    def learn(self, event: Event) -> None:
        """Take in one event."""
        with self._lock:
            self._learn_event(event)

    def recommend(self, query: Query, n: int) -> list[str]:
        """The best `n` of the items learned so far, best first."""
        if not isinstance(query, Query):
            raise HitstreamError(f"recommend takes a Query, as in recommend(Query({query!r:.60}), {n}).")
        return self.ranking(query, n).items

    def ranking(self, query: Query, n: int, explain: bool = False, seen: Seen = NOTHING_SEEN) -> Ranking:
        """`recommend` with the scores and, from a model that can `explain`, each item's strongest reason."""
        with self._lock:
            ranking = self.vocabulary.best(query, n, partial(self._fill, query), seen)
            return ranking._replace(reasons=self._reasons(query, ranking.items)) if explain else ranking

    def similar(self, query: Query, n: int) -> Ranking:
        """What goes with the item that is a stranger's only `recent` one."""
        return self.ranking(query, n)

    def forget(self, user: str) -> None:
        """Drop the user's id, all that is kept under it, and the values that nobody else has had."""
        user = as_id(user)
        with self._lock:
            if (number := self.vocabulary.users.numbers.get(user)) is not None:
                self._erase(number)
                self.vocabulary.users.release([number])
            for kind in PERSONAL_KINDS:
                if len(values := self.vocabulary.holders[kind].erase(user)):
                    self._clear_rows(SET_KINDS[kind], values)

    def forget_item(self, item: str) -> None:
        """It is recommended no more, and is new if it comes back."""
        vocabulary = self.vocabulary
        with self._lock:
            vocabulary.forget_items(vocabulary.known_items([as_id(item)]).tolist())
            if vocabulary.has_many_forgotten:
                self.renumber_items(vocabulary.compact_items())

    def renumber_items(self, items: Compaction) -> None:
        """Follow the vocabulary, which has just compacted them."""
        for table in self._tables_by("items"):
            items.move_rows(table)
        renumber_items_in(self.state, items, self.vocabulary.learned_items)

    def renumber_sets(self, kind: str, sets: Compaction, values: Compaction) -> None:
        for table in self._tables_by(SET_KINDS[kind]):
            values.move_rows(table)

    def grow_ahead(self, steps: int, queries: AbstractContextManager[Any]) -> None:
        """Grow the tables that will soon be full while queries go on. The caller alone may learn.

        `queries` holds them off, for the moment of the change.
        """
        if (room := self._room_for(steps, EARLY)) != self._room:
            grown = carried_over(self.state, self.allocate(room))
            with queries:
                carry_scratch_over(self.state, grown)
                old, self.state, self._room = self.state, grown, room
            del old  # freeing it takes time too

    def call(self, template: Any, *arguments: Any) -> Any:
        """`template(state, settings, vocabulary, *arguments)`, compiled with this model's operations."""
        entry = self._entry(template, *arguments)
        return entry(self._pinned.argument, self._record, self._coded, *arguments)

    def sizes(self, steps: int = 0) -> Sizes:
        """Of the tables now, or at most after so many steps."""
        return self.vocabulary.sizes()

    def reserve(self, steps: int) -> None:
        """For a model whose tables grow with events, and not only with ids."""

    def become_shard(self, index: int, shards: int) -> None:
        """Before anything is learned: do without the parts whose turn never comes in this shard."""

    def compile_erasure(self) -> None:
        self._erase(STRANGER)

    def compile_learning(self) -> None:
        """Only `operations.learn`. Of use if that is a subroutine, which is cached by itself."""
        query = CodedQuery(STRANGER, 0.0, 0, 0, 0, self.vocabulary.coded(), NONE_LISTED, True, UNNUMBERED)
        entry_point(
            self.operations.learn, self._pinned.argument, self._record, query, Target(0, 0, False, 0, 0)
        )

    def compile_queries(self) -> None:
        self._entry(_recommend, STRANGER, 0.0, 0, 0, NONE_LISTED, NO_CANDIDATES, empty_shortlist(1))

    def diverged(self, where: str) -> Diverged:
        rate = getattr(self.settings, "learn_rate", None)
        return Diverged(f"{where}: an update was not finite. Lower its learn_rate, which is {rate}.")

    def snapshot(self) -> Arrays:
        """Views of the tables, without their spare rows. The vocabulary is not among them."""
        self._make_room()
        exact = dict(lasting(self.allocate(self.sizes())))
        return {name: corner(array, exact[name].shape) for name, array in lasting(self.state)}

    def restore(self, arrays: Arrays) -> None:
        """Call this after restoring the vocabulary."""
        self._room = self.sizes()
        self.state = filled(self.allocate(self._room), arrays)

    def migrated(self, arrays: Arrays, revision: int) -> Arrays:
        """The tables that an earlier revision saved, as this one keeps them. New tables start empty."""
        if revision == self.revision:
            return arrays
        return dict(lasting(self.allocate(self.vocabulary.sizes()))) | arrays

    def get_state(self) -> bytes | None:
        """None for a subclass that may learn into attributes of its own, and does not save them itself."""
        if type(self).learn is not CompiledModel.learn and type(self).get_state is CompiledModel.get_state:  # noqa: SIM102
            if vars(self).keys() - self._attributes:
                return None
        arrays = under("ids", self.vocabulary.snapshot()) | under("model", self.snapshot())
        np.savez(file := BytesIO(), allow_pickle=False, revision=self.revision, **arrays)
        return file.getvalue()

    def set_state(self, state: bytes) -> None:
        arrays = dict(np.load(BytesIO(state)))
        self.vocabulary.restore(within("ids", arrays))
        self.restore(self.migrated(within("model", arrays), arrays["revision"].item()))

    def __reduce__(self) -> Any:
        """So that a model can be copied, or sent to another process."""
        return _revived, (type(self), self.settings.model_dump(), self.vocabulary.snapshot(), self.snapshot())

    def _entry(self, template: Any, *arguments: Any) -> Any:
        if (vocabulary := self.vocabulary.coded()) is not self._coded:
            self._make_room()
            self._coded = vocabulary
        if template not in self._entries:
            compiled = _compiled_for(self.operations, template)
            state = self._pinned.argument
            self._entries[template] = entry_point(compiled, state, self._record, vocabulary, *arguments)
        return self._entries[template]

    def _learn_event(self, event: Event) -> None:
        vocabulary, items = self.vocabulary, self.vocabulary.learned_items
        for kind in SET_KINDS:
            if vocabulary.room_for_sets(kind) < 0 and (moved := vocabulary.compact_sets(kind)):
                self.renumber_sets(kind, *moved)
        context, of_user = (self._personal_set(kind, event) for kind in PERSONAL_KINDS)
        of_item = (
            vocabulary.sets["item_attributes"].add_one(event.item_attributes) if event.item_attributes else 0
        )
        type = vocabulary.type_number(event.type)
        user, item = vocabulary.users.add_one(event.user), vocabulary.items.add_one(event.item)
        vocabulary.learned_items = max(items, item + 1)
        vocabulary.latest_time = max(vocabulary.latest_time, event.time)
        self.reserve(1)
        if not self.call(
            _learn, user, float(event.time), context, of_user, items, NONE_LISTED, item, of_item, type
        ):
            raise self.diverged(f"{self.kind} diverged on {event}")

    def _make_room(self, steps: int = 0) -> None:
        if (room := self._room_for(steps)) != self._room:
            self.state, self._room = carried_over(self.state, self.allocate(room)), room

    def _room_for(self, steps: int, fullest: float = 1) -> Sizes:
        pairs = zip(map(add, self.sizes(steps), _LENT, strict=True), self._room, strict=True)
        return Sizes(*[room if need <= fullest * room else need + need // 2 + 1 for need, room in pairs])

    def _clear_rows(self, size: str, rows: NDArray[np.intp]) -> None:
        self._make_room()
        for table in self._tables_by(size):
            table[rows] = 0

    def _tables_by(self, size: str) -> list[NDArray[Any]]:
        """Views of the saved tables that follow this field of `Sizes`, in which row n is that of number n."""
        if size not in self._axes:
            bare, longer = (dict(lasting(self.allocate(Sizes(**{size: count})))) for count in (0, 1))
            self._axes[size] = [
                (name, axis, first)
                for name, table in bare.items()
                for axis, first in enumerate(table.shape)
                if longer[name].shape[axis] > first
            ]
        tables = dict(lasting(self.state))
        return [tables[name].swapaxes(0, axis)[first:] for name, axis, first in self._axes[size]]

    def _erase(self, user: int) -> None:
        self.call(_forget, user)

    def _fill(self, query: Query, candidates: Candidates, best: Shortlist) -> None:
        user = self.vocabulary.users.numbers.get(query.user, STRANGER)
        time = self.vocabulary.latest_time if query.time is None else float(query.time)
        context, attributes = (self._lent_set(kind, getattr(query, kind)) for kind in PERSONAL_KINDS)
        if not self.call(_recommend, user, time, context, attributes, self._recent(query), candidates, best):
            raise self.diverged(f"{self.kind} diverged on a query")

    def _recent(self, query: Query) -> Codes:
        """Latest first."""
        return self.vocabulary.known_items(query.recent[::-1][:MOST_RECENT]) if query.recent else NONE_LISTED

    def _reasons(self, query: Query, items: list[str]) -> list[str] | None:
        """Called right after `_fill`."""
        return None

    def _lent_set(self, kind: str, values: Values) -> int:
        return self.vocabulary.lend(kind, values) if values and kind in self.details else 0

    def _personal_set(self, kind: str, event: Event) -> int:
        values = getattr(event, kind)
        number = self.vocabulary.sets[kind].add_one(values) if values and kind in self.details else 0
        if number:
            self.vocabulary.note_use(kind, np.array([number], np.int32), Column([event.user]), event.time)
        return number


def _learn(
    state: Any,
    settings: Any,
    vocabulary: CodedVocabulary,
    user: int,
    time: float,
    context: int,
    user_attributes: int,
    items: int,
    no_items: Codes,
    item: int,
    item_attributes: int,
    type: int,
) -> bool:
    query = coded_query(vocabulary, user, time, context, user_attributes, items, no_items, TRUE, UNNUMBERED)
    target = target_of(query, item, item_attributes, not TRUE, 0, type)
    if item < items:
        sample(state, settings, query, target)
    sound: bool = learn(state, settings, query, target)
    keep_attributes(query, target)
    return sound


def _recommend(
    state: Any,
    settings: Any,
    vocabulary: CodedVocabulary,
    user: int,
    time: float,
    context: int,
    user_attributes: int,
    recent: Codes,
    candidates: Candidates,
    best: Shortlist,
) -> bool:
    query = coded_query(
        vocabulary, user, time, context, user_attributes, candidates.items, recent, TRUE, UNNUMBERED
    )
    start_shortlist(best)
    sound: bool = shortlist(state, settings, query, candidates, best)
    sort_shortlist(best)
    return sound


def _forget(state: Any, settings: Any, vocabulary: CodedVocabulary, user: int) -> None:
    forget(state, user)
    vocabulary.set_of_user[user] = 0


def _revived(
    kind: type[CompiledModel], settings: dict[str, Any], vocabulary: Arrays, state: Arrays
) -> CompiledModel:
    model = kind(**settings)
    model.vocabulary.restore(vocabulary)
    model.restore(state)
    return model
