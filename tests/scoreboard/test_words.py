import re
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console

from hitstream.cli.terminal.tables import final_table, live_table, progress_line
from hitstream.report.comparison import write_report
from hitstream.scoreboard.board import Scoreboard
from hitstream.scoreboard.summary import ModelFacts
from tests.study.support import planted


def summary_of(events=20_000, logged=None, late=None, users=64, **percents):
    """Each model hits on the first so many of every hundred events, which are one user's."""
    board = Scoreboard()
    for name, percent in percents.items():
        start = 1000 * (name == late)
        board.join(name, incumbent=name == logged, start=start)
        seq = np.arange(start, events)
        groups = (seq // 100 % users).astype(np.uint8) if users else None
        board.add(name, start, (seq % 100 < percent).astype(np.uint8), groups)
    return board.summary(
        {name: ModelFacts(kind=name, settings={}, spec=name) for name in board.standings()["models"]}
    )


def shown(renderable, width=80):
    console = Console(width=width, color_system=None)
    with console.capture() as capture:
        console.print(renderable)
    return capture.get()


@pytest.mark.parametrize(
    ("summary", "pattern"),
    [
        (summary_of(), r"No event has been scored\."),
        (summary_of(a=10), r"a has a HitRate@20 of 10\.00% on 20,000 scored events\. There is no pair.*"),
        (
            summary_of(a=10, b=15),
            r"b wins\. b beats a by 5\.00 points of HitRate@20 \(interval 4\.35 to 5\.65.*",
        ),
        (
            summary_of(a=10, b=30, c=20),
            r"b wins against every other model\. b beats c by 10\.00 points[^b]*both.*",
        ),
        (
            summary_of(a=10, b=20, c=20),
            r"There is no overall winner yet; b beats a\. It is too early.* level .*",
        ),
        (
            summary_of(500, a=10, b=90),
            r"It is too early to tell b from a: .* needs 4,000 .* there are 500\)\.",
        ),
        (
            summary_of(a=10, b=90, users=15),
            r"It is too early.* needs users in 16 of 64 groups, and these are in 15\)\.",
        ),
        (
            summary_of(a=10, b=15, users=None),
            r"b wins\..*\(interval 4\.28 to 5\.72.* These events came without groups of users, so .*",
        ),
        (
            summary_of(5000, a=10, b=90, users=None),
            r"It is too early.* needs 16,000 .* without groups of users.*",
        ),
        (summary_of(a=10, b=30, late="b"), r"b wins\..* 19,000 .* started at different events\."),
    ],
)
def test_the_conclusion_says_who_won_and_by_how_much_or_that_it_is_too_early(summary, pattern):
    assert re.fullmatch(pattern, summary["conclusion"])


@pytest.mark.parametrize("others", [{}, {"other": 25}])
@pytest.mark.parametrize(("percent", "claim"), [(10, "new predicts"), (40, "shop predicts")])
def test_nobody_is_said_to_beat_production_whatever_it_is_called(others, percent, claim):
    conclusion = summary_of(new=30, shop=percent, logged="shop", **others)["conclusion"]
    assert conclusion.startswith(f"{claim} logged events better than")
    assert not re.search("wins|beats shop|shop beats", conclusion)


@pytest.mark.parametrize("rates", [{"a": 0.3, "b": 0.3}, {"a": 0.9, "b": 0.9, "c": 0.1}])
def test_a_finished_log_is_undecided_and_a_live_run_too_early(rates, tmp_path):
    results = planted(rates, 5000)
    write_report({"": results}, tmp_path)
    for text in (shown(final_table(results.summary())), (tmp_path / "report.html").read_text()):
        assert "undecided" in text and not re.search(r"too early|\byet\b", text)
    live = shown(final_table(replace(results, finished=False).summary()))
    assert "too early" in live and "undecided" not in live


def test_the_final_table_puts_the_verdict_beside_mcnemar_within_80_columns():
    text = shown(final_table(summary_of(**{"popular-in-context": 10, "raisgd": 15})))
    assert re.search(r"\nraisgd +20,000( +0\.1500){5} .*\npopular-in-context +20,000( +0\.1000){5}", text)
    assert re.search(
        r"raisgd over popular-in-context by 5\.00 +4\.35 to 5\.65 +raisgd wins +raisgd 250\.0\*", text
    )


def test_names_stay_text_and_a_stalled_model_is_plain_to_see():
    summary = summary_of(**{"[red]a\x1b[2J": 10, "b": 15}) | {"window": 5000, "problems": ["[/]\x07"]}
    for model, state in zip(summary["models"].values(), ("stalled", "running"), strict=True):
        model |= {"state": state, "events_per_second": 1234.0, "latency": 0.0042}
    for text in (shown(live_table(summary), 120), progress_line(summary)):
        assert all(part in text for part in (r"[red]a\x1b[2J", "stalled", "1,234", "4.2 ms"))
        assert text.replace("\n", "").isprintable()
