"""How to read a log. Each field is the command-line option of the same name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any

from hitstream.errors import HitstreamError
from hitstream.shares import parse_share


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """Columns that are not named here are found by their names."""

    user: Sequence[str] = ()
    """The user's column, then those to fall back on where it is empty."""
    item: str | Sequence[str] | None = None
    """Of several, the first that a record has."""
    time: str | None = None
    context: Sequence[str] = ()
    item_attribute: Sequence[str] = ()
    user_attribute: Sequence[str] = ()
    type: str | None = None
    served: str | None = None
    rating: str | None = None
    preset: str | None = None
    missing: Sequence[str] = ()
    value: str | None = None
    segment: Sequence[str] = ()
    """These two weigh and split the results. They change no event."""

    format: str | None = None
    header: Sequence[str] = ()
    """The columns of a file that does not name them."""
    encoding: str = "utf-8"
    time_format: str | None = None
    skip_bad_rows: bool = False
    items: Any = None
    users: Any = None
    notices: Any = None
    """Each is a path or a data frame."""

    min_rating: float | None = None
    min_user_events: int = 1
    min_item_events: int = 1
    sample_users: int | str | None = None
    """So many users, or a share of them such as "5%"."""
    sample_seed: int = 0
    limit: int | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.default == ():
                names = getattr(self, field.name) or ()
                object.__setattr__(self, field.name, (names,) if isinstance(names, str) else tuple(names))
        if not isinstance(self.item, str | None):
            object.__setattr__(
                self, "item", tuple(self.item) if len(self.item) > 1 else next(iter(self.item), None)
            )
        object.__setattr__(self, "header", tuple(n.strip() for text in self.header for n in text.split(",")))
        if isinstance(self.sample_users, str) and re.fullmatch(r"\s*[-+]?\d+\s*", self.sample_users):
            object.__setattr__(self, "sample_users", int(self.sample_users))
        if self.sample_share == 0:
            raise HitstreamError("`sample_users` must be above 0%.")
        for name in ("min_user_events", "min_item_events", "sample_users", "limit"):
            if not isinstance(count := getattr(self, name), str | None) and count < 1:
                raise HitstreamError(f"`{name}` must be 1 or more, not {count}.")
        if self.sample_seed < 0:
            raise HitstreamError(f"`sample_seed` must be 0 or more, not {self.sample_seed}.")

    @property
    def sample_share(self) -> float | None:
        return (
            parse_share(self.sample_users, "`sample_users`") if isinstance(self.sample_users, str) else None
        )

    def named_columns(self) -> list[str]:
        items = [self.item] if isinstance(self.item, str) else self.item or ()
        given = (*self.user, *items, self.time, self.type, self.served, self.rating)
        given += (*self.context, *self.item_attribute, *self.user_attribute)
        return [name for text in given if text for name in text.split(",")]

    def given(self) -> dict[str, Any]:
        """Those that are not at their default, as JSON holds them. `LogOptions(**that)` gives them back."""
        stored = {field.name: (_as_json(getattr(self, field.name)), field.default) for field in fields(self)}
        return {name: value for name, (value, default) in stored.items() if value != _as_json(default)}


def _as_json(value: Any) -> Any:
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, PathLike):
        return str(value)
    return value.item() if getattr(value, "ndim", None) == 0 else "a data frame"
