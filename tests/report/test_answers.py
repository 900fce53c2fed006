"""Each figure of the report's plain sections, against a calculation in plain Python."""

import math
import shutil
from collections import Counter, defaultdict
from dataclasses import replace
from statistics import fmean, median

import numpy as np
import polars as pl
import pytest
from scipy.stats import t as student

from hitstream import Event, HitstreamError, Protocol, Spec, evaluate, read_log, read_results
from hitstream.evaluation.lists import examples
from hitstream.events import UNSCORED
from hitstream.models.registry import MODELS
from hitstream.prequential.engine import Prequential
from hitstream.report.comparison import write_report
from hitstream.report.dates import Axis
from hitstream.scoreboard import lists as sampling
from hitstream.scoreboard.breakdown import Hits
from tests.report.support import ODD_TITLE, PRODUCTS, browser_page, shop_frame, table
from tests.study.support import planted, revised
from tests.support import ROOT

MODEL_NAMES = ["popular", "repeat", "markov"]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    frame, folder = shop_frame(), tmp_path_factory.mktemp("shop")
    results = evaluate(frame, MODEL_NAMES, items=PRODUCTS, value="price", segment=["device", "tags"])
    results.report(folder)
    rows, had, prices = [], set(), dict(PRODUCTS.select("item", "price").rows())
    for event, ranks in zip(frame.rows(named=True), results.ranks().rows(named=True), strict=True):
        pair = event["user"], event["item"]
        if ranks["popular"] is not None:
            hits = {name: ranks[name] > 0 for name in MODEL_NAMES}
            rows.append(event | {"hits": hits, "repeat": pair in had, "price": prices[event["item"]]})
        had.add(pair)
    return results, folder, rows


def rates(rows):
    return {name: pytest.approx(fmean(row["hits"][name] for row in rows)) for name in MODEL_NAMES}


def with_hits(results, **hits):
    ranks = {name: np.where(results.ranks_of(name) == UNSCORED, UNSCORED, own) for name, own in hits.items()}
    models = {n: replace(m, ranks=ranks[n].astype(np.uint8)) for n, m in results.models.items()}
    return replace(results, models=models)


def test_repeats_and_discoveries_are_a_plain_count(shop):
    results, folder, rows = shop
    summary = results.summary()
    for kind, repeat in (("repeats", True), ("discoveries", False)):
        own = [row for row in rows if row["repeat"] == repeat]
        assert (summary[kind]["events"], summary[kind]["hit_rate"]) == (len(own), rates(own))
    for row in table(folder, "repeats"):
        hits = [event["repeat"] for event in rows if event["hits"][row["Model"]]]
        assert float(row["Hits that are repeats"]) == pytest.approx(fmean(hits))


@pytest.mark.parametrize(("ties", "second_line"), [("together", False), ("in-order", True)])
def test_a_second_line_of_a_first_order_is_a_repeat_only_where_a_model_could_know_it(ties, second_line):
    results = evaluate([Event("u", "tea", time) for time in (1, 1, 2, 2)], "popular", ties=ties)
    assert results.repeated.tolist() == [False, second_line, True, True]


def test_a_lift_is_never_below_losing_every_hit():
    assert planted({"a": 0.002, "b": 0.001}, 5000).summary()["lift"]["interval"][0] == -1


def test_a_segment_does_not_name_a_user():
    frame = shop_frame().with_columns(mail=pl.col("user") + "@example.org")
    (only,) = evaluate(frame, "popular", segment="mail").summary()["segments"]["mail"]
    assert only["segment"] == "(others)"


def test_each_kind_has_its_own_winner_and_a_small_lead_has_none():
    results, random = planted({"a": 0, "b": 0}, 20_000), np.random.default_rng(7)
    repeated = random.random(20_000) < 0.5

    def standings(a, b):
        hits = {name: random.random(20_000) < np.where(repeated, *own) for name, own in (("a", a), ("b", b))}
        changed = with_hits(results, **hits)
        vars(changed)["repeated"] = repeated
        return [changed.summary()[kind]["winner"] for kind in ("repeats", "discoveries")]

    assert standings((0.6, 0.1), (0.3, 0.2)) == ["a", "b"]
    assert standings((0.6, 0.205), (0.3, 0.2)) == ["a", None]


