"""A checkpoint of each model, as first released. Every later version must open it and go on to the same ranks.

Run as a module, this writes the checkpoints that are missing. It never replaces one.
"""

import gzip
import tempfile
from dataclasses import asdict
from pathlib import Path

import pytest

import hitstream
from hitstream import Event, Notice, Protocol, Spec, checkpoints
from hitstream.models.registry import MODELS
from hitstream.prequential.engine import Prequential
from hitstream.testing import answers, sample_events
from tests.support import ROOT

STORED = ROOT / "tests/stored/models-1"
SAVED_AFTER = 150


@pytest.mark.parametrize("kind", MODELS)
def test_a_stored_checkpoint_opens_and_goes_on_as_it_did(kind, tmp_path):
    (path := tmp_path / kind).write_bytes(gzip.decompress((STORED / f"{kind}.checkpoint.gz").read_bytes()))
    meta, arrays = checkpoints.load(path)
    saved, later = meta["model"], [Event(**event) for event in meta["later"]]
    engine = Prequential(Spec.of(kind, **saved["settings"]), Protocol.stored(saved["protocol"]))
    engine.restore(saved, arrays)
    assert [rank for rank, _ in answers(engine, later, first=SAVED_AFTER)] == meta["ranks"]
    assert hitstream.load(path).recommend(later[0].query(), 5) == meta["recommended"]


def store(kind, file):
    spec = Spec.of(kind)
    spec = spec.replace(factors=8) if "factors" in spec.settings else spec
    protocol = Protocol(score="known-context", exclude_seen=True, learn_delay=60, forget_after=900)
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
    STORED.mkdir(exist_ok=True)
    for kind in MODELS:
        if not (file := STORED / f"{kind}.checkpoint.gz").exists():
            store(kind, file)
