"""From a run file to the commands that `up` keeps going. A new kind of part is one more function in `parts`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Final

from hitstream.consumer.folders import file_name
from hitstream.consumer.server.served import named_in_run, servable
from hitstream.errors import HitstreamError
from hitstream.models.specs import Spec
from hitstream.runs.keeper import Part
from hitstream.runs.processes.children import as_arguments
from hitstream.runs.run_file import TOP, RunFile
from hitstream.transport.ends import read_tail
from hitstream.transport.topics import Run, partitions_of

EMBEDDED_CHECKPOINT_SECONDS: Final = 0.25
"""Writers wait for the readers' checkpoints there, so these must be frequent."""
WRITING: Final = "replay+relay"
"""The job that writes a run's events."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    file: RunFile
    run: Run
    connection: Mapping[str, Any]
    """The options that lead to the run."""
    rules: Mapping[str, Any]
    """The protocol's options."""
    exporter: Mapping[str, Any] | None
    """None on a worker that is not to run it."""
    replays: bool
    scratch: Path | None
    """For checkpoints that are of no use once `up` has ended."""

    @property
    def checkpoints(self) -> str | None:
        """Their shared place, which makes this one of the run's workers."""
        return self.file.values(TOP).get("checkpoints")

    def parts(self, specs: Sequence[Spec]) -> list[Part]:
        return [
            *self._exporter(),
            *self.models(specs),
            *self._replay(),
            *self._relay(),
            *self._serving(specs),
            *self._judge(),
        ]

    def models(self, specs: Sequence[Spec]) -> Iterator[Part]:
        top = self.file.values(TOP)
        options = {**self.rules, **{key: top.get(key) for key in ("top", "checkpoints", "checkpoint_every")}}
        shards = top.get("shards", 1)
        for spec in specs:
            for shard in (f"{index + 1}/{shards}" for index in range(shards)):
                name = spec.name if shards == 1 else f"{spec.name} {shard}"
                name = (
                    f"model {name}"
                    if name in ("exporter", "replay", "relay", "server", "judge", WRITING)
                    else name
                )
                own = options | {"shard": shard} | self._fleeting(f"consume-{file_name(name)}")
                command = self._command("consume", own, spec.text)
                yield Part(
                    name=name, command=command, model=spec.name, reads=self.run.events, job=self._job(name)
                )

    @property
    def exporter_options(self) -> dict[str, Any]:
        return {**self.file.values("export"), **(self.exporter or {}), **self._fleeting("export")}

    def _exporter(self) -> Iterator[Part]:
        if self.exporter is not None:
            command = self._command("export", self.exporter_options)
            yield Part(name="exporter", command=command, reads=self.run.results)

    def _replay(self) -> Iterator[Part]:
        if self.replays:
            options = self.file.values("fields", "history")
            options["leave_open"] = options.get("leave_open") or "live" in self.file
            path = options.pop("path")
            command, is_done = self._command("replay", options, str(path)), partial(has_history, self.run)
            yield Part(name="replay", command=command, job=self._job(WRITING), is_done=is_done)

    def _relay(self) -> Iterator[Part]:
        if "live" in self.file:
            options = self.file.values("fields", "live")
            topic = options.pop("topic")
            command = self._command("relay", options, topic)
            yield Part(name="relay", command=command, after="replay", job=self._job(WRITING))

    def _serving(self, specs: Sequence[Spec]) -> Iterator[Part]:
        """A server sees for itself when the file's share of interleaved lists changes."""
        if "serve" in self.file:
            options = self.file.values("serve") | self._fleeting("serve")
            options |= {"watch": self.file.path, "checkpoints": self.checkpoints}
            names = options.pop("models", None)
            served = servable(specs, strict=False) if names is None else named_in_run(names, specs)
            command = self._command("serve", options, *(spec.text for spec in served))
            yield Part(name="server", command=command, reads=self.run.events)

    def _judge(self) -> Iterator[Part]:
        """It needs nothing of [serve], so any worker can run it for one that serves."""
        if "serve" in self.file or self.checkpoints:
            options = {"state": self._fleeting("judge").get("state"), "checkpoints": self.checkpoints}
            command = self._command("judge", options)
            yield Part(name="judge", command=command, job=self._job("judge"), is_wanted="serve" in self.file)

    def _job(self, name: str) -> str | None:
        return name if self.checkpoints else None

    def _command(self, name: str, options: Mapping[str, Any], *arguments: str) -> list[str]:
        return [name, *as_arguments({**self.connection, "run": self.run.name, **options}), "--", *arguments]

    def _fleeting(self, name: str) -> dict[str, Any]:
        """The embedded broker may be one that `hitstream broker` keeps, and then it outlasts `up`."""
        often = (
            {"checkpoint_every": EMBEDDED_CHECKPOINT_SECONDS} if self.run.cluster.kind.drops_unread else {}
        )
        return often if self.scratch is None else often | {"state": self.scratch / name}


def has_history(run: Run) -> bool:
    return (tail := read_tail(run)) is not None and tail.state != "replaying"


def lacks_history(file: RunFile, run: Run) -> bool:
    """History is replayed once, so its files may grow or go afterwards. Refuses a file that the run cannot follow."""
    tail = read_tail(run) if partitions_of(run.cluster, run.events) else None
    advice = "Give the run a new name."
    if tail and "live" in file and tail.state == "ended":
        raise HitstreamError(
            f"The run {run.name!r} has ended with its history, so [live] cannot follow. {advice}"
        )
    if tail and "history" in file and tail.is_of(""):
        raise HitstreamError(
            f"The run {run.name!r} began with live events, so [history] comes too late. {advice}"
        )
    return "history" in file and (tail is None or tail.state == "replaying")


def check_live_topic(file: RunFile, run: Run) -> None:
    live = file.values("live")
    here = live and not live.keys() & {"source_broker", "source_config"}
    if here and not partitions_of(run.cluster, live["topic"]):
        raise HitstreamError(
            f"{file.path}: {run.cluster.broker} has no topic {live['topic']!r}. Check [live]."
        )
