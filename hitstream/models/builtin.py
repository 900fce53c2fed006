"""The base of the compiled models: their tables grow by themselves, and they work alone, with text ids."""

from abc import ABC, abstractmethod
from operator import le
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hitstream.compiled import entry_point
from hitstream.errors import Diverged
from hitstream.events import Column, Detail, Event, Query, as_id
from hitstream.ids import Arrays
from hitstream.models.described import Described
from hitstream.models.steps import FORGET, LEARN, RANK, SAMPLE, STEP, Job, Loop
from hitstream.models.tables import carried_over, filled, lasting
from hitstream.models.vocabulary import PERSONAL_KINDS, SET_KINDS, STRANGER, Sizes, Vocabulary, World
from hitstream.ranking.candidates import SEEN
from hitstream.ranking.shortlist import NOBODY

_NOTHING_SEEN: Final = np.zeros(1, SEEN)


class BuiltIn(Described, ABC):
    details: frozenset[Detail] = frozenset()
    """The optional parts of an event that the model reads."""
    takes_samples = False
    """Whether its loop has a `sample` function."""
    loop: Loop
    """From `make_loop`, wrapped in `staticmethod`."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.vocabulary = Vocabulary()
        self._record = self.settings.as_record()
        self._room = Sizes()
        self.state = self.allocate(self._room)
        self._alone = self._single_step(0)
        self._world: World | None = None
        self._entry: Loop | None = None

    @abstractmethod
    def allocate(self, size: Sizes) -> Any:
        """The state of a model that has learned nothing. Only the first axis of an array may follow `size`."""

    def learn(self, event: Event) -> None:
        """Take in one event."""
        vocabulary, items = self.vocabulary, len(self.vocabulary.items.names)
        sets = self._sets(event.context, event.user_attributes, event.item_attributes)
        for holders, number in zip(vocabulary.holders.values(), sets, strict=False):
            if number:
                holders.note(np.array([number], np.int32), Column([event.user]))
        user, item = vocabulary.users.add_one(event.user), vocabulary.items.add_one(event.item)
        vocabulary.latest_time = max(vocabulary.latest_time, event.time)
        acts = LEARN | SAMPLE if item < items else LEARN
        self._alone.steps[0] = (0, event.time, 0, acts, user, item, items, *sets, 0)
        if self.run(self._alone) >= 0:
            raise self.diverged(f"{self.kind} diverged on {event}")

    def recommend(self, query: Query, n: int) -> list[str]:
        """The best `n` of the items learned so far, best first."""
        items, names = self.vocabulary.items, self.vocabulary.items.names
        n = min(n, len(names))
        if n <= 0:
            return []
        job = self._alone if len(self._alone.list_scores) == n else self._single_step(n)
        user = self.vocabulary.users.numbers.get(query.user, STRANGER)
        sets = self._sets(query.context, query.user_attributes, None)
        time = self.vocabulary.latest_time if query.time is None else query.time
        job.steps[0] = (0, time, 0, RANK, user, -1, len(names), *sets, 0)
        self._alone = job
        if query.exclude:
            hidden, excluded = self.vocabulary.world().hidden, items.find(list(query.exclude))
            excluded = excluded[(excluded >= 0) & ~hidden[excluded]]
            hidden[excluded] = True
            failed = self.run(job)
            hidden[excluded] = False
        else:
            failed = self.run(job)
        if failed >= 0:
            raise self.diverged(f"{self.kind} diverged on {query}")
        return [names[item] for item in job.lists[0].tolist() if item != NOBODY]

    def forget(self, user: str) -> None:
        """Drop the user's id, all that is kept under it, and the values that nobody else has had."""
        user = as_id(user)
        if (number := self.vocabulary.users.numbers.get(user)) is not None:
            self._alone.steps[0] = (0, 0, 0, FORGET, number, -1, 0, 0, 0, 0, 0)
            self.run(self._alone)
            self.vocabulary.users.release([number])
        for kind, size in PERSONAL_KINDS.items():
            if len(values := self.vocabulary.holders[kind].erase(user)):
                self._clear_rows(size, values)

    def run(self, job: Job) -> int:
        """The block path. Returns the index of the step on which the model diverged, or -1."""
        if (world := self.vocabulary.world()) is not self._world:
            self._make_room()
            self._world = world
        self._entry = self._entry or entry_point(self.loop, self.state, self._record, world, job)
        return self._entry(self.state, self._record, world, job)

    def diverged(self, where: str) -> Diverged:
        rate = getattr(self.settings, "learn_rate", None)
        return Diverged(f"{where}: an update was not finite. Lower its learn_rate, which is {rate}.")

    def snapshot(self) -> Arrays:
        """Views of the tables, without their spare rows. The vocabulary is not among them."""
        self._make_room()
        exact = dict(lasting(self.allocate(self.vocabulary.sizes())))
        return {name: array[: len(exact[name])] for name, array in lasting(self.state)}

    def restore(self, arrays: Arrays) -> None:
        """Call this after restoring the vocabulary."""
        self._room = self.vocabulary.sizes()
        self.state = filled(self.allocate(self._room), arrays)

    def migrated(self, arrays: Arrays, revision: int) -> Arrays:
        """The tables that an earlier revision saved, as this one keeps them. New tables start empty."""
        if revision == self.revision:
            return arrays
        return dict(lasting(self.allocate(self.vocabulary.sizes()))) | arrays

    def __reduce__(self) -> Any:
        """So that a model can be copied, or sent to another process."""
        return _revived, (type(self), self.settings.model_dump(), self.vocabulary.snapshot(), self.snapshot())

    def _make_room(self) -> None:
        needed = self.vocabulary.sizes()
        if not all(map(le, needed, self._room)):
            pairs = zip(needed, self._room, strict=True)
            self._room = Sizes(*(room if need <= room else need + need // 2 for need, room in pairs))
            self.state = carried_over(self.state, self.allocate(self._room))

    def _clear_rows(self, size: str, rows: NDArray[np.intp]) -> None:
        """In every table that follows this field of `Sizes`."""
        self._make_room()
        bare, longer = (dict(lasting(self.allocate(Sizes(**{size: count})))) for count in (0, 1))
        for name, table in lasting(self.state):
            if len(longer[name]) > len(bare[name]):
                table[len(bare[name]) + rows] = 0

    def _sets(self, *values: Any) -> list[int]:
        if not self.details:
            return [0, 0, 0]
        return [
            self.vocabulary.sets[kind].add_one(given) if given and kind in self.details else 0
            for kind, given in zip(SET_KINDS, values, strict=True)
        ]

    @staticmethod
    def _single_step(n: int) -> Job:
        ranks, lists = np.zeros(1, np.uint8), np.zeros((1, n), np.int32)
        return Job(
            np.zeros(1, STEP), 0, 1, True, _NOTHING_SEEN, ranks, lists, np.zeros(n), np.zeros(4, np.int64)
        )


def _revived(kind: type[BuiltIn], settings: dict[str, Any], vocabulary: Arrays, state: Arrays) -> BuiltIn:
    model = kind(**settings)
    model.vocabulary.restore(vocabulary)
    model.restore(state)
    return model
