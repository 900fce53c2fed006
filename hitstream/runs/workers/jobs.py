"""A run's jobs topic. Each job has a partition, which the workers' group hands out.

Partition 0 lists the jobs, and a job's partition is its place in that list. So workers agree on it even while
their run files differ. The list holds only names: what a worker runs always comes from its own file.
"""

import secrets
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from typing import Literal

import msgspec
from confluent_kafka import Message
from msgspec import Struct

from hitstream.checkpoints.stores import Store
from hitstream.errors import HitstreamError
from hitstream.transport.identity import topic_id
from hitstream.transport.receiver import one_off_reader
from hitstream.transport.records import MALFORMED
from hitstream.transport.sender import Sender
from hitstream.transport.topics import Run, add_partitions, ensure_topic, is_visible


class Entry(Struct, kw_only=True):
    """Each has a key of its own, so compaction keeps their order."""

    v: Literal[1] = 1
    kind: Literal["job", "retired", "place"]
    topic: str
    """The id of the events topic: a run whose topics were deleted is a new run."""
    name: str
    model: str | None = None


class JobList:
    def __init__(self, run: Run, expected: int = 1) -> None:
        """A missing topic is made for the `expected` number of jobs."""
        ensure_topic(run.cluster, run.jobs, "compact", expected)
        self._run, self._topic = run, topic_id(run.cluster, run.events)
        self._receiver = one_off_reader(run, run.jobs)
        self.models: dict[str, str | None] = {}
        """Of each job, in the order of the partitions."""
        self.retired = set[str]()
        self._marker: str | None = None
        self._catch_up()

    @property
    def end(self) -> int:
        return self._receiver.offsets[0]

    def enter(self, jobs: dict[str, str | None]) -> None:
        """Those that the list lacks go to its end."""
        # First, so that a worker which may not add partitions leaves no job in the list without one.
        add_partitions(self._run.cluster, self._run.jobs, len(self.models | jobs))
        self._add(
            Entry(kind="job", topic=self._topic, name=name, model=model)
            for name, model in jobs.items()
            if name not in self.models
        )
        add_partitions(
            self._run.cluster, self._run.jobs, len(self.models)
        )  # another may have entered jobs too

    def check_shared(self, store: Store) -> None:
        """The first worker leaves a file where the checkpoints go, and every other must find it there."""
        if self._marker is None:
            store.write(own := f"{self._run.name}-{secrets.token_hex(4)}.workers", [])
            self._add([Entry(kind="place", topic=self._topic, name=own)])
            if self._marker != own:
                store.delete(own)
        if self._marker not in store.names():
            raise HitstreamError(
                f"{store.path} is not where the run's other workers keep their checkpoints: it lacks their empty "
                f"file {self._marker}. Give all the same shared place. If you have moved it, add that file."
            )

    def retire(self, model: str) -> None:
        self._add([Entry(kind="retired", topic=self._topic, name=model)])

    def refresh(self) -> None:
        self._take(self._receiver.receive(timeout=0))

    def close(self) -> None:
        self._receiver.close()

    def _add(self, entries: Iterable[Entry]) -> None:
        with closing(Sender(self._run.cluster, self._run.jobs)) as sender:
            for entry in entries:
                sender.send([msgspec.json.encode(entry)], secrets.token_hex(8).encode())
            sender.flush()
        self._catch_up()

    def _catch_up(self) -> None:
        for messages in self._receiver.read_to({0: self._receiver.span()[1]}):
            self._take(messages)

    def _take(self, messages: Sequence[Message]) -> None:
        for message in messages:
            with suppress(*MALFORMED):
                entry = msgspec.json.decode(message.value() or b"", type=Entry)
                if message.partition() or entry.topic != self._topic:
                    continue
                if entry.kind == "job":
                    self.models.setdefault(entry.name, entry.model)
                elif entry.kind == "retired":
                    self.retired.add(entry.name)
                else:
                    self._marker = self._marker or entry.name


def has_jobs(run: Run) -> bool:
    """Whether workers have ever shared the run."""
    return run.cluster.kind.manages_topics and all(is_visible(run.cluster, t) for t in (run.jobs, run.events))
