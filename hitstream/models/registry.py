"""The list of built-in models. Each is imported when it is asked for."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from hitstream.models.described import Described

MODELS: Final = {
    "isgd": "isgd:ISGD",
    "raisgd": "raisgd:RAISGD",
    "cora": "cora:CORA",
    "ifm": "ifm:IFM",
    "cp": "cp:CP",
    "ipitf": "ipitf:IPITF",
    "popular": "popular:Popular",
    "popular-in-context": "popular_in_context:PopularInContext",
    "repeat": "repeat:Repeat",
    "markov": "markov:Markov",
    "itemknn": "itemknn:ItemKNN",
    "blend": "blend.model:Blend",
    "logged": "logged:Logged",
}
DEFAULT_SET: Final = ("raisgd", "ipitf", "popular", "repeat", "itemknn", "blend")


def built_in(kind: str) -> "type[Described]":
    model: type[Described] = resolve_name(f"hitstream.models.{MODELS[kind]}")
    return model
