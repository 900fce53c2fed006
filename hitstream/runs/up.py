"""Behind `up`: all parts of a run, kept going until a signal."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final

import msgspec

from hitstream.consumer.exporter.summary import LiveSummary
from hitstream.runs.figures import Figures
from hitstream.runs.keeper import Keeper, Part
from hitstream.runs.roster import Roster
from hitstream.transport.topics import Run

LOOK_SECONDS: Final = 0.25
STOP_SECONDS: Final = 50
"""For the last checkpoints. The compose file allows a minute."""
HUNG_AT_STOP_SECONDS: Final = 8


class Up:
    def __init__(
        self, run: Run, roster: Roster, folder: Path, hang_timeout: float, say: Callable[[str], None]
    ) -> None:
        self._run, self._roster, self._folder, self._hang_timeout, self._say = (
            run,
            roster,
            folder,
            hang_timeout,
            say,
        )
        self._keepers: dict[str, Keeper] = {}
        self._figures: Figures | None = None
        self._written = b""
        self._addresses = set[str]()

    @property
    def given_up(self) -> list[Part]:
        return [keeper.part for keeper in self._keepers.values() if keeper.status.state == "given up"]

    def add(self, parts: Sequence[Part]) -> list[Part]:
        """Returns those that were new."""
        new = [part for part in parts if part.name not in self._keepers]
        for part in new:
            self._keepers[part.name] = Keeper(part, self._run, self._say, self._hear)
            self._roster.parts[part.name] = self._keepers[part.name].status
        return new

    def runs_just(self, models: Sequence[Part]) -> bool:
        """Whether it has no other models at work than these, and has these as they are given."""
        kept = self._keepers.values()
        return all(k.part in models for k in kept if k.part.model and k.status.state != "stopped")

    def keep(self) -> Iterator[LiveSummary | None]:
        """The latest figures after each look, until a signal or until no part is left."""
        while not all(keeper.is_over for keeper in self._keepers.values() if self._may_start(keeper)):
            for keeper in filter(self._may_start, self._keepers.values()):
                self._look(keeper)
            self._publish()
            yield self._figures.summary if self._figures else None
            if self._run.cluster.stop.wait(LOOK_SECONDS):
                return

    def close(self) -> None:
        """Let each part save its work."""
        children = [keeper.child for keeper in self._keepers.values() if keeper.child]
        for child in children:
            child.ask_to_stop()
        deadline = time.monotonic() + STOP_SECONDS
        while children and time.monotonic() < deadline:
            time.sleep(0.05)
            children = [c for c in children if c.is_alive and not c.hang(0.05, HUNG_AT_STOP_SECONDS)]
        for keeper in self._keepers.values():
            keeper.end(keeper.status.state if keeper.is_over else "stopped")

    def _may_start(self, keeper: Keeper) -> bool:
        before = self._keepers.get(keeper.part.after or "")
        return before is None or before.status.state == "done"

    def _look(self, keeper: Keeper) -> None:
        models = self._figures.summary["models"] if self._figures else {}
        model = models.get(keeper.part.model or "")
        if model and model["state"] == "retired" and keeper.status.state not in ("stopped", "done"):
            keeper.end("stopped")
            self._say(f"{keeper.part.name} is retired, so it does not run. Take it out of the run file.")
        keeper.look(LOOK_SECONDS, self._hang_timeout)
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
