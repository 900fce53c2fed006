"""One HTML page that needs no network, with its figures and tables as files beside it."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, Final, NamedTuple

from hitstream import __version__
from hitstream.report.tables import Table

LONGEST_OPEN_TABLE: Final = 28
"""The pairs of eight models. A longer table shows only its first rows until it is unfolded."""


@dataclass(frozen=True)
class Figure:
    name: str
    description: str
    svg: bytes
    canvas: Any = field(repr=False)
    """The same in matplotlib."""

    @property
    def data_url(self) -> str:
        return f"data:image/svg+xml;base64,{b64encode(self.svg).decode()}"


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    tables: Sequence[Table] = ()
    figures: Sequence[Figure] = ()
    command: str | None = None


class Bar(NamedTuple):
    label: str
    figure: str
    length: float
    """From 0 to 1."""


class Card(NamedTuple):
    title: str
    headline: str
    text: str
    bars: Sequence[Bar]


@dataclass(frozen=True)
class Page:
    title: str
    conclusion: Sequence[str]
    warnings: Sequence[str]
    sections: Sequence[Section]
    cards: Sequence[Card] = ()
    remarks: Sequence[str] = ()
    """Under the cards."""
    details: Sequence[Section] = ()
    """For the specialist, after all else."""

    def html(self, tables: str | None = None) -> str:
        """`tables` is the folder that has them as files."""
        from jinja2 import Template

        source = files(__package__).joinpath("page.html").read_text("utf-8")
        template: Template = Template(source, autoescape=True, trim_blocks=True)
        return template.render(page=self, version=__version__, tables=tables, longest_open=LONGEST_OPEN_TABLE)

    def write(self, folder: Path, name: str, tables: str = "tables") -> None:
        """Into a scratch folder; see `staged`."""
        texts = {name: self.html(tables)}
        for section in (*self.sections, *self.details):
            for figure in section.figures:
                texts[f"figures/{figure.name}.svg"] = figure.svg.decode()
            for table in section.tables:
                texts |= {
                    f"{tables}/{table.name}.csv": table.csv(),
                    f"{tables}/{table.name}.tex": table.latex(),
                }
        for path, text in texts.items():
            (folder / path).parent.mkdir(exist_ok=True)
            # A path from the command line may hold bytes that are not UTF-8.
            (folder / path).write_text(text, "utf-8", errors="backslashreplace", newline="")
