import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from hitstream import evaluate
from hitstream.cli.main import app
from hitstream.errors import HitstreamError
from hitstream.events import DETAILS, Block, Event, Notice
from hitstream.logs import log as log_module
from hitstream.logs.describe import describe
from hitstream.logs.fields import dictionary
from hitstream.logs.fields.cells import text
from hitstream.logs.generate import SHAPES, generate
from hitstream.logs.read import read_log
from hitstream.scoreboard.statistics import is_hit
from tests.logs.support import entries
from tests.support import hitstream

word = st.sampled_from(["a", "b", "007", "7", "x|y", "é"])
attributes = st.dictionaries(st.sampled_from(["id", "user_kind"]), st.lists(word, min_size=1, max_size=2))
events = st.builds(
    Event,
    word,
    word,
    st.just(1700000000.123),
    st.dictionaries(st.sampled_from(["shop", "time"]), word),
    attributes,
    attributes,
    st.none() | word,
    st.none() | st.lists(word, max_size=2),
)
notices = st.builds(Notice, st.sampled_from(["erase", "available"]), word)


@given(events, st.lists(events | notices, max_size=20), st.integers(1, 9))
def test_a_stream_comes_back_as_it_was_given_in_blocks_of_any_size(first, rest, size):
    log = read_log(iter([first, *rest]))
    assert entries(log, size=size) == [first, *rest]
    seq = 0
    for block in (part for part in log.stream(size) if isinstance(part, Block)):
        assert block.first == seq and 0 < len(block) <= size
        seq += len(block)
        for column in filter(None, (getattr(block, name) for name in ("user", "item", *DETAILS))):
            assert list(dict.fromkeys(column.codes.tolist())) == list(range(len(column.values)))


@given(st.lists(st.lists(st.none() | st.text("ab ", max_size=3)), max_size=6))
def test_cells_keep_their_text_when_they_share_slots_of_the_cache(batches):
    with patch.object(dictionary, "SLOTS", 4):
        coder = dictionary.Dictionary(text)
        for cells in batches:
            coded = coder.encode(pl.Series(cells, dtype=pl.String))
            assert coded.to_list() == [(cell or "").strip() or None for cell in cells]


@pytest.fixture(scope="module")
def log():
    return read_log(generate(3000, 50, 200))


def test_details_that_nobody_asked_for_are_left_out(log):
    block = next(log.stream(details={"context"}))
    assert block.context and not block.item_attributes and not block.user_attributes


def test_a_stream_can_start_anywhere(log):
    assert entries(log, size=700, start=1234) == entries(log)[1234:]
    assert entries(log, start=len(log)) == []


def test_details_too_many_to_keep_are_the_same(log, monkeypatch):
    expected = entries(log)
    monkeypatch.setattr(log_module, "MOST_DETAILS_KEPT", 1)
    assert entries(pickle.loads(pickle.dumps(log)), size=100) == expected


def test_threads_share_a_log(log):
    fresh = log.with_frame(log.frame)
    with ThreadPoolExecutor(4) as threads:
        streams = list(threads.map(lambda size: entries(fresh, size=size), [7, 64, 1000, 5000]))
    assert streams == [entries(log)] * 4


def test_a_changed_frame_gives_a_changed_stream_and_fingerprint(log):
    changed = log.with_frame(log.frame.with_columns(pl.lit("noise").alias("context.occasion")))
    assert entries(changed) == [replace(event, context={"occasion": "noise"}) for event in entries(log)]
    others = [changed, log.head(2999), replace(log, notices=((3, Notice("erase", "u1")),))]
    assert len({other.fingerprint for other in (log, *others)}) == 4


def test_a_fingerprint_is_the_same_in_every_release():
    """Replays resume by it, and result folders merge by it."""
    stream = [
        Event("u", "i", 1.5, {"shop": "web"}, served=["j", "i"]),
        Notice("erase", "u"),
        Event("v", "i", 2),
    ]
    assert read_log(stream).fingerprint == "8e44779b021e59ab"


@pytest.mark.parametrize(
    "source",
    [
        [("u", "i")],
        [],
        7,
        [Event("u", "i"), Notice("delete", "u")],
        [Event("u", "")],
        [Event("u", "i", float("nan"))],
    ],
)
def test_what_is_not_events_is_refused(source):
    with pytest.raises(HitstreamError):
        read_log(source)


def test_describe_agrees_with_a_plain_count(read):
    figures = describe(read("user,item,ts,item_tag\nu,a,1,x|y\nv,a,1,x|y\nu,b,2,z\nu,a,3,x\nv,b,3,\n"))
    assert figures | {"events": 5, "users": 2, "items": 2, "attribute_values": 3} == figures
    shares = [figures[name] for name in ("sparsity", "repeat_share", "equal_time_share", "best_hit_rate")]
    assert shares == pytest.approx([1 - 5 / 12, 1 / 5, 2 / 5, 2 / 3])


def test_repeats_do_not_make_sparsity_negative(read):
    figures = describe(read("user,item\n" + "u,a\nu,b\nv,a\n" * 10))
    assert (figures["sparsity"], figures["paper_sparsity"]) == (0.25, None)


def test_describe_gives_the_papers_table_2_for_renttherunway(data):
    figures = describe(read_log(data / "renttherunway.csv.gz"))
    sizes = [figures[name] for name in ("events", "users", "items", "attribute_values")]
    assert sizes == [177_928, 101_233, 5_801, 68]
    assert f"{figures['paper_sparsity']:.6%}" == "99.999554%"


@pytest.mark.parametrize("sizes", [*SHAPES.values(), {"events": 9, "users": 1, "items": 9, "categories": 9}])
def test_a_generated_log_has_exactly_the_sizes_asked_for(sizes):
    frame = generate(**sizes)
    counts = [frame[name].n_unique() for name in ("timestamp", "user", "item", "item_category")]
    assert counts == list(sizes.values())


def test_the_lead_changes_midway_through_a_generated_log():
    results = evaluate(generate(20_000, 400, 1000), ["itemknn", "ipitf"])
    (knn_early, knn_late), (ipitf_early, ipitf_late) = (
        [is_hit(half, 20).mean() for half in np.split(model.ranks, 2)] for model in results.models.values()
    )
    assert knn_early > 1.5 * ipitf_early
    assert ipitf_late > 1.5 * knn_late


def test_a_generated_log_follows_its_seed():
    assert generate(500, seed=1).equals(generate(500, seed=1))
    assert not generate(500, seed=1).equals(generate(500, seed=2))


@pytest.mark.parametrize("name", ["log.csv.gz", "log.tsv", "log.jsonl", "log.parquet"])
def test_generate_writes_what_describe_reads(tmp_path, name, log):
    path, runner = tmp_path / name, CliRunner()
    command = ["generate", str(path), "--events=3000", "--users=50", "--items=200"]
    assert runner.invoke(app, command).exit_code == 0
    figures = json.loads(runner.invoke(app, ["describe", str(path), "--json"]).stdout)
    assert figures["fingerprint"] == log.fingerprint
    assert "--overwrite" in str(runner.invoke(app, command).exception)


def test_describe_shows_each_column_as_text_and_reports_skipped_rows(write):
    path = write("user,item,ts,ctx_[red]\x1b,note\nu,a,0,x,\nu,,5,x,\n")
    done = hitstream("describe", path, "--skip-bad-rows")
    for shown in ("ctx_[red]\\x1b", "not used", "1970-01-01 00:00:00", "Bad rows skipped"):
        assert shown in done.stdout
    assert "Skipped 1 row" in done.stderr
