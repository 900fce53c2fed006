"""The demo's words and bars, for someone who has not read the paper."""

import time
from collections.abc import Iterable, Mapping
from typing import Final

from rich.bar import Bar
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from hitstream.cli.terminal.display import LINE_SECONDS, Display
from hitstream.cli.terminal.tables import plain, table
from hitstream.evaluation.results import Results
from hitstream.runs.figures import Standings
from hitstream.scoreboard.statistics import quality, rank_counts

RACERS: Final = {
    "popular": "what everybody chooses",
    "repeat": "what this person chose before",
    "itemknn": "what goes with their last choices",
    "raisgd": "learns each person's taste",
    "ipitf": "learns tastes and occasions",
}
CLEAR_LEAD: Final = 0.03
"""A smaller one may be chance, and would make the lead flicker."""


def introduction(events: int, depth: int) -> list[str]:
    return [
        f"Recommenders race on {events:,} synthetic choices, so this says nothing of real users.",
        f"Before each choice, each model lists {depth} items, and hits if the chosen one is there. Then it learns.",
        "At first people follow their own taste. After a quarter, the occasion takes over: watch the lead change.",
    ]


def follow(display: Display, standings: Iterable[Standings | None], events: int) -> None:
    leader, due = None, 0.0
    with display.drawing(transient=True) as draw:
        for seq, rates in filter(None, standings):
            best = max(rates, key=rates.__getitem__)
            if best != leader and rates[best] - rates.get(leader or "", 0) >= CLEAR_LEAD:
                change = f"takes the lead from {leader}" if leader else "leads"
                display.say(f"After {seq:,} choices, {best} {change}, with {rates[best]:.0%} hits.")
                leader = best
            if display.draws:
                draw(_bars(rates, f"Hits among the same recent choices, after {seq:,} of {events:,}"))
            elif time.monotonic() >= due:
                due = time.monotonic() + LINE_SECONDS
                recent = ", ".join(f"{name} {rate:.0%}" for name, rate in _best_first(rates))
                display.say(f"{seq / events:4.0%} of the choices. Recent hits: {recent}")


def outcome(results: Results) -> RenderableType:
    depth, change = results.protocol.depth, len(results.events) // 4
    rows = []
    for name, _ in _best_first({name: model.hit_rate(depth) or 0 for name, model in results.models.items()}):
        ranks = results.ranks_of(name)
        rates = (
            quality(rank_counts(part), [depth])["hit_rate"][str(depth)]
            for part in (ranks[:change], ranks[change:], ranks)
        )
        label = f"{name}: {RACERS[name]}" if name in RACERS else name
        rows.append([label, *("–" if rate is None else f"{rate:.0%}" for rate in rates)])
    header = ["Model", "Hits at first", "Later", "In all"]
    note = "HitRate is that share of hits. A model wins once its lead is too large to be chance."
    return Group("", *table(header, rows), Text(plain(results.summary()["conclusion"]), "bold"), note)


def _bars(rates: Mapping[str, float], title: str) -> RenderableType:
    grid = Table.grid(padding=(0, 1))
    for name, rate in _best_first(rates):
        grid.add_row(
            Text(plain(name)), Bar(1, 0, rate, width=30), f"{rate:4.0%}", Text(RACERS.get(name, ""), "dim")
        )
    return Group("", title, grid)


def _best_first(rates: Mapping[str, float]) -> list[tuple[str, float]]:
    return sorted(rates.items(), key=lambda entry: -entry[1])
