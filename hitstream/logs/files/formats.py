"""The formats that have a name, and how a file shows its own."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, Literal

import polars as pl

from hitstream.errors import HitstreamError, suggest


@dataclass(frozen=True)
class Format:
    syntax: Literal["delimited", "json", "literal", "parquet"] = "delimited"
    first_line: str | None = None
    """A pattern that only this format's first line has."""
    file_name: str = ".*"
    """One that the name must have as well, where the line alone could be something else."""
    header: Sequence[str] = ()
    """The columns, if the file does not name them."""
    row_start: str | None = None
    """A pattern that tells this format from others with as many columns, where it was asked for."""
    quoted: bool = True
    renamed: Mapping[str, str] = field(default_factory=dict)
    item: Sequence[str] = ()
    """The columns that together make the item, if no single one does."""


_MBID = r"(?:[0-9a-f-]{36})?"
FORMATS: Final = {
    "lastfm": Format(
        first_line=rf"user_\d+\t\d{{4}}-[^\t]+\t{_MBID}\t[^\t]*\t{_MBID}\t[^\t]*",
        header=("user", "timestamp", "artist_mbid", "item_artist", "track_mbid", "track_name"),
        quoted=False,
        item=("item_artist", "track_name"),
    ),
    "palco": Format(),
    "nowplaying": Format(header=("timestamp", "user", "source", "track_name", "item_artist", "item")),
    "renttherunway": Format(
        "json",
        first_line=r'\{(?=.*"rented for")(?=.*"review_date")(?=.*"item_id").*',
        renamed={"category": "item_category", "body type": "user_body_type", "rented for": "ctx_rented_for"},
    ),
    "epinions": Format("literal", first_line=r"\{\s*u?'.*"),
    "movielens": Format(
        first_line=r"\d+(::|\t)\d+\1[\d.]+\1\d{9,10}",
        file_name=r"(u\w?\.(data|base|test)|.*\.dat)(\.\w+)?",
        header=("user", "item", "rating", "timestamp"),
        row_start=r"\W*\d+\W+\d+\W",
    ),
    "movielens-movies": Format(
        first_line=r"\d+::.*::[^:]*",
        file_name=r"movies\.dat.*",
        header=("item", "title", "genres"),
        quoted=False,
    ),
    "movielens-users": Format(
        first_line=r"\d+::[MF]::\d+::\d+::[^:]*", header=("user", "gender", "age", "occupation", "zip")
    ),
    "recbole": Format(first_line=r"(?:[^:]+:(?:token|float)(?:_seq)?(?:[\t,; ]+|$)){2,}", quoted=False),
    "jsonl": Format("json", first_line=r'[{\[]\s*(?:[{"}].*)?'),
    "parquet": Format("parquet"),
    "csv": Format(),
    "tsv": Format(),
}


def named_format(name: str) -> Format:
    if name not in FORMATS:
        raise HitstreamError(f"--format: no format is called {name!r}. {suggest(name, FORMATS)}")
    return FORMATS[name]


def recognise(file_name: str, line: str) -> str:
    for name, format in FORMATS.items():
        if (
            format.first_line
            and re.fullmatch(format.file_name, file_name, re.IGNORECASE)
            and re.fullmatch(format.first_line, line)
        ):
            return name
    return "jsonl" if re.search(r"\.(nd)?jsonl?(\.\w+)?$", file_name) else "csv"


def adapt(batch: pl.DataFrame, format: Format, renamed: Mapping[str, str]) -> pl.DataFrame:
    """A batch as published, to one with the usual names and with `|` in RecBole's sequences."""
    if sequences := [name for name in renamed if name.lower().endswith("_seq") and name in batch.columns]:
        batch = batch.with_columns(pl.col(sequences).str.replace_all(" ", "|"))
    batch = batch.rename(renamed, strict=False)
    if format.item:
        # No field of such a file holds a tab, so two items never get one id.
        parts = [pl.col(part).replace("", None) for part in format.item]
        batch = batch.with_columns(item=pl.concat_str(parts, separator="\t"))
    return batch
