"""The list of built-in models. Each is imported when it is asked for."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from hitstream.models.built_in import BuiltIn

MODELS: Final = {
    "isgd": "paper.isgd:ISGD",
    "raisgd": "paper.raisgd:RAISGD",
    "cora": "paper.cora:CORA",
    "ifm": "paper.ifm:IFM",
    "cp": "paper.cp:CP",
    "ipitf": "paper.ipitf:IPITF",
    "popular": "baselines.popular:Popular",
    "popular-in-context": "baselines.popular_in_context:PopularInContext",
    "repeat": "baselines.repeat:Repeat",
    "markov": "baselines.markov:Markov",
    "itemknn": "baselines.itemknn:ItemKNN",
    "blend": "blend.model:Blend",
    "logged": "baselines.logged:Logged",
}
DEFAULT_SET: Final = ("raisgd", "ipitf", "popular", "repeat", "itemknn", "blend")


def built_in(kind: str) -> type[BuiltIn]:
    model: type[BuiltIn] = resolve_name(f"hitstream.models.{MODELS[kind]}")
    return model
