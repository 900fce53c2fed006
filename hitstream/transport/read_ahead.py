"""Reading on for a reader that is held up, so that the embedded broker's writers need not wait for it."""

import threading
import time
from collections import deque
from collections.abc import Mapping
from typing import Final

from confluent_kafka import Message

from hitstream.errors import HitstreamError
from hitstream.transport.receiver import Receiver

AWAY_SECONDS: Final = 1
MOST_BYTES: Final = 256 << 20
"""Of records' values. Past that, writers wait again."""


class ReadAhead:
    """Stands in for a receiver. While nobody calls `receive`, a thread keeps what arrives in memory."""

    def __init__(self, receiver: Receiver) -> None:
        self._receiver, self.span = receiver, receiver.span
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._held: deque[Message] = deque()
        self._held_bytes = 0
        self._held_from: dict[int, int] = {}
        self._failure: HitstreamError | None = None
        self._asked_at = time.monotonic()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def offsets(self) -> dict[int, int]:
        with self._lock:
            return dict(self._held_from) if self._held else self._receiver.offsets

    def seek(self, offsets: Mapping[int, int]) -> None:
        with self._lock:
            self._receiver.seek({**(self._held_from if self._held else {}), **offsets})
            self._held, self._held_bytes, self._failure = deque(), 0, None

    def receive(self, limit: int = 10_000, timeout: float = 0.2) -> list[Message]:
        self._asked_at = time.monotonic()
        with self._lock:
            if not self._held:
                if self._failure:
                    raise self._failure
                return self._receiver.receive(limit, timeout)
            messages = [self._held.popleft() for _ in range(min(limit, len(self._held)))]
            self._held_bytes -= sum(map(len, messages))
            self._held_from |= {m.partition() or 0: (m.offset() or 0) + 1 for m in messages}
            return messages

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._receiver.close()

    def _work(self) -> None:
        while not self._closed.wait(0.01 if self._is_wanted() else AWAY_SECONDS / 4):
            with self._lock:
                if self._is_wanted():
                    self._take()

    def _is_wanted(self) -> bool:
        away = time.monotonic() - self._asked_at > AWAY_SECONDS
        return away and self._held_bytes < MOST_BYTES and not self._failure

    def _take(self) -> None:
        if not self._held:
            self._held_from = self._receiver.offsets
        try:
            messages = self._receiver.receive(timeout=0)
        except HitstreamError as error:
            self._failure = error
        else:
            self._held += messages
            self._held_bytes += sum(map(len, messages))
