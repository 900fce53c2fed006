"""Takes the planned steps through users' own models, one Python call at a time, and holds them to the contract."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from time import perf_counter_ns
from typing import Any

import numpy as np

from hitstream.arrays import Arrays, packed, unpacked
from hitstream.errors import HitstreamError, ModelError
from hitstream.events import DETAILS, MISS, Attributes, Block, Detail, Event, Query, Ranking
from hitstream.models.contract import Attentive, Forgetful, ForgetsItems, Pretrained, Stateful
from hitstream.models.own.retrained import RetrainedModel
from hitstream.models.own.vectors import ItemVectors
from hitstream.models.tables.compaction import Compaction
from hitstream.prequential.runners.base import Lists, Runner, checked_list
from hitstream.prequential.runners.excluded import Excluded
from hitstream.prequential.steps import ANNOUNCE, FORGET, FORGET_ITEM, LEARN, RANK, Job
from hitstream.protocol import Protocol
from hitstream.ranking.candidates import NONE_LISTED, Candidates, Seen
from hitstream.ranking.shortlist import empty_shortlist


class OwnRunner(Runner):
    """For a `Recommender`."""

    details = DETAILS

    def __init__(self, name: str, model: Any, protocol: Protocol) -> None:
        super().__init__(name, model, protocol)
        if protocol.forget_after is not None and not isinstance(model, Forgetful):
            raise HitstreamError(f"--forget-after needs a method forget(self, user) on the model {name}.")
        if protocol.forget_items_after is not None and not isinstance(model, ForgetsItems):
            raise HitstreamError(
                f"--forget-items-after needs a method forget_item(self, item) on the model {name}."
            )
        self._learned_types = protocol.learn_on
        self._waiting: dict[int, Event] = {}
        self._forget: Callable[[str], None] | None = model.forget if isinstance(model, Forgetful) else None

    def run(self, job: Job, block: Block, lists: Lists | None) -> None:
        events, types = list(map(_own_copy, block)), self._learned_types
        self._waiting |= {
            seq: event for seq, event in enumerate(events, job.first) if not types or event.type in types
        }
        hidden, listed = self.vocabulary.coded().hidden, job.listed.tolist()
        ranking = learning = seq = 0
        with self._naming_the_model(lambda: f"at event {seq}"):
            columns = (
                job.steps[name].tolist()
                for name in ("seq", "time", "lifetime", "acts", "user", "item", "items")
            )
            for seq, time, lifetime, acts, user, item, items in zip(*columns, strict=True):
                started = perf_counter_ns()
                if acts & RANK:
                    if self.is_due:
                        self._refit()
                        learning += perf_counter_ns() - started
                        started = perf_counter_ns()
                    event, top = events[seq - job.first], len(job.list_scores) * listed[seq - job.first]
                    excluded = (
                        Excluded(self.vocabulary, job.seen, lifetime, seq) if job.restricted else frozenset()
                    )
                    candidates = Candidates(
                        items, job.restricted, hidden, job.seen, lifetime, seq, NONE_LISTED, False
                    )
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
                elif acts & ANNOUNCE:
                    name = self.vocabulary.items.names[item]
                    self._announce(
                        name, {key: values[:] for key, values in self.announced[name].items()}, item + 1
                    )
                elif acts & FORGET:
                    self._drop(self.vocabulary.users.names[user])
                elif acts & FORGET_ITEM:
                    self.model.forget_item(self.vocabulary.items.names[item])
                    self.vocabulary.forget_items([item])
                ranking, learning = ranking + between - started, learning + perf_counter_ns() - between
        learned = job.steps[job.steps["acts"] & (LEARN | ANNOUNCE) != 0]
        self.vocabulary.keep_item_sets(learned["item"], learned["item_attributes"])
        job.times["ranking"], job.times["learning"] = ranking, learning

    def erase(self, user: str) -> None:
        if user in self.vocabulary.users.numbers:
            with self._naming_the_model(lambda: "on an erasure"):
                self._drop(user)
        super().erase(user)

    def drop_waiting(self, events: list[int]) -> None:
        for seq in events:
            del self._waiting[seq]

    def snapshot(self) -> Arrays | None:
        if not isinstance(self.model, Stateful):
            return None
        with self._naming_the_model(lambda: "in get_state"):
            state = self.model.get_state()
        if state is None:
            return None
        return {
            "state": np.frombuffer(state, np.uint8),
            "waiting": packed([(seq, asdict(event)) for seq, event in self._waiting.items()]),
        }

    def restore(self, arrays: Arrays) -> None:
        with self._naming_the_model(lambda: "in set_state"):
            self.model.set_state(arrays["state"].tobytes())
        self._waiting = {seq: Event(**event) for seq, event in unpacked(arrays["waiting"])}

    def _refit(self) -> None:
        with self.while_refitting():
            self.model.refit()

    def _test(
        self, query: Query, candidates: Candidates, item: int | None, depth: int, top: int
    ) -> tuple[int, list[str]]:
        """The item's rank and the `top` of the list. The model is asked even if the item cannot be a hit."""
        best = checked_list(self.model.recommend(query, max(depth, top)), query.exclude, max(depth, top))
        name = None if item is None else self.vocabulary.items.names[item]
        return (best.index(name) + 1 if name in best[:depth] else MISS), best[:top]

    def _learn(self, event: Event, items: int) -> None:
        self.model.learn(event)

    def _announce(self, item: str, attributes: Attributes, items: int) -> Any:
        return self.model.announce(item, attributes) if isinstance(self.model, Attentive) else None

    def _drop(self, user: str) -> None:
        if self._forget is None:
            raise ModelError("it must drop a user, and has no method forget(self, user). Add one")
        self._forget(user)

    @contextmanager
    def _naming_the_model(self, when: Callable[[], str]) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            raise type(error)(f"Model {self.name} failed {when()}: {error}.") from None
        except (Exception, SystemExit) as error:
            raise ModelError.of(f"Model {self.name} failed {when()}", error) from error


