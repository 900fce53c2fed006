"""Keywords, sorted into the options for reading a log and the protocol, and checked."""

from collections.abc import Mapping
from dataclasses import fields, replace
from datetime import timedelta
from numbers import Real
from typing import Any, Final, Literal, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from hitstream.durations import SECONDS, parse_duration, parse_time, parse_warm_up
from hitstream.errors import HitstreamError, suggest
from hitstream.logs.files.records import is_frame
from hitstream.logs.log import Log
from hitstream.logs.options import LogOptions
from hitstream.logs.read import read_log
from hitstream.protocol import DURATIONS, Protocol

TABLES: Final = ("items", "users", "notices")
_LENIENT: Final = ConfigDict(coerce_numbers_to_str=True)  # pandas numbers the columns that have no names


class Keywords:
    """They override `options` and `protocol`. All that can be refused without the log is refused at once."""

    def __init__(
        self, given: Mapping[str, Any], options: LogOptions, protocol: Protocol | None = None
    ) -> None:
        """Without a `protocol`, only reading is asked for."""
        known = [field.name for kind in (LogOptions, *[Protocol] * bool(protocol)) for field in fields(kind)]
        for name in given.keys() - known:
            nearest = suggest(name, [*known, "models"] if protocol else known)
            raise HitstreamError(f"There is no option {name!r}. {nearest}")
        given = {name: value for name, value in given.items() if value is not None}
        self._score_from = given.pop("score_from", None)
        self._options = _replaced(options, LogOptions, given)
        self._protocol = _replaced(protocol or Protocol(), Protocol, given)

    def log(self, source: Any) -> Log:
        return read_log(source, self._options)

    def protocol(self, log: Log) -> Protocol:
        if (given := self._score_from) is None:
            return self._protocol
        warm_up: dict[str, Any]
        if isinstance(given, timedelta):
            warm_up = {"score_from_time": _beginning(log) + parse_duration(given, "score_from")}
        elif isinstance(given, Real) and 0 < float(given) < 1:
            warm_up = {"score_from": int(float(given) * len(log))}
        elif isinstance(given, str | Real):
            warm_up = parse_warm_up(str(given).removesuffix(".0"), len(log))
        else:
            warm_up = {"score_from_time": parse_time(given, "score_from")}
        if warm_up.get("score_from_time", 0) > log.frame["time"][-1]:
            raise HitstreamError(f"score_from is {given}, which is after the log's last event.")
        return replace(self._protocol, **{"score_from": 0, "score_from_time": None, **warm_up})


def _beginning(log: Log) -> float:
    """One user's time that lies over a day before all others may be a wrong clock's."""
    times = log.frame["time"]
    after = min(times.search_sorted(times[0], "right"), len(times) - 1)
    is_stray = times[after] - times[0] > SECONDS["d"] and log.frame["user"][:after].n_unique() == 1
    return float(times[after if is_stray else 0])


def checked(name: str, value: Any, kind: Any) -> Any:
    try:
        return TypeAdapter(kind, config=_LENIENT).validate_python(value)
    except ValidationError as error:
        raise HitstreamError(f"{name}={value!r:.60} is refused. {error.errors()[0]['msg']}.") from None


def _replaced[Options: (LogOptions, Protocol)](
    base: Options, kind: type[Options], given: Mapping[str, Any]
) -> Options:
    if not isinstance(base, kind):
        raise HitstreamError(f"{base!r:.60} is no {kind.__name__}. Give its fields as keywords of their own.")
    changes = {}
    for name, hint in get_type_hints(kind).items():
        if name not in given:
            continue
        value = given[name]
        if name in TABLES and not (isinstance(value, str) or hasattr(value, "__fspath__") or is_frame(value)):
            raise HitstreamError(f"{name} takes a path or a data frame, not {type(value).__name__}.")
        if name == "score_from_time" and not isinstance(value, Real):
            value = parse_time(value, name)
        if name not in DURATIONS and get_origin(hint) is not Literal:
            if isinstance(getattr(kind, name), tuple):
                value = list(value) if hasattr(value, "__iter__") and not isinstance(value, str) else [value]
            value = checked(name, value, hint)
        changes[name] = value
    return replace(base, **changes)
