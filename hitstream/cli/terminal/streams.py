"""Standard output and error that may be closed or full, without that ending the work."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hitstream.errors import HitstreamError


class _Outlet(io.FileIO):
    """After its first error it discards what it is given."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return len(data) if self.error else super().write(data)
        except OSError as error:
            self.error = error
            return len(data)


@contextmanager
def lasting_streams() -> Iterator[None]:
    """A command that would have ended well says at its end that its output was lost."""
    output, _ = _replaced("stdout"), _replaced("stderr")
    try:
        yield
    except SystemExit as ending:
        if output and not ending.code:
            sys.stdout.flush()
            if output.error:
                why = "it was closed" if isinstance(output.error, BrokenPipeError) else output.error.strerror
                raise HitstreamError(f"Standard output is cut short: {why}. All else was done.") from None
        raise


def _replaced(name: str) -> _Outlet | None:
    stream = getattr(sys, name)
    if stream is None or stream is not getattr(sys, f"__{name}__") or stream.isatty():
        return None
    stream.flush()
    outlet, by_line = (
        _Outlet(stream.fileno(), "w", closefd=False),
        stream.line_buffering or stream.write_through,
    )
    setattr(
        sys, name, io.TextIOWrapper(io.BufferedWriter(outlet), stream.encoding, stream.errors, None, by_line)
    )
    return outlet
