"""An `up` without shared checkpoints cannot hand a job over, so it must be its run's only one."""

import time
from collections.abc import Callable
from typing import Final

from hitstream.errors import HitstreamError
from hitstream.runs.workers.group import ALONE, WORKERS, Member, members_of, session_seconds
from hitstream.transport.cluster import Wait
from hitstream.transport.topics import Run, partitions_of

SLACK_SECONDS: Final = 10


class Alone:
    """It is the one that has the events topic's partitions in their group."""

    def __init__(self, run: Run) -> None:
        refuse_members(run, WORKERS)
        self._wanted = set(partitions_of(run.cluster, run.events))
        self._member = Member(run.cluster, run.group(ALONE), run.events)
        try:
            _await(run, self._has_all, ALONE)
        except HitstreamError:
            self.close()
            raise

    def look(self) -> None:
        self._member.poll()

    def close(self) -> None:
        self._member.close()

    def _has_all(self) -> bool:
        self._member.poll()
        return self._member.partitions >= self._wanted


def refuse_members(run: Run, group: str) -> None:
    _await(run, lambda: not members_of(run.cluster, run.group(group)), group)


def _await(run: Run, condition: Callable[[], bool], group: str) -> None:
    """One that was killed stays a member until its session ends."""
    wait = Wait(run.cluster, f"see whether another `up` has the run {run.name!r}", quiet_seconds=5)
    deadline = time.monotonic() + session_seconds(run.cluster) + SLACK_SECONDS
    while not condition():
        time.sleep(0.1)
        wait.go_on()
        if time.monotonic() > deadline:
            members = ", ".join(
                f"{m.client_id} at {m.host.lstrip('/')}" for m in members_of(run.cluster, run.group(group))
            )
            raise HitstreamError(
                f"The run {run.name!r} is up elsewhere: the group {run.group(group)} has {members}. "
                "To share its jobs, every file needs the same `checkpoints`: a shared folder or s3://BUCKET/PREFIX."
            )
