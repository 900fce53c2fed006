"""Settles a mapping: by the options, else by a preset or the history, else by the fields' names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from hitstream.errors import HitstreamError, flag
from hitstream.logs.fields import names
from hitstream.logs.fields.mapping import NAMED_DETAILS, FieldMapping
from hitstream.logs.fields.times import CALENDAR, finest_of_agreeing, split_offset
from hitstream.logs.options import LogOptions


@dataclass(frozen=True, kw_only=True)
class Chooser:
    own: Sequence[str]
    """The records' fields."""
    joined: Sequence[str]
    """The columns of `--items` and `--users`, from which context and attributes may also come."""
    options: LogOptions
    base: FieldMapping | None
    """Gives the parts that no option names. It may lack some, with an empty user or item."""
    peek: Callable[[Sequence[str]], pl.DataFrame]
    """Some fields of the first records."""

    def mapping(self) -> FieldMapping:
        options, base = self.options, self.base or FieldMapping(user=[], item="")
        user = self._named("user") or base.user or self._found("user")
        item = self._named("item") or (base.sources("item") if base.item else self._found("item"))
        if both := set(item) & set(user):
            raise HitstreamError(
                f"{both.pop()!r} cannot be both the user and the item. Check --user and --item."
            )
        time, offset = self._time(base)
        rating = None if options.min_rating is None else self._one("rating") or self._found("rating")[0]
        sources: dict[str, list[str]] = {}
        for part in ("type", "served"):
            if named := self._one(part):
                sources[part] = [named]
            elif part in base.details:
                sources[part] = base.sources(part)

        every = [*self.own, *self.joined]
        asked = names.separate(options.context, every) if options.context else base.derived
        derived = [
            name
            for name in CALENDAR
            if name in asked and not (options.context and names.matches(name, every))
        ]
        taken = {*user, *item, *time, rating, *(name for chosen in sources.values() for name in chosen)}
        for detail in NAMED_DETAILS:
            sources |= self._details(detail, base, [name for name in every if name not in taken], derived)
        details = {part: chosen[0] for part, chosen in sources.items()}
        same_type = "type" in sources and "type" in base.details and details["type"] in base.sources("type")
        return FieldMapping(
            user=user,
            item=item[0],
            time=time,
            offset=offset,
            rating=rating,
            details=details,
            fallbacks={part: chosen[1:] for part, chosen in {"item": item, **sources}.items() if chosen[1:]},
            time_format=options.time_format or (base.time_format if time == base.time else None),
            missing=self._missing(base),
            types=base.types if same_type else [],
            derived=derived,
            joined=[name for name in self.joined if name in details.values()],
        )

    def _missing(self, base: FieldMapping) -> list[str]:
        given = self.options.missing
        kept = not given or (self.options.preset and "none" not in given)
        return list(dict.fromkeys([*(base.missing if kept else ()), *given]))

    def _named(self, option: str, more: Sequence[str] = ()) -> list[str]:
        given, columns = getattr(self.options, option) or (), [*self.own, *more]
        return [self._resolve(name, columns, flag(option)) for name in names.separate(given, columns)]

    def _resolve(self, name: str, columns: Sequence[str], option: str) -> str:
        return names.named_column(name, columns, option)

    def _one(self, option: str) -> str | None:
        if len(chosen := self._named(option)) > 1:
            raise HitstreamError(f"--{option} takes one column, not {len(chosen)}.")
        return chosen[0] if chosen else None

    def _candidates(self, part: str) -> list[str]:
        # `--context date` settles that `timestamp` is the time, but a lone `date` can be both.
        named = {column for name in self.options.named_columns() for column in names.matches(name, self.own)}
        return names.candidates(part, [c for c in self.own if c not in named]) or names.candidates(
            part, self.own
        )

    def _found(self, part: str) -> list[str]:
        return [names.only(part, self._candidates(part), self.own)]

    def _time(self, base: FieldMapping) -> tuple[list[str], str | None]:
        if self.options.time == "none":
            return [], None
        if self.options.time:
            written, offset, unit = split_offset(names.separate(self.options.time, self.own), self.own)
            time = [self._resolve(name, self.own, "--time") for name in written]
            return time, offset and f"{self._resolve(offset, self.own, '--time')}:{unit}"
        if base.time:
            return base.time, base.offset
        found = self._candidates("time")
        if len(found) > 1 and (finest := finest_of_agreeing(self.peek(found), self.options.time_format)):
            return [finest], None
        return [names.only("time", found, self.own)] if found else [], None

    def _details(
        self, detail: str, base: FieldMapping, free: list[str], derived: list[str]
    ) -> dict[str, list[str]]:
        option = NAMED_DETAILS[detail]
        if tuple(getattr(self.options, option)) == ("none",):
            return {}

        def by_part(columns: Sequence[str]) -> dict[str, list[str]]:
            return {f"{detail}.{name}": [column] for name, column in names.detail_names(columns).items()}

        if named := self._named(option, [*self.joined, *derived]):
            return by_part(named)
        based = {part: base.sources(part) for part in base.details if part.startswith(f"{detail}.")}
        free = [name for name in free if not any(name in chosen for chosen in based.values())]
        found = by_part(self._unasked(detail, names.find_details(detail, free)))
        # What the records have, or a table, goes before what they might have some day.
        return based | {
            part: chosen
            for part, chosen in found.items()
            if part not in based or chosen[0] in self.joined or not set(based[part]) & set(self.own)
        }

    def _unasked(self, detail: str, columns: list[str]) -> list[str]:
        """A tracker's own `user_*` fields are addresses and the like."""
        return [
            c
            for c in columns
            if c in self.joined or not (self.options.preset and detail == "user_attributes")
        ]


@dataclass(frozen=True, kw_only=True)
class LiveChooser(Chooser):
    """For a topic, whose `own` fields are only those of a sample."""

    unwanted: Sequence[str]
    """Fields that the history has, but did not use."""
    user_attributes: Sequence[str]
    """The names that the history's events carry."""

    def _resolve(self, name: str, columns: Sequence[str], option: str) -> str:
        """A field that is named may come later."""
        return super()._resolve(name, columns, option) if names.matches(name, columns) else name

    def _candidates(self, part: str) -> list[str]:
        """That nobody in the sample has logged in does not make sessions the users."""
        return [name for name in super()._candidates(part) if not names.is_session(name)]

    def _unasked(self, detail: str, columns: list[str]) -> list[str]:
        if detail == "user_attributes":
            return [c for c in columns if c in self.joined or names.short(c) in self.user_attributes]
        return [c for c in columns if c not in self.unwanted and not names.is_personal(c)]
