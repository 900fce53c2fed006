"""Result folders, written and read."""

import gzip
import json
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Final

import polars as pl

from hitstream.errors import HitstreamError
from hitstream.evaluation.results import ModelResult, Provenance, Results
from hitstream.evaluation.staging import staged
from hitstream.events import UNSCORED, Ranks
from hitstream.logs.breakdown import breakdown_columns
from hitstream.logs.fields.cells import coded_type
from hitstream.protocol import Protocol
from hitstream.scoreboard.groups import Groups
from hitstream.scoreboard.summary import FORMAT


def table_files(folder: str, names: str) -> list[str]:
    return [f"{folder}/{name}.{form}" for name in names.split() for form in ("csv", "tex")]


SUMMARY: Final = "summary.json"
RANKS: Final = "ranks.csv.gz"
EVENTS: Final = "events.parquet"
LISTS: Final = "lists.parquet"
TITLES: Final = "titles.parquet"
GROUP: Final = "group"
REPORT_FILES: Final = (
    "report.html",
    *(f"figures/{name}.svg" for name in ("hit-rate", "verdicts", "mcnemar", "mcnemar-pairs")),
    *table_files(
        "tables", "log hit-rates seeds verdicts users time groups tuning noise leaks models settings"
    ),
    *table_files("tables", "interleaving repeats value segments lists most-listed examples"),
)
FILES: Final = (SUMMARY, RANKS, EVENTS, LISTS, TITLES, *REPORT_FILES)
"""All that a result folder may hold. New results remove the old report, which would no longer be theirs."""

FORMULA_STARTS: Final = ("=", "+", "-", "@", "\t", "\r", "\n")


def write_results(results: Results, folder: str | PathLike[str], overwrite: bool = False) -> None:
    with staged(Path(folder), FILES, overwrite) as scratch:
        ranks = results.ranks()
        with gzip.GzipFile(scratch / RANKS, "wb", compresslevel=1, mtime=0) as file:
            for number, part in enumerate(ranks.rename(no_formula).iter_slices(1 << 20)):
                file.write(part.write_csv(include_header=number == 0).encode())
        events = results.events.lazy().cast({pl.Categorical: pl.String})
        if results.events["user"].has_nulls():  # the verdict still needs those events' groups
            events = events.with_columns(pl.Series(GROUP, results.groups))
        pl.concat([ranks.lazy().select("seq"), events], how="horizontal").sink_parquet(scratch / EVENTS)
        titles = results.source.titles
        more = {
            LISTS: results.lists(),
            TITLES: pl.DataFrame({"item": [*titles], "title": [*titles.values()]}),
        }
        # The summary names them, since 0.1.0 would leave them behind when it overwrites a folder.
        files = [name for name, frame in more.items() if len(frame)]
        for name in files:
            more[name].write_parquet(scratch / name)
        stored = {**results.summary(), "log": results.source.description, "files": files}
        (scratch / SUMMARY).write_text(as_json(stored), "utf-8")


def read_results(folder: str | PathLike[str]) -> Results:
    """Open a folder that `--out` wrote, in this release or an earlier one."""
    folder = Path(folder)
    if not (folder / SUMMARY).is_file():
        raise HitstreamError(f"{folder} is not a result folder: it has no {SUMMARY}. --out writes one.")
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        if summary["format"] > FORMAT:
            raise HitstreamError(f"{folder} was written by a later hitstream. Upgrade to open it.")
        return _results(folder, summary)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, pl.exceptions.PolarsError) as error:
        cause = f"{SUMMARY} lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise HitstreamError(f"The result folder {folder} is damaged: {cause}. Run it again.") from error


def as_json(value: Any) -> str:
    # From Python, an own model's settings can be any objects.
    return json.dumps(value, indent=2, default=repr) + "\n"


def no_formula(value: Any) -> Any:
    """For a CSV cell. A spreadsheet shows text that would be a formula as text, after an apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS) else value


def _results(folder: Path, summary: Mapping[str, Any]) -> Results:
    columns = {"seq": pl.Int64} | dict.fromkeys(summary["models"], pl.UInt8)
    with (folder / RANKS).open("rb") as ranks_file, (folder / EVENTS).open("rb") as events_file:
        ranks = pl.read_csv(ranks_file, has_header=False, skip_lines=1, schema=columns)
        events = pl.read_parquet(events_file)
    if not len(ranks) == len(events) == summary["events"]:
        raise ValueError(
            f"{RANKS} has {len(ranks):,} of {summary['events']:,} events, {EVENTS} {len(events):,}"
        )
    groups = events[GROUP].cast(pl.UInt8).to_numpy() if GROUP in events else None
    more = {
        name: pl.read_parquet((folder / name).read_bytes())
        for name in (LISTS, TITLES)
        if name in summary.get("files", ())
    }
    lists: dict[str, dict[int, list[str]]] = {name: {} for name in summary["models"]}
    if LISTS in more:
        whole = more[LISTS].group_by("model", "seq", maintain_order=True).agg(pl.col("item").drop_nulls())
        for name, seq, items in whole.iter_rows():
            lists[name][seq] = items
    events = events.select("time", "user", "item", *breakdown_columns(events))
    same = ("first", "window", "seconds", "failed", "problems", "version", "command", "experiment")
    results = Results(
        models={
            name: replace(
                _model(model, ranks[name].fill_null(UNSCORED).to_numpy(), groups, summary), lists=lists[name]
            )
            for name, model in summary["models"].items()
        },
        events=events.cast({cells.name: coded_type() for cells in events if cells.dtype == pl.String}),
        protocol=Protocol.stored(summary["protocol"]),
        source=Provenance(
            reading=summary["reading"],
            fingerprint=summary["fingerprint"],
            leaks=summary["leak_kappas"],
            description=summary["log"],
            titles=dict(more[TITLES].iter_rows()) if TITLES in more else {},
        ),
        finished=summary.get("finished", True),
        interleaving=summary.get("interleaving", ()),
        **{key: summary[key] for key in same},
    )
    again = results.summary()
    for name, model in again["models"].items():
        stored = summary["models"][name]
        if (model["scored"], model["hits"]) != (stored["scored"], stored["hits"]):
            raise ValueError(f"the ranks of {name!r} in {RANKS} are not those that {SUMMARY} was made from")
    if [pair["winner"] for pair in again["pairs"]] != [pair["winner"] for pair in summary["pairs"]]:
        problem = (
            f"The verdicts were worked out again from the ranks and the users. Some differ from those that "
            f"hitstream {results.version} wrote to {SUMMARY}, under its own rule."
        )
        return replace(results, problems=[*results.problems, problem])
    return results


def _model(
    stored: Mapping[str, Any], ranks: Ranks, groups: Groups | None, summary: Mapping[str, Any]
) -> ModelResult:
    first, protocol = summary["first"], stored["protocol"] != summary["protocol"] and stored["protocol"]
    same = ("kind", "settings", "spec", "rank_seconds", "learn_seconds", "counts", "first")
    rows = slice(stored["first"] - first, stored["first"] - first + stored["events"])
    return ModelResult(
        ranks=ranks[rows],
        groups=None if groups is None else groups[rows],
        # 0.1.0 stored none of these four.
        incumbent=stored.get("incumbent", stored["kind"] == "logged"),
        retired=stored.get("retired", False),
        revision=stored.get("revision"),
        revisions=[(event, revision) for event, revision in stored.get("revisions", ())],
        protocol=Protocol.stored(protocol) if protocol else None,
        **{key: stored[key] for key in same},
    )
