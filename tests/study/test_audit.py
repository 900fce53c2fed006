import json

import numpy as np
import polars as pl
import pytest

from hitstream import HitstreamError, LogOptions, Protocol, Spec, evaluate
from hitstream.logs.read import read_log
from hitstream.study.audit import Auditor
from hitstream.study.variants import with_noise, with_ties_shuffled
from tests.study.support import LATEST, QUIET, Latest, small_file, small_frame


def audit(log, *specs, seeds=3, ties="together", **options):
    specs = [Spec.of(spec) if isinstance(spec, str) else spec for spec in specs]
    return Auditor(read_log(log, LogOptions(**options)), Protocol(ties=ties), QUIET).audit(specs, seeds)


def invoices(in_order):
    """Baskets of five neighbouring items, each with one time."""
    random = np.random.default_rng(1)
    lines = np.arange(5) if in_order else random.random((1000, 5)).argsort()
    items = random.integers(300, size=(1000, 1)) + lines
    basket = np.repeat(np.arange(1000), 5)
    return pl.DataFrame({"user": basket % 50, "item": items.ravel(), "timestamp": basket}).cast(
        {"item": pl.String}
    )


class Next(Latest):
    def recommend(self, query, n):
        return [str(int(item) + 1) for item in list(self.items)[-1:]]


def test_noise_keeps_the_values_and_the_empty_cells_and_nothing_else():
    frame = small_frame().with_columns(pl.when(pl.col("timestamp") % 3 > 0).then("ctx_occasion").name.keep())
    log, column = read_log(frame), "context.occasion"
    real, noisy = log.frame, with_noise(log, [column]).frame
    assert noisy.drop(column).equals(real.drop(column))
    assert set(noisy[column]) == set(real[column])
    assert noisy[column].is_null().equals(real[column].is_null())
    assert (noisy[column] == real[column]).mean() == pytest.approx(1 / 8, abs=0.03)


def test_shuffling_moves_events_only_among_equal_times():
    log = read_log(invoices(True))
    shuffled = with_ties_shuffled(log).frame
    assert shuffled["time"].equals(log.frame["time"])
    assert sorted(shuffled.rows()) == sorted(log.frame.rows()) and not shuffled.equals(log.frame)


@pytest.mark.parametrize("in_order", [True, False])
def test_order_matters_only_where_it_carries_something(in_order):
    order = audit(invoices(in_order), Spec.of(Next), ties="in-order")["order"]
    assert order["matters"] == order["models"]["Next"]["matters"] == in_order


def test_tested_together_a_basket_no_longer_owes_its_hit_rate_to_its_order():
    together, in_order = (
        audit(invoices(True), Spec.of(Next), ties=ties)["order"]["models"]["Next"]
        for ties in ("together", "in-order")
    )
    assert in_order["original"] > 0.7 and in_order["matters"]
    assert together["original"] < 0.02 and not together["matters"]


def test_a_leak_is_listed_with_what_counting_gets_from_it():
    found = audit(small_frame(), "ipitf", "popular", context=["item_category", "ctx_occasion"])
    assert found["leaks"] == ["item_category"]
    leak, fair = found["context"].values()
    assert leak["alone"] > 1.5 * leak["without"] and not fair["leaks"]
    assert found["models"]["ipitf"]["noise"]["context"]["drop"] > 0.1
    assert found["models"]["popular"]["noise"] == {}
    assert found["best_baseline"] == "popular-in-context"


@pytest.mark.parametrize(
    ("options", "finding"),
    [
        ([], "Left out for giving the item away: 'user_last'."),
        (["--user-attribute", "user_last"], "Leak: the user attribute 'user_last'"),
    ],
)
def test_a_leaking_user_attribute_is_among_the_findings(tmp_path, command, options, finding):
    small_frame().with_columns(user_last="item").write_csv(tmp_path / "log.csv")
    findings = " ".join(
        command("audit", tmp_path / "log.csv", "-m", "popular", *options, "--json")["findings"]
    )
    assert finding in findings and "No context column" not in findings


def test_the_spread_is_that_of_the_seeds_run_one_by_one():
    found = audit(small_frame(), Spec.of("raisgd", seed=5), "popular")["models"]
    rates = evaluate(small_frame(), [f"raisgd,seed={seed}" for seed in (5, 6, 7)]).frame()["hit_rate@20"]
    assert found["raisgd"]["seeds"]["hit_rates"] == rates.to_list()
    assert found["raisgd"]["seeds"]["sd"] == pytest.approx(rates.std())
    assert found["popular"]["seeds"] is None


def test_the_verdict_against_the_best_baseline_goes_either_way():
    items = (np.arange(20_000) % 5000).astype(str)
    frame = pl.DataFrame({"user": np.random.default_rng(0).integers(50, size=20_000), "item": items})
    assert audit(frame, Spec.of(Next))["models"]["Next"]["against_baseline"]["beats"] is True
    assert (
        audit(small_frame(20_000), Spec.of(Latest))["models"]["Latest"]["against_baseline"]["beats"] is False
    )


def test_the_command_gives_words_json_and_a_page_and_names_what_failed(tmp_path, command):
    arguments = ["audit", small_file(tmp_path), "-m", "raisgd,name=<i>[bold]", "--out", tmp_path / "out"]
    printed = command(*arguments)
    stored = json.loads((tmp_path / "out/audit.json").read_text())
    assert "<i>[bold]" in printed and "No context column gives the item away." in printed
    assert "&lt;i&gt;[bold]" in (tmp_path / "out/audit.html").read_text()
    assert command(*arguments, "--overwrite", "--json")["findings"] == stored["findings"]
    with pytest.raises(HitstreamError, match="already holds"):
        command(*arguments)
    with pytest.raises(HitstreamError, match=r"Some runs failed.\nModel Latest"):
        command(*arguments, "--overwrite", "-m", f"{LATEST},fail_at=9")


@pytest.mark.long
@pytest.mark.parametrize(("name", "column"), [("renttherunway", "item_category"), ("music30", "item_artist")])
def test_an_item_attribute_of_a_real_log_is_flagged_as_context(data, name, column):
    assert audit(data / f"{name}.csv.gz", "popular", context=[column])["leaks"] == [column]


@pytest.mark.long
@pytest.mark.parametrize(("name", "matters"), [("onlineretail", True), ("renttherunway", False)])
def test_order_matters_within_invoices_and_not_within_days_of_reviews(data, name, matters):
    found = audit(data / f"{name}.csv.gz", "raisgd", seeds=2, ties="in-order")
    assert (found["order"]["matters"], found["leaks"]) == (matters, [])
