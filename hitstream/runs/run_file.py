"""The run file: TOML whose keys are the names of the commands' options. docs/run-file.md describes it."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Final, Self

from hitstream.errors import HitstreamError, suggest

TOP: Final = ""
"""The section of the keys that stand before any heading."""
NEEDED: Final = {"history": "path", "live": "topic"}
_SECRET_KEY: Final = re.compile(r"password|secret|token|sasl|ssl|security")
_SECRET_URL: Final = re.compile(r"://[^/@]*:[^/@]*@")


@dataclass(frozen=True, kw_only=True)
class Key:
    convert: Callable[[str], Any]
    """From the text that the option would be given. Raises `HitstreamError`."""
    is_flag: bool = False
    is_path: bool = False
    may_be_url: bool = False
    repeats: bool = False
    takes_commas: bool = False


Schema = Mapping[str, Mapping[str, Key]]


@dataclass(frozen=True)
class RunFile:
    path: Path
    sections: Mapping[str, Mapping[str, Any]]
    """Those that the file has, with converted values and absolute paths."""

    @classmethod
    def read(cls, path: Path, schema: Schema) -> Self:
        try:
            top = tomllib.loads(path.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise HitstreamError(f"Cannot read the run file {path}: {cause}.") from None
        found = {name: top.pop(name) for name in list(top) if isinstance(top[name], dict)}
        folder = path.resolve().parent
        try:
            sections = {
                name: _section(name, entries, schema, folder) for name, entries in {**found, TOP: top}.items()
            }
        except HitstreamError as error:
            raise HitstreamError(f"{path}: {error}") from None
        return cls(folder / path.resolve().name, sections)

    def __contains__(self, section: str) -> bool:
        return section in self.sections

    def values(self, *sections: str) -> dict[str, Any]:
        """Later sections override earlier ones."""
        return {key: value for name in sections for key, value in self.sections.get(name, {}).items()}

    def with_history(self, options: Mapping[str, Any]) -> Self:
        """With these in place of the file's own."""
        if not options:
            return self
        history = self.values("history") | {
            k: v.resolve() if isinstance(v, Path) else v for k, v in options.items()
        }
        if "path" not in history:
            raise HitstreamError(
                f"{self.path} has no [history] for these options to apply to. Give --history."
            )
        return replace(self, sections={**self.sections, "history": history})

    def models_from_here(self, section: str = TOP) -> list[str]:
        """An own model's file is named relative to the run file."""

        def moved(place: re.Match[str]) -> str:
            return (
                place[0] if Path.cwd() == self.path.parent else os.path.normpath(self.path.parent / place[0])
            )

        return [
            re.sub(r"^[^,]*\.py(?=:)", moved, spec) for spec in self.values(TOP, section).get("models", ())
        ]

    def check_paths(self) -> None:
        for name, entries in self.sections.items():
            for key, value in entries.items():
                if (
                    isinstance(value, Path)
                    and key not in ("state", "path", "token_file")
                    and not value.exists()
                ):
                    raise HitstreamError(f"{self.path}: {_place(name, key)} names {value}, which is missing.")


def _section(name: str, entries: Mapping[str, Any], schema: Schema, folder: Path) -> dict[str, Any]:
    if name not in schema:
        _refuse_secret(name)
        raise HitstreamError(f"There is no section [{name}]. {suggest(name, filter(None, schema))}")
    values = {}
    for key, value in entries.items():
        if key not in schema[name]:
            _refuse_secret(key)
            raise HitstreamError(f"{_place(name, key)} is unknown. {_nearest(key, name, schema)}")
        try:
            values[key] = _value(value, schema[name][key], folder)
        except HitstreamError as error:
            raise HitstreamError(f"{_place(name, key)}: {error}") from None
    if name in NEEDED and NEEDED[name] not in values:
        raise HitstreamError(f"[{name}] needs the key {NEEDED[name]}.")
    return values


def _value(value: Any, key: Key, folder: Path) -> Any:
    if key.is_flag:
        if not isinstance(value, bool):
            raise HitstreamError("Write true or false, without quotes.")
        return value
    texts = list(map(_text, value if isinstance(value, list) else [value]))
    if not texts:
        raise HitstreamError("The list is empty. Fill it, or leave the key out.")
    if key.takes_commas and not key.repeats:
        texts = [",".join(texts)]
    if len(texts) > 1 and not key.repeats:
        raise HitstreamError("It takes one value, not a list.")
    if key.may_be_url:
        return texts[0] if "://" in texts[0] else str(folder / Path(texts[0]).expanduser())
    values = [folder / Path(text).expanduser() if key.is_path else key.convert(text) for text in texts]
    return values if key.repeats else values[0]


def _text(value: Any) -> str:
    if isinstance(value, bool | dict | list):
        raise HitstreamError("It takes text or a number.")
    text = value.isoformat() if isinstance(value, date) else str(value)
    if _SECRET_URL.search(text):
        raise HitstreamError("The address holds a password. Keep secrets in a file of their own.")
    return text


def _refuse_secret(key: str) -> None:
    if key == "token":
        raise HitstreamError('token does not belong in a run file. Name a file for it: token_file = "token".')
    if _SECRET_KEY.search(key):
        raise HitstreamError(
            f"{key} does not belong in a run file. Keep Kafka's properties and secrets in a file of their own, "
            'and name it: kafka_config = "kafka.properties".'
        )


def _nearest(key: str, section: str, schema: Schema) -> str:
    homes = [
        f"in [{name}]" if name else "at the top, before any section" for name in schema if key in schema[name]
    ]
    if homes:
        return f"It belongs {' or '.join(homes)}."
    others = {other: name for name in schema for other in schema[name]}
    near = get_close_matches(key, others, n=1, cutoff=0.8)
    if near and near[0] not in schema[section]:
        return f"Did you mean {_place(others[near[0]], near[0])}?"
    return suggest(key, schema[section])


def _place(section: str, key: str) -> str:
    return f"{key} in [{section}]" if section else key
