"""What the columns of a product table are: categories, quantities, or a title."""

import re
from itertools import pairwise
from typing import Final

import numpy as np
import polars as pl

from hitstream.logs.fields.cells import BETWEEN, USUALLY_MISSING
from hitstream.logs.fields.doubts import FEW, NEARLY_ALL
from hitstream.logs.fields.names import plain, short, words

BANDS: Final = 10
_TITLE: Final = re.compile(r"(product|movie|book|track|song|article|display|prod)?(title|name|label)")
_QUANTITY: Final = re.compile(
    "prices?|cost|amount|value|msrp|cents|weight|length|width|height|volume|duration|runtime|minutes|seconds|ms|"
    "pages|words|count|stock|quantity|views|sales"
)
_CODE: Final = re.compile("id|code|no|key|sku|ean|upc|gtin|isbn|category|version")
_CURRENCY: Final = r"^(?:[A-Z]{3}|[A-Z]{0,2}\p{Sc})\s*|\s*(?:[A-Z]{3}|\p{Sc})$"


def title_of(columns: list[str]) -> str | None:
    return next((name for name in columns if _TITLE.fullmatch(plain(short(name)))), None)


def is_unique(cells: pl.Series) -> bool:
    """Whether nearly every item has a value of its own, as with a description or a picture's address."""
    values = cells.str.split(BETWEEN).explode().drop_nulls()
    return len(values) >= FEW and values.n_unique() >= NEARLY_ALL * len(values)


def banded(cells: pl.Series) -> pl.Series | None:
    """Quantities as bands with about as many items in each. Whole numbers are codes, unless their name says not."""
    named = words(cells.name)
    if any(map(_CODE.fullmatch, named)) or cells.n_unique() <= 2 * BANDS:
        return None
    numbers = as_numbers(cells)
    known = numbers.drop_nulls().to_numpy()
    quantity = any(map(_QUANTITY.fullmatch, named))
    filled = cells.count() - int(cells.is_in(USUALLY_MISSING).sum())
    if len(known) <= (0.5 if quantity else NEARLY_ALL) * filled or not (quantity or (known % 1).any()):
        return None
    # Round edges are easy to read, and stay where they are when a few products come or go.
    quantiles = np.quantile(known, np.arange(1, BANDS) / BANDS)
    for digits in range(2, 16):
        edges = sorted({float(f"{edge:.{digits}g}") for edge in quantiles})
        if 3 * len(edges) > 2 * len(set(quantiles)):
            break
    shown = [np.format_float_positional(edge, trim="-") for edge in edges]
    labels = [
        f"under {shown[0]}",
        *(f"{low} to {high}" for low, high in pairwise(shown)),
        f"{shown[-1]} or more",
    ]
    places = np.searchsorted(edges, numbers.fill_null(0).to_numpy(), "right")
    return pl.Series(cells.name, labels).gather(places).set(numbers.is_null(), None)


def as_numbers(cells: pl.Series) -> pl.Series:
    """`$1,299.00` and `1.299,00 €` are numbers. A comma before one or two last digits makes all commas decimal."""
    bare = cells.str.replace_all(_CURRENCY, "").str.replace_all(r"[\s']", "")
    if bare.str.contains(r",\d\d?$").any():
        bare = bare.str.replace_all(r"\.(\d{3})", "$1").str.replace(",", ".")
    numbers = bare.str.replace_all(",", "").cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite().fill_null(True), None)