@pytest.mark.parametrize(
    ("rates", "against", "role"),
    [
        ({"blend": 0.5, "ipitf": 0.4, "repeat": 0.3, "popular": 0.2, "logged": 0.1}, "logged", "incumbent"),
        ({"blend": 0.5, "ipitf": 0.4, "repeat": 0.3, "popular": 0.2}, "repeat", "baseline"),
        ({"repeat": 0.5, "ipitf": 0.4, "cp": 0.3}, "ipitf", "runner-up"),
    ],
)
def test_the_lift_is_over_the_incumbent_or_else_the_best_baseline(rates, against, role):
    results = planted(rates, 8000)
    models = {name: replace(m, incumbent=name == "logged") for name, m in results.models.items()}
    lift = replace(results, models=models).summary()["lift"]
    ours, theirs = (results.models[name].hit_rate(20) for name in (next(iter(rates)), against))
    assert (lift["against"], lift["role"], lift["lift"]) == (against, role, pytest.approx(ours / theirs - 1))
    assert lift["interval"][0] < 0.5 / rates[against] - 1 < lift["interval"][1]


def test_the_baselines_are_those_of_their_folder():
    for kind, place in MODELS.items():
        spec = Spec.of(kind)
        assert place.startswith("baselines.") == (spec.baseline or spec.incumbent)


