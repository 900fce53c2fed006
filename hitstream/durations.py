"""Durations and times, as people write them and as Python's libraries hold them."""

import re
from datetime import UTC, date, datetime, timedelta
from numbers import Real
from typing import Any, Final

from hitstream.errors import HitstreamError

SECONDS: Final = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
NUMBER: Final = r"(\d+(?:\.\d*)?|\.\d+)"


def parse_duration(given: Any, option: str) -> float:
    """Seconds, from `90`, `1s`, `10m` and the like, or from a `timedelta`."""
    given = _from_numpy(given)
    if isinstance(given, timedelta):
        return given.total_seconds()
    if isinstance(given, Real) and not isinstance(given, bool):
        return float(given)
    match = isinstance(given, str) and re.fullmatch(rf"{NUMBER}\s*({'|'.join(SECONDS)})?", given.strip())
    if not match:
        raise HitstreamError(f"{option} takes a duration such as 500ms, 1s, 10m, 2h or 30d, not {given!r}.")
    return float(match[1]) * SECONDS[match[2] or "s"]


def parse_time(given: Any, option: str) -> float:
    """Unix seconds, from an ISO 8601 time or a `datetime`. One without a zone is UTC, as in logs."""
    given = _from_numpy(given)
    try:
        time = datetime.fromisoformat(given.isoformat() if isinstance(given, date) else given)
    except ValueError, TypeError:
        raise HitstreamError(f"{option}: {given!r} is not a time such as 2024-03-01T12:00:00Z.") from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def parse_warm_up(text: str, events: int | None) -> dict[str, Any]:
    """The protocol's field for a share of so many `events`, a count or a time."""
    text = text.strip()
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


def _from_numpy(given: Any) -> Any:
    kind = getattr(getattr(given, "dtype", None), "kind", None)
    return given.astype(f"{kind}8[us]").item() if kind in ("m", "M") else given
