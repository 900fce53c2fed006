"""Compiling models before they are needed: on all cores, once for all processes, and never in silence.

As a program, it compiles those of the models in its arguments that no other process is at.
"""

import gc
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Final

import psutil
from filelock import FileLock, Timeout

from hitstream.events import Block
from hitstream.kernels.cache import FOLDER, remove_old_folders
from hitstream.kernels.jit import PLAIN, on_compiling
from hitstream.models.blend.model import Blend
from hitstream.models.specs import Spec, parse_spec
from hitstream.prequential.engine import Prequential
from hitstream.protocol import Protocol

Say = Callable[[str], None]
PROGRESS_SECONDS: Final = 5
PATIENCE_SECONDS: Final = 120
"""For another process that compiles the same model."""
LEARNING: Final = "learning"
"""A helper's task: the half of `blend` that its compiler comes to last, and then finds in the cache."""
_warm: set[tuple[type, str]] = set()
"""What this process has loaded."""


def prepare(specs: Iterable[Spec], say: Say) -> None:
    """Compile what the cache lacks, so that the threads or processes that follow need not."""
    # An own model may be costly to make, and runs on the engine's code alone.
    distinct = {spec.text: spec for spec in (Spec.of("logged") if one.interpreted else one for one in specs)}
    cold = [spec for spec in distinct.values() if (spec.model_type, spec.text) not in _warm]
    ordered = sorted(cold, key=lambda spec: spec.kind != "blend")  # it takes longest by far
    missing = list({_mark(spec): spec for spec in ordered if FOLDER and not _mark(spec).exists()}.values())
    with _Progress(say) as progress, ExitStack() as stack:
        if missing and not PLAIN:
            remove_old_folders()
            tasks = [LEARNING] * (missing[0].kind == "blend") + [
                one.model_type.kind for one in missing[:0:-1]
            ]
            for helper in range(min(len(tasks), usable_cores() - 1)):
                with suppress(OSError):  # as at a limit on processes
                    stack.enter_context(_helper(tasks[helper:]))
        for spec in ordered:
            progress.doing = "the engine" if spec.kind == "logged" else spec.kind
            with _turn(spec, progress), on_compiling(progress.show), _without_collections():
                _warm_up(spec)
            _warm.add((spec.model_type, spec.text))


def is_prepared(specs: Iterable[Spec]) -> bool:
    """Whether the cache has these built-in models."""
    return all(FOLDER and _mark(spec).exists() for spec in specs)


def _warm_up(spec: Spec) -> None:
    """No event, so that no settings can make it fail."""
    engine = Prequential(spec, Protocol(score="known-context"))
    engine.process(Block.of([]))
    engine.runner.warm_up()
    if FOLDER:
        with suppress(OSError):
            _mark(spec).touch()


@contextmanager
def _without_collections() -> Iterator[None]:
    """Compiling makes millions of objects that stay. Looking for garbage in them takes a tenth of its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class _Progress(threading.Thread):
    """Says what is being compiled, and every few seconds that it still is. Silent if nothing is."""

    def __init__(self, say: Say) -> None:
        super().__init__(daemon=True)
        self.say, self.doing = say, ""
        self._shown, self._over = "", threading.Event()

    def __enter__(self) -> _Progress:
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    def show(self) -> None:
        if not self._shown:
            self.start()
            advice = (
                "This is done once."
                if FOLDER
                else "To do it only once, set HITSTREAM_CACHE to a writable folder."
            )
            self.say(f"Compiling {self.doing}. {advice}")
        elif self._shown != self.doing:
            self.say(f"Compiling {self.doing}.")
        self._shown = self.doing

    def run(self) -> None:
        began = time.monotonic()
        while not self._over.wait(PROGRESS_SECONDS):
            self.say(f"Still compiling {self.doing} ({time.monotonic() - began:.0f} s).")


@contextmanager
def _turn(spec: Spec, progress: _Progress) -> Iterator[None]:
    """Waiting only spares work. So this gives up on a process that is suspended, or takes too long."""
    with ExitStack() as stack:
        began, has_said = time.monotonic(), False
        while FOLDER and not _mark(spec).exists() and not _take_turn(spec, stack):
            if not has_said and (has_said := time.monotonic() - began > 1):
                progress.say(f"Another process is compiling {progress.doing}. Waiting for it.")
            if _is_suspended(spec) or time.monotonic() - began > PATIENCE_SECONDS:
                break
            time.sleep(0.1)
        yield


def _take_turn(spec: Spec, stack: ExitStack) -> bool:
    try:
        stack.enter_context(FileLock(_mark(spec).with_suffix(".lock"), timeout=0))
        _mark(spec).with_suffix(".pid").write_text(str(os.getpid()))
    except Timeout:
        return False
    except OSError:  # as on a full disk
        pass
    return True


def _is_suspended(spec: Spec) -> bool:
    try:
        return (
            psutil.Process(int(_mark(spec).with_suffix(".pid").read_text())).status() == psutil.STATUS_STOPPED
        )
    except OSError, ValueError, psutil.Error:
        return False


def _mark(spec: Spec) -> Path:
    assert FOLDER
    return FOLDER / f"{spec.model_type.kind}.done"


def usable_cores() -> int:
    return os.process_cpu_count() or 1


@contextmanager
def _helper(tasks: Sequence[str]) -> Iterator[None]:
    """Whatever becomes of it, the caller compiles what it has not."""
    command = [sys.executable, "-P", "-m", __name__, *tasks]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, env=environment, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            yield
        finally:
            process.kill()


if __name__ == "__main__":
    gc.disable()
    if LEARNING in sys.argv:
        Blend().compile_learning()
    for wanted in (parse_spec(task) for task in sys.argv[1:] if task != LEARNING):
        with ExitStack() as held:
            if not _mark(wanted).exists() and _take_turn(wanted, held):
                _warm_up(wanted)
