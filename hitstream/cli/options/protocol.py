"""The options that name the models and set the protocol."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from hitstream.errors import HitstreamError
from hitstream.protocol import DEFAULT_CUTOFFS, Protocol, Score, Ties

SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"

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
            forget_after=parse_duration(self.forget_after, "--forget-after") if self.forget_after else None,
            **_warm_up((self.score_from or "0").strip(), events),
        )


def parse_duration(text: str, option: str) -> float:
    """Seconds, from `90`, `1s`, `10m` and the like."""
    match = re.fullmatch(rf"{NUMBER}\s*({'|'.join(SECONDS)})?", text.strip())
    if not match:
        raise HitstreamError(f"{option} takes a duration such as 500ms, 1s, 10m, 2h or 30d, not {text!r}.")
    return float(match[1]) * SECONDS[match[2] or "s"]


def parse_time(text: str, option: str) -> float:
    """Unix seconds, from an ISO 8601 time. One without a zone is UTC, as in logs."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise HitstreamError(f"{option}: {text!r} is not a time such as 2024-03-01T12:00:00Z.") from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _types(given: list[str] | None) -> tuple[str, ...]:
    return tuple(name.strip() for text in given or () for name in text.split(","))


def _warm_up(text: str, events: int | None) -> dict[str, Any]:
    if share := re.fullmatch(rf"{NUMBER}\s*%", text):
        if events is None:
            raise HitstreamError(
                f"--score-from {text} needs the stream's length. Give a count or a time here."
            )
        count = int(float(share[1]) * events / 100)
    elif text.isdecimal():
        count = int(text)
    else:
        return {"score_from_time": parse_time(text, "--score-from (a share, a count or a time)")}
    if events and count >= events:
        raise HitstreamError(
            f"--score-from {text} leaves none of the {events:,} events to score. "
            "A plain number is a count; write a time as 2024-03-01T12:00:00Z."
        )
    return {"score_from": count}
