"""A small process that kills a consumer which was asked to stop, and whose own model does not return.

Its standard input brings the consumer's signals and its model's pulse, a byte each, until the consumer ends.
It is run as a script, and so imports nothing of hitstream.
"""

import os
import signal
import sys
from select import select
from typing import Final

PULSE: Final = b"\0"
GRACE_SECONDS: Final = 8
"""Within the 10 that Docker allows."""


def reap(model: str, consumer: int) -> None:
    asked = False
    while select([sys.stdin], [], [], GRACE_SECONDS if asked else None)[0]:
        if not (news := os.read(sys.stdin.fileno(), 4096)):
            return
        asked = asked or signal.SIGINT in news or signal.SIGTERM in news
    if os.getppid() == consumer:
        print(
            f"hitstream: Model {model} has not returned from a call for {GRACE_SECONDS} seconds, so its consumer "
            "is killed. Started again, it goes on from its last checkpoint.",
            file=sys.stderr,
            flush=True,
        )
        os.kill(consumer, signal.SIGKILL)


if __name__ == "__main__":
    reap(sys.argv[1], int(sys.argv[2]))
