"""Messages name the command line's options. Here they are put as a caller in Python would write them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Final

from hitstream.errors import HitstreamError
from hitstream.logs.options import LogOptions
from hitstream.protocol import Protocol

_DEFAULTS: Final = {"window": None, "threads": None, "overwrite": False} | {
    field.name: field.default for field in (*fields(Protocol), *fields(LogOptions))
}
_FLAG: Final = re.compile(
    r"(?<![\w-])--([a-z]+(?:-[a-z]+)*)"
    r"(?: ('[^']*'|(?:none|all|together|in-order|utf-[\w-]+|segment|ga4|snowplow|hour|weekday)\b))?"
)
_PHRASES: Final = {
    "Each model takes its own -m.": "Give the models as a list.",
    "--out writes one": "write_results writes one",
    "`evaluate --save` wrote": "the evaluate command saved",
}


def in_python(text: str) -> str:
    def keyword(flag: re.Match[str]) -> str:
        if (name := flag[1].replace("-", "_")) not in _DEFAULTS:
            return flag[0]
        if flag[2]:
            return f"{name}={flag[2]}" if flag[2].startswith("'") else f"{name}={flag[2]!r}"
        return f"{name}=True" if _DEFAULTS[name] is False else f"`{name}`"

    for phrase, ours in _PHRASES.items():
        text = text.replace(phrase, ours)
    return _FLAG.sub(keyword, text)


@contextmanager
def python_words() -> Iterator[None]:
    """Also a decorator."""
    try:
        yield
    except HitstreamError as error:
        cause: BaseException | None = error
        while isinstance(cause, HitstreamError):  # a traceback shows them all
            cause.args = (in_python(str(cause)),)
            cause = cause.__cause__ or cause.__context__
        raise
