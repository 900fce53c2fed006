"""`tune`, `audit` and `reproduce`."""

import shlex
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from hitstream.cli.evaluate import Threads
from hitstream.cli.options.log import LogPath, ReadOptions
from hitstream.cli.options.output import AsJson, OutputOptions, Overwrite, command_line, show, write_somewhere
from hitstream.cli.options.protocol import Models, ProtocolOptions
from hitstream.errors import HitstreamError


def tune(
    log: LogPath,
    *,
    models: Annotated[
        list[str],
        typer.Option("--model", "-m", metavar="SPEC", help="The model. Settings given here stay fixed."),
    ],
    search: Annotated[
        Literal["joint", "paper"], typer.Option(help="All settings together with Optuna, or one at a time.")
    ] = "joint",
    trials: Annotated[int, typer.Option(min=1, metavar="N", help="The joint search's budget.")] = 64,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="The joint search's seed.")
    ] = 0,
    threads: Threads = None,
    json: AsJson = False,
    rules: ProtocolOptions,
    reading: ReadOptions,
) -> None:
    """Choose a model's settings on the first 25% of a log, and check them on the rest."""
    from hitstream.cli.terminal.tables import final_table, plain
    from hitstream.evaluation.folders import as_json
    from hitstream.evaluation.workers import Workers
    from hitstream.models.specs import parse_spec
    from hitstream.study import tune as tuner

    if len(models) > 1:
        raise HitstreamError("tune takes one model at a time. Give a single -m.")
    with redirect_stdout(sys.stderr):
        spec, workers = parse_spec(models[0]), Workers(threads)
        tuner.open_space(spec)  # a model with nothing to tune is refused before a long read
        events = reading.read(log)
        protocol = rules.protocol(len(events))
        tuning = tuner.tune(events, spec, protocol, workers, search, trials, seed)
        results = tuner.hold_out(events, tuning, protocol, workers)
    if json:
        print(as_json(tuning.as_dict() | {"held_out": results.summary()}), end="")
    else:
        failed = sum(trial.hit_rate is None for trial in tuning.trials)
        print(
            f"{len(tuning.trials)} trials on the first {tuning.events:,} events; {failed} failed. On the rest:\n"
        )
        warnings = [*results.failed.values(), *results.warnings()]
        show((), final_table(results.summary() | {"problems": warnings}))
        print(f"\n-m {plain(shlex.quote(tuning.best.spec.text))}")
    if "tuned" in results.failed:
        raise HitstreamError(f"The chosen settings fail later in the log. {results.failed['tuned']}")


def audit(
    log: LogPath,
    *,
    models: Models = None,
    seeds: Annotated[
        int, typer.Option(min=1, max=100, metavar="N", help="Runs of each model that has a seed.")
    ] = 3,
    threads: Threads = None,
    json: AsJson = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write a page and its tables here.", rich_help_panel="Output"),
    ] = None,
    overwrite: Overwrite = False,
    rules: ProtocolOptions,
    reading: ReadOptions,
) -> None:
    """Can I believe this number? Check it against noise, leaks, order, seeds and simple baselines."""
    from hitstream.cli.terminal.tables import plain
    from hitstream.evaluation.folders import as_json
    from hitstream.evaluation.staging import check_folder
    from hitstream.evaluation.workers import Workers
    from hitstream.models.specs import parse_specs
    from hitstream.report.findings import AUDIT_FILES, audit_page, write_audit
    from hitstream.study.audit import Auditor

    if out:
        check_folder(out, AUDIT_FILES, overwrite)
    with redirect_stdout(sys.stderr):
        specs, events = parse_specs(models), reading.read(log)
        figures = Auditor(events, rules.protocol(len(events)), Workers(threads)).audit(specs, seeds)
    figures["command"] = command_line()
    page = audit_page(figures)
    figures["findings"] = page.conclusion
    if json:
        print(as_json(figures), end="")
    else:
        show([section for section in page.sections if section.tables], *map(plain, page.conclusion))
    if out:
        write_somewhere(lambda folder: write_audit(figures, page, folder, overwrite), out)
        print(f"Open {out / 'audit.html'}.", file=sys.stderr)
    if figures["failed"]:
        raise HitstreamError("\n".join(["Some runs failed.", *figures["failed"].values()]))


def reproduce(
    log: LogPath,
    *,
    column: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The third dimension. Default: the first item attribute, or context."
        ),
    ] = None,
    threads: Threads = None,
    output: OutputOptions,
    reading: ReadOptions,
) -> None:
    """Run the paper's whole experiment on a log: tuning, its five models, noise, and the report."""
    from hitstream.evaluation.workers import Workers
    from hitstream.study.reproduce import reproduce as experiment

    output.check()
    if column and column.startswith("ctx_") and not reading.context:
        reading = replace(reading, context=[column])  # named, so it is not left out if it leaks
    output.finish(experiment(reading.read(log), column, Workers(threads), output.window))
