"""Several networks, in one process or in many."""

import gzip

import numpy as np
import pytest

import hitstream
from hitstream import Notice, Protocol, Query, Spec, checkpoints
from hitstream.prequential.engine import Prequential
from hitstream.testing import answers, sample_events
from tests.models.test_queries import aisles
from tests.support import ROOT

FOUR = Spec.of("blend", networks=4)


@pytest.mark.parametrize(
    "protocol", [Protocol(ties="in-order"), Protocol(learn_delay=200, exclude_seen=True)]
)
def test_the_ranks_follow_the_setting_and_not_the_number_of_shards(protocol):
    events = sample_events(600)
    for seq in range(100, 600, 50):  # baskets, whose lines may be ranked from one list
        line = events[seq]
        events[seq : seq + 14] = [
            hitstream.Event(line.user, e.item, line.time) for e in events[seq : seq + 14]
        ]

    def ranks(spec, shard=(0, 1)):
        engine, resumed = (Prequential(spec, protocol, shard) for _ in range(2))
        found = answers(engine, events[:300])
        resumed.restore(*engine.snapshot())
        resumed.apply(Notice("erase", "u2"))
        return [rank for rank, _ in found + answers(resumed, events[300:], first=300)]

    whole = ranks(FOUR)
    assert whole != ranks(Spec.of("blend"))
    for shards in (2, 3, 4, 8):
        assert np.min([ranks(FOUR, (index, shards)) for index in range(shards)], axis=0).tolist() == whole


@pytest.mark.parametrize("index", range(4))
def test_a_shards_checkpoint_holds_one_network_and_every_count(index, tmp_path):
    answers(engine := Prequential(FOUR, Protocol(), (index, 4)), aisles())
    meta, arrays = engine.snapshot()
    assert len(arrays["model.network.weights"]) == len(arrays["model.embeddings.vectors"]) == 1
    checkpoints.save(tmp_path / "saved", {"model": meta}, arrays)
    model = hitstream.load(tmp_path / "saved")
    assert model.state.events[0] == len(aisles())
    assert {item[0] for item in model.recommend(Query("new", recent=["7-29", "7-28"]), 3)} == {"7"}


def test_a_checkpoint_from_before_the_setting_gives_each_network_a_copy(tmp_path):
    stored = ROOT / "tests/stored/models-2/blend.2.checkpoint.gz"
    (path := tmp_path / "saved").write_bytes(gzip.decompress(stored.read_bytes()))
    meta, arrays = checkpoints.load(path)
    engine = Prequential(FOUR, Protocol.stored(meta["model"]["protocol"]), (1, 2))
    engine.restore(meta["model"], arrays)
    assert np.array_equal(engine.runner.model.state.networks.weights, [arrays["model.network.weights"]] * 2)
