from collections import Counter

import numpy as np
import polars as pl
import pytest

from hitstream import LogOptions
from hitstream.evaluation.leaks import context_kappas, find_leaks, leak_warnings
from hitstream.logs.read import read_log
from tests.study.support import small_frame
from tests.support import REAL_LOGS


def plain_kappa(events):
    last, seen, agreed, expected, compared = {}, Counter(), 0, 0, 0
    for place, (user, item, value) in enumerate(events):
        if item in last and last[item][0] != user:
            agreed += value == last[item][1]
            expected += seen[last[item][1]] / place
            compared += 1
        last[item] = user, value
        seen[value] += 1
    return (agreed - expected) / (compared - expected)


def visits(events, items):
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "user": [f"u{user}" for user in random.integers(min(events // 4, 10) + 1, size=events)],
            "item": [f"p{item}" for item in random.integers(items, size=events)],
            "timestamp": 1_700_000_000 + 60 * np.arange(events),
        }
    )


def leaks_of(frame):
    log = read_log(frame)
    return [*log.reading["left_out"], *find_leaks(log)]


def blurred(share):
    """The item's category as context, but for a share of events that have a random one."""
    frame = small_frame()
    stray = pl.Series(np.random.default_rng(0).random(len(frame)) < share)
    return frame.with_columns(
        ctx_shelf=frame["item_category"].shuffle(1).zip_with(stray, frame["item_category"])
    )


@pytest.mark.parametrize(("share", "leaks"), [(0, True), (0.05, True), (0.3, False), (1, False)])
def test_kappa_is_that_of_the_definition_and_flags_what_is_all_but_fixed(share, leaks):
    frame = blurred(share)
    log = read_log(frame, LogOptions(context="ctx_shelf"))
    assert context_kappas(log)["ctx_shelf"] == pytest.approx(
        plain_kappa(frame["user", "item", "ctx_shelf"].rows())
    )
    assert list(find_leaks(log)) == ["ctx_shelf"] * leaks


def test_empty_cells_are_passed_over():
    frame = blurred(0).with_columns(pl.when(pl.col("timestamp") % 3 == 0).then("ctx_shelf").name.keep())
    assert read_log(frame).reading["left_out"] == {"ctx_shelf": 1}


def test_a_constant_and_a_habit_of_one_user_are_no_leaks():
    frame = small_frame().with_columns(
        item=pl.col("user") + pl.col("item"), ctx_home="user", ctx_shop=pl.lit("a")
    )
    assert leaks_of(frame) == leaks_of(small_frame().with_columns(ctx_shop=pl.lit("a"))) == []


def test_on_a_log_too_short_to_measure_an_item_attribute_is_flagged():
    log = read_log(blurred(0).head(3), LogOptions(context=["item_category", "ctx_shelf"]))
    assert find_leaks(log) == {"item_category": None}


@pytest.mark.parametrize(("events", "items"), [(6, 1000), (40, 5), (300, 20), (300, 10**6), (5000, 200)])
def test_a_column_that_holds_the_item_is_left_out_however_short_the_log(events, items):
    own = pl.col("item")
    frame = visits(events, items).with_columns(
        user_last_viewed=own, user_recent=pl.concat_str(own, pl.lit("|p0")), ctx_page=own
    )
    log = read_log(frame)
    assert list(log.reading["left_out"]) == ["ctx_page", "user_last_viewed", "user_recent"]
    assert log.fingerprint == read_log(visits(events, items)).fingerprint


@pytest.mark.parametrize(("events", "items"), [(40, 5), (3000, 50)])
def test_a_user_attribute_that_is_made_from_the_item_leaks(events, items):
    assert leaks_of(visits(events, items).with_columns(user_url="/shop/" + pl.col("item"))) == ["user_url"]


def test_a_column_that_holds_the_whole_order_leaks_although_it_seldom_changes():
    order = pl.int_range(3000) // 30
    frame = visits(3000, 500).with_columns(user=order % 10, timestamp=1_700_000_000 + order)
    assert leaks_of(frame.with_columns(user_cart=pl.col("item").str.join("|").over("timestamp"))) == [
        "user_cart"
    ]


@pytest.mark.parametrize(
    ("share", "items", "leaks"), [(0.7, 500, True), (0.15, 500, True), (0, 500, False), (0, 4, False)]
)
def test_a_column_that_often_holds_the_item_leaks_unless_that_is_chance(share, items, leaks):
    frame = visits(3000, items).with_columns(user=pl.int_range(3000) // 3)
    copied = pl.Series(np.random.default_rng(1).random(3000) < share)
    column = frame["item"].zip_with(copied, frame["item"].shuffle(2))
    assert leaks_of(frame.with_columns(user_last_viewed=column)) == ["user_last_viewed"] * leaks


def test_a_favourite_and_a_deal_of_the_day_are_no_leaks_although_they_are_often_chosen():
    frame, row = visits(5000, 500).with_columns(user=pl.int_range(5000) % 800), pl.int_range(5000)
    known = {"ctx_favourite": pl.format("p{}", row % 800 % 500), "ctx_deal": pl.format("p{}", row // 200)}
    chosen = pl.Series(np.random.default_rng(1).random(5000) < 0.2)
    for name, cell in known.items():
        item = pl.when(chosen).then(cell).otherwise("item")
        assert leaks_of(frame.with_columns(cell.alias(name), item=item)) == []


def test_the_items_category_leaks_although_no_item_comes_twice():
    category = pl.col("item").str.tail(1)
    frame = visits(100, 10**6).with_columns(item_category=category, user_last_category=category)
    assert leaks_of(frame) == ["user_last_category"]


@pytest.mark.parametrize("events", [12, 60, 3000])
@pytest.mark.parametrize(("stay", "step"), [(0, 0), (0.95, 0), (0, 1), (0.5, 1)])
def test_the_previous_item_is_no_leak_even_where_it_predicts_the_next(events, stay, step):
    random, last, items = np.random.default_rng(1), {}, []
    frame = visits(events, 30)
    for user in frame["user"]:
        if user not in last or random.random() >= stay:
            last[user] = (last[user] + step) % 30 if step and user in last else random.integers(30)
        items.append(f"p{last[user]}")
    previous = pl.col("item").shift().over("user")
    frame = frame.with_columns(item=pl.Series(items))
    assert leaks_of(frame.with_columns(user_last_viewed=previous, ctx_from="/shop/" + previous)) == []


def test_an_attribute_that_is_constant_for_each_returning_user_is_no_leak():
    country = pl.col("user").str.tail(1).cast(int) % 2
    frame = visits(2000, 20).with_columns(item=pl.concat_str("item", country), user_country=country)
    assert leaks_of(frame) == []
    assert leaks_of(frame.rename({"user_country": "ctx_country"}).with_columns(user=pl.int_range(2000))) != []


def test_the_weekday_of_a_busy_log_is_no_leak():
    frame = visits(10_000, 20).with_columns(ctx_weekday=pl.col("timestamp") // 86_400 % 7)
    assert context_kappas(read_log(frame))["ctx_weekday"] > 0.9
    assert leaks_of(frame) == []


def test_a_leak_is_left_out_unless_it_is_named_and_the_summary_says_which(tmp_path, command):
    visits(300, 20).with_columns(user_last_viewed="item").write_csv(path := tmp_path / "log.csv")
    unasked = command("evaluate", path, "-m", "popular", "--json")
    assert (unasked["leaks"], unasked["reading"]["unused_columns"]) == ([], ["user_last_viewed"])
    assert "Left out as a leak: the user attribute" in command("evaluate", path, "-m", "popular")

    log = read_log(path, LogOptions(user_attribute="last_viewed"))
    assert (log.names("user_attributes"), find_leaks(log)) == (["last_viewed"], {"user_last_viewed": 1})
    assert "the user attribute 'user_last_viewed'" in leak_warnings(find_leaks(log), log.reading)[0]
    events = read_log([event for block in log.stream() for event in block])
    assert list(find_leaks(events)) == ["user_attributes.last_viewed"]


@pytest.mark.long
@pytest.mark.parametrize("name", REAL_LOGS)
def test_no_real_context_is_flagged(data, name):
    log = read_log(data / f"{name}.csv.gz")
    assert find_leaks(log) == log.reading["left_out"] == {}
    assert all(kappa < 0.4 for kappa in context_kappas(log).values())
