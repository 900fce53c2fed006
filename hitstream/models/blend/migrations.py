"""The tables of blend's earlier revisions, as today's keeps them."""

from typing import Final

import numpy as np

from hitstream.arrays import Arrays
from hitstream.events import Codes
from hitstream.models.blend.features import FEATURES
from hitstream.models.blend.signals.embeddings import CODE_OF_ONE
from hitstream.models.blend.signals.habits import SITUATION
from hitstream.models.blend.signals.history import KEEP, MOMENT, PAGE, POOL, USER
from hitstream.models.blend.signals.latent import FACTORS
from hitstream.models.tables.top_counts import HEAD

FEATURES_OF_1: Final = 37
FACTORS_OF_1: Final = 16
SITUATION_OF_1: Final = 33
OF_A_LEARNER: Final = ("network.", "latent.", "embeddings.")


def first_learner(arrays: Arrays) -> Arrays:
    return {name: table[0] if name.startswith(OF_A_LEARNER) else table for name, table in arrays.items()}


def from_one_learner(old: Arrays, places: Codes) -> Arrays:
    """From before the setting `networks`. Each learner starts as a copy of the one that there was."""
    learners = {
        name: np.stack([table] * (places.max() + 1))
        for name, table in old.items()
        if name.startswith(OF_A_LEARNER)
    }
    return old | learners | {"places": places}


def from_revision_1(old: Arrays, fresh: Arrays, seed: int) -> Arrays:
    """New features have no weight at first, so it ranks as it did. The sequence model starts afresh."""
    new = fresh | {name: array for name, array in old.items() if not name.startswith("history.")}
    for name in ("network.weights", "network.squares"):
        of_features, biases, outputs = np.split(old[name], [FEATURES_OF_1, FEATURES_OF_1 + SITUATION_OF_1])
        parts = (of_features, FEATURES), (biases, SITUATION), (outputs, SITUATION)
        new[name] = np.vstack([np.pad(part, [(0, rows - len(part)), (0, 0)]) for part, rows in parts])
    random = np.random.default_rng(seed)
    for name in ("items", "earlier", "context", "user", "pauses"):
        table = np.insert(old[f"latent.{name}"], [FACTORS_OF_1] * (FACTORS - FACTORS_OF_1), 0, axis=1)
        if name == "items":  # if both sides of the product were zero, neither would ever move
            table[:, FACTORS_OF_1:FACTORS] = random.normal(0, 0.05, (len(table), FACTORS - FACTORS_OF_1))
        new[f"latent.{name}"] = table
    for name in (
        f"together.{rows}.{part}" for rows in ("followers", "neighbours") for part in ("items", "counts")
    ):
        new[name] = np.pad(old[name], [(0, 0), (0, fresh[name].shape[1] - old[name].shape[1])])
    vectors = random.standard_normal(fresh["embeddings.vectors"].shape, np.float32)
    new["embeddings.vectors"] = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    new["embeddings.codes"] = np.rint(new["embeddings.vectors"] * CODE_OF_ONE).astype(np.int8)
    new["embeddings.similar"][:] = np.arange(len(vectors))[:, None]
    return new | {"network.average": new["network.weights"].copy()} | _pages(old) | _favourites(old)


def _pages(old: Arrays) -> Arrays:
    """Revision 1 gave each user a ring of `memory` events."""
    events, items, moments = old["history.trails.events"], old["history.trails.items"], old["history.moments"]
    memory = items.shape[1]
    first = _first_kept(events, memory)
    pages_of = -(-(events - first) // PAGE)
    last_page = pages_of.cumsum()
    first_page = last_page - pages_of + 1

    user = np.repeat(np.arange(len(events)), events - first)
    place = np.arange(len(user)) - np.repeat((events - first).cumsum() - (events - first), events - first)
    slot, into = (first[user] + place) % memory, PAGE * first_page[user] + place
    pages = np.zeros(PAGE * (pages_of.sum() + 1), MOMENT)
    pages["item"][into], pages["used"][into] = items[user, slot], 1
    for field in ("pause", "context"):
        pages[field][into] = moments[field][user, slot]
    page_before = np.arange(-1, pages_of.sum()).clip(0).astype(np.uint32)
    page_before[first_page[pages_of > 0]] = 0

    users, pool = np.zeros(len(events), USER), np.zeros(1, POOL)
    users["time"], users["events"], users["page"] = old["history.last_time"], events, last_page * (events > 0)
    users["favourites"] = (first > 0).cumsum() * (first > 0)
    pool["pages"], pool["rows"] = pages_of.sum(), np.count_nonzero(first)
    tables = {"users": users, "pages": pages.reshape(-1, PAGE), "page_before": page_before, "pool": pool}
    return {f"history.{name}": table for name, table in tables.items()}


def _favourites(old: Arrays) -> Arrays:
    """Its counts were of all of a user's events. Now they are of those that have left the pages."""
    events, items = old["history.trails.events"], old["history.trails.items"]
    memory = items.shape[1]
    first = _first_kept(events, memory)
    rows = np.count_nonzero(first) + 1
    heads, kept, counts = (
        np.zeros(rows, HEAD),
        np.zeros((rows, memory), np.uint32),
        np.zeros((rows, memory), np.float32),
    )
    for row, user in enumerate(np.flatnonzero(first), 1):
        back, used = np.arange(events[user] - first[user]), old["history.own.heads"]["used"][user]
        own, in_pages = old["history.own.items"][user, :used], items[user, (events[user] - 1 - back) % memory]
        older = (
            old["history.own.counts"][user, :used] - (own[:, None] == in_pages) @ KEEP**back
        ) / KEEP ** len(back)
        order = np.argsort(-older, kind="stable")[: np.count_nonzero(older > 1e-3)]
        kept[row, : len(order)], counts[row, : len(order)] = own[order], older[order]
        heads["used"][row], heads["total"][row] = len(order), older[order].sum()
    tables = {"favourites.heads": heads, "favourites.items": kept, "favourites.counts": counts}
    return {
        f"history.{name}": table
        for name, table in (tables | {"next_free_row": np.zeros(rows, np.uint32)}).items()
    }


def _first_kept(events: np.ndarray, memory: int) -> np.ndarray:
    """The number of each user's first event that is still in the ring, and begins a page."""
    first: np.ndarray = -(-(events - memory).clip(0) // PAGE) * PAGE
    return first
