"""What somebody in a notebook tries first."""

import re
import traceback
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hitstream
from hitstream import HitstreamError, LogOptions, Protocol, Query, Spec, evaluate
from tests.report.support import PRODUCTS, shop_frame
from tests.study.support import LATEST, Latest

FRAME = shop_frame(1200)
ORDERS = FRAME.rename({"user": "buyer", "item": "thing"}).to_pandas()
ORDERS["timestamp"] = pd.to_datetime(ORDERS["timestamp"], unit="s")
MIDNIGHT = 1_700_006_400


@pytest.fixture(scope="module")
def results():
    products = PRODUCTS.rename({"item": "thing"}).to_pandas()
    columns = {"user": "buyer", "item": "thing", "items": products}
    return evaluate(ORDERS, ["popular", "repeat"], learn_delay="10m", score_from="25%", **columns)


def test_keywords_and_frames_give_what_the_command_gives(results, tmp_path, command):
    FRAME.write_csv(tmp_path / "log.csv")
    PRODUCTS.write_csv(tmp_path / "products.csv")
    options = ["--items", tmp_path / "products.csv", "--learn-delay", "10m", "--score-from", "25%", "--json"]
    printed = command("evaluate", tmp_path / "log.csv", "-m", "popular", "-m", "repeat", *options)
    for key in ("protocol", "pairs", "fingerprint", "best", "lift", "repeats", "discoveries"):
        assert results.summary()[key] == printed[key]


@pytest.mark.parametrize(
    ("keywords", "fields"),
    [
        ({"learn_delay": timedelta(minutes=1)}, {"learn_delay": 60}),
        (
            {"learn_delay": pd.Timedelta("1min"), "forget_after": "1d"},
            {"learn_delay": 60, "forget_after": 86400},
        ),
        ({"learn_delay": np.timedelta64(1, "m"), "forget_after": None}, {"learn_delay": 60}),
        ({"score_from": pd.Timestamp("2023-11-15")}, {"score_from_time": MIDNIGHT}),
        ({"score_from": pd.Timestamp("2023-11-15 01:00", tz="Europe/Paris")}, {"score_from_time": MIDNIGHT}),
        ({"score_from": datetime(2023, 11, 15)}, {"score_from_time": MIDNIGHT}),
        ({"score_from": date(2023, 11, 15)}, {"score_from_time": MIDNIGHT}),
        ({"score_from": np.datetime64("2023-11-15")}, {"score_from_time": MIDNIGHT}),
        ({"score_from": "2023-11-15"}, {"score_from_time": MIDNIGHT}),
        ({"score_from": timedelta(seconds=6400)}, {"score_from_time": MIDNIGHT}),
        ({"score_from": 0.25}, {"score_from": 300}),
        ({"score_from": np.int64(7), "cutoffs": 10}, {"score_from": 7, "cutoffs": (10,)}),
        ({"protocol": Protocol(learn_delay="1h", score="all"), "score": "known-user"}, {"learn_delay": 3600}),
    ],
)
def test_durations_and_times_come_in_any_usual_form(keywords, fields):
    assert evaluate(FRAME, "popular", **keywords).protocol == Protocol(**fields)


def test_so_do_the_times_of_events_and_queries():
    for time in (pd.Timestamp("2023-11-15"), date(2023, 11, 15), np.datetime64("2023-11-15")):
        assert hitstream.Event("u", "i", time).time == Query("u", time).time == MIDNIGHT


def test_one_early_clock_does_not_cancel_a_warm_up():
    frame = FRAME.with_columns(FRAME["timestamp"].clone().scatter(600, 1_680_000_000))
    assert evaluate(frame, "popular", score_from=timedelta(seconds=6400)).protocol.score_from_time == MIDNIGHT


