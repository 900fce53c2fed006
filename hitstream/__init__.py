"""Run recommenders side by side on an event stream, and know which one is winning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from hitstream.errors import HitstreamError as HitstreamError
    from hitstream.evaluation.evaluate import ModelsFailed as ModelsFailed
    from hitstream.evaluation.evaluate import evaluate as evaluate
    from hitstream.evaluation.folders import read_results as read_results
    from hitstream.evaluation.folders import write_results as write_results
    from hitstream.evaluation.results import Results as Results
    from hitstream.events import Announcement as Announcement
    from hitstream.events import Event as Event
    from hitstream.events import Notice as Notice
    from hitstream.events import Query as Query
    from hitstream.logs.options import LogOptions as LogOptions
    from hitstream.logs.read import read_log as read_log
    from hitstream.models.specs import Spec as Spec
    from hitstream.protocol import Protocol as Protocol
    from hitstream.trained import load as load

# Imported on first use, so that `hitstream --help` loads neither numba nor polars.
_HOMES = {
    "Announcement": "events",
    "Event": "events",
    "HitstreamError": "errors",
    "LogOptions": "logs.options",
    "ModelsFailed": "evaluation.evaluate",
    "Notice": "events",
    "Protocol": "protocol",
    "Query": "events",
    "Results": "evaluation.results",
    "Spec": "models.specs",
    "evaluate": "evaluation.evaluate",
    "load": "trained",
    "read_log": "logs.read",
    "read_results": "evaluation.folders",
    "write_results": "evaluation.folders",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hitstream' has no attribute {name!r}")
    return getattr(import_module(f"hitstream.{_HOMES[name]}"), name)
