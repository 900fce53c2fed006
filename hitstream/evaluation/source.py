"""What results say of the log that they came from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hitstream.evaluation.leaks import find_leaks
from hitstream.logs.describe import describe
from hitstream.logs.log import Log


@dataclass(frozen=True)
class Source:
    reading: Mapping[str, Any]
    fingerprint: str
    leaks: Mapping[str, float | None]
    """The context columns and user attributes that give the item away, each with its κ."""
    description: Mapping[str, Any]


class LogSource:
    """The same, each worked out when it is first asked for: they can take longer than a quick model."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self.reading = log.reading

    @property
    def fingerprint(self) -> str:
        return self._log.fingerprint

    @cached_property
    def leaks(self) -> Mapping[str, float | None]:
        return find_leaks(self._log)

    @cached_property
    def description(self) -> Mapping[str, Any]:
        return describe(self._log)
