"""The rules of a comparison. Two models' ranks can be paired only under the same protocol."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from itertools import product
from math import isfinite
from typing import Any, Final, Literal, Self, get_args

from hitstream.durations import parse_duration
from hitstream.errors import HitstreamError, is_misspelt, suggest

Score = Literal["known-user", "known-context", "all"]
Ties = Literal["together", "in-order"]
DEFAULT_CUTOFFS: Final = (1, 5, 10, 20)
MAX_CUTOFF: Final = 250
"""A rank is kept in one byte."""
DURATIONS: Final = ("learn_delay", "forget_after", "forget_items_after")
"""Seconds, which may be given as "10m" or as a `timedelta`."""
EARLIER_DEFAULTS: Final = {"ties": "in-order"}
"""What held before each of these fields existed. Any other new field must default to what held before it."""


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """Which events are scored, against which candidates, and when a model may learn them."""

    score: Score = "known-user"
    score_from: int = 0
    """Events with a lower number are a warm-up."""
    score_from_time: float | None = None
    """So are events with an earlier time."""
    exclude_seen: bool = False
    announced_items: bool = False
    """An item is a candidate from its announcement on, and not only from its first event."""
    cutoffs: tuple[int, ...] = DEFAULT_CUTOFFS
    learn_on: tuple[str, ...] = ()
    """Event types to learn from. Empty means all, here and in `score_on`."""
    score_on: tuple[str, ...] = ()
    ties: Ties = "together"
    """Whether events of one time are all tested before any is learned, or each is learned before the next."""
    learn_delay: float = 0.0
    """Seconds of the stream's clock between an event and its learning."""
    forget_after: float | None = None
    """Seconds of the stream's clock after which an idle user is dropped."""
    forget_items_after: float | None = None
    """And after which an item that nobody chose is."""

    def __post_init__(self) -> None:
        for name in DURATIONS:
            if (duration := getattr(self, name)) is not None:
                object.__setattr__(self, name, parse_duration(duration, f"`{name}`"))
        for name in ("cutoffs", "learn_on", "score_on"):
            values = getattr(self, name)
            object.__setattr__(
                self, name, (values,) if isinstance(values, str) else tuple(sorted(set(values)))
            )
        for what, given, rules in (("score rule", self.score, Score), ("rule for ties", self.ties, Ties)):
            if given not in get_args(rules):
                raise HitstreamError(f"No {what} is called {given!r}. {suggest(str(given), get_args(rules))}")
        if isinstance(self.score_from, str) or self.score_from % 1:
            raise HitstreamError(
                f"score_from counts events, so it cannot be {self.score_from!r}. "
                "For a share or a time, give it to evaluate itself, as in evaluate(log, score_from='25%')."
            )
        object.__setattr__(self, "score_from", int(self.score_from))
        if not self.cutoffs or not all(cutoff in range(1, MAX_CUTOFF + 1) for cutoff in self.cutoffs):
            raise HitstreamError(f"Cutoffs must be whole numbers from 1 to {MAX_CUTOFF}, not {self.cutoffs}.")
        if self.score_from < 0 or not (isfinite(self.learn_delay) and self.learn_delay >= 0):
            raise HitstreamError("`score_from` and `learn_delay` must be zero or more.")
        for name, what in (("forget_after", "users"), ("forget_items_after", "items")):
            if (idle := getattr(self, name)) is not None and not idle > self.learn_delay:
                raise HitstreamError(
                    f"`{name}` must be above zero and longer than `learn_delay`, "
                    f"or {what} would be dropped before they are learned."
                )

    @classmethod
    def stored(cls, fields: Mapping[str, Any]) -> Self:
        """From what `as_dict` gave, in this release or an earlier one."""
        if unknown := fields.keys() - cls.__dataclass_fields__.keys():
            raise HitstreamError(
                f"The protocol's {min(unknown)!r} is from a later hitstream. Upgrade to read it."
            )
        return cls(**{**EARLIER_DEFAULTS, **fields})

    def check_types(self, present: Iterable[str | None]) -> None:
        """Refuse `score_on` or `learn_on` if it matches none of a whole stream's types, or misspells one."""
        types = sorted(filter(None, set(present)))
        for option, wanted in (("--score-on", self.score_on), ("--learn-on", self.learn_on)):
            if wanted and not types:
                raise HitstreamError(
                    f"{option} needs event types, and no event has one. Name their column with --type."
                )
            if wanted and not set(wanted).intersection(types):
                raise HitstreamError(
                    f"{option} {','.join(wanted)} matches no event's type. {suggest(wanted[0], types[:50])}"
                )
            for absent, other in product(sorted({*wanted} - {*types}), sorted({*types} - {*wanted})):
                if is_misspelt(absent, other):
                    raise HitstreamError(
                        f"{option} {absent} matches no event's type. Did you mean {other!r}? "
                        f"Correct it or leave it out. The types are: {', '.join(types[:50])}."
                    )

    @property
    def waits(self) -> bool:
        """Whether events of one time are all tested before any is learned."""
        return self.ties == "together" or self.learn_delay > 0

    @property
    def depth(self) -> int:
        """The worst rank that is not a miss."""
        return self.cutoffs[-1]

    def as_dict(self) -> dict[str, Any]:
        """As JSON holds it. `stored` gives it back."""
        return {
            name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()
        }
