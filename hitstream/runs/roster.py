"""What a running `up` leaves on its machine for other commands: where its run is, and how its parts are."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Final, Literal

import msgspec
import psutil
import xxhash
from msgspec import Struct

from hitstream.consumer.folders import default_folder

NAME: Final = "roster.json"
State = Literal["waiting", "running", "restarting", "done", "stopped", "given up"]


class PartState(Struct, kw_only=True):
    model: str | None = None
    state: State = "waiting"
    pid: int | None = None
    restarts: int = 0
    failure: str | None = None
    """The latest."""
    impaired: str | None = None
    """Why a running part does not do all of its work."""


class Roster(Struct, kw_only=True):
    run: str
    broker: str
    exporter_state: str | None
    parts: dict[str, PartState] = {}
    pid: int = msgspec.field(default_factory=os.getpid)
    began: float = msgspec.field(default_factory=lambda: psutil.Process().create_time())
    """Tells this process from a later one with its number."""

    def save(self, folder: Path) -> None:
        (staged := folder / f"{NAME}.new").write_bytes(msgspec.json.encode(self))
        staged.replace(folder / NAME)


def folder_of(run_file: Path) -> Path:
    return default_folder("up", xxhash.xxh64_hexdigest(os.fsencode(run_file)))


def roster_of(run_file: Path) -> Roster | None:
    return _alive(folder_of(run_file) / NAME)


def find_roster(broker: str, run: str) -> Roster | None:
    rosters: Iterator[Roster] = filter(None, map(_alive, default_folder("up").glob(f"*/{NAME}")))
    return next((roster for roster in rosters if (roster.broker, roster.run) == (broker, run)), None)


def _alive(path: Path) -> Roster | None:
    with suppress(OSError, msgspec.DecodeError, psutil.Error):
        roster = msgspec.json.decode(path.read_bytes(), type=Roster)
        process = psutil.Process(roster.pid)
        if abs(process.create_time() - roster.began) < 2 and process.status() != psutil.STATUS_ZOMBIE:
            return roster
    return None
