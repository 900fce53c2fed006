"""What a supervised exporter tells its parent."""

import threading
from dataclasses import dataclass
from typing import Final

from hitstream.consumer.exporter.reader import ResultsReader
from hitstream.consumer.exporter.summary import LiveSummary
from hitstream.evaluation.results import ModelResult
from hitstream.runs.channel import Saved, tell_parent

FIGURES_SECONDS: Final = 0.25


@dataclass(frozen=True)
class Figures:
    summary: LiveSummary
    ended: dict[str, ModelResult]
    """Of the models that have ended since the last figures."""
    problems: list[str]
    """Those of the results themselves, without the passing ones of the summary."""


def tell_figures(reader: ResultsReader) -> None:
    def work() -> None:
        told = set[str]()
        while not reader.run.cluster.stop.wait(FIGURES_SECONDS):
            with reader.lock:
                if not ((summary := reader.summary()) and (run_state := reader.run_state)):
                    continue
                ended = {name for name, model in summary["models"].items() if model["state"] == "ended"}
                figures = Figures(
                    summary, {n: run_state.result(n) for n in ended - told}, run_state.problems()
                )
            tell_parent(Saved((reader.saved or {}).get(0, 0)))
            tell_parent(figures)
            told |= ended

    threading.Thread(target=work, daemon=True).start()
