"""The `report` command."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hitstream.cli.options.kafka import DEFAULT_RUN, KafkaOptions, RunName
from hitstream.cli.options.log import SegmentColumns, ValueColumn
from hitstream.cli.options.output import OutputOptions
from hitstream.errors import HitstreamError, flag
from hitstream.logs.options import LogOptions
from hitstream.scoreboard import DEFAULT_WINDOW

if TYPE_CHECKING:
    from hitstream.evaluation.results import Results
    from hitstream.transport.topics import Run


def _table(help: str) -> Any:
    return typer.Option(metavar="FILE", help=help, rich_help_panel="Output")


def report(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FOLDER]...", help="Result folders of the same events. Without any, a run's topics."
        ),
    ] = None,
    *,
    state: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The exporter's --state, for results that Kafka has deleted."),
    ] = None,
    value: ValueColumn = None,
    segment: SegmentColumns = None,
    items: Annotated[Path | None, _table("The items' titles, and columns for --value and --segment.")] = None,
    users: Annotated[Path | None, _table("The users' columns for --segment.")] = None,
    output: OutputOptions,
    run: RunName = DEFAULT_RUN,
    kafka: KafkaOptions,
) -> None:
    """Make the HTML report from result folders, or a whole result folder from a run's topics."""
    breakdown = LogOptions(value=value, segment=segment or (), items=items, users=users)
    if folders:
        if given := breakdown.given():
            raise HitstreamError(
                f"{flag(next(iter(given)))} is for a run's topics. A result folder keeps what it was made with, "
                "so give that option to evaluate or run."
            )
        _from_folders(folders, output)
        return
    if not (kafka.broker or kafka.kafka_config) or not (output.out or output.json):
        raise HitstreamError("Give a result folder, or --broker and --run with --out DIR for the results.")
    output.check()
    output.finish(_from_topics(kafka.open(run), state, output.window, breakdown))


def _from_folders(folders: list[Path], output: OutputOptions) -> None:
    from hitstream.evaluation.folders import REPORT_FILES, SUMMARY, as_json, read_results
    from hitstream.evaluation.staging import check_folder
    from hitstream.report.comparison import write_report
    from hitstream.report.merge import merge
    from hitstream.scoreboard.board import checked_window

    if len(folders) > 1 and not output.out:
        raise HitstreamError("A report of several folders needs a place of its own. Add --out DIR.")
    sources = {str(folder): read_results(folder) for folder in folders}
    out = output.out or folders[0]
    its_own = len(folders) == 1 and out.resolve() == folders[0].resolve()
    if (out / SUMMARY).exists() and not its_own:
        raise HitstreamError(
            f"{out} is a result folder, and this report would not be its own. Choose another --out."
        )
    check_folder(out, REPORT_FILES, its_own or output.overwrite)
    if output.window != DEFAULT_WINDOW:
        sources = {
            label: replace(results, window=checked_window(output.window))
            for label, results in sources.items()
        }
    write_report(sources, out, its_own or output.overwrite)
    if output.json:
        print(as_json(merge(sources).results.summary()), end="")
    print(f"Open {out / REPORT_FILES[0]}.", file=sys.stderr)


def _from_topics(run: Run, state: Path | None, window: int, breakdown: LogOptions) -> Results:
    from hitstream.consumer.exporter.collect import collect
    from hitstream.runs.results import results_of_run

    run.cluster.connect()
    run_state = collect(run, state, window)
    models, problems = {}, run_state.problems()
    for name, health in run_state.models.items():
        result = run_state.result(name)
        if len(result.ranks):
            models[name] = result
        if not (health.ended or health.retired):
            done = result.first + len(result.ranks)
            problems.append(f"{name} has not ended. This is its state after {done:,} events.")
    results = results_of_run(run, run_state.stream, models, problems, window, breakdown)
    return replace(results, finished=run_state.finished, interleaving=run_state.preferences)
