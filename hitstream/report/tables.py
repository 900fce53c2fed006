"""A table, and its forms in files. In each of them a name from a user's file stays text."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any, Final, NamedTuple

from hitstream.evaluation.folders import no_formula

RATE: Final = ".4f"
POINTS: Final = "+.2f"
SHARE: Final = ".1%"
COUNT: Final = ",d"
CHANCE: Final = ".2g"
LEAST_CHANCE: Final = 1e-10

LATEX: Final = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, these two would be read as arguments of the line break before it.
        "[": "{[}",
        "*": "{*}",
        "\n": " ",
        "\r": " ",
        "µ": r"$\mu$",
        "κ": r"$\kappa$",
    }
)


class Heading(NamedTuple):
    title: str
    format: str = ""
    """Of the column's numbers. Empty for text."""
    highest_is_best: bool = False

    def text(self, value: Any) -> str:
        if value is None:
            return "–"
        return (
            f"< {LEAST_CHANCE}"
            if self.format == CHANCE and value < LEAST_CHANCE
            else format(value, self.format)
        )


class Cell(NamedTuple):
    text: str
    best: bool


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[Heading]
    rows: Sequence[Sequence[Any]]
    """None is a figure that does not exist."""
    grouped: bool = False
    """A reader sees a table for each value of the first column."""

    def groups(self) -> dict[str, Table]:
        """By caption."""
        if not self.grouped:
            return {"": self}
        parts = groupby(self.rows, itemgetter(0))
        return {
            caption: Table(f"{self.name}-{number}", self.columns[1:], [row[1:] for row in rows])
            for number, (caption, rows) in enumerate(parts, 1)
        }

    def cells(self) -> list[list[Cell]]:
        """As a reader sees them."""
        best = [
            max((row[place] for row in self.rows if row[place]), default=None)
            if column.highest_is_best and len(self.rows) > 1
            else None
            for place, column in enumerate(self.columns)
        ]
        return [
            [
                Cell(column.text(value), value is not None and value == highest)
                for value, column, highest in zip(row, self.columns, best, strict=True)
            ]
            for row in self.rows
        ]

    def csv(self) -> str:
        """With numbers in full."""
        text = io.StringIO()
        rows = ([column.title for column in self.columns], *self.rows)
        csv.writer(text).writerows(map(no_formula, row) for row in rows)
        return text.getvalue()

    def latex(self) -> str:
        """A `tabular` that needs no package."""
        alignment = "".join("r" if column.format else "l" for column in self.columns)
        header = [Cell(column.title, False) for column in self.columns]
        first, *rest = (" & ".join(map(_latex_cell, row)) + r" \\" for row in (header, *self.cells()))
        lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", first, r"\hline", *rest, r"\hline"]
        return "\n".join([*lines, r"\end{tabular}", ""])


def _latex_cell(cell: Cell) -> str:
    text = cell.text.translate(LATEX)
    return rf"\textbf{{{text}}}" if cell.best else text
