"""Takes the planned steps through users' own models, one Python call at a time, and holds them to the contract."""

from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import islice
from time import perf_counter_ns
from typing import Any

import numpy as np

from hitstream.errors import ModelError
from hitstream.events import DETAILS, MISS, Block, Event, Query
from hitstream.identity import Revision
from hitstream.ids import Arrays, packed, unpacked
from hitstream.models.contract import Forgetful, Stateful
from hitstream.models.steps import FORGET, LEARN, RANK, Job
from hitstream.models.vectors import ItemVectors
from hitstream.models.vocabulary import Vocabulary
from hitstream.prequential.excluded import Excluded
from hitstream.prequential.runners import Lists, Runner
from hitstream.ranking.candidates import Candidates


class OwnRunner(Runner):
    """For a `Recommender`."""

    details = DETAILS

    def __init__(self, name: str, model: Any, learned_types: tuple[str, ...]) -> None:
        super().__init__(name, model, Vocabulary())
        self._learned_types = learned_types
        self._waiting: dict[int, Event] = {}
        self._forget: Callable[[str], None] | None = model.forget if isinstance(model, Forgetful) else None

    def run(self, job: Job, block: Block, lists: Lists | None) -> None:
        events, types = list(map(_own_copy, block)), self._learned_types
        self._waiting |= {
            seq: event for seq, event in enumerate(events, job.first) if not types or event.type in types
        }
        hidden, top = self.vocabulary.world().hidden, len(job.list_scores)
        ranking = learning = seq = 0
        with self._blamed(lambda: f"at event {seq}"):
            for seq, time, visitor, acts, user, item, items, *_ in job.steps.tolist():
                started = perf_counter_ns()
                if acts & RANK:
                    event = events[seq - job.first]
                    excluded = (
                        Excluded(self.vocabulary, job.seen, visitor, seq) if job.restricted else frozenset()
                    )
                    candidates = Candidates(items, job.restricted, hidden, job.seen, visitor, seq)
                    known = item if 0 <= item < items and not hidden[item] else None
                    rank, best = self._test(event.query(excluded), candidates, known, job.depth, top)
                    job.ranks[seq - job.first] = rank
                    if lists is not None:
                        lists[seq - job.first] = best
                between = perf_counter_ns()
                if acts & LEARN:
                    event = self._waiting.pop(seq)
                    self._learn(
                        event if event.time == time else replace(event, time=time), max(items, item + 1)
                    )
                elif acts & FORGET:
                    self._drop(self.vocabulary.users.names[user])
                ranking, learning = ranking + between - started, learning + perf_counter_ns() - between
        job.clock[2:] = ranking, learning

    def erase(self, user: str) -> None:
        if user in self.vocabulary.users.numbers:
            with self._blamed(lambda: "on an erasure"):
                self._drop(user)
        self._waiting = {seq: event for seq, event in self._waiting.items() if event.user != user}
        super().erase(user)

    def snapshot(self) -> Arrays | None:
        if not isinstance(self.model, Stateful):
            return None
        with self._blamed(lambda: "in get_state"):
            state = np.frombuffer(self.model.get_state(), np.uint8)
        return {
            "state": state,
            "waiting": packed([(seq, asdict(event)) for seq, event in self._waiting.items()]),
        }

    def restore(self, arrays: Arrays, revision: Revision) -> None:
        with self._blamed(lambda: "in set_state"):
            self.model.set_state(arrays["state"].tobytes())
        self._waiting = {seq: Event(**event) for seq, event in unpacked(arrays["waiting"])}

    def _test(
        self, query: Query, candidates: Candidates, item: int | None, depth: int, top: int
    ) -> tuple[int, list[str]]:
        """The item's rank and the `top` of the list. The model is asked even if the item cannot be a hit."""
        best = checked_list(self.model.recommend(query, max(depth, top)), query.exclude, max(depth, top))
        name = None if item is None else self.vocabulary.items.names[item]
        return (best.index(name) + 1 if name in best[:depth] else MISS), best[:top]

    def _learn(self, event: Event, items: int) -> None:
        self.model.learn(event)

    def _drop(self, user: str) -> None:
        if self._forget is None:
            raise ModelError("it must drop a user, and has no method forget(self, user). Add one")
        self._forget(user)

    @contextmanager
    def _blamed(self, when: Callable[[], str]) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            raise type(error)(f"Model {self.name} failed {when()}: {error}.") from None
        except (Exception, SystemExit) as error:
            raise ModelError.of(f"Model {self.name} failed {when()}", error) from error


class VectorRunner(OwnRunner):
    """For a `VectorModel`, whose items the kernel ranks."""

    def __init__(self, name: str, model: Any, learned_types: tuple[str, ...]) -> None:
        super().__init__(name, model, learned_types)
        self.vectors = ItemVectors(self.vocabulary.items)

    def snapshot(self) -> Arrays | None:
        arrays = super().snapshot()
        return arrays and {**arrays, "vectors": self.vectors.snapshot()}

    def restore(self, arrays: Arrays, revision: Revision) -> None:
        super().restore(arrays, revision)
        self.vectors = ItemVectors(self.vocabulary.items, arrays["vectors"])

    def _test(
        self, query: Query, candidates: Candidates, item: int | None, depth: int, top: int
    ) -> tuple[int, list[str]]:
        vector = self.vectors.as_query(self.model.query_vector(query))
        rank = MISS if item is None else self.vectors.rank(vector, candidates, item, depth)
        return rank, self.vectors.best(vector, candidates, top) if top else []

    def _learn(self, event: Event, items: int) -> None:
        self.vectors.update(self.model.learn(event), items)


def _own_copy(event: Event) -> Event:
    """A log's events share their details, with each other and with those that other models get."""
    if not (event.context or event.user_attributes or event.item_attributes or event.served):
        return event
    user_attributes, item_attributes = (
        {name: values[:] for name, values in attributes.items()}
        for attributes in (event.user_attributes, event.item_attributes)
    )
    served = None if event.served is None else event.served[:]
    context = dict(event.context)
    return Event(
        event.user, event.item, event.time, context, user_attributes, item_attributes, event.type, served
    )


def checked_list(answer: Sequence[str], excluded: Set[str], n: int) -> list[str]:
    if answer is None or isinstance(answer, str | Set):
        raise ModelError(f"recommend() returned {answer!r:.60}, not a list of item ids, best first")
    best = list(islice(answer, n))
    for item in best:
        if not isinstance(item, str):
            raise ModelError(f"recommend() returned {item!r:.60}; item ids are text, as in the events")
        if item in excluded:
            raise ModelError(f"recommend() returned {item!r}, which is in query.exclude")
    if len(set(best)) < len(best):
        raise ModelError(f"recommend() returned {next(i for i in best if best.count(i) > 1)!r} twice")
    return best
