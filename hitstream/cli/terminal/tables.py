"""A summary in the terminal: the live table of a run, the same as a plain line, and the final table."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Final

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from hitstream.consumer.exporter.summary import LiveModel, LiveSummary
from hitstream.identity import is_remote
from hitstream.scoreboard.summary import ModelSummary, Overview, Pair, Summary
from hitstream.scoreboard.wording import lead_first, marks, no_verdict

if TYPE_CHECKING:
    from hitstream.report.page import Section

NOTHING: Final = "–"
MOST_PAIRS: Final = 6
"""With more pairs than this, the live table shows only those of the leading model."""


def plain(text: str) -> str:
    """Users' text, with what a terminal would act on spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def final_table(summary: Summary, more: Sequence[Table | Text] = ()) -> Group:
    """Hit rates over the whole stream, every pair, `more`, and the conclusion."""
    cutoffs = _cutoffs(summary["models"])
    rows = [
        [
            name + " (retired)" * model["retired"],
            f"{model['scored']:,}",
            *(_share(model["hit_rate"].get(cutoff)) for cutoff in cutoffs),
            _share(model["ndcg"].get(cutoffs[-1])),
            f"{model['seconds']:,.2f}" + " wall" * is_remote(model["kind"]),
        ]
        for name, model in _best_first(summary["models"])
    ]
    deepest = [f"NDCG@{cutoff}" for cutoff in cutoffs[-1:]]
    header = ["Model", "Scored", *(f"HR@{cutoff}" for cutoff in cutoffs), *deepest, "CPU s"]
    return Group(
        *table(header, rows), *_pairs(summary["pairs"], summary["finished"]), *more, *_words(summary)
    )


def live_table(summary: LiveSummary) -> Group:
    """Hit rates in the window and how each consumer is doing, from a summary of the exporter's."""
    cutoffs, models = _cutoffs(summary["models"]), _best_first(summary["models"])
    rows = [
        [
            name,
            f"{model['events']:,}",
            *(_share(model["window"]["hit_rate"].get(cutoff)) for cutoff in cutoffs),
            f"{model['events_per_second']:,.0f}" if model["state"] == "running" else model["state"],
            _latency(model),
        ]
        for name, model in models
    ]
    header = ["Model", "Events", *(f"HR@{cutoff}" for cutoff in cutoffs), "Events/s", "Latency"]
    pairs = summary["pairs"]
    if len(pairs) > MOST_PAIRS:
        leader = next(name for name, model in models if not model["retired"])
        pairs = [pair for pair in pairs if leader in (pair["a"], pair["b"])]
    note = Text(f"Hit rates are over the last {summary['window']:,} scored events.", "dim")
    return Group(*table(header, rows, note), *_pairs(pairs, summary["finished"]), *_words(summary))


def progress_line(summary: LiveSummary) -> str:
    """The heart of the live table, for output that is not a terminal."""
    parts = []
    for name, model in _best_first(summary["models"]):
        cutoff, rate = list(model["window"]["hit_rate"].items())[-1]
        pace = f"{model['events_per_second']:,.0f}/s" if model["state"] == "running" else model["state"]
        figures = f"{model['events']:,} events, moving HR@{cutoff} {_share(rate)}, {pace}, latency {_latency(model)}"
        parts.append(f"{plain(name)}: {figures}")
    return " | ".join(parts) or "Waiting for the first results."


def section_tables(sections: Iterable[Section]) -> list[Table | Text]:
    """The tables of a page's sections, under their titles."""
    parts: list[Table | Text] = []
    for section in sections:
        for caption, shown in (group for whole in section.tables for group in whole.groups().items()):
            rows = [[cell.text for cell in row] for row in shown.cells()]
            parts.append(Text(plain(f"{section.title}: {caption}" if caption else section.title), "bold"))
            parts += table([column.title for column in shown.columns], rows)
    return parts


def _pairs(pairs: Sequence[Pair], finished: bool) -> list[Table | Text]:
    rows = [
        [
            _lead(pair),
            " to ".join(f"{bound * 100:.2f}" for bound in pair["interval"] or ()) or NOTHING,
            (f"{pair['winner']} wins" if pair["winner"] else no_verdict(finished).removesuffix(" to tell"))
            + marks(pair),
            f"{pair['leader']} {pair['mcnemar']:,.1f}{'*' * pair['significant']}"
            if pair["leader"]
            else "level",
        ]
        for pair in sorted(map(lead_first, pairs), key=lambda pair: -(pair["difference"] or 0))
    ]
    cutoffs = {pair["cutoff"] for pair in pairs}
    lead = f"Lead, in points of HR@{cutoffs.pop()}" if len(cutoffs) == 1 else "Lead, in points"
    note = Text("Lately: who leads in the window, with McNemar's statistic; * above 6.635.", "dim")
    return table([lead, "99% interval", "Verdict", "Lately"], rows, note)


def _lead(pair: Pair) -> str:
    if pair["difference"]:
        return f"{pair['a']} over {pair['b']} by {pair['difference'] * 100:.2f}"
    return f"{pair['a']} and {pair['b']}: {'level' if pair['scored'] else 'no events'}"


def table(header: Sequence[str], rows: Sequence[Sequence[str]], *notes: Text) -> list[Table | Text]:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, title in enumerate(header):
        # A figure that is cut short is a wrong figure, so a narrow terminal folds it.
        grid.add_column(Text(plain(title)), justify="right" if place else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(plain(cell)) for cell in row))
    return [grid, *notes, Text()] if rows else []


def _words(summary: Overview) -> Iterable[Text]:
    yield Text(plain(summary["conclusion"]), "bold")
    for problem in summary["problems"]:
        yield Text(plain(problem), "yellow")


def _best_first[Model: ModelSummary](models: Mapping[str, Model]) -> list[tuple[str, Model]]:
    return sorted(models.items(), key=lambda entry: -([*entry[1]["hit_rate"].values()][-1] or 0))


def _cutoffs(models: Mapping[str, ModelSummary]) -> list[str]:
    return sorted({cutoff for model in models.values() for cutoff in model["hit_rate"]}, key=int)


def _share(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.4f}"


def _latency(model: LiveModel) -> str:
    if (seconds := model["latency"]) is None:
        return NOTHING
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:,.1f} s"
