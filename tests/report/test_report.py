from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import ttest_rel
from statsmodels.stats.multitest import multipletests

from hitstream import HitstreamError, Protocol, evaluate, write_results
from hitstream.events import UNSCORED
from hitstream.report.comparison import write_report
from hitstream.report.merge import merge
from hitstream.report.tables import RATE, Heading, Table
from tests.report.support import browser_page, table
from tests.study.support import planted, revised, small_file, small_frame

ODD_NAMES = [
    "<script>document.title='x'</script>",
    "=HYPERLINK(1)",
    "_$\\frac{a$ & 日本",
    "long " * 39 + "name",
]


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    results, folder = planted({"b": 0.25, "a": 0.2, "c": 0.4}, 20_000), tmp_path_factory.mktemp("three")
    write_report({"": results}, folder)
    return results, folder


def test_the_tables_have_the_scoreboards_figures_best_first(three):
    results, folder = three
    summary = results.summary()
    assert [(row["Model"], float(row["HitRate@5"])) for row in table(folder, "hit-rates")] == [
        (name, summary["models"][name]["hit_rate"]["5"]) for name in "cba"
    ]
    verdicts = table(folder, "verdicts")
    assert [(row["Ahead"], row["Behind"], row["Winner"]) for row in verdicts] == [
        tuple("cbc"),
        tuple("cac"),
        tuple("bab"),
    ]
    assert all(
        float(row["From"]) < planted < float(row["To"])
        for row, planted in zip(verdicts, (15, 20, 5), strict=True)
    )
    assert float(table(folder, "time")[0]["Both, µs"]) == pytest.approx(15)
    assert table(folder, "log")[0]["Users"] == "60"
    assert sorted(path.name for path in (folder / "figures").iterdir()) == [
        "hit-rate.svg",
        "mcnemar.svg",
        "verdicts.svg",
    ]


def test_the_test_over_users_is_scipys_with_statsmodels_correction(three):
    results, folder = three
    hits = defaultdict(lambda: defaultdict(list))
    for name in results.models:
        for user, rank in zip(results.events["user"], results.ranks_of(name).tolist(), strict=True):
            if rank != UNSCORED:
                hits[name][user].append(rank > 0)
    rates = {name: [np.mean(own) for own in by_user.values()] for name, by_user in hits.items()}
    rows = table(folder, "users")
    expected = [ttest_rel(rates[row["First"]], rates[row["Second"]]).pvalue for row in rows]
    np.testing.assert_allclose([float(row["p"]) for row in rows], expected)
    np.testing.assert_allclose(
        [float(row["Holm's p"]) for row in rows], multipletests(expected, method="holm")[1]
    )
    assert [row["Better for users"] for row in rows] == ["c", "c", "b"]


def test_the_groups_are_those_of_a_plain_count(three):
    results, folder = three
    events, had, hits = Counter(), set(), defaultdict(list)
    for (_, user, item), rank in zip(results.events.rows(), results.ranks_of("c").tolist(), strict=True):
        if rank != UNSCORED:
            hits["Established users" if events[user] >= 5 else "New users"].append(rank > 0)
            hits["Repeated items" if (user, item) in had else "First-time items"].append(rank > 0)
        events[user] += 1
        had.add((user, item))
    row = table(folder, "groups")[0]
    assert {group: float(row[group]) for group in hits} == {
        group: np.mean(own) for group, own in hits.items()
    }


def test_names_stay_text_in_csv_and_latex():
    made = Table(
        "t", [Heading("Model"), Heading("Rate", RATE, True)], [["=a_b&c", -0.5], ["[\\x]", 0.25], ["@", None]]
    )
    assert made.csv().splitlines() == ["Model,Rate", "'=a_b&c,-0.5", "[\\x],0.25", "'@,"]
    assert made.latex().splitlines()[4:6] == [
        r"=a\_b\&c & -0.5000 \\",
        r"{[}\textbackslash{}x] & \textbf{0.2500} \\",
    ]


@pytest.mark.parametrize("events", [1, 65])
def test_a_log_with_next_to_nothing_scored_has_a_report(tmp_path, events):
    write_report({"": planted({"a": 0.5, "b": 0}, events)}, tmp_path)
    assert ("No event has been scored" in (tmp_path / "report.html").read_text()) == (events == 1)


def test_report_rebuilds_the_page_that_out_wrote(tmp_path, command):
    command("evaluate", small_file(tmp_path), "-m", "popular", "--out", tmp_path / "out")
    page = tmp_path / "out/report.html"
    first = page.read_text()
    page.write_text("")
    command("report", tmp_path / "out")
    assert page.read_text() == first
    assert f"hitstream evaluate {tmp_path}/events.csv -m popular" in first


