"""The leaking columns that a log still has, since the user named them, and what results say of them."""

from collections.abc import Mapping
from typing import Any

from hitstream.logs.leaks import LEAKING_KAPPA as LEAKING_KAPPA
from hitstream.logs.leaks import SEEN_WHILE_RANKING, evidence, kappa, leaking
from hitstream.logs.log import Log


def find_leaks(log: Log) -> dict[str, float | None]:
    """The context and user attributes that give the item away, as the user's file calls them, each with its κ."""
    attributes = {source_column(log, column) for column in log.columns("item_attributes")}
    columns = [column for detail in SEEN_WHILE_RANKING for column in log.columns(detail)]
    found = leaking(log.frame, columns)
    for column in log.columns("context"):
        # On a log too short to measure, a column that is also an item attribute leaks by definition.
        if source_column(log, column) in attributes and kappa(log.frame, column) is None:
            found[column] = None
    return {source_column(log, column): found[column] for column in columns if column in found}


def context_kappas(log: Log) -> dict[str, float | None]:
    """κ for each context column; None where there are too few events to tell."""
    return {source_column(log, column): kappa(log.frame, column) for column in log.columns("context")}


def source_column(log: Log, column: str) -> str:
    """What the user's file calls a column of the log's frame."""
    return str(_details(log.reading).get(column, column.partition(".")[2]))


def leak_warnings(leaks: Mapping[str, float | None], reading: Mapping[str, Any]) -> list[str]:
    users = {name for column, name in _details(reading).items() if column.startswith("user_attributes.")}
    return [
        leak_warning(name, leaks[name], "user_attributes" if name in users else "context") for name in leaks
    ]


def leak_warning(column: str, kappa: float | None, detail: str = "context") -> str:
    return (
        f"Leak: {evidence(detail, column, kappa)}. Models that read it are told part of the answer, "
        "which is fair only if it is known before the user chooses."
    )


def _details(reading: Mapping[str, Any]) -> dict[str, str]:
    return dict(reading.get("columns", {}).get("details", {}))
