"""The options that name the models and set the protocol."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from hitstream.durations import parse_duration, parse_warm_up
from hitstream.errors import HitstreamError, as_flags
from hitstream.protocol import DEFAULT_CUTOFFS, Protocol, Score, Ties

Models = Annotated[
    list[str] | None,
    typer.Option(
        "--model",
        "-m",
        metavar="SPEC",
        help="A model, such as ipitf,factors=32 or ./mine.py:MyModel. Repeat it. Without it, a default set.",
    ),
]


def _option(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Protocol")


@dataclass(frozen=True)
class ProtocolOptions:
    score: Annotated[Score, _option("Which events are scored.")] = "known-user"
    score_from: Annotated[
        str | None,
        _option("End of the warm-up: a share (25%), a count (50000) or an ISO 8601 time.", metavar="WHEN"),
    ] = None
    exclude_seen: Annotated[
        bool, _option("Never recommend what the user had; leave repeats unscored.", "--exclude-seen")
    ] = False
    announced_items: Annotated[
        bool, _option("Items of --items are candidates before their first event.", "--announced-items")
    ] = False
    cutoffs: Annotated[str, _option("List lengths to score.", metavar="N,N…")] = ",".join(
        map(str, DEFAULT_CUTOFFS)
    )
    learn_on: Annotated[list[str] | None, _option("Learn only these event types.", metavar="TYPE")] = None
    score_on: Annotated[list[str] | None, _option("Score only these event types.", metavar="TYPE")] = None
    ties: Annotated[
        Ties | None,
        _option("Events of one time: test all before learning any (default), or learn each before the next."),
    ] = None
    learn_delay: Annotated[
        str | None, _option("Learn an event only this long after its time, such as 10m.", metavar="DURATION")
    ] = None
    forget_after: Annotated[
        str | None, _option("Drop users who were idle this long, such as 30d.", metavar="DURATION")
    ] = None
    forget_items_after: Annotated[
        str | None, _option("Drop items that nobody chose for this long, such as 7d.", metavar="DURATION")
    ] = None

    @as_flags(Protocol)
    def protocol(self, events: int | None = None) -> Protocol:
        """`events` is the length of the stream, where it is known."""
        if not re.fullmatch(r"\s*\d+(\s*,\s*\d+)*\s*", self.cutoffs):
            raise HitstreamError(f"--cutoffs takes whole numbers such as 1,5,10,20, not {self.cutoffs!r}.")
        return Protocol(
            score=self.score,
            exclude_seen=self.exclude_seen,
            announced_items=self.announced_items,
            cutoffs=tuple(map(int, self.cutoffs.split(","))),
            learn_on=_types(self.learn_on),
            score_on=_types(self.score_on),
            ties=self.ties or "together",
            learn_delay=parse_duration(self.learn_delay or "0", "--learn-delay"),
            forget_after=_span(self.forget_after, "--forget-after"),
            forget_items_after=_span(self.forget_items_after, "--forget-items-after"),
            **parse_warm_up(self.score_from or "0", events),
        )


def _span(text: str | None, option: str) -> float | None:
    return parse_duration(text, option) if text else None


def _types(given: list[str] | None) -> tuple[str, ...]:
    return tuple(name.strip() for text in given or () for name in text.split(","))
