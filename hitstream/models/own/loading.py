"""Finding a user's own model class, and checking it before anything starts."""

import ast
import sys
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from inspect import Parameter, getsource, isfunction, signature
from pathlib import Path
from threading import RLock
from types import CodeType, ModuleType
from typing import Any

from hitstream.errors import HitstreamError, ModelError, suggest
from hitstream.models.built_in import BuiltIn, Interface
from hitstream.models.contract import Recommender, VectorModel
from hitstream.models.own.remote import Remote
from hitstream.models.own.retrained import RetrainedModel

_CALLED = ("learn", "recommend", "forget", "forget_item")
_NOT_THE_USERS = {*sys.stdlib_module_names, "hitstream"} - {"__main__"}
_IMPORTING = RLock()
"""A module is in `sys.modules` before its code has run, and another thread must not find it half made."""


def find_class(place: str) -> type:
    """From `package.module:Class` or `file.py:Class`."""
    source, _, name = place.rpartition(":")
    if name[:1].isdigit():  # a port
        raise HitstreamError(f"{place} is no class. For a remote model, write http://{place}.")
    if source.endswith(".py") and not Path(source).is_file():
        raise HitstreamError(f"There is no file {source} to hold the model {name}.")
    try:
        module = _load_file(Path(source).resolve()) if source.endswith(".py") else _import(source)
    except (Exception, SystemExit) as error:
        raise ModelError.of(f"{source} could not be imported", error) from error
    classes = {key: value for key, value in vars(module).items() if isinstance(value, type)}
    if name not in classes:
        models = [key for key, value in classes.items() if hasattr(value, "learn")]
        raise HitstreamError(f"{source} has no class {name!r}. {suggest(name, models)}")
    return classes[name]


def import_path(model: type) -> str:
    place = model.place() if issubclass(model, RetrainedModel) else None
    return place or f"{model.__module__}:{model.__qualname__}"


def interface_of(model: Any) -> Interface:
    """A subclass of a built-in model is run as that model is, unless it has methods of its own to be called."""
    for base in model.__mro__ if issubclass(model, BuiltIn) else ():
        if "interface" in vars(base) and all(getattr(model, name) is getattr(base, name) for name in _CALLED):
            return base.interface  # type: ignore[no-any-return]
    if issubclass(model, Remote | RetrainedModel):
        return "remote" if issubclass(model, Remote) else "retrained"
    return "vectors" if issubclass(model, VectorModel) else "recommender"


def revision_of(model: Any) -> str:
    """The class's `version`, or else a digest of its module and those of its bases, comments and layout aside."""
    if isinstance(version := getattr(model, "version", None), str | int | float):
        return f"version {version}"
    bases = [base for base in model.__mro__ if base.__module__.partition(".")[0] not in _NOT_THE_USERS]
    sources = [_source(base, base.__module__) for base in bases]
    if RetrainedModel in model.__mro__:
        # Of what a partial binds, only plain values: a set's order, or loaded data, differs between processes.
        bound = [*enumerate(getattr(model.fit, "args", ())), *getattr(model.fit, "keywords", {}).items()]
        plain = [(name, value) for name, value in bound if isinstance(value, str | int | float)]
        sources += [_source(model, model.made_in), repr(plain)]
    return f"source {sha256(repr(sources).encode()).hexdigest()[:12]}"


@cache  # what runs is the code that was imported, whatever has become of its file
def _source(model: type, module: str) -> str:
    try:
        return ast.unparse(ast.parse(getsource(sys.modules[module])))
    except OSError, TypeError, KeyError:  # a notebook's class has no file
        methods = filter(isfunction, (getattr(member, "func", member) for member in vars(model).values()))
        return repr([[*_instructions(method.__code__), method.__defaults__] for method in methods])


def _instructions(code: CodeType) -> Iterator[object]:
    yield from (code.co_code, code.co_names)
    for constant in code.co_consts:
        yield from _instructions(constant) if isinstance(constant, CodeType) else [constant]


def check_own(model: type, settings: dict[str, Any]) -> None:
    if not issubclass(model, Recommender | VectorModel):
        raise HitstreamError(
            f"{model.__name__} is no model: it needs learn(event), and recommend(query, n) or query_vector(query)."
        )
    constructor = signature(model)
    if not any(parameter.kind is Parameter.VAR_KEYWORD for parameter in constructor.parameters.values()):
        for name in settings.keys() - constructor.parameters.keys():
            raise HitstreamError(
                f"{model.__name__} has no setting {name!r}. {suggest(name, constructor.parameters)}"
            )
    try:
        constructor.bind(**settings)
    except TypeError as error:
        raise HitstreamError(f"{model.__name__}: {error}. Give it in the SPEC, as setting=value.") from None


def _import(name: str) -> ModuleType:
    _search_too(Path.cwd())  # as `python -m` would
    return import_module(name)


def _load_file(path: Path) -> ModuleType:
    # Named after its path, so that `random.py` shadows nothing and two `mine.py` do not meet.
    name = f"hitstream_own_{sha256(bytes(path)).hexdigest()[:12]}"
    with _IMPORTING:
        if name not in sys.modules:
            _search_too(path.parent)
            spec = spec_from_file_location(name, path)
            assert spec and spec.loader
            sys.modules[name] = module_from_spec(spec)
            try:
                spec.loader.exec_module(sys.modules[name])
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


def _search_too(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
