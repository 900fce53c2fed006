"""A model that answers requests while one thread teaches it."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Final

from hitstream.errors import HitstreamError, suggest
from hitstream.events import Block, Notice, Query, Ranking
from hitstream.models.specs import Spec, parse_specs
from hitstream.prequential.engine import Prequential
from hitstream.protocol import Protocol
from hitstream.ranking.candidates import EVER

IN_DEMAND_SECONDS: Final = 0.1


def serving(protocol: Protocol) -> Protocol:
    """The run's protocol as a server follows it: nothing is scored, and nothing waits longer than it must."""
    return replace(
        protocol, ties="together", learn_delay=0, score="all", score_from=EVER, score_from_time=None
    )


def named_in_run(texts: Sequence[str], run_models: Sequence[str | Spec]) -> list[Spec]:
    """The name of one of the run's models stands for that model, with its settings. Any other text is a SPEC."""
    by_name = {spec.name: spec for spec in parse_specs(run_models)} if run_models else {}
    for text in set(texts) - by_name.keys():
        if renamed := [name for name, spec in by_name.items() if spec.kind == text]:
            raise HitstreamError(f"The run has no model called {text!r}. {suggest(text, renamed)}")
    return parse_specs([by_name.get(text, text) for text in texts])


def servable(specs: Sequence[Spec], strict: bool = True) -> list[Spec]:
    """Those that have lists of their own. Unless `strict`, the others are passed over."""
    own = [spec for spec in specs if not spec.incumbent and spec.interface != "remote"]
    if not own or (strict and len(own) < len(specs)):
        name = next(spec.name for spec in specs if spec not in own)
        raise HitstreamError(f"{name} stands for another service's lists, so it has none to serve.")
    return own


class UnknownItem(Exception):
    pass


class ServedModel:
    """Only the teaching thread changes the engine, so that one may read it without the `lock`."""

    def __init__(self, engine: Prequential, seq: int = 0) -> None:
        self.name, self.engine, self.seq = engine.spec.name, engine, seq
        self.lock = threading.Lock()
        self.ready = False
        self.current_at: float | None = None
        """When the stream last held nothing that it has not read by now. None if it has nothing to follow."""
        self.trouble: str | None = None
        """Why it has stopped learning."""
        self.failed = False
        """That was a failure of the model itself, whose lists can then not be trusted."""
        self._asked_at = 0.0

    @property
    def staleness(self) -> float:
        return 0 if self.current_at is None else time.monotonic() - self.current_at

    @property
    def is_in_demand(self) -> bool:
        return time.monotonic() - self._asked_at < IN_DEMAND_SECONDS

    def answer(self, query: Query, n: int, explain: bool, similar_to: str | None) -> tuple[Ranking, int]:
        """With the number of events that it rests on."""
        self._asked_at = time.monotonic()
        with self.lock:
            if similar_to is None:
                return self.engine.serve(query, n, explain), self.seq
            if similar_to not in self.engine.runner.vocabulary.items.numbers:
                raise UnknownItem
            return self.engine.runner.similar(query, n), self.seq

    def is_available(self, item: str) -> bool:
        return item not in self.engine.runner.vocabulary.unavailable

    def start_from(self, engine: Prequential, seq: int) -> None:
        if self.ready:  # it was, on a stream that had not begun
            engine.runner.warm_up_queries()
        with self.lock:
            self.engine, self.seq = engine, seq

    def take(self, part: Block | Notice, last: bool = False) -> None:
        if isinstance(part, Notice):
            with self._changing(1):
                self.engine.apply(part)
            return
        seq = self.seq + len(part)
        with self._changing(len(part)):
            self.engine.process(part, last)
            if not (self.ready and self.engine.runner.is_due):
                self.seq = seq
                return
        self.engine.runner.catch_up()  # without the lock, since a fit may take hours
        self.seq = seq

    def become_ready(self) -> None:
        """Do what is done on first use, so that no request waits for it."""
        with self._changing(0):
            self.engine.runner.warm_up_queries()
        self.ready = True

    @contextmanager
    def _changing(self, events: int) -> Iterator[None]:
        self.engine.runner.grow_ahead(2 * events + self.engine.waiting, self.lock)
        with self.lock:
            yield
