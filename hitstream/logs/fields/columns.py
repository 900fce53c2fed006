"""The plan of a read: which of a table's columns go where."""

from collections.abc import Sequence
from dataclasses import dataclass

from hitstream.errors import HitstreamError
from hitstream.logs.fields.names import detail_names, find_column, find_details, matches, named_column
from hitstream.logs.fields.times import CALENDAR
from hitstream.logs.options import LogOptions


@dataclass(frozen=True)
class Columns:
    user: list[str]
    """With its fallbacks."""
    item: str
    time: list[str]
    """None, one, or a date and a time of day."""
    rating: str | None
    details: dict[str, str]
    """The source of each further column of the log's frame."""

    def used(self) -> list[str]:
        names = [*self.user, self.item, *self.time, self.rating, *self.details.values()]
        return [name for name in dict.fromkeys(names) if name]


def choose_columns(own: Sequence[str], joined: Sequence[str], options: LogOptions) -> Columns:
    """Context and attributes may also come from the `joined` columns of `--items` and `--users`."""
    named = {column for name in options.named_columns() for column in matches(name, own)}

    def choose(part: str, required: bool = True) -> list[str]:
        if given := getattr(options, part):
            return _named([given] if isinstance(given, str) else given, own, part)
        # `--context date` settles that `timestamp` is the time, but a lone `date` can be both.
        found = find_column(part, [column for column in own if column not in named], required=False)
        found = found or find_column(part, own, required=required)
        return [found] if found else []

    def one(part: str) -> str:
        chosen = choose(part)
        if len(chosen) > 1:
            raise HitstreamError(f"--{part} takes one column, not {len(chosen)}.")
        return chosen[0]

    user, item = choose("user"), one("item")
    if item in user:
        raise HitstreamError(f"{item!r} cannot be both the user and the item. Check --user and --item.")
    time = [] if options.time == "none" else choose("time", required=False)
    rating = None if options.min_rating is None else one("rating")
    details = {part: one(part) for part in ("type", "served") if getattr(options, part)}

    every = [*own, *joined]
    free = [column for column in every if column not in (*user, item, *time, rating, *details.values())]
    derived = [
        name for name in CALENDAR if name in ",".join(options.context).split(",") and not matches(name, every)
    ]
    if derived and not time:
        raise HitstreamError(f"--context {derived[0]} needs a column of that name, or a time. Give --time.")
    for detail in ("context", "item_attributes", "user_attributes"):
        option = detail.removesuffix("s")
        chosen = _named(getattr(options, option), every + derived, option) or find_details(detail, free)
        details |= {f"{detail}.{name}": column for name, column in detail_names(chosen).items()}
    return Columns(user=user, item=item, time=time, rating=rating, details=details)


def _named(given: Sequence[str], columns: Sequence[str], option: str) -> list[str]:
    """`--user a,b` is `--user a --user b`, unless a column has that very name."""
    names = [name for text in given for name in ([text] if text in columns else text.split(","))]
    return [named_column(name, columns, "--" + option.replace("_", "-")) for name in names]
