"""The functions that read and write logs and results. None of them loads the compiler."""

from os import PathLike
from typing import Any

from hitstream.api.keywords import Keywords
from hitstream.api.results import Results
from hitstream.api.wording import python_words
from hitstream.evaluation import folders
from hitstream.logs.describe import describe as figures_of
from hitstream.logs.log import Log
from hitstream.logs.options import LogOptions
from hitstream.logs.read import DEFAULTS

write_results = python_words()(folders.write_results)


@python_words()
def describe(log: Any, options: LogOptions = DEFAULTS, **keywords: Any) -> dict[str, Any]:
    """What `hitstream describe --json` prints: how a log is read, and what is in it."""
    return figures_of(Keywords(keywords, options).log(log))


@python_words()
def read_log(source: Any, options: LogOptions = DEFAULTS, **keywords: Any) -> Log:
    """Read a path, a polars or pandas frame, or an iterable of events and notices, once for several calls."""
    return Keywords(keywords, options).log(source)


@python_words()
def read_results(folder: str | PathLike[str]) -> Results:
    """Open a result folder of this release or an earlier one."""
    return Results.of(folders.read_results(folder))
