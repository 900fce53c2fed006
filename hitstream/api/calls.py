"""The functions that run models. Keywords are the fields of `LogOptions` and of `Protocol`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Any, Final

import polars as pl
from pydantic import Field, PositiveInt

from hitstream.api.keywords import Keywords, checked
from hitstream.api.results import Audit, Results, Tuned
from hitstream.api.wording import in_python, python_words
from hitstream.errors import ModelError
from hitstream.evaluation.evaluate import Interrupted, compare
from hitstream.evaluation.workers import Workers
from hitstream.logs.log import Log
from hitstream.logs.options import LogOptions
from hitstream.logs.read import DEFAULTS
from hitstream.models.specs import Spec, parse_spec, parse_specs
from hitstream.protocol import Protocol
from hitstream.scoreboard import DEFAULT_WINDOW
from hitstream.scoreboard.board import checked_window
from hitstream.trained import load as load_model

DEFAULT_PROTOCOL: Final = Protocol()
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Model = str | type | Spec
Models = Model | Iterable[Model] | Mapping[str, Model] | None

load = python_words()(load_model)


class ModelsFailed(ModelError):
    """Some models failed. `results` has those that finished."""

    def __init__(self, results: Results) -> None:
        super().__init__(results.failure())
        self.results = results


@python_words()
def evaluate(
    log: Any,
    models: Models = None,
    *,
    protocol: Protocol = DEFAULT_PROTOCOL,
    options: LogOptions = DEFAULTS,
    window: int = DEFAULT_WINDOW,
    threads: int | None = None,
    progress: bool = True,
    **keywords: Any,
) -> Results:
    """Test, then train, each model on each event of a log.

    `log` is a path, a polars or pandas frame, or an iterable of events. `models` are SPECs or classes, in a list or
    by name; without them, a default set runs. If one fails, the others finish, and `ModelsFailed` is raised with
    their results. Further keywords are the command's options: `user="customer", learn_delay="1m", score_from="25%"`.

    >>> from hitstream import Event
    >>> events = [Event("ann", "tea"), Event("bob", "jam"), Event("ann", "tea"), Event("bob", "ham")]
    >>> evaluate(events, ["popular"], progress=False).ranks()["popular"].to_list()
    [None, None, 1, 0]
    """
    given, specs = Keywords(keywords, options, protocol), _specs(models)
    workers = replace(_workers(threads, progress), keep_models=True, sample_lists=True)
    window = checked_window(checked("window", window, int))
    events = _read(given, log, workers)
    try:
        results, errors = compare(events, specs, given.protocol(events), workers, window)
    except Interrupted as interrupt:
        interrupt.results = Results.of(interrupt.results)
        raise
    if errors:
        raise ModelsFailed(Results.of(results)) from errors[0]
    return Results.of(results)


@python_words()
def tune(
    log: Any,
    model: Model,
    *,
    trials: int = 64,
    search: str = "joint",
    seed: int = 0,
    protocol: Protocol = DEFAULT_PROTOCOL,
    options: LogOptions = DEFAULTS,
    threads: int | None = None,
    progress: bool = True,
    **keywords: Any,
) -> Tuned:
    """Choose a model's settings on the first 25% of a log, and check them on the rest."""
    from hitstream.study import tune as tuner

    given, spec, workers = (
        Keywords(keywords, options, protocol),
        parse_spec(model),
        _workers(threads, progress),
    )
    how = (
        checked("search", search, tuner.Search),
        checked("trials", trials, PositiveInt),
        checked("seed", seed, Seed),
    )
    tuner.open_space(spec)
    events = _read(given, log, workers)
    protocol = given.protocol(events)
    tuning = tuner.tune(events, spec, protocol, workers, *how)
    held_out = Results.of(tuner.hold_out(events, tuning, protocol, replace(workers, keep_models=True)))
    if "tuned" in held_out.failed:
        raise ModelsFailed(held_out)
    table = pl.DataFrame(tuning.as_dict()["trials"], infer_schema_length=None)
    return Tuned(spec=tuning.best.spec, trials=table, held_out=held_out)


@python_words()
def audit(
    log: Any,
    models: Models = None,
    *,
    seeds: int = 3,
    protocol: Protocol = DEFAULT_PROTOCOL,
    options: LogOptions = DEFAULTS,
    threads: int | None = None,
    progress: bool = True,
    **keywords: Any,
) -> Audit:
    """Check the models' figures against noise, leaks, order, seeds and simple baselines."""
    from hitstream.report.findings import audit_page
    from hitstream.study.audit import Auditor

    given, specs, workers = Keywords(keywords, options, protocol), _specs(models), _workers(threads, progress)
    seeds, events = checked("seeds", seeds, PositiveInt), _read(given, log, workers)
    figures = Audit(Auditor(events, given.protocol(events), workers).audit(specs, seeds), command=None)
    for why in figures["failed"].values():
        workers.say(in_python(why))
    figures["findings"] = [in_python(finding) for finding in audit_page(figures).conclusion]
    return figures


def _specs(models: Models) -> list[Spec]:
    if isinstance(models, Mapping):
        return parse_specs([parse_spec(model).replace(name=str(name)) for name, model in models.items()])
    return parse_specs(models if models is None or isinstance(models, Iterable) else [models])


def _workers(threads: int | None, progress: bool) -> Workers:
    return Workers(checked("threads", threads, int | None), progress)


def _read(given: Keywords, source: Any, workers: Workers) -> Log:
    log = given.log(source)
    for remark in () if isinstance(source, Log) else log.reading["remarks"]:
        workers.say(in_python(remark))
    return log
