"""Tuning on the first quarter of a log, and the check on the rest."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Final, Literal

from hitstream.errors import HitstreamError
from hitstream.evaluation.evaluate import check_log, compare
from hitstream.evaluation.results import ModelResult, Results
from hitstream.evaluation.workers import Pass, Workers
from hitstream.logs.log import Log
from hitstream.models.specs import Spec
from hitstream.protocol import Protocol
from hitstream.study.search import Settings, Space, jointly, one_at_a_time

Search = Literal["joint", "paper"]
SHARE: Final = 0.25
FAILED: Final = -1.0
"""A failed trial's score: below any hit rate, so that the search turns away from it."""


@dataclass(frozen=True)
class Trial:
    spec: Spec
    hit_rate: float | None
    """At the largest cutoff."""
    error: str | None = None

    @property
    def score(self) -> float:
        return FAILED if self.hit_rate is None else self.hit_rate


@dataclass(frozen=True)
class Tuning:
    events: int
    """How many it saw."""
    trials: list[Trial]
    """The first has the settings that it started from."""

    @property
    def best(self) -> Trial:
        """Among equals, the earliest."""
        return max(self.trials, key=lambda trial: trial.score)

    def as_dict(self) -> dict[str, Any]:
        return {
            "spec": self.best.spec.text,
            "settings": self.best.spec.settings,
            "hit_rate": self.best.hit_rate,
            "tuning_events": self.events,
            "trials": [{"spec": t.spec.text, "hit_rate": t.hit_rate, "error": t.error} for t in self.trials],
        }


def tune(
    log: Log,
    spec: Spec,
    protocol: Protocol,
    workers: Workers,
    search: Search,
    trials: int = 64,
    seed: int = 0,
) -> Tuning:
    """Search the settings that `spec` leaves open. `trials` and `seed` are those of the joint search."""
    space = open_space(spec)
    check_log(log, protocol)
    head = log.head(max(1, int(len(log) * SHARE)))
    if protocol.ties == "together" and len(head) > 2 and head.frame["time"].n_unique() == 1:
        raise HitstreamError(
            f"The first {len(head):,} events all have the same time, so no trial would learn before it is tested. "
            "Give a longer log, or --ties in-order."
        )
    book = _Book(head, spec, _within(head, protocol), workers)
    book.run([{}])
    batches = (
        one_at_a_time(space, book.score) if search == "paper" else jointly(space, book.score, trials, seed)
    )
    for batch in batches:
        book.run(batch)
    tuning = book.tuning()
    if tuning.best.error:
        raise HitstreamError(f"All {len(tuning.trials)} trials failed. The first: {tuning.best.error}")
    return tuning


def hold_out(log: Log, tuning: Tuning, protocol: Protocol, workers: Workers) -> Results:
    """The models `default` and `tuned` learn the whole log, and are scored on what the tuning did not see."""
    specs = [tuning.trials[0].spec.replace(name="default"), tuning.best.spec.replace(name="tuned")]
    return compare(
        log, specs, replace(protocol, score_from=max(protocol.score_from, tuning.events)), workers
    )[0]


def open_space(spec: Spec) -> Space:
    """The values to try. A setting that the user chose stays as it is."""
    space = {name: values for name, values in spec.space.items() if name not in spec.given}
    if spec.space and not space:
        raise HitstreamError(
            f"The SPEC fixes all that can be tuned ({', '.join(spec.space)}). Leave one out."
        )
    if not space:
        advice = " Give its class a search_space, such as {'alpha': [0.1, 0.3]}." if spec.own else ""
        raise HitstreamError(f"{spec.name} has no settings to tune.{advice}")
    for name, values in space.items():
        if isinstance(values, str) or not isinstance(values, Iterable) or not (listed := list(values)):
            raise HitstreamError(
                f"The search_space of {spec.name} must list values for {name}, not {values!r}."
            )
        # Numbers from numpy become Python's, which a SPEC can hold.
        space[name] = [value.item() if hasattr(value, "item") else value for value in listed]
    return space


def _within(head: Log, protocol: Protocol) -> Protocol:
    """A warm-up that would leave the tuning less than half of its events is for the check alone."""
    middle, time = len(head) // 2, protocol.score_from_time
    too_long = protocol.score_from > middle or (time is not None and time > head.frame["time"][middle])
    return replace(protocol, score_from=0, score_from_time=None) if too_long else protocol


class _Book:
    """The trials so far. It is given only the events that tuning may see."""

    def __init__(self, head: Log, start: Spec, protocol: Protocol, workers: Workers) -> None:
        self._head, self._start, self._protocol, self._workers = head, start, protocol, workers
        self._trials: dict[str, Trial] = {}

    def run(self, batch: Iterable[Settings]) -> None:
        specs = {_key(spec): spec for spec in (self._start.replace(**settings) for settings in batch)}
        new = [spec for key, spec in specs.items() if key not in self._trials]
        passes = [Pass(self._head, spec, self._protocol) for spec in new]
        for spec, outcome in zip(new, self._workers.run(passes), strict=True):
            self._trials[_key(spec)] = self._trial(spec, outcome)
        best = self.tuning().best
        if new and best.hit_rate is not None:
            figure = f"HitRate@{self._protocol.depth} {best.hit_rate:.4f}"
            self._workers.say(f"Best of {len(self._trials)} so far: {figure}, {best.spec.text}")

    def score(self, settings: Settings) -> float:
        return self._trials[_key(self._start.replace(**settings))].score

    def tuning(self) -> Tuning:
        return Tuning(len(self._head), list(self._trials.values()))

    def _trial(self, spec: Spec, outcome: ModelResult | HitstreamError) -> Trial:
        if isinstance(outcome, HitstreamError):
            return Trial(spec, None, str(outcome))
        if (hit_rate := outcome.hit_rate(self._protocol.depth)) is None:
            raise HitstreamError(
                f"None of the first {len(self._head):,} events is scored, so there is nothing to tune on. "
                "Give a longer log, or --score all."
            )
        return Trial(spec, hit_rate)


def _key(spec: Spec) -> str:
    return repr(sorted(spec.settings.items()))
