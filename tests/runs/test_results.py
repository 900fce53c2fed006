import numpy as np
import pytest

from hitstream import HitstreamError, evaluate, read_results
from hitstream.scoreboard.preference import Tally
from hitstream.transport.brokers import embedded_broker
from hitstream.transport.results import JudgeReport
from tests.consumer.exporter.support import STREAM, publish, send, writer
from tests.report.support import PRODUCTS, shop_frame, table
from tests.study.support import small_file
from tests.support import hitstream
from tests.transport.support import delete_before, run_on, where

COLUMNS = ["--context", "item_category"]


def test_a_report_from_the_topics_is_that_of_evaluate(tmp_path, command):
    file, out = small_file(tmp_path), tmp_path / "out"
    with embedded_broker() as broker:
        place = where(run_on(broker, "study"))
        hitstream("run", file, *COLUMNS, "-m", "popular", "-m", "raisgd", *place)
        online = command("report", *place, "--out", out, "--json")
    offline = command("evaluate", file, *COLUMNS, "-m", "popular", "-m", "raisgd", "--json")
    for key in ("events", "pairs", "conclusion", "protocol", "problems"):
        assert online[key] == offline[key]
    assert online["leaks"] == ["category"]
    assert read_results(out).events.rows() == evaluate(file, ["popular"]).events.rows()
    assert "Test over users" in (out / "report.html").read_text()


@pytest.mark.long
def test_the_plain_sections_are_the_same_from_evaluate_from_run_and_from_the_topics(tmp_path, command):
    shop_frame(3000).write_csv(log := tmp_path / "log.csv")
    PRODUCTS.write_csv(products := tmp_path / "products.csv")
    asked = ["--items", products, "--value", "price", "--segment", "device", "--segment", "tags,price,hour"]
    models = ["-m", "repeat", "-m", "markov"]
    command("evaluate", log, *models, *asked, "--out", tmp_path / "evaluate")
    with embedded_broker() as broker:
        place = where(run_on(broker, "shop"))
        hitstream("run", log, *models, *asked, *place, "--out", tmp_path / "run")
        command("report", *place, *asked, "--out", tmp_path / "topics")
    for name in ("repeats", "value", "segments", "lists", "most-listed", "examples"):
        offline, *others = (table(tmp_path / way, name) for way in ("evaluate", "run", "topics"))
        assert offline and others == [offline] * 2
    with pytest.raises(HitstreamError, match="--value is for a run's topics"):
        command("report", tmp_path / "run", "--value", "price")


def test_the_judges_verdict_reaches_the_terminal_the_folder_and_the_report(embedded_run, tmp_path, command):
    tally = Tally()
    tally.add([-1, -1, 1, 0] * 1500, [f"u{n // 4}" for n in range(6000)])
    found = tally.preference("served", "<blend>", 1)
    judged = JudgeReport(stream=STREAM, preferences=[found])
    send(embedded_run, *publish(writer("a"), np.ones(10, np.uint8)), judged.encode())
    printed = command("report", *where(embedded_run), "--out", tmp_path / "out")
    assert "Visitors prefer <blend> to production: 3,000 wins to 1,500" in printed
    assert read_results(tmp_path / "out").summary()["interleaving"] == [found]
    (row,) = table(tmp_path / "out", "interleaving")
    assert (row["First"], row["Wins"], float(row["Lead in 100 lists"])) == ("production", "1500", -25)
    assert '"headline">Visitors prefer &lt;blend&gt;<' in (tmp_path / "out/report.html").read_text()


SLOW_FIT = """
import ctypes
from hitstream import Retrained

def fit(history):
    ctypes.PyDLL(None).sleep(3)  # native code that keeps Python's lock
    return lambda items: history.matrix.sum(axis=0)

Slow = Retrained(fit, every="1000w")
"""


@pytest.mark.long
def test_run_does_not_take_a_fit_for_a_hang_and_its_shards_give_the_lists_of_evaluate(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_FIT)
    arguments = [small_file(tmp_path), "-m", f"{tmp_path}/slow.py:Slow", "-m", "markov"]
    hitstream("run", *arguments, "--hang-timeout", "2s", "--shards", 2, "--out", tmp_path / "out")
    online, offline = read_results(tmp_path / "out"), evaluate(arguments[0], arguments[2::2])
    assert online.ranks().equals(offline.ranks()) and online.lists().equals(offline.lists())


@pytest.mark.long
def test_a_report_covers_deleted_events_and_a_late_challenger(tmp_path, command, apache_kafka, run_name):
    file, run = small_file(tmp_path), run_on(apache_kafka, run_name)
    with pytest.raises(HitstreamError, match="holds no results"):
        command("report", *where(run), "--json")
    hitstream("replay", file, *where(run))
    hitstream("consume", "popular", *where(run))
    delete_before(run, 1000)
    hitstream("consume", "popular,name=late", *where(run))
    summary = command("report", *where(run), "--out", tmp_path / "out", "--json")

    results, first = read_results(tmp_path / "out"), summary["models"]["late"]["first"]
    np.testing.assert_array_equal(
        results.ranks_of("popular"), evaluate(file, ["popular"]).ranks_of("popular")
    )
    assert 0 < first == results.events["user"].null_count() <= 1000
    assert summary["pairs"][0]["differs"] == ["start"]
    assert f"Kafka no longer has {first:,} of the 3,000 events" in (tmp_path / "out/report.html").read_text()
