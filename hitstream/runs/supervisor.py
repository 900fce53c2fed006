"""Behind `run`: starts the exporter, the consumers and the replay, and watches them to their end."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

from hitstream.consumer.exporter.summary import LiveSummary
from hitstream.consumer.model.terms import described, settle_protocol
from hitstream.errors import HitstreamError
from hitstream.evaluation.evaluate import protocol_problems
from hitstream.evaluation.results import ModelResult, Results
from hitstream.identity import Identity
from hitstream.logs.log import Log
from hitstream.models.specs import Spec
from hitstream.producers.replay import Pace, check_replay, replay
from hitstream.protocol import Protocol
from hitstream.runs.channel import stop_on_signals
from hitstream.runs.figures import Figures, Standings
from hitstream.runs.processes.children import Child, as_arguments
from hitstream.scoreboard.wording import conclusion
from hitstream.transport.topics import Run

LOOK_SECONDS: Final = 0.25


@dataclass(frozen=True)
class Plan:
    log: Log
    specs: list[Spec]
    protocol: Protocol
    rules: Mapping[str, Any]
    """Those of its options that the user gave."""
    run: Run
    connection: Mapping[str, Any]
    """The options that lead to that run."""
    pace: Pace
    shards: int
    listen: str
    window: int
    hang_timeout: float


@contextmanager
def supervise(plan: Plan, say: Callable[[str], None]) -> Iterator[Supervisor]:
    """Whichever way the block ends, no process and no file is left behind."""
    with ExitStack() as stack:
        run = plan.run
        check_replay(plan.log, run, plan.pace)
        protocol = settle_protocol(run, plan.protocol, plan.rules.keys())
        if protocol != plan.protocol:
            say(f"Run {run.name} keeps to {described(protocol)}, under which it began.")
            plan = replace(plan, protocol=protocol)
        stop_on_signals(run.cluster.stop, hang_up=True)
        state = Path(stack.enter_context(TemporaryDirectory(prefix="hitstream-")))
        yield Supervisor(plan, state, say, stack)


class Supervisor:
    """The children talk only through Kafka. The replay is a thread, since the log is in memory here."""

    def __init__(self, plan: Plan, state: Path, say: Callable[[str], None], stack: ExitStack) -> None:
        self.run, self.plan, self._say, self._stack = plan.run, plan, say, stack
        self.failed: dict[str, str] = {}
        self._refused: set[str] = set()
        self.protocol, self._began = plan.protocol, time.perf_counter()
        self._replay_error: Exception | None = None
        self._figures: Figures | None = None
        self._ended: dict[str, ModelResult] = {}
        serving = {"state": state, "listen": plan.listen, "any_port": True, "window": plan.window}
        self._exporter = self._start("exporter", ["export"], serving)
        rules = dict(plan.rules) | {"no_checkpoints": True}
        if self.protocol.score_from_time is None:
            rules["score_from"] = self.protocol.score_from  # a consumer could not work out a share
        self._consumers = {
            spec.name: [
                self._start(
                    spec.name, ["consume", spec.text], rules | {"shard": f"{shard + 1}/{plan.shards}"}
                )
                for shard in range(plan.shards)
            ]
            for spec in plan.specs
        }

    @property
    def address(self) -> str:
        """Of the metrics."""
        return self._exporter.ready.address if self._exporter.ready else ""

    @property
    def standings(self) -> Standings | None:
        return self._figures.standings if self._figures else None

    def start(self) -> None:
        """Start the replay once every reader is in place."""
        while not (self._exporter.ready and all(child.ready for child in chain(*self._consumers.values()))):
            self._look(0.02)

        def work() -> None:
            try:
                replay(self.plan.log, self.run, self.plan.pace)
            except Exception as error:
                self._replay_error = error

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        self._stack.callback(thread.join, 1)
        self._stack.callback(self.run.cluster.stop.set)

    def summaries(self) -> Iterator[LiveSummary]:
        """The exporter's figures, again and again, until it has all results of the models that did not fail."""
        while self._consumers:
            self._look(LOOK_SECONDS)
            if self._figures and (summary := self._figures.summary):
                self._check_names(summary)
                yield _without(summary, self._refused)
                states = {
                    (model := summary["models"].get(name)) and model["state"] for name in self._consumers
                }
                if states == {"ended"}:
                    return

    def results(self) -> Results:
        (models, problems), log = self._finished(), self.plan.log
        return Results.of_log(
            log,
            self.protocol,
            models,
            seconds=time.perf_counter() - self._began,
            failed=self.failed,
            problems=[*problems, *protocol_problems(log, self.protocol)],
            window=self.plan.window,
        )

    def _finished(self) -> tuple[dict[str, ModelResult], list[str]]:
        """Of the models that finished, and what the exporter found amiss."""
        if not (self._consumers and self._figures):
            return {}, []
        results, problems = {}, list(self._figures.problems)
        for spec in self._surviving():
            result = self._ended[spec.name]
            if result.first:
                reason = f"Kafka has deleted what came before event {result.first:,}. Give a new --run."
                self._fail(spec.name, reason)
                continue
            results[spec.name] = replace(result, protocol=None)
            if spec.revision not in (result.revision, *(revision for _, revision in result.revisions)):
                problems.append(
                    f"The run had all results of {spec.name} already, from an earlier hitstream. "
                    "For those of today's code, give a new --run."
                )
        return results, problems

    def serve(self) -> None:
        """Keep the exporter up until a signal."""
        while not self.run.cluster.stop.wait(LOOK_SECONDS):
            self._check_exporter()

    def _start(self, name: str, command: list[str], options: dict[str, Any]) -> Child:
        arguments = as_arguments(dict(self.plan.connection) | {"run": self.run.name} | options)
        child = Child([*command, *arguments], lambda line: self._say(f"{name}: {line}"), self._hear)
        self._stack.callback(child.kill)
        return child

    def _surviving(self) -> list[Spec]:
        return [spec for spec in self.plan.specs if spec.name in self._consumers]

    def _look(self, seconds: float) -> None:
        if self.run.cluster.stop.wait(seconds):
            raise KeyboardInterrupt
        if self._replay_error:
            raise self._replay_error
        self._check_exporter()
        for name, shards in list(self._consumers.items()):
            reasons = [child.failure or child.hang(seconds, self.plan.hang_timeout) for child in shards]
            if reason := next(filter(None, reasons), None):
                self._fail(name, reason)

    def _check_exporter(self) -> None:
        if reason := self._exporter.failure:
            raise HitstreamError(f"The exporter failed. {reason}")

    def _check_names(self, summary: LiveSummary) -> None:
        """On a run that was used before, a name may stand for another model, whose results are not ours."""
        for spec in self.plan.specs:
            if (known := summary["models"].get(spec.name)) is None:
                continue
            protocol = Protocol.stored(known["protocol"])
            stored = Identity(known["kind"], known["settings"], known["latest_revision"], protocol)
            conflict = spec.identity(self.protocol).conflict(stored)
            if not conflict and known["shards"] != self.plan.shards:
                conflict = f"the number of shards is {known['shards']}, not {self.plan.shards}"
            if conflict:
                self._refused.add(spec.name)
            if conflict and spec.name in self._consumers:  # unless its consumer has found that out already
                advice = "Give a new --run, or add name=… to its SPEC."
                self._fail(spec.name, f"The run has other results of this name: {conflict}. {advice}")

    def _fail(self, name: str, reason: str) -> None:
        self.failed[name] = (
            reason if reason.startswith(f"Model {name} ") else f"Model {name} failed. {reason}"
        )
        for child in self._consumers.pop(name):
            child.kill()
        if self._consumers:
            self._say(self.failed[name])
            self._say("The other models go on.")

    def _hear(self, news: object) -> None:
        if isinstance(news, Figures):
            self._ended |= news.ended
            self._figures = news


def _without(summary: LiveSummary, names: Set[str]) -> LiveSummary:
    """Less every figure of these models."""
    if not names:
        return summary
    models = {name: model for name, model in summary["models"].items() if name not in names}
    pairs = [pair for pair in summary["pairs"] if names.isdisjoint([pair["a"], pair["b"]])]
    return {**summary, "models": models, "pairs": pairs, "conclusion": conclusion(models, pairs)}