def test_value_is_a_plain_sum_and_its_interval_that_of_two_plain_jackknives(shop):
    results, _, rows = shop
    value, groups = results.summary()["value"], results.groups[results.ranks_of("repeat") != UNSCORED]
    prices = np.array([row["price"] for row in rows])
    blocks = np.arange(len(rows)) * (len(rows) // 250) // len(rows)
    for name, model in value["models"].items():
        won = prices * [row["hits"][name] for row in rows]
        share, effective = won.sum() / prices.sum(), []
        variance = chance = sum((won - share * prices) ** 2) / prices.sum() ** 2
        for parts in (groups, blocks):
            without = [won[parts != part].sum() / prices[parts != part].sum() for part in set(parts)]
            jackknife = sum((each - share) ** 2 for each in without) * (len(without) - 1) / len(without)
            variance += max(jackknife - chance, 0)
            effective.append(prices.sum() ** 2 / sum(prices[parts == part].sum() ** 2 for part in set(parts)))
        margin = student.ppf(0.995, min(effective) - 1) * math.sqrt(variance)
        assert (model["value"], model["share"]) == pytest.approx((won.sum(), share))
        assert model["interval"] == pytest.approx([share - margin, share + margin])


def test_one_huge_order_decides_nothing():
    random = np.random.default_rng(0)
    hits = Hits(
        {"a": np.arange(9000) % 4 == 0, "b": np.arange(9000) % 4 == 1}, random.integers(64, size=9000)
    )
    for huge in (300, 1e9):
        value = hits.value("price", np.append(huge, np.ones(8999)), "b")
        assert (value["leader"], value["winner"]) == ("a", None)
    assert hits.value("price", np.where(np.arange(9000) % 4 == 0, 2.0, 1.0), "b")["winner"] == "a"


def test_segments_are_a_plain_count_and_an_event_is_in_each_of_its_values(shop):
    results, _, rows = shop
    segments, tags = results.summary()["segments"], dict(PRODUCTS.select("item", "tags").rows())
    members = defaultdict(list)
    for row in rows:
        members["device", row["ctx_device"] or "(empty)"].append(row)
        for tag in tags[row["item"]].split("|"):
            members["tags", tag].append(row)
    found = {(name, one["segment"]): one for name, own in segments.items() for one in own}
    assert {key: (one["events"], one["hit_rate"]) for key, one in found.items()} == {
        key: (len(own), rates(own)) for key, own in members.items()
    }
    phone, rest = (
        fmean(row["hits"][results.best] for row in rows if (row["ctx_device"] == "phone") == inside)
        for inside in (True, False)
    )
    assert found["device", "phone"]["against_rest"] == pytest.approx(phone - rest)


def test_small_segments_are_gathered_and_numbers_are_banded():
    results = evaluate(shop_frame(), "popular", items=PRODUCTS, segment=["item", "price", "weekday"])
    items, prices, days = results.summary()["segments"].values()
    assert [len(items), items[-1]["segment"]] == [13, "(others)"]
    assert sum(one["events"] for one in items) == results["popular"]["scored"]
    assert len(prices) == 10 and "Mon" in [one["segment"] for one in days]


def test_segment_differences_are_called_when_planted_and_seldom_by_chance():
    """Each user and each spell of time favours a model, and each user keeps to a segment."""
    random, events, false = np.random.default_rng(0), 8000, 0

    def segments(gain):
        users = (400 * random.random(events) ** 2).astype(int)
        leaning = random.normal(0, 0.1, 400)[users] + random.normal(0, 0.05, 80).repeat(100)
        kinds = random.integers(4, size=400)[users]
        rates = {"a": 0.4 + leaning + gain * (kinds == 0), "b": 0.4 - leaning}
        hits = Hits({name: random.random(events) < rate for name, rate in rates.items()}, users % 64)
        found = hits.segments({str(kind): kinds == kind for kind in range(4)}, "a")
        return [one["winner"] for one in found], [
            bool(i := one["interval"]) and i[0] * i[1] > 0 for one in found
        ]

    for _ in range(150):
        false += np.array([any(calls) for calls in segments(0)])
    assert false.max() <= 4
    winners, differs = segments(0.4)
    assert winners == ["a", None, None, None] and differs[0]


def test_the_sample_is_the_lowest_lots_of_all_lists_and_its_figures_are_a_plain_count(shop):
    results, folder, _ = shop
    events = results.events.select("user", "item").rows()
    sales, first = Counter(item for _, item in events), {}
    for seq, pair in enumerate(events):
        first.setdefault(pair, seq)
    place = {item: 1 + sum(other > count for other in sales.values()) for item, count in sales.items()}
    for row in table(folder, "lists"):
        engine = Prequential(Spec.of(row["Model"]), Protocol(), top=20)
        every = engine.process(next(results.source.log.stream())).top
        scored = np.array([seq for seq, items in enumerate(every) if items is not None])
        lists = {seq: every[seq] for seq in scored[sampling.lots(scored).argsort()[:1000]].tolist()}
        assert results.models[row["Model"]].lists == lists
        places = [(seq, item) for seq, items in lists.items() for item in items]
        listed = Counter(item for _, item in places)
        assert [float(row[name]) for name in list(row)[1:]] == pytest.approx(
            [
                1000,
                len(listed) / len(sales),
                sum(count for _, count in listed.most_common(20)) / len(places),
                median(place[item] for _, item in places),
                fmean(first.get((events[seq][0], item), seq) >= seq for seq, item in places),
            ]
        )
        shares = [
            float(one["In lists"]) for one in table(folder, "most-listed") if one["Model"] == row["Model"]
        ]
        assert shares == [count / 1000 for _, count in listed.most_common(5)]


def test_the_lots_are_splitmix64s_first_outputs_from_seed_zero():
    assert sampling.lots([0, 1]).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


def test_the_sample_is_the_same_at_any_block_size_and_from_shards(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLED", 50)
    log = read_log(shop_frame(1500))

    def gathered(size, shards):
        whole = sampling.ListSample()
        for shard in range(shards):
            engine, own = Prequential(Spec.of("markov"), Protocol(), (shard, shards)), sampling.ListSample()
            for block in log.stream(size):
                own.add(sample := engine.process(block, choose=own.choose).sample)
                whole.add(sample)
        return whole.lists

    assert gathered(2000, 1) == gathered(7, 1) == gathered(100, 3) and len(gathered(2000, 1)) == 50


def test_an_example_is_an_event_with_what_came_before_it(shop):
    results, folder, _ = shop
    seq = min(results.models["repeat"].lists, key=lambda seq: sampling.lots([seq])[0])
    events, titles = (
        results.events.select("user", "item").rows(),
        dict(PRODUCTS.select("item", "title").rows()),
    )
    lines = {row[""]: row["Items"] for row in table(folder, "examples") if row["Example"] == "Example 1"}
    earlier = [titles[item] for user, item in events[:seq] if user == events[seq][0]][-3:]
    assert (lines["Had last"], lines["Chose"]) == (" · ".join(earlier), titles[events[seq][1]])
    assert lines["repeat"].startswith(" · ".join(titles[i] for i in results.models["repeat"].lists[seq][:5]))


def test_an_example_leaves_out_the_basket_that_no_model_knew():
    results = evaluate(
        [Event("u", item, time) for item, time in zip("abc", (1, 2, 2), strict=True)], "popular"
    )
    assert sorted(one[:2] for one in examples(results, ["popular"], 3)) == [(["a"], "b"), (["a"], "c")]


def test_a_folder_gives_the_same_report_again_and_its_parts_name_no_user(shop, tmp_path):
    _, folder, _ = shop
    write_report({"": read_results(folder)}, tmp_path)
    assert (tmp_path / "report.html").read_text() == (folder / "report.html").read_text()
    assert not any("shopper" in path.read_text() for path in tmp_path.rglob("*.*"))


@pytest.mark.parametrize(("name", "has_lists"), [("result-folder-1", False), ("result-folder-1-lists", True)])
def test_stored_folders_show_what_they_can(tmp_path, command, name, has_lists):
    command("report", shutil.copytree(ROOT / "tests/stored" / name, tmp_path / name))
    assert table(tmp_path / name, "repeats")
    page = (tmp_path / name / "report.html").read_text()
    assert [title in page for title in ("Example lists", "Weighed by", "Segments")] == [has_lists] * 3


def test_value_and_segment_change_no_event_and_what_is_no_number_is_counted():
    frame = shop_frame(500).with_columns(paid=pl.Series(["$1,200.50", "", "-3", "1e308", "2"] * 100))
    plain = read_log(frame, items=PRODUCTS)
    log = read_log(frame, items=PRODUCTS, value="paid", segment=["title", "device"])
    assert log.fingerprint == plain.fingerprint and log.reading["columns"] == plain.reading["columns"]
    assert log.frame["value.paid"][:5].to_list() == [1200.5, None, None, None, 2]
    assert "300 event(s) are worth 0" in log.reading["remarks"][-1]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"segment": "user"}, "would put users' ids into the report"),
        ({"segment": "devise"}, "Did you mean 'ctx_device'"),
        ({"value": "device"}, "no numbers above zero, such as"),
    ],
)
def test_a_wrong_column_is_refused(keywords, message):
    with pytest.raises(HitstreamError, match=message):
        read_log(shop_frame(100), **keywords)


