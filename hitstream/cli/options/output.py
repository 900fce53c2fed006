"""How a comparison ends: the summary on standard output, and the result folder."""

import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hitstream.errors import HitstreamError
from hitstream.scoreboard import DEFAULT_WINDOW

if TYPE_CHECKING:
    from rich.console import RenderableType

    from hitstream.evaluation.results import Results
    from hitstream.report.page import Section


def _option(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Output")


AsJson = Annotated[bool, _option("Print the summary as JSON, and nothing else.", "--json")]
Overwrite = Annotated[bool, _option("Replace the results that --out already holds.", "--overwrite")]


@dataclass(frozen=True)
class OutputOptions:
    json: AsJson = False
    out: Annotated[
        Path | None, _option("Write ranks, events, summary and report to this folder.", metavar="DIR")
    ] = None
    overwrite: Overwrite = False
    window: Annotated[
        int, _option("Scored events in the moving hit rate and in McNemar's test.", metavar="N")
    ] = DEFAULT_WINDOW

    def check(self) -> None:
        """Refuse, before the work, what `finish` could not do after it."""
        from hitstream.evaluation.folders import FILES
        from hitstream.evaluation.staging import check_folder
        from hitstream.scoreboard.board import checked_window

        checked_window(self.window)
        if self.out:
            check_folder(self.out, FILES, self.overwrite)

    def finish(self, results: Results, told: Callable[[Results], RenderableType] | None = None) -> None:
        """Show the results, as usual or as they are `told`, and store them. Then raise if a model failed."""
        from rich.text import Text

        from hitstream.cli.terminal.tables import final_table, plain, section_tables
        from hitstream.evaluation.folders import as_json
        from hitstream.report.answers import Answers
        from hitstream.report.findings import experiment_sections

        results = replace(results, command=command_line())
        try:
            if self.json:
                print(as_json(results.summary()), end="")
            elif results.models and told:
                show([], told(results))
            elif results.models:
                answers = Answers(summary := results.summary())
                more = [*section_tables(answers.sections()), *map(Text, map(plain, answers.sentences()))]
                show(
                    experiment_sections(results),
                    final_table(summary | {"problems": results.warnings()}, more),
                )
                took = f" in {results.seconds:,.1f} s" if results.seconds else ""
                print(f"{len(results.events):,} events{took}")
        finally:  # Ctrl-C while a pager holds the output must not cost the folder
            if self.out and results.models:
                self._store(results, self.out)
        if results.failed:
            raise HitstreamError(results.failure())

    def _store(self, results: Results, out: Path) -> None:
        from hitstream.evaluation.folders import write_results
        from hitstream.report.comparison import write_report

        def write(folder: Path) -> None:
            write_results(results, folder, self.overwrite)
            write_report({str(folder): results}, folder)

        write_somewhere(write, out)
        print(f"The results are in {out}. Open {out / 'report.html'}.", file=sys.stderr)


def write_somewhere(write: Callable[[Path], None], folder: Path) -> None:
    """The work may have taken hours, so what a full disk refuses goes to a temporary folder before the error."""
    import tempfile

    from hitstream.evaluation.staging import NotWritten

    try:
        write(folder)
    except NotWritten as error:
        try:
            write(spare := Path(tempfile.mkdtemp(prefix="hitstream-results-")))
        except NotWritten, OSError:
            raise HitstreamError(f"{error} Make room, or give another --out.") from None
        raise HitstreamError(f"{error} The results are in {spare} instead.") from None


def command_line() -> str:
    return shlex.join(["hitstream", *sys.argv[1:]])


def show(sections: Sequence[Section], *after: RenderableType) -> None:
    """Print the tables of a page's sections."""
    from rich.console import Console

    from hitstream.cli.terminal.tables import section_tables

    console = Console(width=None if sys.stdout.isatty() else 160, markup=False, highlight=False)
    for part in (*section_tables(sections), *after):
        console.print(part)
