"""A comparison without Kafka, as fast as the machine allows."""

from collections.abc import Sequence
from time import perf_counter

from hitstream.errors import HitstreamError, flag
from hitstream.evaluation.results import ModelResult, Results
from hitstream.evaluation.workers import OnlyHungLeft, Pass, Workers
from hitstream.logs.fields.clock import check_times_differ, is_timed
from hitstream.logs.log import Log
from hitstream.models.specs import Spec
from hitstream.prequential.preparing import prepare
from hitstream.protocol import DURATIONS, Protocol
from hitstream.scoreboard import DEFAULT_WINDOW


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended the wait for models that hang. `results` has all the others."""

    def __init__(self, results: Results) -> None:
        super().__init__(results.failure())
        self.results = results


def compare(
    log: Log, specs: Sequence[Spec], protocol: Protocol, workers: Workers, window: int = DEFAULT_WINDOW
) -> tuple[Results, list[HitstreamError]]:
    """The results of the models that finished, and the errors of the others."""
    check_log(log, protocol)
    prepare(specs, workers.say)  # the workers would too, but compiling is no part of the results' seconds
    started = perf_counter()

    def gathered(each: list[ModelResult | HitstreamError]) -> tuple[Results, list[HitstreamError]]:
        outcomes = dict(zip((spec.name for spec in specs), each, strict=True))
        models = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, ModelResult)}
        errors = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, HitstreamError)}
        failed = {name: str(error) for name, error in errors.items()}
        more = {"failed": failed, "problems": protocol_problems(log, protocol), "window": window}
        results = Results.of_log(log, protocol, models, seconds=perf_counter() - started, **more)
        return results, list(errors.values())

    try:
        return gathered(workers.run([Pass(log, spec, protocol) for spec in specs]))
    except OnlyHungLeft as interrupt:
        raise Interrupted(gathered(interrupt.outcomes)[0]) from None


def check_log(log: Log, protocol: Protocol) -> None:
    """Refuse a protocol that makes no sense on this log, before any model runs."""
    protocol.check_types(log.frame["type"].unique() if log.columns("type") else ())
    if protocol.ties == "together":
        check_times_differ(log)


def protocol_problems(log: Log, protocol: Protocol) -> list[str]:
    """What the summary must say of types that the log lacks, and of durations on a log that has no times."""
    durations = {flag(name): getattr(protocol, name) for name in DURATIONS}
    absent = {*protocol.score_on, *protocol.learn_on}
    absent -= set(log.frame["type"].unique()) if absent else set()
    return [
        *(f"No event has the type {type!r}." for type in sorted(absent)),
        *(
            f"The log has no times, so its events count as one second apart: {option} means {seconds:g} events."
            for option, seconds in durations.items()
            if seconds and not is_timed(log)
        ),
    ]
