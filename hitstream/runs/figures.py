"""What a supervised exporter tells its parent."""

import threading
from dataclasses import dataclass
from typing import Final, NamedTuple

from hitstream.consumer.exporter.reader import ResultsReader
from hitstream.consumer.exporter.state import RunState
from hitstream.consumer.exporter.summary import LiveSummary
from hitstream.evaluation.results import ModelResult
from hitstream.events import MISS, UNSCORED
from hitstream.runs.channel import Saved, tell_parent

FIGURES_SECONDS: Final = 0.25


class Standings(NamedTuple):
    """Hit rates in one window of events, which ends where the slowest model is."""

    seq: int
    hit_rates: dict[str, float]


@dataclass(frozen=True)
class Figures:
    summary: LiveSummary
    ended: dict[str, ModelResult]
    """Of the models that have ended since the last figures."""
    problems: list[str]
    """Those of the results themselves, without the passing ones of the summary."""
    standings: Standings | None


def tell_figures(reader: ResultsReader) -> None:
    def work() -> None:
        told = set[str]()
        while not reader.run.cluster.stop.wait(FIGURES_SECONDS):
            with reader.lock:
                if not ((summary := reader.summary()) and (run_state := reader.run_state)):
                    continue
                ended = {name for name, model in summary["models"].items() if model["state"] == "ended"}
                results = {name: run_state.result(name) for name in ended - told}
                figures = Figures(
                    summary, results, run_state.problems(), _standings(run_state, summary["window"])
                )
            tell_parent(Saved((reader.saved or {}).get(0, 0)))
            tell_parent(figures)
            told |= ended

    threading.Thread(target=work, daemon=True).start()


def _standings(run_state: RunState, window: int) -> Standings | None:
    """At each model's largest cutoff. None while one of them has scored nothing there."""
    stored = {name: run_state.board.stored(name) for name in run_state.models}
    end = min((ranks.span().stop for ranks in stored.values()), default=0)
    events = range(max([end - window, *(ranks.span().start for ranks in stored.values())]), end)
    scored = (
        {name: (ranks := one.read(events))[ranks != UNSCORED] for name, one in stored.items()}
        if events
        else {}
    )
    if not (scored and all(map(len, scored.values()))):
        return None
    return Standings(end, {name: float((ranks != MISS).mean()) for name, ranks in scored.items()})
