"""A SPEC names a model and its settings: `ipitf,factors=32,name=small` or `./mine.py:MyModel,alpha=0.3`."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final

from hitstream.errors import HitstreamError, ModelError, suggest
from hitstream.identity import Identity, is_remote
from hitstream.models.built_in import BuiltIn, Interface
from hitstream.models.own.loading import check_own, find_class, import_path, interface_of, revision_of
from hitstream.models.own.remote import Remote, remote_at
from hitstream.models.own.retrained import RetrainedModel
from hitstream.models.registry import DEFAULT_SET, MODELS, built_in
from hitstream.protocol import Protocol

MAX_NAME: Final = 200
_WORDS: Final = {"none": None, "true": True, "false": False}
# A comma within quotes or brackets is part of a value.
_PARTS: Final = re.compile(r'(?:"(?:\\.|[^"\\])*"|\[[^\]]*\]|[^,])+')


@dataclass(frozen=True)
class Spec:
    name: str
    kind: str
    """A built-in model's name, where an own class is found, or a service's address."""
    settings: dict[str, Any]
    """For a built-in model, all of them."""
    given: frozenset[str]
    """The settings that the user chose."""
    own: type | None = None
    revision: int | str = 1

    @classmethod
    def of(cls, model: str | type, /, name: str | None = None, **given: Any) -> Spec:
        """From a built-in model's name, an own class or its place, or a service's address, and settings."""
        if (
            isinstance(model, type)
            and (kind := vars(model).get("kind")) in [*MODELS]
            and built_in(kind) is model
        ):
            model = kind
        elif isinstance(model, type) and issubclass(model, Remote):
            model = model.url
        own: type | None
        if isinstance(model, str) and is_remote(model):
            own, kind, settings = remote_at(model), model, given
            own(**given)  # checks the settings, and calls nobody
            revision: int | str = "remote"
        elif isinstance(model, type) or ":" in model:
            own = model if isinstance(model, type) else find_class(model)
            # A function's source does not show its schedule, so that counts among the settings.
            given = own.schedule | given if issubclass(own, RetrainedModel) else given
            kind, settings = import_path(own) if model is own else str(model), given
            check_own(own, given)
            if issubclass(own, RetrainedModel):
                own(**given)  # checks the schedule, and fits nothing
            revision = revision_of(own)
        elif model in MODELS:
            own, kind = None, model
            settings = built_in(kind).settings_type.checked(kind, given).model_dump()
            revision = built_in(kind).revision
        else:
            raise HitstreamError(
                f"There is no model {model!r}. {suggest(model, MODELS)} An own model is named as ./mine.py:MyModel, "
                "and a remote one as http://HOST/PATH."
            )
        name = _checked_name(_usual_name(kind, own) if name is None else name)
        return cls(name, kind, settings, frozenset(given), own, revision)

    def identity(self, protocol: Protocol) -> Identity:
        return Identity(self.kind, self.settings, self.revision, protocol)

    @property
    def model_type(self) -> Any:
        return self.own or built_in(self.kind)

    @property
    def space(self) -> Mapping[str, Sequence[Any]]:
        return getattr(self.model_type, "search_space", {})

    @property
    def baseline(self) -> bool:
        return self.own is None and bool(self.model_type.baseline)

    @property
    def incumbent(self) -> bool:
        return issubclass(self.model_type, BuiltIn) and self.model_type.incumbent

    @property
    def interface(self) -> Interface:
        return interface_of(self.model_type)

    @property
    def interpreted(self) -> bool:
        """Each step is a call of the user's code, which may be slow or hang."""
        return self.interface not in ("compiled", "logged")

    @property
    def text(self) -> str:
        """The SPEC that gives this one."""
        renamed = self.name != _usual_name(self.kind, self.own)
        return ",".join([self.kind, *self._chosen(), *([f"name={_written(self.name)}"] if renamed else [])])

    def replace(self, **settings: Any) -> Spec:
        """With other settings, or another `name`."""
        given = {"name": self.name, **{name: self.settings[name] for name in self.given}, **settings}
        return replace(Spec.of(self.own or self.kind, **given), kind=self.kind)

    def going_on_from(self, stored: Mapping[str, Any]) -> Spec:
        """With the defaults of the release that stored these settings, so that the same SPEC goes on from them."""
        earlier = {} if self.own else self.model_type.earlier_defaults
        left = {name: value for name, value in earlier.items() if name not in self.given}
        return self.replace(**left) if left and left.items() <= stored.items() else self

    def build(self) -> Any:
        try:
            return self.model_type(**self.settings)
        except (Exception, SystemExit) as error:
            raise ModelError.of(f"Model {self.name} could not be made", error) from error

    def _chosen(self) -> list[str]:
        return [f"{name}={_written(value)}" for name, value in self.settings.items() if name in self.given]


