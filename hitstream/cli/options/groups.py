"""Groups of options that several commands share, each declared once as a dataclass."""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any

from hitstream.cli.options.config import Config


def with_groups(command: Callable[..., None], takes_config: bool = True) -> Callable[..., None]:
    """Show typer the fields of each dataclass parameter as options, and hand the command the dataclass."""
    declared = signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in declared.items() if is_dataclass(p.annotation)
    }
    members = {name: signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def call(**options: Any) -> None:
        options.pop("config", None)  # it has set the defaults of the others
        built = {
            name: group(**{member: options.pop(member) for member in members[name]})
            for name, group in groups.items()
        }
        command(**options, **built)

    flat = [
        parameter.replace(kind=Parameter.KEYWORD_ONLY)
        for name, own in declared.items()
        for parameter in members.get(name, {name: own}).values()
    ]
    flat += [Parameter("config", Parameter.KEYWORD_ONLY, default=None, annotation=Config)] * takes_config
    call.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return call
