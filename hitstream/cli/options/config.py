"""`--config FILE`. The run file's keys are read off the commands, so a new option is a new key."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Final

import typer

from hitstream.cli.options.kafka import KafkaOptions
from hitstream.cli.options.protocol import ProtocolOptions
from hitstream.durations import parse_duration, parse_time
from hitstream.errors import HitstreamError
from hitstream.models.registry import DEFAULT_SET
from hitstream.runs.run_file import TOP, Key, RunFile, Schema
from hitstream.shares import parse_share

KEYS: Final = {"models": "models", "log": "path", "topic": "topic"}
"""Of the parameters whose key is not their long option."""
FILE: Final = "hitstream.run_file"


def schema(context: typer.Context) -> Schema:
    commands = context.find_root().command.commands  # type: ignore[attr-defined]
    run, replay, relay, consume, export, serve = (
        {
            _key_of(option): _described(context, option)
            for option in commands[name].params
            if option.name != "config"
        }
        for name in ("run", "replay", "relay", "consume", "export", "serve")
    )
    place = ["run", *(field.name for field in fields(KafkaOptions))]
    history, live, exporter, server = (
        {key: kind for key, kind in keys.items() if key not in place}
        for keys in (replay, relay, export, serve)
    )
    del exporter["until_ended"], server["load"], server["watch"], server["checkpoints"]
    return {
        TOP: {
            key: (run | consume)[key]
            for key in (*place, "models", "shards", "hang_timeout", "top", "checkpoints", "checkpoint_every")
        },
        "fields": {key: live[key] for key in history if key in live},
        "history": history,
        "live": live,
        "protocol": {field.name: consume[field.name] for field in fields(ProtocolOptions)},
        "export": exporter,
        "serve": server | {"models": run["models"]},
    }


def use_run_file(context: typer.Context, path: Path | None) -> Path | None:
    """Make the file's values the command's defaults. They override the environment, which is less specific."""
    if path is None or context.resilient_parsing:
        return path
    file = context.meta[FILE] = RunFile.read(Path(path), schema(context))
    options = {_key_of(option): option for option in context.command.params}
    values = _values_for(context.info_name, set(options), file)
    context.default_map = {}
    for key in options.keys() & values.keys():
        option, value = options[key], values[key]
        context.default_map[option.name] = (
            [value] if option.multiple and not isinstance(value, list) else value
        )
        option.envvar = None
    return path


Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        envvar="HITSTREAM_CONFIG",
        help="A run file. Options given here win.",
        is_eager=True,
        callback=use_run_file,
    ),
]


def given(context: typer.Context, options: dict[str, Any], typed: bool = False) -> dict[str, Any]:
    """Those that the user has set, even if to their default; with `typed`, only on the command line."""
    sources = {name: getattr(context.get_parameter_source(name), "name", None) for name in options}
    wanted = ["COMMANDLINE"] if typed else ["COMMANDLINE", "ENVIRONMENT", "DEFAULT_MAP"]
    return {name: value for name, value in options.items() if sources[name] in wanted}


def _values_for(command: str | None, keys: set[str], file: RunFile) -> dict[str, Any]:
    values = file.values(TOP, "protocol")
    if "models" in values:
        values["models"] = file.models_from_here()
    if command == "serve":
        values.pop("checkpoint_every", None)  # that is the consumers'
        values |= file.values("serve") | {"models": file.models_from_here("serve") or list(DEFAULT_SET)}
    elif command not in ("consume", "judge"):  # their --state is not the exporter's
        values |= file.values("export")
    if "topic" in keys and "path" not in keys:
        values |= file.values("fields", "live")
    if "path" in keys:
        values |= {"leave_open": "live" in file} | file.values("fields", "history")
    if command == "demo" or (command == "run" and "live" in file):
        values.pop("run", None)  # their closed replay would end the file's run
    starts_a_broker = command in ("up", "run", "demo", "init")
    if "broker" in keys and not (starts_a_broker or values.keys() & {"broker", "kafka_config"}):
        values |= _embedded(file)
    return values


def _embedded(file: RunFile) -> dict[str, str]:
    from hitstream.runs.roster import roster_of

    roster = roster_of(file.path)
    return {"broker": roster.broker, "run": roster.run} if roster else {}


def _key_of(option: Any) -> str:
    flag: str = max(option.opts, key=len)
    return KEYS.get(option.name) or flag.removeprefix("--").replace("-", "_")


def _described(context: typer.Context, option: Any) -> Key:
    def convert(text: str) -> Any:
        if check := {
            "DURATION": parse_duration,
            "SECONDS": parse_duration,
            "TIME": parse_time,
            "SHARE": parse_share,
        }.get(option.metavar):
            check(text, "It")
        try:
            return (
                option.process_value(context, [text])[0]
                if option.multiple
                else option.process_value(context, text)
            )
        except typer.BadParameter as error:
            raise HitstreamError(error.message) from None

    return Key(
        convert=convert,
        is_flag=getattr(option, "is_flag", False),
        is_path=option.type_descriptor.annotation is Path,
        may_be_url=option.metavar == "PLACE",
        repeats=option.multiple,
        takes_commas="," in (option.metavar or "") or option.name in ("broker", "source_broker", "time"),
    )
