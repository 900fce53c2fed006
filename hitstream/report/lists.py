"""The sections that show the lists themselves. They name items, and never a user."""

from collections.abc import Iterable, Sequence
from typing import Final

from hitstream.evaluation.lists import examples, list_figures
from hitstream.evaluation.results import Results
from hitstream.report.page import Section
from hitstream.report.tables import COUNT, SHARE, Heading, Table

EXAMPLES: Final = 3
MOST_MODELS: Final = 6
MOST_IN_EXAMPLES: Final = 3
SHOWN_ITEMS: Final = 5
LONGEST_TITLE: Final = 60
EVERYWHERE: Final = 0.5
"""An item that is in this share of the best model's lists is pointed out at the top."""


class ListSections:
    def __init__(self, results: Results, order: Sequence[str]) -> None:
        """`order` has the models, best first."""
        self._results, figures = results, list_figures(results)
        self._figures = {name: figures[name] for name in order if name in figures}

    def sentences(self, best: str | None) -> list[str]:
        if best not in self._figures:
            return []
        item, share = self._figures[best].most_listed[0]
        return [f"One item, {self._titles([item])}, is in {share:.1%} of {best}'s lists."] * (
            share >= EVERYWHERE
        )

    def sections(self) -> list[Section]:
        return [self._like(), self._most_listed(), *self._examples()] if self._figures else []

    def _like(self) -> Section:
        columns = [Heading("Model"), Heading("Lists", COUNT), Heading("Coverage", SHARE)]
        columns += [
            Heading("Concentration", SHARE),
            Heading("Popularity rank", ",.0f"),
            Heading("Novelty", SHARE),
        ]
        rows = [
            [name, own.lists, own.coverage, own.concentration, own.popularity, own.novelty]
            for name, own in self._figures.items()
        ]
        depth = self._results.protocol.depth
        text = (
            f"From a random sample of each model's lists of {depth}. Coverage is the share of the log's items that "
            f"are in any of them, and grows with their number. Concentration is the share of places that go to the "
            f"model's {depth} favourites: at 100%, everybody gets the same items. The popularity rank is that of the "
            "median listed item, where 1 is the bestseller. Novelty is the share that the user had not had before."
        )
        return Section("What the lists are like", text, [Table("lists", columns, rows)])

    def _most_listed(self) -> Section:
        rows = [
            [name, self._titles([item]), share]
            for name, own in list(self._figures.items())[:MOST_MODELS]
            for item, share in own.most_listed
        ]
        table = Table(
            "most-listed", [Heading("Model"), Heading("Item"), Heading("In lists", SHARE)], rows, True
        )
        return Section(
            "The most recommended items", "With the share of the sampled lists that have them.", [table]
        )

    def _examples(self) -> list[Section]:
        rows = []
        for number, example in enumerate(
            examples(self._results, [*self._figures][:MOST_IN_EXAMPLES], EXAMPLES), 1
        ):
            lines = [("Had last", self._titles(example.earlier) or "nothing")]
            lines += [
                (name, self._titles(items[:SHOWN_ITEMS]) + _outcome(example.chosen, items))
                for name, items in example.lists.items()
            ]
            rows += [
                [f"Example {number}", *line] for line in (*lines, ("Chose", self._titles([example.chosen])))
            ]
        text = f"Events drawn at random, with the first {SHOWN_ITEMS} items of the best models' lists."
        table = Table("examples", [Heading("Example"), Heading(""), Heading("Items")], rows, grouped=True)
        return [Section("Example lists", text, [table])] if rows else []

    def _titles(self, items: Iterable[str]) -> str:
        titles = (self._results.source.titles.get(item, item) for item in items)
        return " · ".join(t if len(t) <= LONGEST_TITLE else f"{t[: LONGEST_TITLE - 1]}…" for t in titles)


def _outcome(chosen: str, items: Sequence[str]) -> str:
    return f" (the choice is number {items.index(chosen) + 1})" if chosen in items else ""
