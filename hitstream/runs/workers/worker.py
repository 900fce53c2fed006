"""One `up` among several: which of its parts are its own now, and what it tells the others of them."""

from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import closing, suppress
from typing import Any, Final, Literal

import msgspec
from confluent_kafka import ConsumerGroupTopicPartitions
from msgspec import Struct
from msgspec.structs import replace

from hitstream.checkpoints.stores import open_store
from hitstream.runs.keeper import Part
from hitstream.runs.roster import PartState
from hitstream.runs.workers.alone import refuse_members
from hitstream.runs.workers.group import ALONE, WORKERS, Member, members_of
from hitstream.runs.workers.jobs import JobList, has_jobs
from hitstream.transport.records import MALFORMED
from hitstream.transport.topics import Run

LONGEST_FAILURE: Final = 300
"""Characters. Kafka keeps 4,096 with an offset."""


class Report(Struct, kw_only=True):
    """How a job's parts are. It goes with the offset that is committed for the job's partition."""

    v: Literal[1] = 1
    member: str
    parts: dict[str, PartState]


class WorkerState(Struct, kw_only=True):
    name: str
    host: str
    jobs: list[str]
    parts: dict[str, PartState]


class Worker:
    def __init__(self, run: Run, parts: Sequence[Part], checkpoints: str, say: Callable[[str], None]) -> None:
        refuse_members(run, ALONE)
        self._say, self._held = say, set[str]()
        self._list = JobList(run, len(_jobs_of(parts)))
        self._list.check_shared(open_store(checkpoints))
        self.enter(parts)
        self._release: Callable[[Set[str], bool], None] = lambda *_: None
        self._member = Member(run.cluster, run.group(WORKERS), run.jobs, self._let_go)

    @property
    def lease(self) -> float:
        return self._member.lease

    @property
    def retired(self) -> Set[str]:
        return self._list.retired

    def has(self, job: str) -> bool:
        return job in self._held

    def enter(self, parts: Sequence[Part]) -> None:
        self._list.enter(_jobs_of(parts))

    def look(
        self, states: Mapping[str, dict[str, PartState]], release: Callable[[Set[str], bool], None]
    ) -> None:
        """`states` has each job's parts. `release` must end the jobs that it is given, gently if so told."""
        self._release = release
        self._member.poll()
        self._list.refresh()
        if new := self._jobs(self._member.partitions) - self._held:
            self._held |= new
            self._say(f"This worker takes {', '.join(sorted(new))}.")
        self._member.renew(lambda: {p: self._offset(p, states) for p in self._member.partitions})

    def close(self) -> None:
        self._held = set()
        self._member.close()
        self._list.close()

    def _jobs(self, partitions: Set[int]) -> set[str]:
        return {job for partition, job in enumerate(self._list.models) if partition in partitions}

    def _let_go(self, partitions: Set[int], ours: bool) -> None:
        if jobs := self._jobs(partitions) & self._held:
            how = "hands over" if ours else "was out of the group for too long, and drops"
            self._say(f"This worker {how} {', '.join(sorted(jobs))}.")
            self._held -= jobs
            self._release(jobs, ours)

    def _offset(self, partition: int, states: Mapping[str, dict[str, PartState]]) -> tuple[int, str]:
        """The partition's end, so that lag tools see none."""
        parts = {}
        for job in self._jobs({partition}):
            failure = "The run file of its worker does not have it."
            parts = states.get(job) or {
                job: PartState(model=self._list.models[job], state="given up", failure=failure)
            }
        short = {
            n: replace(part, failure=part.failure and part.failure[:LONGEST_FAILURE])
            for n, part in parts.items()
        }
        report = msgspec.json.encode(Report(member=self._member.id, parts=short)).decode()
        return 0 if partition else self._list.end, report


def workers_of(run: Run) -> list[WorkerState]:
    """As Kafka has them. While the group changes, it may show workers without their jobs."""
    if not (has_jobs(run) and (members := members_of(run.cluster, run.group(WORKERS)))):
        return []
    with closing(JobList(run)) as listed:
        jobs = dict(enumerate(listed.models))
    reports, workers = _reports(run), []
    for member in sorted(members, key=lambda member: member.client_id):
        own = sorted(
            place.partition for place in member.assignment.topic_partitions if place.partition in jobs
        )
        told = [reports[p] for p in own if p in reports and reports[p].member == member.member_id]
        workers.append(
            WorkerState(
                name=member.client_id.removeprefix("hitstream-"),
                host=member.host.lstrip("/"),
                jobs=[jobs[partition] for partition in own],
                parts={name: part for report in told for name, part in report.parts.items()},
            )
        )
    return workers


def _reports(run: Run) -> dict[int, Report]:
    group, admin = run.group(WORKERS), run.cluster.admin

    def ask() -> Any:
        asked = [ConsumerGroupTopicPartitions(group)]
        return admin.list_consumer_group_offsets(asked, request_timeout=5 * run.cluster.patience)[
            group
        ].result()

    reports = {}
    for place in run.cluster.persist(f"read the offsets of the group {group}", ask).topic_partitions:
        with suppress(*MALFORMED):
            reports[place.partition] = msgspec.json.decode(place.metadata or "", type=Report)
    return reports


def _jobs_of(parts: Sequence[Part]) -> dict[str, str | None]:
    return {part.job: part.model for part in parts if part.job and part.is_wanted}
