"""The engine's saved state, from each earlier version to the next. A model's own tables migrate with the model."""

from collections.abc import Callable
from typing import Any, Final

import numpy as np
from numpy.lib.recfunctions import rename_fields, repack_fields, require_fields

from hitstream.arrays import Arrays, packed, under, unpacked
from hitstream.errors import HitstreamError
from hitstream.events import Column
from hitstream.models.tables.holders import COMMON, Holders
from hitstream.models.tables.ids import SetTable
from hitstream.prequential.clock import QUORUM, new_clock
from hitstream.prequential.state import COUNTERS
from hitstream.prequential.steps import STEP


def _from_1(arrays: Arrays) -> Arrays:
    """Version 2 doubts times, sorts what waits, and keeps sets as numbers, with the holders of their values."""
    counters, users, seen, waiting = (
        rename_fields(
            repack_fields(arrays[f"protocol.{name}"]), {"visitor": "lifetime", "visitors": "lifetimes"}
        )
        for name in ("tally", "people", "seen", "waiting")
    )
    clock = new_clock()
    clock["time"], clock["support"] = counters["clock"], QUORUM * np.isfinite(counters["clock"])
    new = {
        "protocol.clock": clock,
        "protocol.users": users,
        "protocol.seen": seen,
        "protocol.counters": require_fields(counters, COUNTERS),
        "protocol.waiting": require_fields(waiting[np.argsort(waiting["time"], kind="stable")], STEP),
        "protocol.types": packed(None),
        "model.revision": np.array(1),
        "ids.learned_items": counters["items"],
        "ids.types": packed([]),
        "ids.samples": np.array(0),
        "ids.latest_time": counters["clock"],
    }
    new["protocol.counters"]["latest_learned"] = counters["clock"]
    for kind in ("context", "user_attributes", "item_attributes"):
        table = SetTable()
        table.add(unpacked(arrays[f"ids.{kind}"]))
        new |= under(f"ids.{kind}", table.snapshot())
        holders = Holders(table)
        if kind == "context":  # nobody recorded whose they were
            holders.snapshot()[:] = COMMON
        elif kind == "user_attributes":
            names = [name or "" for name in unpacked(arrays["ids.users"])]
            holders.note(arrays["ids.set_of_user"], Column(names))
            holders.note(waiting[kind].copy(), Column([names[user] for user in waiting["user"]]))
        new[f"ids.{kind}.holders"] = holders.snapshot()
    return {name: arrays[name] for name in arrays.keys() - {"protocol.tally", "protocol.people"}} | new


def _from_2(arrays: Arrays) -> Arrays:
    """Version 3 can forget items. The vocabulary fills in what it has gained by itself."""
    return arrays | {"protocol.counters": require_fields(arrays["protocol.counters"], COUNTERS)}


MIGRATIONS: Final[dict[int, Callable[[Arrays], Arrays]]] = {1: _from_1, 2: _from_2}
STATE_VERSION: Final = len(MIGRATIONS) + 1


def migrated(meta: dict[str, Any], arrays: Arrays) -> Arrays:
    if meta["version"] > STATE_VERSION:
        raise HitstreamError("This checkpoint was written by a later hitstream. Upgrade to open it.")
    for version in range(meta["version"], STATE_VERSION):
        arrays = MIGRATIONS[version](arrays)
    return arrays