def test_the_terminal_has_the_split(tmp_path, command):
    shop_frame(2000).write_csv(tmp_path / "log.csv")
    printed = command(
        "evaluate", tmp_path / "log.csv", "-m", "popular", "-m", "repeat", "--segment", "device"
    )
    for words in ("On discoveries", "Repeats: repeat leads", "more hits than popular", "Segments: device"):
        assert words in printed


def test_the_axis_has_dates_only_where_the_log_has_and_a_wrong_clock_does_not_stretch_it(shop):
    results, folder, _ = shop
    assert ">Nov" in (svg := (folder / "figures/hit-rate.svg").read_text()).replace(" Nov", ">Nov")
    assert ">Event<" not in svg
    times = results.events["time"].clone().scatter([0, 500, len(results.events) - 1], [0.0, 4e9, 4e9])
    rows = np.arange(len(times))
    days, _ = Axis(replace(results, events=results.events.with_columns(times))).placed((rows, rows))
    assert np.abs(days * 86_400 - results.events["time"].to_numpy()).max() < 3600
    assert not Axis(evaluate(shop_frame(100).drop("timestamp"), "popular")).is_dated


def test_a_retired_model_takes_no_part():
    results = planted({"a": 0.3, "b": 0.2, "old": 0.9})
    old = revised(results, retired=True).models["old"]
    summary = replace(results, models={**results.models, "old": old}).summary()
    assert (summary["best"], list(summary["repeats"]["hits"])) == ("a", ["a", "b"])


def test_in_a_browser_titles_and_segments_are_text_and_the_page_fits_a_phone(shop):
    with browser_page(shop[1] / "report.html") as page:
        assert page.locator(".card h2").all_inner_texts() == [
            "All events",
            "Repeats",
            "Discoveries",
            "By price",
        ]
        assert ODD_TITLE in page.locator("#most-listed").inner_text()
        assert "<b>tv</b>" in page.locator("#segments td:first-child").all_inner_texts()
        assert page.locator("script, b, img:not([id])").count() == 0
        page.set_viewport_size({"width": 360, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
