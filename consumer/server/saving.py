"""A server's checkpoints. Requests never wait for the disk, and learning waits only for a copy in memory."""

import logging
import threading
from collections.abc import Callable

from hitstream.arrays import Arrays
from hitstream.checkpoints import CheckpointFolder, Meta, NotSaved

log = logging.getLogger(__name__)


class BackgroundFolder:
    """Stands in for a folder. `save` notes views of the live state, which `write` must copy before it changes."""

    def __init__(self, folder: CheckpointFolder, saved: Callable[[int], None]) -> None:
        self._folder, self._saved, self.path = folder, saved, folder.path
        self._noted: tuple[Meta, Arrays] | None = None
        self._writer: threading.Thread | None = None
        self._keep_previous = True
        self.refused = False
        """Whether the last one could not be written."""

    @property
    def is_busy(self) -> bool:
        return bool(self._writer and self._writer.is_alive())

    def save(self, meta: Meta, arrays: Arrays, *, keep_previous: bool = True) -> None:
        self._noted = meta, arrays
        self._keep_previous &= keep_previous

    def write(self) -> None:
        if self._noted:
            (meta, arrays), self._noted = self._noted, None
            copies = {name: array.copy() for name, array in arrays.items()}
            self._writer = threading.Thread(target=self._write, args=(meta, copies))
            self._writer.start()

    def wait(self) -> None:
        if self._writer:
            self._writer.join()

    def _write(self, meta: Meta, arrays: Arrays) -> None:
        try:
            self._folder.save(meta, arrays, keep_previous=self._keep_previous)
        except NotSaved as error:
            self.refused = True
            log.warning(f"{error} Going on without this checkpoint.")
        else:
            self.refused, self._keep_previous = False, True
            self._saved(dict(meta["position"]["offsets"])[0])
