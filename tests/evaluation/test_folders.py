import gzip
import json
from dataclasses import replace

import polars as pl
import pytest

from hitstream import HitstreamError, Protocol, read_results, write_results
from hitstream.evaluation.staging import staged
from hitstream.report.comparison import write_report
from tests.study.support import planted, revised
from tests.support import ROOT


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


@pytest.fixture
def folder(tmp_path):
    write_results(planted({"one": 0.3, "other": 0.2}), tmp_path / "out")
    return tmp_path / "out"


def test_the_files_are_as_documented(folder):
    assert set(contents(folder)) == {"summary.json", "ranks.csv.gz", "events.parquet"}
    header, first, *rest = gzip.decompress((folder / "ranks.csv.gz").read_bytes()).decode().splitlines()
    assert (header, first, len(rest)) == ("seq,one,other", "0,,", 2999)
    assert {line.split(",")[1] for line in rest} == {"", *map(str, range(21))}
    events = pl.read_parquet(folder / "events.parquet")
    assert events.schema == {"seq": pl.Int64, "time": pl.Float64, "user": pl.String, "item": pl.String}
    assert events["seq"].to_list() == list(range(3000))


def test_results_come_back_the_same_with_odd_names_a_late_start_and_another_protocol(tmp_path):
    results = planted({"=1+1": 0.3, 'a,"b"': 0.2, "^.*$": 0.1, "time": 0.1})
    late = results.models["time"]
    late = replace(late, ranks=late.ranks[1000:2500], first=1000, protocol=Protocol(score="all"))
    results = replace(results, models={**results.models, "time": late})
    write_results(results, tmp_path / "[x]*")
    assert read_results(tmp_path / "[x]*").summary() == results.summary()
    assert gzip.decompress((tmp_path / "[x]*/ranks.csv.gz").read_bytes()).startswith(b"seq,'=1+1,")


def test_revisions_and_the_groups_of_deleted_events_come_back(tmp_path):
    whole = revised(planted({"a": 0.3, "b": 0.2}, 6000), revision=None, revisions=[(10, 2), (20, 3)])
    events = whole.events.with_columns(pl.when(pl.int_range(pl.len()) >= 5000).then("user").name.keep())
    assert replace(whole, events=events).summary()["pairs"][0]["ungrouped"] > 4900
    write_results(revised(replace(whole, events=events), groups=whole.groups), tmp_path)
    summary = read_results(tmp_path).summary()
    by_user = {kind: summary[kind] for kind in ("repeats", "discoveries")}
    assert summary == whole.summary() | by_user and sum(part["events"] for part in by_user.values()) == 1000
    assert summary["models"]["a"]["revisions"] == [[10, 2], [20, 3]]
    assert "a changed its revision from 2 to 3 at event 20; its figures cover both." in summary["notes"]


def test_a_stored_verdict_that_no_longer_holds_is_pointed_out(folder):
    stored = json.loads((folder / "summary.json").read_text())
    assert not read_results(folder).problems
    stored["pairs"][0]["winner"] = "other"
    (folder / "summary.json").write_text(json.dumps(stored))
    assert "Some differ from those that hitstream" in read_results(folder).problems[0]


def test_other_results_are_refused_before_the_work_and_left_untouched(folder, command):
    before = contents(folder)
    with pytest.raises(HitstreamError, match=r"already holds results.*overwrite"):
        command("evaluate", "no such log", "--out", folder)
    with pytest.raises(HitstreamError, match="already holds results"):
        write_results(planted({"new": 0.1}), folder)
    assert contents(folder) == before


def test_a_file_in_the_way_is_refused_before_the_work(folder, command):
    with pytest.raises(HitstreamError, match="is not a folder"):
        command("evaluate", "no such log", "--out", folder / "summary.json/below")


def test_overwriting_drops_the_old_report_and_keeps_the_users_files(folder):
    (folder / "figures").mkdir()
    for name in ("report.html", "figures/hit-rate.svg", "figures/mine.svg", "notes.txt"):
        (folder / name).write_text("old")
    write_results(planted({"new": 0.1}), folder, overwrite=True)
    assert list(read_results(folder).models) == ["new"]
    assert {name for name, held in contents(folder).items() if held == b"old"} == {
        "figures/mine.svg",
        "notes.txt",
    }


def test_a_write_that_fails_halfway_leaves_the_old_results(folder, monkeypatch):
    def full(*arguments):
        raise OSError("No space left on device")

    before = contents(folder)
    monkeypatch.setattr(pl.LazyFrame, "sink_parquet", full)
    with pytest.raises(HitstreamError, match=r"Cannot write into .*: No space"):
        write_results(planted({"new": 0.1}), folder, overwrite=True)
    assert contents(folder) == before


def test_of_two_writers_to_one_folder_neither_loses_its_files(tmp_path):
    with pytest.raises(HitstreamError, match="are kept in"), staged(tmp_path, ["a"], False) as scratch:
        (scratch / "a").write_text("second")
        (tmp_path / "a").write_text("first")
    assert sorted(contents(tmp_path).values()) == [b"first", b"second"]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("summary.json", lambda held: held[:100], "is damaged"),
        ("summary.json", lambda held: b"{}", "lacks 'format'"),
        ("summary.json", lambda held: json.dumps({"format": 2}).encode(), "later hitstream"),
        ("ranks.csv.gz", lambda held: held[:-500], "is damaged"),
        (
            "ranks.csv.gz",
            lambda held: gzip.compress(gzip.decompress(held).replace(b",1\n", b",0\n")),
            "are not those",
        ),
        ("events.parquet", lambda held: held[:-500], "is damaged"),
    ],
)
def test_a_damaged_folder_is_refused_with_the_cause(folder, name, damage, message):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(HitstreamError, match=message):
        read_results(folder)


def test_a_folder_of_format_1_opens_and_gives_a_report(tmp_path):
    results = read_results(ROOT / "tests/stored/result-folder-1")
    stored = json.loads((ROOT / "tests/stored/result-folder-1/summary.json").read_text())
    assert results.frame()["hit_rate@20"].to_list() == [
        m["hit_rate"]["20"] for m in stored["models"].values()
    ]
    assert (results.protocol.ties, results.summary()["pairs"][0]["ungrouped"]) == ("in-order", 0)
    write_report({"stored": results}, tmp_path)
    assert "Leak: the context column" in (tmp_path / "report.html").read_text()
