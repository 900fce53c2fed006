"""The sections of a page that say where its figures come from: the log, and how to run it again."""

import json
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, Final

from hitstream.evaluation.results import ModelResult, Results
from hitstream.report.page import Section
from hitstream.report.tables import COUNT, RATE, Heading, Table

DESCRIPTION: Final = {
    "events": Heading("Events", COUNT),
    "users": Heading("Users", COUNT),
    "items": Heading("Items", COUNT),
    "attribute_values": Heading("Attribute values", COUNT),
    "sparsity": Heading("Sparsity", ".6%"),
    "repeat_share": Heading("Repeats", ".1%"),
    "equal_time_share": Heading("Equal times", ".1%"),
    "best_hit_rate": Heading("Best hit rate", RATE),
}


def title_of(subject: str, reading: Mapping[str, Any]) -> str:
    return f"{subject} on {PurePath(reading['source']).name}" if "source" in reading else subject


def log_section(results: Results) -> Section | None:
    if not (description := results.source.description):
        return None
    text = "The best hit rate is the most that any model could reach on known users, as a new item is always a miss."
    return Section(
        "The log", text, [Table("log", [*DESCRIPTION.values()], [[description[key] for key in DESCRIPTION]])]
    )


def rerun_section(results: Results) -> Section:
    models = [
        [name, model.spec, _listed(model.settings), _revisions(model)]
        for name, model in results.models.items()
    ]
    reading = results.source.reading
    settings = {
        "hitstream": results.version,
        "Log": reading.get("source"),
        "Fingerprint of the events": results.source.fingerprint,
        "Options for reading": _listed(reading.get("options", {})),
        "Columns": _listed(reading.get("columns", {})),
        "Protocol": _listed(results.protocol.as_dict()),
        "Window": results.window,
    }
    tables = [
        Table(
            "models",
            [Heading("Model"), Heading("SPEC"), Heading("All settings"), Heading("Revision")],
            models,
        ),
        Table(
            "settings", [Heading("Setting"), Heading("Value")], [row for row in settings.items() if row[1]]
        ),
    ]
    text = "The same events, settings, seeds and revisions give the same rank for every event on one machine."
    return Section("Run it again", text, tables, command=results.command)


def _revisions(model: ModelResult) -> str:
    first = "not recorded" if model.revision is None else str(model.revision)
    return ", ".join([first, *(f"{later} from event {event:,}" for event, later in model.revisions)])


def _listed(settings: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name}={json.dumps(value, ensure_ascii=False, default=repr)}" for name, value in settings.items()
    )
