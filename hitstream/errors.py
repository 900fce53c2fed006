"""Errors that are the user's to act on. The command line prints them without a traceback."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from traceback import extract_tb
from typing import Any, Self

_PACKAGE = (f"{Path(__file__).parent}/", "<frozen")


class HitstreamError(Exception):
    """Says what happened, where, and what to do."""


class Unreachable(HitstreamError):
    """A server did not answer. Nothing need be wrong with the command, so it is worth another try."""


class ModelError(HitstreamError):
    """A model failed on an event, or broke its contract."""

    @classmethod
    def of(cls, what: str, cause: BaseException) -> Self:
        """For an exception in the user's code. The command line shows no traceback, so this says where it was."""
        return cls(f"{what}: {type(cause).__name__}: {cause}{raised_at(cause)}")


class Diverged(ModelError):
    """A model's update was not finite."""


def raised_at(cause: BaseException) -> str:
    """The last place in the user's code, as " (file, line N)"; empty if there is none."""
    frames = [frame for frame in extract_tb(cause.__traceback__) if not frame.filename.startswith(_PACKAGE)]
    return f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that points from a wrong name to the right ones."""
    names = list(known)
    nearest = get_close_matches(name, names, n=1, cutoff=0.5)
    choices = f"Choose from: {', '.join(names)}." if names else "There are none."
    return f"Did you mean {nearest[0]!r}? {choices}" if nearest else choices


def is_misspelt(one: str, other: str) -> bool:
    """Whether one may be a slip for the other. `rating_4` is none for `rating_5`, nor `follow` for `unfollow`."""
    one, other = (re.sub(r"[\W_]", "", word.casefold()) for word in (one, other))
    near = abs(len(one) - len(other)) <= 1 and bool(get_close_matches(one, [other], cutoff=0.85))
    alike = near or sorted(one) == sorted(other)
    return alike and re.findall(r"\d+", one) == re.findall(r"\d+", other)


def flag(option: str) -> str:
    """An option as it is typed: `learn_delay` is `--learn-delay`."""
    return f"--{option.replace('_', '-')}"


@contextmanager
def as_flags(options: Any) -> Iterator[None]:
    """For the command line, where a dataclass of options refuses its fields by their names in Python."""
    try:
        yield
    except HitstreamError as error:
        names = {field.name for field in fields(options)}
        error.args = (
            re.sub(r"`(\w+)`", lambda word: flag(word[1]) if word[1] in names else word[0], str(error)),
        )
        raise
