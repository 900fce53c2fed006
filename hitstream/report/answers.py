"""The questions that a team asks first, in plain words: by how much, on which events, and what is it worth?"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Final

from hitstream.evaluation.results import ResultsSummary
from hitstream.report.page import Bar, Card, Section
from hitstream.report.tables import COUNT, POINTS, SHARE, Heading, Table
from hitstream.scoreboard.breakdown import LEAST_EVENTS
from hitstream.scoreboard.preference import Preference, side
from hitstream.scoreboard.statistics import ALPHA
from hitstream.scoreboard.summary import Lift, Part, Segment, Value
from hitstream.scoreboard.wording import no_verdict

ROLES: Final = {
    "incumbent": "stands for the lists that production served",
    "baseline": "is its strongest rival among the simple baselines",
    "runner-up": "is the next best",
}
KINDS: Final = {"Repeats": "items that the user had before", "Discoveries": "items that are new to the user"}
CHANCE: Final = "could be chance"
MOST_BARS: Final = 3
LARGE_SHARE: Final = 0.05
"""From this share of all value on, a single event is pointed out."""


class Answers:
    """Each section is None if these results have nothing for it."""

    def __init__(self, summary: ResultsSummary) -> None:
        self._summary, self._best = summary, summary["best"] or ""
        self._depth = summary["protocol"]["cutoffs"][-1]
        parts = summary["repeats"], summary["discoveries"]
        self._parts = {kind: part for kind, part in zip(KINDS, parts, strict=True) if part}
        self._events = sum(part["events"] for part in self._parts.values())
        self._models = sorted(parts[0]["hits"] if parts[0] else (), key=self._hits, reverse=True)
        self._basis = f"On the {self._events:,} events that all models scored."

    def cards(self) -> list[Card]:
        found = list(map(_preferred, self._summary["interleaving"]))
        if lift := self._summary["lift"]:
            rates = {self._best: lift["hit_rate"], lift["against"]: lift["against_hit_rate"]}
            found.append(Card("All events", self._lift_headline(lift), self._lift_detail(lift), _bars(rates)))
        for kind, part in self._parts.items():
            rates = {name: rate for name, rate in part["hit_rate"].items() if rate is not None}
            found.append(Card(kind, self._standing(part), self._shares(kind, part), _bars(rates)))
        if value := self._summary["value"]:
            shares = {name: model["share"] for name, model in value["models"].items()}
            found.append(Card(f"By {value['column']}", self._standing(value), _worth(value), _bars(shares)))
        return found

    def sentences(self) -> list[str]:
        """The cards, where there is only text."""
        return [
            card.text
            if card.text.startswith(card.headline)
            else f"{card.title}: {card.headline}. {card.text}"
            for card in self.cards()
        ]

    def sections(self) -> list[Section]:
        return list(filter(None, (self._interleaving(), self._repeats(), self._value(), self._segments())))

    def _interleaving(self) -> Section | None:
        columns = [Heading("First"), Heading("Second")]
        columns += [Heading(title, COUNT) for title in ("Wins", "Losses", "Ties", "Still open")]
        columns += [Heading(title, POINTS) for title in ("Lead in 100 lists", "From", "To")]
        rows = [
            [
                *(
                    side(found["a"]),
                    side(found["b"]),
                    found["wins"],
                    found["losses"],
                    found["ties"],
                    found["open"],
                ),
                *_points(found["difference"], found["interval"]),
                _favourite(found),
            ]
            for found in self._summary["interleaving"]
        ]
        text = (
            "Visitors were shown lists that mix the items of two recommenders. The first wins a list if more of its "
            "items were chosen. This shows which list people prefer, and not what it does to revenue."
        )
        return (
            Section("Interleaving", text, [Table("interleaving", [*columns, Heading("Verdict")], rows)])
            if rows
            else None
        )

    def _repeats(self) -> Section | None:
        if not self._parts:
            return None
        repeats, discoveries = self._parts.values()
        columns = [Heading("Model"), *(Heading(f"On {kind.lower()}", SHARE, True) for kind in KINDS)]
        rows = [
            [
                name,
                repeats["hit_rate"][name],
                discoveries["hit_rate"][name],
                repeats["hits"][name] / hits if (hits := self._hits(name)) else None,
            ]
            for name in self._models
        ]
        text = (
            f"HitRate@{self._depth} on {repeats['events']:,} repeats and {discoveries['events']:,} discoveries. "
            "A repeat is easy to predict, and may well have happened without any recommendation."
        )
        table = Table("repeats", [*columns, Heading("Hits that are repeats", SHARE)], rows)
        return Section("Repeats and discoveries", text, [table])

    def _value(self) -> Section | None:
        if not (value := self._summary["value"]):
            return None
        column, against = value["column"], value["against"]
        columns = [Heading("Model"), Heading("Value of hits", ",.0f" if value["total"] > 1e4 else ",.2f")]
        columns += [Heading("Share of all", SHARE, True), Heading("From", SHARE), Heading("To", SHARE)]
        columns += [Heading(title, POINTS) for title in ("Lead, points", "Lead from", "Lead to") if against]
        rows = [
            [
                name,
                model["value"],
                model["share"],
                *(model["interval"] or (None, None)),
                *(_points(model["lead"], model["lead_interval"]) if against else ()),
            ]
            for name, model in sorted(value["models"].items(), key=lambda entry: -entry[1]["share"])
        ]
        text = (
            f"Each hit counts by its event's {column}, of {value['total']:,.2f} in all. {self._basis} "
            f"The intervals are at {1 - ALPHA:.0%}{f', and the lead is over {against}' * bool(against)}. "
            "This is value that a model foresaw, and not value that it would add."
        )
        return Section(f"Weighed by {column}", text, [Table("value", columns, rows)])

    def _segments(self) -> Section | None:
        if not self._summary["segments"]:
            return None
        compared = len(self._models) > 1
        columns = [Heading("Column"), Heading("Segment"), *[Heading("Best model")] * compared]
        columns += [Heading("Events", COUNT), *(Heading(name, SHARE) for name in self._models)]
        columns += [Heading(f"{self._best} here against elsewhere")]
        rows = [
            [
                column,
                segment["segment"],
                *[_best_in(segment)] * compared,
                segment["events"],
                *(segment["hit_rate"][name] for name in self._models),
                _against_rest(segment),
            ]
            for column, segments in self._summary["segments"].items()
            for segment in segments
        ]
        text = (
            f"HitRate@{self._depth} in the largest segments. {self._basis} A difference that is not marked "
            f"“{CHANCE}” holds at {1 - ALPHA:.0%} for one look, allowing for all of its column's segments, for "
            f"heavy users and for bursts. “Too few” is under {LEAST_EVENTS} events, or events of few users or of "
            "one short time."
        )
        return Section("Segments", text, [Table("segments", columns, rows, grouped=True)])

    def _standing(self, part: Part | Value) -> str:
        if not part["events"]:
            return "There are none"
        if part["winner"]:
            return f"{part['winner']} wins"
        if len(self._models) == 1:
            return "There is no other model to compare"
        if not part["leader"]:
            return "No model leads"
        return f"{part['leader']} leads, but it is {no_verdict(self._summary['finished'])}"

    def _hits(self, name: str) -> int:
        return sum(part["hits"][name] for part in self._parts.values())

    def _lift_headline(self, lift: Lift) -> str:
        if lift["lift"] is None:
            return f"{lift['against']} has no hit"
        if not lift["lift"]:
            return f"{self._best} has as many hits as {lift['against']}"
        more = "more" if lift["lift"] > 0 else "fewer"
        return f"{self._best} has {_percent(abs(lift['lift']))} {more} hits than {lift['against']}"

    def _lift_detail(self, lift: Lift) -> str:
        text = f"{lift['against']} {ROLES[lift['role']]}."
        if lift["interval"]:
            low, high = (_percent(bound, "+") for bound in lift["interval"])
            text += f" The lift lies between {low} and {high}."
        text += "" if lift["winner"] else f" The difference {CHANCE}."
        return text + " That is on logged events, and is no A/B test." * (lift["role"] == "incumbent")

    def _shares(self, kind: str, part: Part) -> str:
        if not part["events"]:
            return f"No scored event is of {KINDS[kind]}."
        text = f"{_percent(part['events'] / self._events)} of events are of {KINDS[kind]}."
        if hits := self._hits(self._best):
            text += f" They give {self._best} {_percent(part['hits'][self._best] / hits)} of its hits."
        return text


def _preferred(found: Preference) -> Card:
    judged = max(found["wins"] + found["losses"] + found["ties"], 1)
    shares = {side(found["a"]): found["wins"] / judged, side(found["b"]): found["losses"] / judged}
    text = f"{found['statement']} That is a preference, and no measure of revenue."
    return Card("Interleaved lists won", _favourite(found), text, _bars(shares))


def _favourite(found: Preference) -> str:
    if found["winner"]:
        return f"Visitors prefer {side(found['winner'])}"
    return "Too early to tell" if found["balanced"] else "No verdict"


def _worth(value: Value) -> str:
    text = f"The share of the total {value['column']} that was in each model's lists."
    if value["winner"]:
        text += " This test is for one look at these events, so it takes less evidence than a verdict does."
    if value["largest_share"] >= LARGE_SHARE:
        text += f" A single event holds {_percent(value['largest_share'])} of it."
    return text


def _best_in(segment: Segment) -> str:
    if not segment["tested"]:
        return "too few to tell"
    return segment["winner"] or (f"{segment['leader']}, {CHANCE}" if segment["leader"] else "level")


def _against_rest(segment: Segment) -> str | None:
    if segment["against_rest"] is None:
        return None
    points = f"{segment['against_rest'] * 100:+.1f} points"
    if segment["interval"] is None:
        return f"{points}, too few to tell"
    low, high = segment["interval"]
    return f"{points}, {CHANCE}" if low <= 0 <= high else points


def _points(lead: float | None, interval: Sequence[float] | None) -> Iterator[float | None]:
    return (figure and figure * 100 for figure in (lead, *(interval or (None, None))))


def _bars(rates: Mapping[str, float]) -> list[Bar]:
    best = sorted(rates.items(), key=lambda entry: -entry[1])[:MOST_BARS]
    return [Bar(name, f"{rate:.1%}", rate / best[0][1] if rate else 0) for name, rate in best]


def _percent(share: float, sign: str = "") -> str:
    """With a decimal where a whole number would say too little."""
    digits = 0 if 0.095 <= abs(share) <= 0.99 or abs(share) >= 1 or not share else 1
    return f"{share:{sign},.{digits}%}"