def test_folders_merge_with_mean_and_spread_over_seeds(tmp_path, command):
    runs = [planted({"model": 0.3}, seed=seed, settings={"seed": seed}) for seed in range(3)]
    folders = [tmp_path / name for name in ("s0", "s1", "s2", "again", "wide")]
    for results, folder in zip(
        [*runs, runs[0], planted({"model": 0.5}, settings={"factors": 9})], folders, strict=True
    ):
        write_results(results, folder)
    command("report", *folders, "--out", tmp_path / "all")
    rates, (row,) = [run.models["model"].hit_rate(20) for run in runs], table(tmp_path / "all", "seeds")
    assert (row["Model"], row["Runs"]) == ("model", "3")
    assert [float(row["HitRate@20"]), float(row["SD@20"])] == pytest.approx(
        [np.mean(rates), np.std(rates, ddof=1)]
    )
    assert [row["Model"] for row in table(tmp_path / "all", "hit-rates")] == [
        f"model ({folders[-1]})",
        "model",
    ]

    for out, message in (
        ([], "Add --out"),
        (["--out", folders[0]], "is a result folder"),
        (["--out", tmp_path / "all"], "already"),
    ):
        with pytest.raises(HitstreamError, match=message):
            command("report", *folders, *out)


@pytest.mark.parametrize(
    ("one", "other", "seed", "same"),
    [
        ("abc", "abc", 1, True),
        ("abc", "def", 1, False),
        ("abc", "def", 0, False),
        (None, "abc", 1, False),
        (1, 2, 1, False),
        (2, 1, 1, False),
        (None, 1, 1, True),
        (None, 2, 1, False),
        (None, None, 0, False),
    ],
)
def test_two_revisions_are_two_models_and_never_two_seeds(one, other, seed, same):
    x, y = planted({"m": 0.3}, settings={"seed": 0}), planted({"m": 0.3}, seed=1, settings={"seed": seed})
    kind = "mine:Model" if isinstance(other, str) else "ipitf"
    results, seeds = merge(
        {"x": revised(x, kind=kind, revision=one), "y": revised(y, kind=kind, revision=other)}
    )
    assert (list(results.models), list(seeds)) == ((["m"], ["m"]) if same else (["m", "m (y)"], []))


def test_the_report_says_where_a_revision_changed(tmp_path):
    write_report({"": revised(planted({"m": 0.3}), revision=1, revisions=[(1200, 2)])}, tmp_path)
    assert "m changed its revision from 1 to 2 at event 1,200" in (tmp_path / "report.html").read_text()
    assert table(tmp_path, "models")[0]["Revision"] == "1, 2 from event 1,200"


@pytest.mark.parametrize(
    ("options", "other"),
    [
        ([], "--ties in-order"),
        (["--ties", "in-order"], "--ties together"),
        (["--learn-delay", "1m"], "without a delay"),
    ],
)
def test_many_equal_times_get_one_line_that_names_the_other_choice(tmp_path, command, options, other):
    small_frame().with_columns(timestamp=pl.int_range(3000) // 4 + 1_700_000_000).write_csv(
        tmp_path / "log.csv"
    )
    arguments = ["evaluate", tmp_path / "log.csv", "-m", "popular", *options]
    (note,) = command(*arguments, "--json")["notes"]
    assert note.startswith("75% of events have the time of the one before") and other in note
    assert note in " ".join(command(*arguments, "--out", tmp_path / "out").split())
    assert note in (tmp_path / "out/report.html").read_text()


def test_a_log_without_times_gets_no_such_line():
    assert evaluate(small_frame().select("user", "item"), ["popular"]).summary()["notes"] == []


def test_only_the_same_events_under_the_same_protocol_merge():
    one = planted({"a": 0.3})
    with pytest.raises(HitstreamError, match="x and y hold different events"):
        merge({"x": one, "y": replace(one, events=one.events.reverse())})
    with pytest.raises(HitstreamError, match="score is known-user and all"):
        merge({"x": one, "y": replace(one, protocol=Protocol(score="all"))})


def test_in_a_browser_twelve_models_fit_names_are_text_and_nothing_is_fetched(tmp_path):
    names = [*ODD_NAMES, *(f"model {number}" for number in range(8))]
    write_report(
        {"": planted({name: 0.9 - 0.07 * place for place, name in enumerate(names)}, 20_000)}, tmp_path
    )
    with browser_page(tmp_path / "report.html") as page:
        assert page.locator("#conclusion").inner_text().startswith(f"{names[0]} wins")
        assert page.locator("#hit-rates td:first-child").all_inner_texts() == names
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
        page.get_by_text("All 66 rows").first.click()
        assert page.locator("#verdicts tbody tr:visible").count() == 66
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert (tmp_path / "report.html").stat().st_size < 2e6
