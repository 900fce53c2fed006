import numpy as np
import pytest

from hitstream import HitstreamError, evaluate, read_results
from hitstream.transport.brokers import embedded_broker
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
