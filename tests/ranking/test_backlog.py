"""Models whose catalogue is large enough for ranks to be put off."""

import numpy as np
import pytest

import hitstream
from hitstream import Protocol
from hitstream.logs.generate import generate
from hitstream.models.specs import parse_spec
from hitstream.prequential.engine import Prequential


@pytest.mark.parametrize(
    "protocol",
    [Protocol(), Protocol(exclude_seen=True), Protocol(forget_items_after=4000)],
    ids=["plain", "seen", "idle"],
)
@pytest.mark.parametrize(
    "model",
    [
        "ipitf",
        *(pytest.param(kind, marks=pytest.mark.long) for kind in ("isgd", "raisgd", "cora", "cp", "ifm")),
    ],
)
def test_a_rank_that_was_put_off_is_the_items_place_in_the_list_of_that_moment(model, protocol):
    log = hitstream.read_log(generate(6000, users=20, items=2000))
    engine = Prequential(parse_spec(f"{model},factors=512,learn_rate=0.002"), protocol)
    listing = Prequential(engine.spec, protocol, shard=(0, 7), top=protocol.depth)
    for block in log.stream(1000, engine.details):
        ranks, lists = engine.process(block).ranks, listing.process(block).top
        for rank, item, best in zip(ranks, block.item, lists, strict=True):
            assert best is None or rank == (best.index(item) + 1 if item in best else 0)
    assert np.any(engine.runner.model.state.items.backlog.entries["rivals"])
