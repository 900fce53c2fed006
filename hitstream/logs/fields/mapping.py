"""Which fields of a record go where in an event."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Final, Self

from hitstream.errors import flag
from hitstream.logs.fields.cells import USUALLY_MISSING
from hitstream.logs.files.paths import Selection

NAMED_DETAILS: Final = {
    "context": "context",
    "item_attributes": "item_attribute",
    "user_attributes": "user_attribute",
}
"""Each with the option that names its columns."""
_ALWAYS_WRITTEN: Final = ("user", "item", "time", "rating", "details")


@dataclass(frozen=True, kw_only=True)
class FieldMapping:
    user: list[str]
    """With its fallbacks."""
    item: str
    time: list[str] = field(default_factory=list)
    """None, one, or a date and a time of day."""
    rating: str | None = None
    details: dict[str, str] = field(default_factory=dict)
    """The source of each further column of a log's frame, such as `type` or `context.device`."""
    fallbacks: dict[str, list[str]] = field(default_factory=dict)
    """For the `item` or a detail, where to look next."""
    offset: str | None = None
    """A number that is added to the time, as `PATH:UNIT`."""
    time_format: str | None = None
    missing: list[str] = field(default_factory=list)
    """As `--missing` has it."""
    types: list[str] = field(default_factory=list)
    """If there are any, records of other types are filtered."""
    derived: list[str] = field(default_factory=list)
    """The sources that are no fields, but come from the time."""
    joined: list[str] = field(default_factory=list)
    """Those that come from `--items` or `--users`."""

    def sources(self, part: str) -> list[str]:
        """For the `user`, the `item` or a detail, in the order in which they are tried."""
        if part == "user":
            return self.user
        return [self.item if part == "item" else self.details[part], *self.fallbacks.get(part, ())]

    def parts(self) -> list[str]:
        """Those that records hold themselves."""
        elsewhere = (*self.derived, *self.joined)
        return ["user", "item", *(part for part, name in self.details.items() if name not in elsewhere)]

    def paths(self) -> list[str]:
        """All that are read from a record."""
        names = [name for part in self.parts() for name in self.sources(part)]
        names += filter(None, [*self.time, self.offset and self.offset.rpartition(":")[0], self.rating])
        return list(dict.fromkeys(names))

    def absent(self, has_fallback: bool = False) -> list[str]:
        """The texts that are an empty cell."""
        usual = USUALLY_MISSING if has_fallback and "none" not in self.missing else ()
        return [*usual, *(text for text in self.missing if text != "none")]

    def selection(self, among: Collection[str] | None = None) -> Selection:
        paths = [
            path
            for path in self.paths()
            if among is None or path.removesuffix("[]") in among or path in among
        ]
        items = [path for path in self.sources("item") if path in paths]
        return Selection(paths, items, frozenset(self.absent("item" in self.fallbacks)))

    def without(self, parts: Collection[str]) -> Self:
        return replace(
            self,
            details={part: name for part, name in self.details.items() if part not in parts},
            fallbacks={part: names for part, names in self.fallbacks.items() if part not in parts},
        )

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value or name in _ALWAYS_WRITTEN}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})

    def reading(self) -> dict[str, Any]:
        """As a log's `reading` has it."""
        return {"columns": self.as_json()}

    def by_option(self) -> dict[str, str]:
        """What each option comes to, in words. Those that come to nothing are left out."""
        found: dict[str, str] = {
            part: " or ".join(self.sources(part))
            for part in ("user", "item", "type", "served")
            if part in ("user", "item", *self.details)
        }
        found["time"] = " + ".join(filter(None, [*self.time, self.offset]))
        for detail, option in NAMED_DETAILS.items():
            parts = sorted(part for part in self.details if part.startswith(f"{detail}."))
            found[option] = ", ".join(" or ".join(self.sources(part)) for part in parts)
        found |= {"time_format": self.time_format or "", "missing": ", ".join(sorted(self.missing))}
        found["preset"] = f"only {', '.join(self.types)}" if self.types else ""
        return {flag(option): words for option, words in found.items() if words}

    def changes(self, new: FieldMapping) -> list[str]:
        was, now = self.by_option(), new.by_option()
        return [
            f"{option} was {was.get(option, 'none')!r} and is now {now.get(option, 'none')!r}"
            for option in was | now
            if was.get(option) != now.get(option)
        ]

    def __str__(self) -> str:
        return "; ".join(
            f"{option[2:].replace('-', ' ')}: {words}" for option, words in self.by_option().items()
        )
