"""The run file: what it refuses, how it reaches the other commands, and `init`."""

import json
import re
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from hitstream.cli.main import app
from hitstream.errors import HitstreamError
from hitstream.logs.generate import generate
from tests.support import ROOT
from tests.transport.support import OWN_MODELS

HISTORY = '[history]\npath = "log.csv"\n'


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def file(tmp_path, monkeypatch):
    """In another folder than the current one."""
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "shop").mkdir()
    generate(300, 20, 30).write_csv(folder / "log.csv")
    return folder / "run.toml"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('modles = ["popular"]', "modles is unknown. Did you mean 'models'"),
        ('learn_delay = "1m"', r"belongs in \[protocol\]"),
        ('[fields]\nlearn_dealy = "1m"', r"Did you mean learn_delay in \[protocol\]"),
        ("[protocl]", "Did you mean 'protocol'"),
        ("[serve]\ninterleave_share = 5", "such as 5%"),
        ("[serve]\ntoken = 'abc'", "token_file"),
        ("[live]", "needs the key topic"),
        ("run = shop", "line 1"),
        ('[protocol]\nlearn_delay = "soon"', r"learn_delay in \[protocol\]: It takes a duration"),
        ('[protocol]\nscore = "best"', "score in .*known-user"),
        ('[protocol]\nexclude_seen = "yes"', "true or false"),
        ('run = ["a", "b"]', "one value"),
        ("shards = 0", "shards: .*1"),
        ("models = []", "empty"),
        ('sasl.password = "hunter2"', "file of their own"),
        ('broker = "sasl://me:hunter2@kafka:9092"', "holds a password"),
        ("", r"neither \[history\] nor \[live\]"),
        (f'models = ["populr"]\n{HISTORY}', "Did you mean 'popular'"),
        (f'{HISTORY}items = "lost.csv"', "lost.csv, which is missing"),
        (f'{HISTORY}user = "nobody"', "nobody"),
        (f'{HISTORY}[protocol]\nscore_on = "buy"', "needs event types"),
        (f'{HISTORY}[export]\nlisten = "9108"', "HOST:PORT"),
    ],
)
def test_a_wrong_file_is_refused_before_anything_starts(file, text, said, monkeypatch):
    monkeypatch.setattr("hitstream.runs.keeper.Child", None)
    file.write_text(text)
    with pytest.raises(HitstreamError, match=said) as refusal:
        invoke("up", file)
    assert "hunter2" not in str(refusal.value)


def test_a_command_takes_the_file_with_paths_relative_to_it_and_its_own_options_win(file):
    (file.parent / "own.py").write_text(OWN_MODELS)
    file.write_text(
        f'models = ["./own.py:Latest"]\n[fields]\nuser = "wrong"\n{HISTORY}user = "user"\nlimit = 200\n'
        '[protocol]\ncutoffs = [2, 4]\nscore = "all"\nlearn_delay = 5\n'
    )
    summary = json.loads(invoke("evaluate", "--config", file, "--json", "--score=known-user"))
    assert [summary["protocol"][key] for key in ("cutoffs", "score", "learn_delay")] == [
        [2, 4],
        "known-user",
        5,
    ]
    assert summary["models"]["Latest"]["events"] == 200


def test_the_file_beats_the_environment(file, embedded, monkeypatch):
    monkeypatch.setenv("HITSTREAM_RUN", "elsewhere")
    file.write_text(f'run = "of-the-file"\nbroker = "{embedded}"')
    assert json.loads(invoke("status", "--config", file, "--json"))["run"] == "of-the-file"


def test_init_writes_a_file_that_reads_the_log_as_its_options_did(file):
    log, items = file.parent / "log.csv", file.parent / "items.csv"
    frame = pl.read_csv(log).rename({"user": 'who "is" it'}).with_columns(action=pl.lit("buy"))
    frame.write_csv(log)
    frame.select("item", colour=pl.lit("red")).unique().write_csv(items)
    options = ["--user", 'who "is" it', "--type=action", "--items", items, "--limit=250"]
    invoke("init", log, *options, "--out", file)
    direct, by_file = (
        json.loads(invoke("describe", "--json", *way)) for way in ([log, *options], ["--config", file])
    )
    assert direct.pop("reading")["columns"] == by_file.pop("reading")["columns"] and direct == by_file
    with pytest.raises(HitstreamError, match="exists"):
        invoke("init", log, "--out", file)
    # Each setting that it only offers is a right one.
    file.write_text(re.sub(r"^# (?=\w+ = |\[)", "", file.read_text(), flags=re.MULTILINE))
    invoke("models", "--config", file)


def test_init_keeps_a_presets_fallbacks(tmp_path):
    log, file = tmp_path / "events.jsonl", tmp_path / "run.toml"
    order = {"event": "Order Completed", "properties": {"products": [{"product_id": "tea"}]}}
    view = {"event": "Product Viewed", "properties": {"product_id": "jam"}}
    records = [
        {"userId": "u1", "timestamp": f"2024-01-0{day}", **one} for day, one in ((1, order), (2, view))
    ]
    log.write_text("".join(json.dumps(record) + "\n" for record in records))
    invoke("init", log, "--preset=segment", "--out", file)
    direct, by_file = (
        json.loads(invoke("describe", "--json", *way))
        for way in ([log, "--preset=segment"], ["--config", file])
    )
    assert by_file["events"] == 2 and by_file["reading"]["columns"] == direct["reading"]["columns"]


@pytest.mark.parametrize("page", ["run-file.md", "shop.md"])
def test_the_manuals_run_files_are_valid(page, file):
    (text, *_) = re.findall(
        r"^```toml\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE
    )
    Path(file).write_text(text)
    assert "popular" in invoke("models", "--config", file)
