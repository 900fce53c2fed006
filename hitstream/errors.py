"""Errors that are the user's to act on. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from traceback import extract_tb
from typing import Self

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
        frames = [
            frame for frame in extract_tb(cause.__traceback__) if not frame.filename.startswith(_PACKAGE)
        ]
        where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        return cls(f"{what}: {type(cause).__name__}: {cause}{where}")


class Diverged(ModelError):
    """A model's update was not finite."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that points from a wrong name to the right ones."""
    names = list(known)
    nearest = get_close_matches(name, names, n=1, cutoff=0.5)
    choices = f"Choose from: {', '.join(names)}." if names else "There are none."
    return f"Did you mean {nearest[0]!r}? {choices}" if nearest else choices


def flag(option: str) -> str:
    """An option as it is typed: `learn_delay` is `--learn-delay`."""
    return f"--{option.replace('_', '-')}"
