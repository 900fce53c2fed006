"""The paper's whole experiment, on any log: tuning, its five models, and the noise experiment."""

from dataclasses import replace
from time import perf_counter
from typing import Final

from hitstream.errors import HitstreamError, suggest
from hitstream.evaluation.evaluate import compare
from hitstream.evaluation.leaks import source_column
from hitstream.evaluation.results import Results
from hitstream.evaluation.workers import Workers
from hitstream.logs.log import Log
from hitstream.models.specs import Spec
from hitstream.protocol import Protocol
from hitstream.study.audit import Auditor
from hitstream.study.tune import tune
from hitstream.study.variants import with_only

PROTOCOL: Final = Protocol(score="known-context", ties="in-order")


def reproduce(log: Log, column: str | None, workers: Workers, window: int) -> Results:
    """`column` is the third dimension: `cora` gets it as an item attribute, `ifm` and `ipitf` as context."""
    started = perf_counter()
    log = _with_third_dimension(log, column)
    tunings = {}
    # No user attribute is left, so its weight would only waste trials.
    for start in (Spec.of("cora", user_weight=0), Spec.of("ifm"), Spec.of("ipitf")):
        workers.say(f"Tuning {start.name}.")
        tunings[start.name] = tune(log, start, PROTOCOL, workers, "paper")
    cora, ifm, ipitf = (tuning.best.spec for tuning in tunings.values())
    shared = {name: cora.settings[name] for name in Spec.of("raisgd").settings if name in cora.given}
    specs = [Spec.of("raisgd", **shared), cora, ifm.replace(context=False, name="ifm-no-context"), ifm, ipitf]

    workers.say("Running the five models.")
    results, _ = compare(log, specs, PROTOCOL, workers, window)
    rates = {name: model.hit_rate(PROTOCOL.depth) or 0.0 for name, model in results.models.items()}
    auditor = Auditor(log, PROTOCOL, workers)
    noise = auditor.noise([spec for spec in (cora, ifm, ipitf) if spec.name in rates], rates)
    experiment = {
        "tuning": {name: tuning.as_dict() for name, tuning in tunings.items()},
        "noise": noise,
        "context": auditor.context(),
    }
    failed = {**results.failed, **auditor.failed}
    return replace(results, experiment=experiment, failed=failed, seconds=perf_counter() - started)


def _with_third_dimension(log: Log, column: str | None) -> Log:
    candidates = [*log.columns("item_attributes"), *log.columns("context")]
    offered = {source_column(log, candidate): candidate for candidate in candidates}
    if not offered:
        raise HitstreamError(
            "The paper's experiment needs a column that describes the item or the occasion. "
            "Name one with --item-attribute, or derive one from the time with --context weekday."
        )
    column = column or next(iter(offered))
    if column not in offered:
        raise HitstreamError(f"--column {column} is no item attribute or context. {suggest(column, offered)}")
    name = offered[column].partition(".")[2]
    roles = {f"context.{name}": column, f"item_attributes.{name}": column}
    if offered[column].startswith("context"):  # so that the leak check does not take it for an attribute
        roles[f"item_attributes.{name}"] = f"a copy of {column}"
    columns = {**log.reading["columns"], "details": roles}
    return replace(
        with_only(log, dict.fromkeys(roles, offered[column])), reading={**log.reading, "columns": columns}
    )
