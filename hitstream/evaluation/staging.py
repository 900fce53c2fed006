"""Putting a set of files into a folder: all or none, and never over others unless asked."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from polars.exceptions import PolarsError

from hitstream.errors import HitstreamError


class NotWritten(HitstreamError):
    """The disk refused the files. What the folder held is as it was."""


def check_folder(folder: Path, names: Sequence[str], overwrite: bool) -> None:
    """Refuse a folder that cannot take files of these names. Call it before the work that fills it."""
    for place in {(folder / name).parent for name in names}:
        nearest = next(path for path in (place, *place.absolute().parents) if os.path.lexists(path))
        if not nearest.is_dir():
            raise HitstreamError(f"Cannot write into {folder}: {nearest} is not a folder.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise HitstreamError(f"Cannot write into {folder}: {nearest} is read-only, or not yours.")
    taken = [name for name in names if os.path.lexists(folder / name)]
    if taken and not overwrite:
        raise HitstreamError(
            f"{folder} already holds results ({taken[0]}). Choose another folder, or add --overwrite."
        )


@contextmanager
def staged(folder: Path, names: Sequence[str], overwrite: bool) -> Iterator[Path]:
    """A scratch folder whose files take the place of `names` in `folder`, once all have been written.

    The first name vouches for the rest: it is the first to go and the last to arrive. Other files in the
    folder are left alone. The scratch folder is inside it, because it may be a mounted volume.
    """
    check_folder(folder, names, overwrite)
    scratch = None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield (scratch := Path(tempfile.mkdtemp(prefix=".unfinished-", dir=folder)))
        written = [name for name in reversed(names) if (scratch / name).exists()]
        for name in written:
            with (scratch / name).open("rb+") as file:
                os.fsync(file.fileno())
    except BaseException as error:
        if scratch:
            shutil.rmtree(scratch)
        # polars passes on what the system said as text.
        number = (
            re.search(r"\(os error (\d+)\)", str(error)) if isinstance(error, OSError | PolarsError) else None
        )
        if number or isinstance(error, OSError):
            why = os.strerror(int(number[1])) if number else getattr(error, "strerror", None) or error
            raise NotWritten(f"Cannot write into {folder}: {why}.") from error
        raise
    try:
        check_folder(folder, names, overwrite)
    except HitstreamError as error:
        raise HitstreamError(f"{error} The new files are kept in {scratch}.") from None
    for name in names:
        (folder / name).unlink(missing_ok=True)
    for name in written:
        (folder / name).parent.mkdir(exist_ok=True)
        (scratch / name).replace(folder / name)
    shutil.rmtree(scratch)
