"""A checkpoint of each revision of each model. All must open and go on; those of today's revision, to the same ranks.

Run as a module, this writes the checkpoints that are missing. It never replaces one.
"""

import gzip
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import hitstream
from hitstream import Event, Notice, Protocol, Spec, checkpoints
from hitstream.events import UNSCORED
from hitstream.models.registry import MODELS
from hitstream.prequential.engine import Prequential
from hitstream.prequential.migrations import STATE_VERSION
from hitstream.scoreboard.statistics import is_hit
from hitstream.testing import answers, sample_events
from tests.support import ROOT

STORED = ROOT / "tests/stored"
SAVED_AFTER = 150


def todays(kind):
    return STORED / f"models-{STATE_VERSION}" / f"{kind}.{Spec.of(kind).revision}.checkpoint.gz"


@pytest.mark.parametrize("kind", MODELS)
def test_todays_revision_has_a_stored_checkpoint(kind):
    assert todays(kind).exists()


@pytest.mark.parametrize(
    "file", sorted(STORED.glob("models-*/*.gz")), ids=lambda file: f"{file.parent.name}/{file.name}"
)
def test_a_stored_checkpoint_opens_and_goes_on(file, tmp_path):
    (path := tmp_path / "saved").write_bytes(gzip.decompress(file.read_bytes()))
    meta, arrays = checkpoints.load(path)
    saved, later = meta["model"], [Event(**event) for event in meta["later"]]
    spec = Spec.of(saved["kind"], **saved["settings"])
    engine = Prequential(spec, Protocol.stored(saved["protocol"]))
    engine.restore(saved, arrays)
    ranks = np.array([rank for rank, _ in answers(engine, later, first=SAVED_AFTER)], np.uint8)
    then = np.array(meta["ranks"], np.uint8)
    assert hitstream.load(path).recommend(later[0].query(), 5) == meta["recommended"]
    if saved.get("revision", 1) == spec.revision:
        assert ranks.tolist() == meta["ranks"]
    else:
        assert ((ranks == UNSCORED) == (then == UNSCORED)).all()
        assert is_hit(ranks, 20).sum() >= 0.9 * is_hit(then, 20).sum()


def store(kind, file):
    spec = Spec.of(kind)
    spec = spec.replace(factors=8) if "factors" in spec.settings else spec
    protocol = Protocol(
        score="known-context", exclude_seen=True, learn_delay=60, forget_after=900, forget_items_after=900
    )
    events, engine = sample_events(SAVED_AFTER + 100), Prequential(spec, protocol)
    answers(engine, events[:SAVED_AFTER])
    engine.apply(Notice("unavailable", events[0].item))
    meta, arrays = engine.snapshot()
    arrays, later = {name: array.copy() for name, array in arrays.items()}, events[SAVED_AFTER:]
    with tempfile.TemporaryDirectory() as folder:
        checkpoints.save(path := Path(folder) / kind, {"model": meta}, arrays)
        expected = {
            "later": list(map(asdict, later)),
            "recommended": hitstream.load(path).recommend(later[0].query(), 5),
            "ranks": [rank for rank, _ in answers(engine, later, first=SAVED_AFTER)],
        }
        checkpoints.save(path, {"model": meta, **expected}, arrays)
        file.write_bytes(gzip.compress(path.read_bytes(), mtime=0))


if __name__ == "__main__":
    for kind in MODELS:
        if not (file := todays(kind)).exists():
            file.parent.mkdir(exist_ok=True)
            store(kind, file)