def parse_spec(text: str | type | Spec) -> Spec:
    if isinstance(text, Spec | type):
        return text if isinstance(text, Spec) else Spec.of(text)
    if isinstance(text, list | tuple):
        raise HitstreamError(f"One model is due here, not {text!r:.60}.")
    if not isinstance(text, str):
        raise HitstreamError(
            f"Each comparison makes its own models, so give a SPEC or a class, not {text!r:.60}. "
            "For settings, use Spec.of(MyModel, alpha=0.3); for a function that fits a batch model, Retrained(fit)."
        )
    kind, *parts = [part.strip() for part in _PARTS.findall(text) if part.strip()] or [""]
    given: dict[str, Any] = {}
    for part in parts:
        name, equals, value = (side.strip() for side in part.partition("="))
        name = name.replace("-", "_")
        if not equals or not name.isidentifier() or (name == "model" and not is_remote(kind)):
            raise HitstreamError(f"In {text!r}, {part!r} is not setting=value. Each model takes its own -m.")
        if name in given:
            raise HitstreamError(f"In {text!r}, {name} is set twice.")
        given[name] = value if name in ("name", "model") and not value.startswith('"') else _value(value)
    return Spec.of(kind, **given)


def parse_specs(texts: Iterable[str | type | Spec] | None) -> list[Spec]:
    """The default set if none is given. Models that would share a name get their settings added to it."""
    specs = [parse_spec(text) for text in ([texts] if isinstance(texts, str) else texts or DEFAULT_SET)]
    shared = Counter(spec.name for spec in specs)
    specs = [
        replace(spec, name=_checked_name(" ".join([spec.name, *spec._chosen()])))
        if shared[spec.name] > 1
        else spec
        for spec in specs
    ]
    for name, count in Counter(spec.name for spec in specs).items():
        if count > 1:
            raise HitstreamError(f"Two models are called {name!r}. Add name=… to the SPEC of one.")
    return specs


def _usual_name(kind: str, own: type | None) -> str:
    if own and issubclass(own, RetrainedModel):  # it goes by the variable that holds it
        return kind.rpartition(":")[2]
    return own.__name__ if own else kind


def _checked_name(name: str) -> str:
    if name == "seq" or not name.isprintable() or not 0 < len(name) <= MAX_NAME:
        raise HitstreamError(
            f"{name!r:.80} cannot name a model: a name has 1 to {MAX_NAME} printable characters, and is not 'seq'."
        )
    return name


def _value(text: str) -> Any:
    """A number, true, false, none, or JSON; anything else is text."""
    for read in (lambda word: _WORDS[word.lower()], int, float, json.loads):
        try:
            return read(text)
        except KeyError, ValueError:
            continue
    return text


def _written(value: Any) -> str:
    if isinstance(value, str) and re.fullmatch(r"[\w./-]+", value) and _value(value) == value:
        return value
    return (
        "none"
        if value is None
        else json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=repr)
    )
