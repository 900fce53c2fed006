"""Behind `init`: a commented run file for a log."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final

from hitstream.logs.fields.mapping import NAMED_DETAILS
from hitstream.logs.log import Log
from hitstream.models.registry import DEFAULT_SET

MOST_TYPES: Final = 8


def starter(
    log: Log, source: Path, folder: Path, top: Mapping[str, Any], shared: Mapping[str, Any], topic: str | None
) -> str:
    """`top` holds the options that were given for that part of the file, and `shared` the keys of [fields]."""

    def line(key: str, value: Any, note: str = "", off: bool = False) -> str:
        if isinstance(value, Path):
            far = value.is_absolute() and not value.resolve().is_relative_to(folder.resolve())
            value = (value if far else Path(os.path.relpath(value.resolve(), folder.resolve()))).as_posix()
        text = f"{'# ' * off}{key} = {json.dumps(value, ensure_ascii=False)}"
        return f"{text:<40} # {note}" if note else text

    def offer(key: str, example: Any, note: str) -> str:
        return line(key, top.get(key, example), note, off=key not in top)

    columns, options = log.reading["columns"], dict(log.reading["options"])
    options |= {key: Path(options[key]) for key in ("items", "users", "notices") if key in options}
    # A preset says it all already, and a field that is named would lose the preset's fallbacks.
    found = {} if "preset" in options else _found(columns)
    fields = found | {key: value for key, value in options.items() if key in shared}
    name = (
        re.sub(r"[^A-Za-z0-9_-]+", "-", source.resolve().name.partition(".")[0])[:60].strip("-") or "default"
    )
    models = [*["logged"] * ("served" in columns["details"]), *DEFAULT_SET]
    unused = [column for column in log.reading["unused_columns"] if column not in log.reading["left_out"]]
    types = []
    if "type" in log.frame.columns:
        types = log.frame["type"].drop_nulls().value_counts(sort=True)["type"].to_list()[:MOST_TYPES]
    lines = [
        "# `hitstream up FILE` runs this, and every other command takes it as --config FILE.",
        "# Each key is an option's name, with _ for -. Paths are relative to this file.",
        line("run", top.get("run", name), "part of its topics' names"),
        offer("broker", "localhost:9092", "without it: the embedded broker, which keeps nothing"),
        offer("kafka_config", "kafka.properties", "TLS, SASL and all secrets go there"),
        offer("checkpoints", "s3://bucket/hitstream", "or a shared folder: lets several machines run `up`"),
        *(line(key, value) for key, value in top.items() if key not in ("run", "broker", "kafka_config")),
        line("models", models, "`hitstream models` lists them all"),
        "\n[history]",
        line("path", source, f"{len(log):,} events"),
        *(line(key, value) for key, value in options.items() if key not in shared),
        f"\n{'' if topic else '# '}[live]",
        line("topic", topic or "clicks", "its events follow the history", off=not topic),
        "\n[fields]",
        *(line(key, value) for key, value in fields.items()),
        *(f"# Left out as a leak: {json.dumps(column)}" for column in log.reading["left_out"]),
        *[f"# Not used: {json.dumps(unused)}. Name one as context, item_attribute, type or served."]
        * bool(unused),
        "\n[protocol]",
        "# A run keeps the protocol under which it began.",
        *[line("score_on", types, "the commonest types; keep those to predict", off=True)] * bool(types),
        line("score_from", "25%", "earlier events only warm the models up", off=True),
        line("learn_delay", "1m", "how long your pipeline takes to learn an event", off=True),
        "\n[export]",
        line("listen", "127.0.0.1:9108", "without it: this port, or a free one", off=True),
        "\n# [serve]",
        line("models", ["blend"], "lists over HTTP, at 127.0.0.1:8080", off=True),
    ]
    return "\n".join(lines) + "\n"


def _found(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Spelled out, so that the live topic is read as the history was."""
    fields = {"user": list(columns["user"]), "item": columns["item"]}
    if columns["time"]:
        fields["time"] = ",".join(columns["time"])
    for detail, source in columns["details"].items():
        kind, _, name = detail.partition(".")
        if name:
            fields.setdefault(NAMED_DETAILS[kind], []).append(source)
        else:
            fields[kind] = source
    return fields
