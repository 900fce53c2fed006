"""What `run` and `up` show while they work: a live table on a terminal, and plain lines anywhere else."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Final

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from hitstream.cli.terminal.tables import live_table, plain, progress_line
from hitstream.consumer.exporter.summary import LiveSummary

LINE_SECONDS: Final = 2


class Display:
    """All on standard error, which leaves standard output to the summary."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self.draws = self._console.is_terminal and not self._console.is_dumb_terminal

    def say(self, text: str) -> None:
        self._console.print(plain(text), soft_wrap=True)

    @contextmanager
    def drawing(self, transient: bool = False) -> Iterator[Callable[[RenderableType], None]]:
        """Gives a function that redraws one picture. It shows nothing unless the display `draws`."""
        with Live(
            console=self._console, auto_refresh=False, redirect_stdout=False, transient=transient
        ) as live:
            yield partial(live.update, refresh=True)

    def follow(self, summaries: Iterable[LiveSummary], events: int, failed: Collection[str]) -> None:
        """Progress is that of the slowest model that has not failed."""
        marked = (_marked(summary, failed) for summary in summaries)
        if self.draws:
            self._draw(marked, events)
        else:
            self._print(marked, events)

    def watch(
        self, summaries: Iterable[LiveSummary | None], failed: Callable[[], Collection[str | None]]
    ) -> None:
        """For a run without an end. Plain lines come only with news, and ever more rarely."""
        marked = (_marked(one, list(filter(None, failed()))) for one in summaries if one)
        if self.draws:
            with self.drawing() as draw:
                for summary in marked:
                    draw(Group("", live_table(summary)))
            return
        began, due, told, faults = time.monotonic(), 0.0, None, set[tuple[str, str | None]]()
        for summary in marked:
            now = {(fault["kind"], fault["model"]): fault for fault in summary["faults"]}
            for key in now.keys() - faults:
                self.say(f"{now[key]['text']} {now[key]['advice']}")
            faults = set(now)
            news = {name: (model["events"], model["state"]) for name, model in summary["models"].items()}
            if (elapsed := time.monotonic() - began) >= due and news and news != told:
                due, told = elapsed + min(60, max(LINE_SECONDS, elapsed / 10)), news
                self.say(f"{progress_line(summary)} | {summary['conclusion']}")

    def _draw(self, summaries: Iterable[LiveSummary], events: int) -> None:
        count = TextColumn("{task.completed:,} of {task.total:,} events")
        bar = Progress(BarColumn(30), TaskProgressColumn(), count, TimeElapsedColumn())
        task = bar.add_task("", total=events)
        with Live(bar, console=self._console, auto_refresh=False, redirect_stdout=False) as live:
            for summary in summaries:
                bar.update(task, completed=_slowest(summary))
                live.update(Group("", bar, "", live_table(summary)), refresh=True)
            # The final table takes its place. After Ctrl-C there is none, so this one stays.
            live.transient = True

    def _print(self, summaries: Iterable[LiveSummary], events: int) -> None:
        began, due = time.monotonic(), 0.0
        for summary in summaries:
            if (elapsed := time.monotonic() - began) >= due and summary["models"]:
                due = elapsed + min(60, max(LINE_SECONDS, elapsed / 10))
                self.say(f"{_slowest(summary) / events:4.0%} {progress_line(summary)}")


def _marked(summary: LiveSummary, failed: Collection[str]) -> LiveSummary:
    models = dict(summary["models"])
    for name in models.keys() & failed:
        models[name] = models[name] | {"state": "failed"}
    return {**summary, "models": models}


def _slowest(summary: LiveSummary) -> int:
    return min(
        (
            model["events"]
            for model in summary["models"].values()
            if model["state"] not in ("failed", "retired")
        ),
        default=0,
    )
