"""Run recommenders side by side on an event stream, and know which one is winning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from hitstream.api.calls import ModelsFailed as ModelsFailed
    from hitstream.api.calls import audit as audit
    from hitstream.api.calls import evaluate as evaluate
    from hitstream.api.calls import load as load
    from hitstream.api.calls import tune as tune
    from hitstream.api.files import describe as describe
    from hitstream.api.files import read_log as read_log
    from hitstream.api.files import read_results as read_results
    from hitstream.api.files import write_results as write_results
    from hitstream.api.results import Results as Results
    from hitstream.errors import HitstreamError as HitstreamError
    from hitstream.events import Announcement as Announcement
    from hitstream.events import Event as Event
    from hitstream.events import Notice as Notice
    from hitstream.events import Query as Query
    from hitstream.logs.options import LogOptions as LogOptions
    from hitstream.models.own.history import History as History
    from hitstream.models.own.retrained import Retrained as Retrained
    from hitstream.models.specs import Spec as Spec
    from hitstream.protocol import Protocol as Protocol

# Imported on first use, so that `hitstream --help` loads neither numba nor polars.
_HOMES = {
    "Announcement": "events",
    "Event": "events",
    "History": "models.own.history",
    "HitstreamError": "errors",
    "LogOptions": "logs.options",
    "ModelsFailed": "api.calls",
    "Notice": "events",
    "Protocol": "protocol",
    "Query": "events",
    "Results": "api.results",
    "Retrained": "models.own.retrained",
    "Spec": "models.specs",
    "audit": "api.calls",
    "describe": "api.files",
    "evaluate": "api.calls",
    "load": "api.calls",
    "read_log": "api.files",
    "read_results": "api.files",
    "tune": "api.calls",
    "write_results": "api.files",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hitstream' has no attribute {name!r}")
    return getattr(import_module(f"hitstream.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    """So that a notebook completes the names."""
    return [*__all__, "__version__"]
