"""What makes two models the same one, so that the results or the state of one may go on in the other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Final

from hitstream.protocol import Protocol

Revision = int | str | None
"""A built-in model's is a number, raised whenever its ranks change. An own model's is text: the version that it
declares, or a digest of its source. None stands in what was stored before models had revisions."""

CALL_COUNTS: Final = ("calls", "failed_calls", "retries")
"""What is counted of a remote model."""


def is_remote(kind: str) -> bool:
    return kind.startswith(("http://", "https://"))


@dataclass(frozen=True)
class Identity:
    kind: str
    settings: Mapping[str, Any]
    revision: Revision
    protocol: Protocol

    def conflict(self, stored: Identity) -> str | None:
        """Why this model cannot go on from `stored`, as a phrase; None if it can.

        A built-in model goes on from its earlier revisions, and a setting that it has gained or lost since is no
        difference. An own model of another revision is another model.
        """
        if stored.kind != self.kind:
            return f"the kind of model is {stored.kind!r}, not {self.kind!r}"
        own = ":" in self.kind
        shared = [name for name in self.settings if name in stored.settings]
        settings = _differences(
            stored.settings, self.settings, [*{**stored.settings, **self.settings}] if own else shared
        )
        protocol = _differences(stored.protocol.as_dict(), ours := self.protocol.as_dict(), list(ours))
        parts = [f"the settings differ ({settings})"] * bool(settings)
        parts += [f"the protocol differs ({protocol})"] * bool(protocol)
        if own and stored.revision not in (None, self.revision):
            parts.append(
                f"the model's code has changed (its revision is {stored.revision}, not {self.revision})"
            )
        elif not own and int(stored.revision or 1) > int(self.revision or 1):
            parts.append(f"it is of revision {stored.revision}, from a later hitstream")
        return " and ".join(parts) or None


def _differences(stored: Mapping[str, Any], ours: Mapping[str, Any], names: list[str]) -> str:
    def shown(values: Mapping[str, Any], name: str) -> str:
        return repr(values[name]) if name in values else "unset"

    return ", ".join(
        f"{name} is {shown(stored, name)}, not {shown(ours, name)}"
        for name in names
        if (name in stored, stored.get(name)) != (name in ours, ours.get(name))
    )
