"""Signs of life from a consumer whose model is being fitted, and so gives no results."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from hitstream.errors import HitstreamError
from hitstream.transport.results import REPORT_SECONDS


@contextmanager
def heartbeat(beat: Callable[[], None]) -> Iterator[None]:
    """`beat` runs on another thread, and only while the block does. A short fit ends before the first."""
    ended = threading.Event()

    def work() -> None:
        with suppress(HitstreamError):  # the consumer's next record meets the same error
            while not ended.wait(REPORT_SECONDS):
                beat()

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