class RetrainedRunner(OwnRunner):
    model: RetrainedModel
    details: frozenset[Detail] = frozenset({"type", "item_attributes"})

    def __init__(self, name: str, model: RetrainedModel, protocol: Protocol) -> None:
        super().__init__(name, model, protocol)
        model.ties_together = protocol.waits
        self._early_fit = 0

    @property
    def counts(self) -> dict[str, int]:
        return super().counts | {"early_fit": self._early_fit}

    def snapshot(self) -> Arrays | None:
        arrays = super().snapshot()
        return arrays and {**arrays, "early_fit": np.array(self._early_fit)}

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        self._early_fit = int(arrays.get("early_fit", 0))

    def _test(
        self, query: Query, candidates: Candidates, item: int | None, depth: int, top: int
    ) -> tuple[int, list[str]]:
        self._early_fit += self.model.has_early_fit
        return super()._test(query, candidates, item, depth, top)

    @property
    def is_due(self) -> bool:
        return self.model.is_due

    def _ask(self, query: Query, n: int) -> Ranking:
        return self.model.ranking(query, n)

    def model_alone(self) -> RetrainedModel:
        self.model.unavailable = frozenset(self.vocabulary.unavailable)
        return self.model

    def catch_up(self) -> None:
        if self.is_due:
            with self._naming_the_model(lambda: "in fit"):
                self._refit()

    def warm_up_queries(self) -> None:
        super().warm_up_queries()
        self.catch_up()
        self.model.is_served = True


class VectorRunner(OwnRunner):
    """For a `VectorModel`, whose items the kernel ranks."""

    def __init__(self, name: str, model: Any, protocol: Protocol) -> None:
        super().__init__(name, model, protocol)
        with self._naming_the_model(lambda: "in pretrained_vectors"):
            self._pretrained = model.pretrained_vectors() if isinstance(model, Pretrained) else {}
            self.vectors = ItemVectors(self.vocabulary.items, self._pretrained)

    def ranking(self, query: Query, n: int, explain: bool, seen: Seen) -> Ranking:
        query = replace(query, time=self.vocabulary.latest_time) if query.time is None else query
        given, recent = self.model.query_vector(query), self.vocabulary.known_items(query.recent)
        if given is None and len(recent):
            return self.vocabulary.best(query, n, partial(self.vectors.fill_like, recent), seen)
        return self.vocabulary.best(query, n, partial(self.vectors.fill, self.vectors.as_query(given)), seen)

    def renumber_items(self, items: Compaction) -> None:
        self.vectors.compact(items)

    def snapshot(self) -> Arrays | None:
        arrays = super().snapshot()
        return arrays and {**arrays, "vectors": self.vectors.snapshot()}

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        self.vectors = ItemVectors(self.vocabulary.items, self._pretrained, arrays["vectors"])
        self.vectors.started = self.vocabulary.learned_items

    def _test(
        self, query: Query, candidates: Candidates, item: int | None, depth: int, top: int
    ) -> tuple[int, list[str]]:
        vector = self.vectors.as_query(self.model.query_vector(query))
        rank = MISS if item is None else self.vectors.rank(vector, candidates, item, depth)
        if not top:
            return rank, []
        self.vectors.fill(vector, candidates, best := empty_shortlist(top))
        return rank, self.vocabulary.names_of(best.items)

    def _learn(self, event: Event, items: int) -> None:
        self.vectors.update(self.model.learn(event), items)

    def _announce(self, item: str, attributes: Attributes, items: int) -> None:
        self.vectors.update(super()._announce(item, attributes, items) or {}, items)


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
