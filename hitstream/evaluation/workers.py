"""Passes of models over logs, on all cores. Compiled code releases the GIL, so threads are enough."""

import signal
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from heapq import heappop, heappush
from threading import Event, Lock, Thread, current_thread
from typing import Final, NamedTuple

import numpy as np

from hitstream.errors import HitstreamError, ModelError
from hitstream.evaluation.progress import Show, bars, say
from hitstream.evaluation.results import ModelResult
from hitstream.evaluation.threads import Worker, wait_for
from hitstream.evaluation.trained import Trained
from hitstream.events import Notice
from hitstream.logs.log import Log
from hitstream.models.specs import Spec
from hitstream.prequential.engine import Prequential
from hitstream.prequential.preparing import prepare, usable_cores
from hitstream.protocol import Protocol
from hitstream.scoreboard.lists import ListSample

BLOCK: Final = 32_768
BLOCK_SECONDS: Final = 0.25
"""A quick model's blocks grow towards this, up to eightfold: each id costs a look-up a block, under the GIL."""
OWN_BLOCK: Final = 512
"""An own model may be a thousand times slower, and progress waits for the end of a block."""
MODELS_PER_THREAD: Final = 4
"""How many are in memory at once."""
TICK_SECONDS: Final = 0.2
"""Between looks for models that hang."""
GRACE_SECONDS: Final = 1.0
"""How long Ctrl-C waits for the blocks that are under way."""

# Importing polars makes waits deaf to Ctrl-C, such as one in an own model's file. This restores Python's way.
if hasattr(signal, "siginterrupt"):
    signal.siginterrupt(signal.SIGINT, True)


class Pass(NamedTuple):
    log: Log
    spec: Spec
    protocol: Protocol


class OnlyHungLeft(KeyboardInterrupt):
    """Ctrl-C, when every pass had ended but those that hang. Their outcomes are errors."""

    def __init__(self, outcomes: list[ModelResult | HitstreamError]) -> None:
        self.outcomes = outcomes


@dataclass(frozen=True)
class Workers:
    threads: int | None = None
    """One for each core if None."""
    progress: bool = True
    keep_models: bool = False
    sample_lists: bool = False

    def __post_init__(self) -> None:
        if self.threads is not None and self.threads < 1:
            raise HitstreamError(f"The number of threads must be 1 or more, not {self.threads}.")

    def say(self, text: str) -> None:
        if self.progress:
            say(text)

    def run(self, passes: Sequence[Pass]) -> list[ModelResult | HitstreamError]:
        """Each pass's result, or the error that ended it. One that fails does not stop the others."""
        prepare([spec for _, spec, _ in passes], self.say)
        threads = min(self.threads or usable_cores(), len(passes)) or 1
        totals = [(spec.name, len(log)) for log, spec, _ in passes]
        with bars(totals, self.progress) as show:
            schedule = _Schedule(passes, threads * MODELS_PER_THREAD, show, self)
            try:
                for _ in range(threads):
                    schedule.add_worker()
                self._watch(schedule)
            except KeyboardInterrupt:
                hung = {number: ModelError(why) for number, why in schedule.hung().items()}
                if hung and len(outcomes := hung | schedule.outcomes) == len(passes):
                    raise OnlyHungLeft([outcomes[number] for number in range(len(passes))]) from None
                raise
            finally:
                schedule.stopped.set()
                wait_for(schedule.workers, GRACE_SECONDS)
        return [schedule.outcomes[number] for number in range(len(passes))]

    def _watch(self, schedule: _Schedule) -> None:
        """Until all have ended. A worker whose model hangs is replaced, so that the other models go on."""
        replaced: set[int] = set()
        while any(worker.is_alive() for worker in schedule.workers):
            wait_for(schedule.workers, TICK_SECONDS)
            for number, why in schedule.hung().items():
                if number not in replaced:
                    replaced.add(number)
                    self.say(f"{why} The other models go on. Ctrl-C stops the wait.")
                    schedule.add_worker(more_begun=1)
        for worker in schedule.workers:
            if worker.error:
                raise worker.error