def test_a_warm_up_on_weekly_dates_counts_from_the_first():
    frame = FRAME.with_columns(timestamp=MIDNIGHT + pl.int_range(1200) // 200 * 604_800)
    assert (
        evaluate(frame, "popular", score_from=timedelta(days=7)).protocol.score_from_time
        == MIDNIGHT + 604_800
    )


def test_results_are_asked_by_name(results):
    assert (results.best, list(results), "repeat" in results) == ("repeat", ["popular", "repeat"], True)
    best, row = results[results.best], results.frame().row(1, named=True)
    assert (best.hit_rate(), best.mrr(5), best.ndcg(10)) == (row["hit_rate@20"], row["mrr@5"], row["ndcg@10"])
    assert best["scored"] == row["scored"] and "HitRate@20" in repr(best)
    assert len(best.model.recommend(Query("shopper1"), 3)) == 3
    assert results.list_figures()["model"].to_list() == ["popular", "repeat"]


def test_a_notebook_shows_a_table_and_a_plot():
    results = evaluate(FRAME, {"<b>": "popular", "mine": Latest}, ties="in-order")
    html = results._repr_html_()
    assert "<td>&lt;b&gt;</td>" in html and f"<td>{results['mine'].hit_rate():.4f}</td>" in html
    figure = results.plot()
    assert len(figure.axes[0].lines) == 2 and figure._repr_png_().startswith(b"\x89PNG")


def test_ranks_join_their_events_in_the_order_of_time():
    joined = evaluate(FRAME.reverse(), ["popular", "repeat,name=user"]).ranks(events=True)
    assert joined.select("user", "item", "context.device").rows() == FRAME.drop("timestamp").rows()
    assert joined["time"].dt.epoch("s").equals(FRAME["timestamp"])
    assert joined["popular"].equals(evaluate(FRAME, "popular").ranks()["popular"])
    assert joined["is_repeat"].sum() == len(FRAME) - FRAME.n_unique(["user", "item"])
    assert joined.columns[-1] == "user (rank)"


@pytest.mark.long
def test_describe_tune_and_audit_give_what_their_commands_give(tmp_path, command):
    FRAME.write_csv(file := tmp_path / "log.csv")
    assert hitstream.describe(file, limit=900) == command("describe", file, "--limit", 900, "--json")

    tuned = hitstream.tune(file, LATEST, search="paper", learn_delay="5m")
    printed = command("tune", file, "-m", LATEST, "--search", "paper", "--learn-delay", "5m", "--json")
    assert (tuned.spec.text, tuned.trials.rows(named=True)) == (printed["spec"], printed["trials"])
    assert tuned.held_out.summary()["pairs"] == printed["held_out"]["pairs"]

    audit, printed = hitstream.audit(file, "repeat"), command("audit", file, "-m", "repeat", "--json")
    assert (audit["baselines"], audit["findings"]) == (printed["baselines"], printed["findings"])
    assert "Against the baselines" in audit._repr_html_()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: evaluate(ORDERS), "Name its column with `user`"),
        (lambda: evaluate(FRAME, user="custmer"), "`user`: no column is called 'custmer'"),
        (lambda: evaluate(FRAME, learn_dealy="1m"), "Did you mean 'learn_delay'"),
        (lambda: evaluate(FRAME, model="blend"), "Did you mean 'models'"),
        (lambda: evaluate(FRAME, learn_delay="soon"), "`learn_delay` takes a duration"),
        (lambda: evaluate(FRAME, learn_delay=pd.NaT), "`learn_delay` takes a duration"),
        (lambda: evaluate(FRAME, "popular", score_from="150%"), "leaves none of the 1,200 events"),
        (lambda: evaluate(FRAME, "popular", score_from=date(2030, 1, 1)), "after the log's last event"),
        (lambda: evaluate(FRAME, "popular", score_from=[1]), "is not a time"),
        (lambda: evaluate(FRAME, "popular", score_on="buy"), "Name their column with `type`"),
        (lambda: evaluate(FRAME, limit="many"), "limit='many' is refused"),
        (lambda: evaluate(FRAME, window=0), "`window` must be"),
        (lambda: evaluate(FRAME, items=[1, 2]), "takes a path or a data frame"),
        (
            lambda: evaluate(FRAME, items=PRODUCTS.with_columns(item=pl.lit("x"))),
            "The frame of items lists none",
        ),
        (lambda: evaluate(FRAME, protocol={"learn_delay": 1}), "is no Protocol"),
        (lambda: evaluate(FRAME, "popular,repeat"), "Give the models as a list"),
        (lambda: evaluate(FRAME, Latest()), "give a SPEC or a class"),
        (lambda: evaluate(FRAME, Latest, forget_after="1d"), "`forget_after` needs a method"),
        (lambda: evaluate(FRAME.with_columns(timestamp=1_700_000_000)), "with time='none'"),
        (lambda: evaluate(FRAME.with_columns(FRAME["user"].scatter(5, None))), "skip_bad_rows=True"),
        (lambda: evaluate(FRAME, "popular")["blend"], "no model 'blend'"),
        (lambda: evaluate(FRAME, "popular")["popular"].hit_rate(50), "known from 1 to 20"),
        (lambda: hitstream.describe(FRAME, learn_delay=1), "no option 'learn_delay'"),
        (lambda: hitstream.tune(FRAME, Spec.of(Latest), search="grid"), "search='grid' is refused"),
        (lambda: hitstream.audit(FRAME, seeds=0), "seeds=0 is refused"),
        (lambda: evaluate(FRAME, "popular")["popular"]["hitrate"], "Did you mean 'hit_rate'"),
        (
            lambda: evaluate(FRAME, "popular").model("popular").recommend("ann", 5),
            "recommend(Query('ann'), 5)",
        ),
        (lambda: Query("ann", time="soon"), "'soon' is not a time"),
        (lambda: hitstream.load("nowhere"), "no saved model at nowhere"),
        (lambda: hitstream.read_results("nowhere"), "write_results writes one"),
        (lambda: Protocol(learn_delay=-1), "`learn_delay` must be zero or more"),
        (lambda: LogOptions(limit=0), "`limit` must be 1 or more"),
    ],
)
def test_wrong_input_is_refused_in_pythons_words(call, message):
    with pytest.raises(HitstreamError, match=re.escape(message)) as caught:
        call()
    shown = [line for line in traceback.format_exception(caught.value) if not line.startswith(" ")]
    assert not re.search(r"(?<!\w)--?[a-z]+\b", "".join(shown))


def test_the_commands_keep_their_flags(tmp_path, command):
    FRAME.write_csv(tmp_path / "log.csv")
    for options, message in (
        (["--limit", 0], "--limit must"),
        (["--forget-after", 0], "--forget-after must"),
    ):
        with pytest.raises(HitstreamError, match=message):
            command("evaluate", tmp_path / "log.csv", *options)
