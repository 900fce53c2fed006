"""Several results of the same events as one comparison, with each model's runs under other seeds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from hitstream.errors import HitstreamError
from hitstream.evaluation.results import ModelResult, Provenance, Results
from hitstream.identity import Identity


class Merged(NamedTuple):
    results: Results
    """A model that a later source ran with only another seed is here once, with its first seed."""
    seeds: dict[str, list[ModelResult]]
    """For models that ran more than once, all their different runs."""


class _Family(NamedTuple):
    """One model's runs under any seeds."""

    name: str
    source: Results
    runs: list[ModelResult]

    def includes(self, results: Results, model: ModelResult) -> bool:
        first = self.runs[0]
        ours, theirs = _unseeded(self.source, first), _unseeded(results, model)
        # A model may go on from an earlier revision, but only one that could do so both ways is the same.
        if ours.conflict(theirs) or theirs.conflict(ours):
            return False
        # Where 0.1.0 stored no revision, other ranks from the same seed are the only sign of other code.
        if None in (first.revision, model.revision) and any(
            run.settings == model.settings and not np.array_equal(run.ranks, model.ranks) for run in self.runs
        ):
            return False
        return _circumstances(self.source, first) == _circumstances(results, model)


def merge(sources: Mapping[str, Results]) -> Merged:
    """`sources` are named as messages should name them."""
    (first_label, first), *_ = sources.items()
    models: dict[str, ModelResult] = {}
    families: list[_Family] = []
    for label, results in sources.items():
        _check_same(first_label, first, label, results)
        for name, model in results.models.items():
            family = next((family for family in families if family.includes(results, model)), None)
            if family is None or family.source is results:
                name = f"{name} ({label})" if name in models else name
                models[name] = model
            if family is None:
                families.append(_Family(name=name, source=results, runs=[model]))
            elif not any(
                run.settings == model.settings and np.array_equal(run.ranks, model.ranks)
                for run in family.runs
            ):
                family.runs.append(model)
    seeds = {family.name: family.runs for family in families if len(family.runs) > 1}
    every = sources.values()
    if len(sources) == 1:
        return Merged(first, seeds)
    leaks = {column: kappa for results in every for column, kappa in results.source.leaks.items()}
    columns: dict[str, pl.Series] = {}
    for cells in (cells for results in every for cells in results.events):
        columns.setdefault("value" if cells.name.startswith("value.") else cells.name, cells)
    merged = replace(
        first,
        models=models,
        events=pl.DataFrame(list(columns.values())),
        failed={name: why for results in every for name, why in results.failed.items()},
        source=Provenance(
            reading=first.source.reading,
            fingerprint=first.source.fingerprint,
            leaks=leaks,
            description=first.source.description,
            titles={item: title for results in every for item, title in results.source.titles.items()},
        ),
        problems=list(dict.fromkeys(problem for results in every for problem in results.problems)),
        interleaving=next((results.interleaving for results in every if results.interleaving), ()),
        command="\n".join(results.command for results in every if results.command),
    )
    return Merged(merged, seeds)


def _unseeded(results: Results, model: ModelResult) -> Identity:
    settings = {name: value for name, value in model.settings.items() if name != "seed"}
    return Identity(model.kind, settings, model.revision, model.protocol or results.protocol)


def _circumstances(results: Results, model: ModelResult) -> tuple[object, ...]:
    """What else decides a model's ranks: the columns it was given, which settings it had, and its events."""
    return (
        results.source.fingerprint,
        model.settings.keys() - {"seed"},
        model.first,
        len(model.ranks),
        list(model.revisions),
    )


def _check_same(first_label: str, first: Results, label: str, other: Results) -> None:
    if other is first:
        return
    text = "time", pl.col("user", "item").cast(pl.String)
    if first.first != other.first or not first.events.select(*text).equals(other.events.select(*text)):
        raise HitstreamError(
            f"{first_label} and {label} hold different events ({len(first.events):,} and "
            f"{len(other.events):,}), so their models cannot be compared. Make a report of each."
        )
    ours, theirs = first.protocol.as_dict(), other.protocol.as_dict()
    if differing := [
        f"{rule} is {ours[rule]} and {theirs[rule]}" for rule in ours if ours[rule] != theirs[rule]
    ]:
        raise HitstreamError(
            f"{first_label} and {label} ran under different protocols ({'; '.join(differing)}), "
            "so their models cannot be compared. Make a report of each."
        )
