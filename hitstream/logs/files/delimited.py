"""CSV and its kin. polars takes the well-formed chunks; the others go line by line, to name each bad one."""

import csv
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Final

import polars as pl

from hitstream.logs.files.paths import FAULT, ROW
from hitstream.logs.files.text import MAX_LINE, File

SEPARATORS: Final = (",", "\t", ";", "|", "::", " ")
FEW_ROWS: Final = 1 << 15
"""In a batch that is read line by line, so that a bad row is reported soon."""
_ONE_BYTE = "\x1e"
csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


@dataclass(frozen=True)
class Layout:
    separator: str
    columns: Sequence[str]
    skip: int
    """The lines before the first row: the header, and what stands above it."""
    quoted: bool = True


def fields(line: str, separator: str) -> list[str]:
    if len(separator) > 1:
        line, separator = line.replace(separator, _ONE_BYTE), _ONE_BYTE
    reader = csv.reader([line], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def widest(line: str) -> str:
    """The separator that parts a line into the most fields. A space is the last resort."""
    return max(SEPARATORS, key=lambda s: 1.5 if s == " " and s in line else len(fields(line, s)))


def find_header(lines: Sequence[str], expected: Callable[[str], bool]) -> Layout:
    """The first line with two `expected` names, so that a title above the header does no harm."""
    best, layout = (-1, 0, False), Layout(",", lines[:1], 1)
    for number, line in enumerate(lines, 1):
        if best[0] == 2:
            break
        likeliest = widest(line)
        for separator in () if re.fullmatch(r'"?sep=."?\W*', line) else SEPARATORS:
            if len(names := fields(line, separator)) > 1 and (separator != " " or likeliest == " "):
                merit = (min(2, sum(map(expected, names))), -number, separator == likeliest)
                if merit > best:
                    best, layout = merit, Layout(separator, names, number)
    return layout


def batches(file: File, layout: Layout) -> Iterator[pl.DataFrame]:
    separator = layout.separator if len(layout.separator) == 1 else _ONE_BYTE
    line, unfinished = 1, ""
    for chunk in chain(file.chunks(), [""]):
        text = unfinished + (chunk.replace(layout.separator, separator) if separator == _ONE_BYTE else chunk)
        while text and line <= layout.skip:
            text, line = text[text.index("\n") + 1 :], line + 1
        if not text:
            continue
        frame, unfinished = _at_once(text, separator, layout), ""
        if frame is not None:
            yield frame.with_row_index(ROW, line)
            line += len(frame)
        else:
            lines = text.split("\n")[:-1]
            more = len(chunk) > 0 and len(text) < 2 * MAX_LINE
            used = yield from _by_line(lines, line, separator, layout, more)
            line, unfinished = line + used, "".join(f"{rest}\n" for rest in lines[used:])


def _at_once(text: str, separator: str, layout: Layout) -> pl.DataFrame | None:
    """A row for each line, or None if a line has too many fields or unusual quotes."""
    quoted = layout.quoted and '"' in text
    between = f"\\x{ord(separator):02x}\\n"
    tidy = rf'\A(?:(?:"(?:[^"\n]|"")*"|[^"{between}]*)[{between}])*\z'
    if separator == " " or (quoted and not pl.Series([text]).str.contains(tidy).item()):
        return None
    try:
        return pl.read_csv(
            text.encode(),
            has_header=False,
            separator=separator,
            quote_char='"' if quoted else None,
            schema=dict.fromkeys(layout.columns, pl.String),
        )
    except pl.exceptions.PolarsError:
        return None


def _by_line(
    lines: list[str], first: int, separator: str, layout: Layout, more: bool
) -> Generator[pl.DataFrame, None, int]:
    """Returns how many lines its rows took: with `more` to come, an open quote waits for it."""
    width = len(layout.columns)
    schema = {ROW: pl.UInt32, FAULT: pl.String} | dict.fromkeys(layout.columns, pl.String)
    rows: list[tuple[int | str | None, ...]] = []
    at = 0
    while at < len(lines):
        cells: list[str] | None = lines[at].split(separator)
        taken = 1
        if separator == " " or (layout.quoted and '"' in lines[at]):
            cells, taken = _record(lines, at, separator, width)
        if cells is None and more and at + taken == len(lines):
            break
        if cells is None:
            cells, taken, fault = [], 1, "has a quote that is not closed, or text after one"
        elif any(map(str.strip, cells[width:])):
            fault = f"has {len(cells)} fields where there are {width} columns"
        else:
            fault = None
        rows.append((first + at, fault, *cells[:width], *[None] * (width - len(cells))))
        at += taken
        if len(rows) == FEW_ROWS:
            yield pl.DataFrame(rows, schema, orient="row")
            rows = []
    yield pl.DataFrame(rows, schema, orient="row")
    return at


def _record(lines: list[str], at: int, separator: str, width: int) -> tuple[list[str] | None, int]:
    """The cells of the record that starts at a line, or None; and how many lines were read for it."""
    following = (lines[number] + "\n" for number in range(at, len(lines)))
    reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True)
    cells: list[str] | None
    try:
        cells = next(reader)
    except csv.Error:
        snug = re.sub(rf'" +(?={re.escape(separator)}|$)', '"', lines[at])
        cells = None if snug == lines[at] else _record([snug], 0, separator, width)[0]
    # Many writers of TSV never quote. Where the lines are whole rows as they stand, a quote is a character.
    if separator == "\t" and (cells is None or len(cells) != width or reader.line_num > 1):
        spanned = lines[at : at + min(2, reader.line_num)]
        if all(line.count("\t") == width - 1 for line in spanned):
            return lines[at].split("\t"), 1
    return cells, reader.line_num
