"""Threads that work on Kafka beside a command's main one."""

import threading
from collections.abc import Callable

from hitstream.transport.cluster import Stopped


def start_guarded(work: Callable[[], None], failed: Callable[[Exception], None]) -> threading.Thread:
    """Being asked to stop during a wait is no failure."""

    def guarded() -> None:
        try:
            work()
        except Stopped:
            pass
        except Exception as error:
            failed(error)

    thread = threading.Thread(target=guarded, daemon=True)
    thread.start()
    return thread
