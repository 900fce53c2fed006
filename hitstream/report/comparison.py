"""The report of a comparison: the answers in plain words, then the paper's tables and figures, and ours."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Final

import numpy as np

from hitstream.evaluation.folders import REPORT_FILES
from hitstream.evaluation.results import ModelResult, Results
from hitstream.evaluation.staging import staged
from hitstream.events import UNSCORED
from hitstream.identity import is_remote
from hitstream.report import figures, users
from hitstream.report.answers import Answers
from hitstream.report.dates import Axis
from hitstream.report.findings import experiment_sections
from hitstream.report.lists import ListSections
from hitstream.report.merge import merge
from hitstream.report.origin import log_section, rerun_section, title_of
from hitstream.report.page import Page, Section
from hitstream.report.tables import CHANCE, COUNT, POINTS, RATE, Heading, Table
from hitstream.scoreboard.statistics import ALPHA, CRITICAL
from hitstream.scoreboard.timelines import mcnemar_timeline, moving_hit_rate
from hitstream.scoreboard.wording import lead_first, marks, no_verdict

STEPS: Final = 400
"""Points in each line, however long the stream."""
MOST_DRAWN: Final = 18
"""The figures have the best models, up to this many. The tables have all."""
MOST_PAIRS: Final = 6
"""With more pairs than this, only those of the best model are drawn large."""


def write_report(sources: Mapping[str, Results], folder: Path, overwrite: bool = True) -> None:
    """One report of one or several results of the same events."""
    page = report_page(*merge(sources))
    with staged(folder, REPORT_FILES, overwrite) as scratch:
        page.write(scratch, REPORT_FILES[0])


def report_page(results: Results, seeds: Mapping[str, Sequence[ModelResult]]) -> Page:
    report = Report(results)
    answers, lists = Answers(report.summary), ListSections(results, list(report.models))
    details = [
        log_section(results),
        report.hit_rates(),
        _seeds(results, seeds),
        report.moving(),
        report.mcnemar(),
        report.verdicts(),
        report.users(),
        report.time(),
        report.groups(),
        *experiment_sections(results),
        rerun_section(results),
    ]
    cards, depth = answers.cards(), results.protocol.depth
    hit = f"A hit is an event whose item was among the {depth} that a model listed just before."
    return Page(
        title=title_of("Recommenders", results.source.reading),
        conclusion=re.split(r"(?<=\.) ", report.summary["conclusion"], maxsplit=1),
        cards=cards,
        remarks=[" ".join([hit, *lists.sentences(report.summary["best"])])] * bool(cards),
        warnings=[*results.failed.values(), *results.warnings()],
        sections=[*answers.sections(), *lists.sections()],
        details=[section for section in details if section],
    )


class Report:
    """Each method gives a section, or None if these results have nothing for it."""

    def __init__(self, results: Results) -> None:
        self.results, self.summary, self.depth = results, results.summary(), results.protocol.depth
        self.measure = f"HitRate@{self.depth}"
        self.models = dict(
            sorted(
                self.summary["models"].items(),
                key=lambda entry: -(entry[1]["hit_rate"].get(str(self.depth)) or 0),
            )
        )
        order = list(self.models)
        pairs = [lead_first(pair) for pair in self.summary["pairs"] if pair["scored"]]
        pairs.sort(key=lambda pair: sorted((order.index(pair["a"]), order.index(pair["b"]))))
        self.pairs = {(pair["a"], pair["b"]): pair for pair in pairs}
        self.drawn = [name for name in order[:MOST_DRAWN] if self.models[name]["scored"]]
        self.drawn_pairs = [pair for pair in self.pairs if set(pair) <= set(self.drawn)]
        few = len(self.drawn_pairs) <= MOST_PAIRS
        self.chief_pairs = [pair for pair in self.drawn_pairs if few or self.drawn_pairs[0][0] in pair]
        self.axis = Axis(results)
        self.knows_users = results.events["user"].count() > 0

    def hit_rates(self) -> Section:
        cutoffs, depth = self.results.protocol.cutoffs, str(self.depth)
        titles = [*(f"HitRate@{cutoff}" for cutoff in cutoffs), f"MRR@{depth}", f"NDCG@{depth}"]
        columns = [Heading(title, RATE, True) for title in titles]
        rows = [
            [
                name,
                model["scored"],
                *(model["hit_rate"].get(str(cutoff)) for cutoff in cutoffs),
                model["mrr"].get(depth),
                model["ndcg"].get(depth),
            ]
            for name, model in self.models.items()
        ]
        text = "The share of scored events whose item was among the model's first N, before it learned that event."
        return Section(
            "Hit rates",
            text,
            [Table("hit-rates", [Heading("Model"), Heading("Scored", COUNT), *columns], rows)],
        )

    def moving(self) -> Section | None:
        if not self.drawn:
            return None
        lines = {}
        for name in self.drawn:
            ranks = self.results.ranks_of(name)
            lines[name] = self.axis.placed(moving_hit_rate(ranks, self.depth, self.results.window, STEPS))
        text = f"{self.measure} over the last {self.results.window:,} scored events."
        text += f" The figures show the best {MOST_DRAWN} models." * (len(self.models) > MOST_DRAWN)
        return Section(
            "Along the stream", text, figures=[figures.hit_rate_figure(lines, self.depth, self.axis.is_dated)]
        )

    def mcnemar(self) -> Section | None:
        if not self.chief_pairs:
            return None
        timelines = {}
        for pair in self.drawn_pairs:
            a, b = map(self.results.ranks_of, pair)
            timelines[pair] = self.axis.placed(mcnemar_timeline(a, b, self.depth, self.results.window, STEPS))
        dated = self.axis.is_dated
        drawings = [figures.mcnemar_figure({pair: timelines[pair] for pair in self.chief_pairs}, dated)]
        if self.chief_pairs != self.drawn_pairs:
            drawings.append(figures.mcnemar_strips(timelines, dated))
        text = (
            f"On {self.measure} in the last {self.results.window:,} events that both scored, drawn towards the model "
            f"that leads. Beyond {CRITICAL}, one look is significant at {ALPHA:.0%}. Among this many looks, even "
            "equal models cross that line, so read it for when the lead changed and the verdicts for who won."
        )
        return Section("McNemar's test", text, figures=drawings)

    def verdicts(self) -> Section | None:
        if not self.chief_pairs:
            return None
        columns = [
            Heading("Ahead"),
            Heading("Behind"),
            Heading("Events", COUNT),
            Heading("Lead, points", POINTS),
            Heading("From", POINTS),
            Heading("To", POINTS),
            Heading("Winner"),
        ]
        rows = [
            [
                *names,
                pair["scored"],
                (pair["difference"] or 0) * 100,
                *([bound * 100 for bound in pair["interval"]] if pair["interval"] else [None, None]),
                (pair["winner"] or no_verdict(self.results.finished)) + marks(pair),
            ]
            for names, pair in self.pairs.items()
        ]
        text = (
            f"The difference in {self.measure} over the whole stream, with a {1 - ALPHA:.0%} interval that allows "
            "for all pairs, for looking at any time, for hits that come in bursts, and for heavy users. "
            "It speaks of this stream."
        )
        drawing = figures.verdict_figure({pair: self.pairs[pair] for pair in self.chief_pairs})
        return Section("Verdicts", text, [Table("verdicts", columns, rows)], [drawing])

    def users(self) -> Section | None:
        if not (self.pairs and self.knows_users):
            return None
        tests = list(users.user_tests(self.results, list(self.pairs)))
        rows = []
        for (a, b), (count, lead, p), corrected in zip(
            self.pairs, tests, users.holm([t.p for t in tests]), strict=True
        ):
            better = "too few users" if corrected is None else "cannot tell" if corrected >= ALPHA else None
            rows.append(
                [a, b, count, lead and lead * 100, p, corrected, better or (a if (lead or 0) > 0 else b)]
            )
        columns = [
            Heading("First"),
            Heading("Second"),
            Heading("Users", COUNT),
            Heading("Lead, points", POINTS),
        ]
        columns += [Heading("p", CHANCE), Heading("Holm's p", CHANCE), Heading("Better for users")]
        text = (
            f"A paired t-test on each user's own {self.measure}, so that a few busy users cannot decide it. Holm's "
            f"correction allows for all pairs, and the level is {ALPHA:.0%}. It speaks of users like these."
        )
        return Section("Test over users", text, [Table("users", columns, rows)])

    def time(self) -> Section:
        columns = [
            Heading("Model"),
            *(Heading(f"{part}, µs", ",.2f") for part in ("Ranking", "Learning", "Both")),
        ]
        rows = [
            [
                name,
                *(
                    model[part] / model["events"] * 1e6
                    for part in ("rank_seconds", "learn_seconds", "seconds")
                ),
                model["events"] / model["seconds"],
            ]
            for name, model in self.models.items()
            if model["events"] and model["seconds"]
        ]
        table = Table("time", [*columns, Heading("Events a second", ",.0f", True)], rows)
        text = "CPU time, averaged over all events, scored or not."
        if remote := [name for name, model in self.models.items() if is_remote(model["kind"])]:
            text += f" For {', '.join(remote)} it is wall time, with calls in parallel."
        return Section("Time per event", text, [table])

    def groups(self) -> Section | None:
        if not (self.drawn and self.knows_users):
            return None
        groups = users.groups(self.results)
        scored = np.logical_or.reduce([self.results.ranks_of(name) != UNSCORED for name in self.models])
        sizes = ", ".join(
            f"{title.lower()} {np.count_nonzero(group & scored):,}" for title, group in groups.items()
        )
        rows = [
            [name, *(users.hit_rate_within(self.results, name, group) for group in groups.values())]
            for name in self.models
        ]
        text = (
            f"{self.measure} by kind of event. A user is established after {users.ESTABLISHED_AFTER} events, and an "
            f"item is repeated if that user had it before. Scored events: {sizes}."
        )
        columns = [Heading("Model"), *(Heading(title, RATE, True) for title in groups)]
        return Section("New and familiar", text, [Table("groups", columns, rows)])


def _seeds(results: Results, seeds: Mapping[str, Sequence[ModelResult]]) -> Section | None:
    cutoffs = results.protocol.cutoffs
    rows = []
    for name, runs in seeds.items():
        rates = np.array([[run.hit_rate(cutoff) for cutoff in cutoffs] for run in runs], float)
        if not np.isnan(rates).any():
            rows.append(
                [name, len(runs), *np.stack([rates.mean(0), rates.std(0, ddof=1)], 1).ravel().tolist()]
            )
    columns = [Heading("Model"), Heading("Runs", COUNT)]
    for cutoff in cutoffs:
        columns += [Heading(f"HitRate@{cutoff}", RATE, True), Heading(f"SD@{cutoff}", RATE)]
    text = (
        "The mean and the standard deviation over runs that differ only in their seed. "
        "Where those are from several folders, the other sections show the first."
    )
    return Section("Over seeds", text, [Table("seeds", columns, rows)]) if rows else None
