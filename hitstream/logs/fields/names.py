"""Which column plays which part, found by name."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Final

from hitstream.errors import HitstreamError, suggest
from hitstream.logs.files.table import shorten

MOST_SHOWN: Final = 100


def _spellings(beginnings: str, endings: str) -> set[str]:
    return {(a + b).replace("-", "") for a in beginnings.split() for b in endings.split()}


SPELLINGS: Final = {
    "user": _spellings("user customer visitor", "- id key uuid no number")
    | _spellings("u cust member client account buyer shopper listener reviewer viewer", "id")
    | {"userhash"},
    "item": _spellings("item product movie track song article book", "- id key uuid no number code")
    | _spellings("i sku video venue business game news content listing recipe", "id")
    | {"sku", "asin", "isbn", "stockcode"},
    "time": _spellings(
        "- event unix review unixreview invoice order purchase", "timestamp time ts date datetime"
    )
    | _spellings("timestamp time ts", "utc s ms us ns")
    | {"createdat", "occurredat", "playedat", "purchasedat", "tdat", "utctimestamp", "epoch"},
    "rating": {"rating", "ratings", "stars", "overall", "score", "bookrating"},
}
_USUAL = set().union(*SPELLINGS.values())
_SESSIONS = _spellings("session visit usersession", "- id key")
_LAST_RESORTS = {
    "user": [{"username"}, _SESSIONS],
    "item": [{"itemname", "productname"}, {"lineitemsku", "variantsku", "productsku", "itemsku"}],
    "time": [
        {"dateadded", "derivedtstamp"}
        | _spellings("added viewed clicked ordered rated watched listened", "at on")
        | _spellings("click view play rating transaction", "timestamp time date datetime")
    ],
}
"""In this order. Beside a usual name, these are something else."""
_PERSONAL = re.compile(
    r"(session|cookie|ip|e?mail|phone)(id|key|addr|address|number)?|(first|last|full)?name|address|token|fingerprint"
)
_PREFIXES = {
    "context": "ctx",
    "item_attributes": "item_attributes|item",
    "user_attributes": "user_attributes|user",
}
_PREFIXED = r"(?i:{})(?:[\W_]+|(?<=[a-z])(?=[A-Z]))(.+)"
_ANY_PREFIXED = re.compile(_PREFIXED.format("|".join([*_PREFIXES.values(), "context"])))


def plain(name: str) -> str:
    """`User ID`, `userId` and `user_id` are all `userid`."""
    return re.sub(r"[\W_]", "", untyped(name)).lower()


def untyped(name: str) -> str:
    """Without the type that RecBole adds to a column's name."""
    return re.sub(r"(?i):(token|float)(_seq)?$", "", name)


def short(column: str) -> str:
    """`item_category` is `category`, and so is `items[].item_category`."""
    column = column.rpartition("[].")[2]
    return match[1] if (match := _ANY_PREFIXED.fullmatch(column)) else column


def usual(column: str, more: Collection[str] = ()) -> bool:
    """Whether a name is that of a user, an item, a time or a rating, or one of `more`."""
    return plain(column) in _USUAL or plain(column) in map(plain, more)


def candidates(part: str, columns: Sequence[str]) -> list[str]:
    """The columns whose name is a usual one for the `user`, `item`, `time` or `rating`."""
    found = [column for column in columns if plain(column) in SPELLINGS[part]]
    for spellings in _LAST_RESORTS.get(part, ()):
        found = found or [column for column in columns if plain(column) in spellings]
    return found


def only(part: str, found: Sequence[str], columns: Sequence[str]) -> str:
    """The one of the `candidates`. Nothing is guessed."""
    if len(found) > 1:
        raise HitstreamError(
            f"The {part} could be in {' or '.join(map(repr, found))}. Name its column with --{part}."
        )
    if not found:
        likeliest = sorted(columns, key=lambda column: not SPELLINGS[part].intersection(words(column)))
        shown = ", ".join(repr(shorten(column)) for column in likeliest[:MOST_SHOWN])
        more = f" and {len(columns) - MOST_SHOWN:,} more" * (len(columns) > MOST_SHOWN)
        raise HitstreamError(
            f"No column is called like the {part}: there are {shown or 'none'}{more}. Name its column with --{part}."
        )
    return found[0]


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def is_session(column: str) -> bool:
    return plain(column) in _SESSIONS


def is_personal(column: str) -> bool:
    """Whether a prefixed name such as `user_email` or `ctx_ip` is that of one person or visit."""
    return not plain(column).startswith("item") and bool(_PERSONAL.fullmatch(plain(short(column))))


def may_be_time(column: str) -> bool:
    return short(column) == column and bool(
        re.search(r"date|time|stamp|\b(at|on|ts|dt|when)$", " ".join(words(column)))
    )


def separate(given: str | Sequence[str], columns: Sequence[str]) -> list[str]:
    """`--user a,b` is `--user a --user b`, unless a column has that very name."""
    texts = [given] if isinstance(given, str) else given
    return [name for text in texts for name in ([text] if text in columns else text.split(","))]


def matches(name: str, columns: Sequence[str]) -> list[str]:
    """The columns of this name: exactly, else in any letter case, else after their prefix."""
    return (
        [column for column in columns if column == name]
        or [column for column in columns if plain(column) == plain(name)]
        or [column for column in columns if plain(short(column)) == plain(name)]
    )


def named_column(name: str, columns: Sequence[str], option: str) -> str:
    found = matches(name, columns)
    if len(found) != 1:
        hint = suggest(name, map(shorten, found or columns))
        raise HitstreamError(f"{option}: no column is called {name!r}. {hint}")
    return found[0] + "[]" * (name.endswith("[]") and not found[0].endswith("[]"))


def find_details(detail: str, columns: Iterable[str]) -> list[str]:
    """`ctx_*` for the `context`, `item_*` and `user_*` for the `item_attributes` and `user_attributes`."""
    prefixed = re.compile(_PREFIXED.format(_PREFIXES[detail]))
    return [
        column
        for column in columns
        if prefixed.fullmatch(column) and not usual(column) and "[]." not in column
    ]


def detail_names(columns: Iterable[str]) -> dict[str, str]:
    """Columns by the name that events carry: without their prefix, unless two would then be alike."""
    names = {column: short(column) for column in columns}
    uses = Counter(names.values())
    return {name if uses[name] == 1 else column: column for column, name in names.items()}