class _Schedule:
    """A free thread takes the next block of the pass that has the longest to go, so all end together.

    Nobody knows a model's speed on a log beforehand, so each pass's last block stands for its others.
    """

    def __init__(self, passes: Sequence[Pass], most_begun: int, show: Show, wishes: Workers) -> None:
        self._wishes = wishes
        self.outcomes: dict[int, ModelResult | HitstreamError] = {}
        self.stopped = Event()
        self.workers: list[Worker] = []
        self._passes, self._most_begun, self._show = passes, most_begun, show
        self._waiting = deque(range(len(passes)))
        self._paused: list[tuple[float, int, Iterator[float]]] = []
        self._lock = Lock()
        self._at_work: dict[Thread, int] = {}
        self._refitting: set[int] = set()

    def add_worker(self, more_begun: int = 0) -> None:
        self._most_begun += more_begun
        worker = Worker(self._work)
        worker.start()
        self.workers.append(worker)

    def hung(self) -> dict[int, str]:
        """The passes whose own model does not return, each with a sentence that says where."""
        return {
            number: f"Model {spec.name} has not returned from {place}."
            for worker in self.workers
            if (number := self._at_work.get(worker)) is not None
            and (spec := self._passes[number].spec).interpreted
            and number not in self._refitting
            and (place := worker.hung_in())
        }

    def _work(self) -> None:
        while not self.stopped.is_set():
            with self._lock:
                begun = len(self._passes) - len(self._waiting) - len(self.outcomes)
                if self._waiting and begun < self._most_begun:
                    number = self._waiting.popleft()
                    blocks = self._blocks(number)
                elif self._paused:
                    _, number, blocks = heappop(self._paused)
                else:
                    return
            self._at_work[current_thread()] = number
            for seconds_left in blocks:
                # An own model may hold something that is tied to its thread, such as a database connection.
                if not self._passes[number].spec.interpreted or self.stopped.is_set():
                    with self._lock:
                        heappush(self._paused, (-seconds_left, number, blocks))
                    break

    @contextmanager
    def _while_refitting(self, number: int) -> Iterator[None]:
        self._refitting.add(number)
        try:
            yield
        finally:
            self._refitting.discard(number)

    def _blocks(self, number: int) -> Iterator[float]:
        """Make a pass, pausing after each block but the last with the seconds that it still needs."""
        log, spec, protocol = self._passes[number]
        ranks, rank_seconds, learn_seconds = np.empty(len(log), np.uint8), 0.0, 0.0
        self._show(number, 0)
        try:
            engine = Prequential(spec, protocol, filters=False)
            engine.runner.while_refitting = lambda: self._while_refitting(number)
            sample = ListSample()
            choose = sample.choose if self._wishes.sample_lists else None
            engine.announce(log.catalogue if protocol.announced_items else {})
            parts = log.stream(OWN_BLOCK if spec.interpreted else BLOCK, engine.details)
            while (part := next(parts, None)) is not None:
                if isinstance(part, Notice):
                    engine.apply(part)
                    continue
                outcome, done = engine.process(part, choose=choose), part.first + len(part)
                sample.add(outcome.sample)
                ranks[part.first : done] = outcome.ranks
                rank_seconds += outcome.rank_seconds
                learn_seconds += outcome.learn_seconds
                self._show(number, done)
                each = max(outcome.rank_seconds + outcome.learn_seconds, 1e-9) / len(part)
                if part.first == 0 and not spec.interpreted:
                    size = int(min(max(BLOCK_SECONDS / each, BLOCK), 8 * BLOCK))
                    parts = log.stream(size, engine.details, done)
                if done < len(log):
                    yield each * (len(log) - done)
            engine.finish()
            self.outcomes[number] = ModelResult(
                ranks=ranks,
                lists=sample.lists,
                trained=Trained(engine, log) if self._wishes.keep_models else None,
                kind=spec.kind,
                settings=spec.settings,
                spec=spec.text,
                incumbent=spec.incumbent,
                rank_seconds=rank_seconds,
                learn_seconds=learn_seconds,
                counts=engine.counts,
                revision=spec.revision,
            )
        except HitstreamError as error:
            self.outcomes[number] = error
        except (Exception, SystemExit) as error:
            self.outcomes[number] = failure = ModelError.of(f"Model {spec.name} failed", error)
            failure.__cause__ = error
        self._show(number, len(log))
