"""Behind `up`: all parts of a run, kept going until a signal."""

import time
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import suppress
from pathlib import Path
from typing import Final

import msgspec

from hitstream.consumer.exporter.summary import LiveSummary
from hitstream.runs.figures import Figures
from hitstream.runs.keeper import Keeper, Part
from hitstream.runs.roster import PartState, Roster
from hitstream.runs.workers.alone import Alone
from hitstream.runs.workers.worker import Worker
from hitstream.transport.topics import Run

LOOK_SECONDS: Final = 0.25
STOP_SECONDS: Final = 50
"""For the last checkpoints. The compose file allows a minute."""
HAND_OVER_SECONDS: Final = 20
"""The same, when a job moves. The next worker cannot start on it before."""
HUNG_AT_STOP_SECONDS: Final = 8


class Up:
    def __init__(
        self,
        run: Run,
        roster: Roster,
        folder: Path,
        hang_timeout: float,
        say: Callable[[str], None],
        place: Worker | Alone | None = None,
    ) -> None:
        self._run, self._roster, self._folder, self._hang_timeout, self._say = (
            run,
            roster,
            folder,
            hang_timeout,
            say,
        )
        self._place = place
        self._parts: dict[str, Part] = {}
        self._keepers: dict[str, Keeper] = {}
        """Of the parts that are this machine's now."""
        self._figures: Figures | None = None
        self._written = b""
        self._addresses = set[str]()

    @property
    def given_up(self) -> list[Part]:
        return [keeper.part for keeper in self._keepers.values() if keeper.status.state == "given up"]

    def add(self, parts: Sequence[Part]) -> list[Part]:
        """Returns those that were new."""
        new = [part for part in parts if part.name not in self._parts]
        if isinstance(self._place, Worker):
            self._place.enter(new)
        self._parts |= {part.name: part for part in new}
        return new

    def runs_just(self, models: Sequence[Part]) -> bool:
        """Whether it has no other models at work than these, and has these as they are given."""
        return all(part in models or self._is_retired(part) for part in self._parts.values() if part.model)

    def keep(self) -> Iterator[LiveSummary | None]:
        """The latest figures after each look, until a signal, or until no part is left and none can come."""
        while True:
            self._take_share()
            keepers = list(filter(self._may_start, self._keepers.values()))
            if all(keeper.is_over for keeper in keepers) and not isinstance(self._place, Worker):
                return
            for keeper in keepers:
                self._look(keeper)
            self._publish()
            yield self._figures.summary if self._figures else None
            if self._run.cluster.stop.wait(LOOK_SECONDS):
                return

    def close(self) -> None:
        _stop(list(self._keepers.values()), STOP_SECONDS)

    def _take_share(self) -> None:
        worker = self._place if isinstance(self._place, Worker) else None
        if worker:
            states: dict[str, dict[str, PartState]] = {}
            for name, part in self._parts.items():
                if part.job:
                    states.setdefault(part.job, {})[name] = self._roster.parts.get(name) or PartState(
                        model=part.model
                    )
            worker.look(states, self._release)
        elif isinstance(self._place, Alone):
            self._place.look()
        for name, part in self._parts.items():
            if name not in self._keepers and not (worker and part.job and not worker.has(part.job)):
                self._keepers[name] = Keeper(part, self._run, self._say, self._hear)
                self._roster.parts[name] = self._keepers[name].status

    def _release(self, jobs: Set[str], gently: bool) -> None:
        names = [name for name, keeper in self._keepers.items() if keeper.part.job in jobs]
        _stop([self._keepers[name] for name in names], HAND_OVER_SECONDS if gently else 0)
        for name in names:
            del self._keepers[name], self._roster.parts[name]

    def _is_retired(self, part: Part) -> bool:
        model = self._figures.summary["models"].get(part.model or "") if self._figures else None
        told = isinstance(self._place, Worker) and part.model in self._place.retired
        return told or bool(model and model["state"] == "retired")

    def _may_start(self, keeper: Keeper) -> bool:
        before = self._keepers.get(keeper.part.after or "")
        return before is None or before.status.state == "done"

    def _look(self, keeper: Keeper) -> None:
        if self._is_retired(keeper.part) and keeper.status.state not in ("stopped", "done"):
            keeper.end("stopped")
            self._say(f"{keeper.part.name} is retired, so it does not run. Take it out of the run file.")
        keeper.look(LOOK_SECONDS, self._hang_timeout)
        if keeper.child and keeper.part.job and isinstance(self._place, Worker):
            keeper.child.renew(self._place.lease)
        ready = keeper.child and keeper.child.ready
        if ready and ready.address and ready.address not in self._addresses:
            self._addresses.add(ready.address)
            self._say(f"{keeper.part.name}: {ready.address}")

    def _hear(self, figures: Figures) -> None:
        self._figures = figures

    def _publish(self) -> None:
        if (now := msgspec.json.encode(self._roster)) != self._written:
            with suppress(OSError):  # a full disk must not end the run; the parts tell of it
                self._roster.save(self._folder)
                self._written = now


def _stop(keepers: Sequence[Keeper], seconds: float) -> None:
    """Each part has so long to save its work."""
    children = [keeper.child for keeper in keepers if keeper.child and seconds]
    for child in children:
        child.ask_to_stop()
    deadline = time.monotonic() + seconds
    while children and time.monotonic() < deadline:
        time.sleep(0.05)
        children = [c for c in children if c.is_alive and not c.hang(0.05, HUNG_AT_STOP_SECONDS)]
    for keeper in keepers:
        keeper.end(keeper.status.state if keeper.is_over else "stopped")
