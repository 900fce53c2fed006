"""The counting baselines against plain twins, written from the definitions in their docstrings."""

import random
from collections import Counter, defaultdict

import pytest

from hitstream import Event
from hitstream.models.specs import Spec


class Row:
    def __init__(self, slots):
        self.slots, self.counts, self.total = slots, {}, 0

    def fade(self, half_life):
        keep = 0.5 ** (1 / half_life) if half_life else 1
        self.counts = {item: keep * count for item, count in self.counts.items()}
        self.total *= keep

    def add(self, item, amount=1):
        count = self.counts.pop(item, 0) + amount
        if len(self.counts) == self.slots:
            del self.counts[min(self.counts, key=self.counts.get)]  # of the weakest, the longest untouched
        self.counts[item] = count
        self.total += amount

    def shares(self, weight=1):
        return {item: weight * count / self.total for item, count in self.counts.items()}


class Twin:
    def __init__(self, settings):
        self.settings = settings
        self.rows = defaultdict(lambda: Row(settings.slots))
        self.history = defaultdict(list)

    def count(self, row, item, amount=1):
        self.rows[row].fade(self.settings.half_life)
        self.rows[row].add(item, amount)


class RepeatTwin(Twin):
    def learn(self, event):
        self.count(event.user, event.item)

    def scores(self, query):
        return self.rows[query.user].counts


class MarkovTwin(Twin):
    def learn(self, event):
        if history := self.history[event.user]:
            self.count(history[-1], event.item)
        history.append(event.item)

    def scores(self, query):
        history = self.history[query.user]
        return self.rows[history[-1]].counts if history else {}


class ItemKNNTwin(Twin):
    def window(self, user):
        latest = self.history[user][::-1][: self.settings.window]
        return [(item, self.settings.decay**back) for back, item in enumerate(latest)]

    def learn(self, event):
        for earlier, weight in self.window(event.user):
            self.count(earlier, event.item, weight)
            self.count(event.item, earlier, weight)
        self.history[event.user].append(event.item)

    def scores(self, query):
        scores = Counter()
        for item, weight in self.window(query.user):
            scores.update(self.rows[item].shares(weight))
        return scores


class InContextTwin(Twin):
    def __init__(self, settings):
        super().__init__(settings)
        self.overall = Row(slots=None)

    def learn(self, event):
        for row in (self.overall, *self.rows.values()):
            row.fade(self.settings.half_life)
        self.overall.add(event.item)
        for value in event.context.items():
            self.rows[value].add(event.item)

    def scores(self, query):
        most = max(self.overall.counts.values(), default=0)
        scores = Counter({item: 1e-9 * count / most for item, count in self.overall.counts.items()})
        for value in query.context.items():
            scores.update(self.rows[value].shares())
        return scores


TWINS = {
    "repeat": RepeatTwin,
    "markov": MarkovTwin,
    "itemknn": ItemKNNTwin,
    "popular-in-context": InContextTwin,
}


@pytest.mark.parametrize("kind", TWINS)
@pytest.mark.parametrize(("half_life", "slots"), [(None, 100), (None, 5), (23, 100), (23, 5), (23, 1)])
def test_a_baseline_recommends_what_its_twin_scores_highest(kind, half_life, slots):
    more = {"window": 3, "decay": 0.5} if kind == "itemknn" else {}
    model = Spec.of(kind, half_life=half_life, slots=slots, **more).build()
    twin, draw, known = TWINS[kind](model.settings), random.Random(1), {}
    for _ in range(600):
        context = {column: draw.choice("xyz") for column in ("hour", "shop") if draw.random() < 0.8}
        event = Event(f"u{draw.randrange(6)}", f"i{int(30 * draw.random() ** 2)}", context=context)
        scores = twin.scores(event.query())
        best = sorted((scores.get(item, 0) for item in known), reverse=True)[:8]
        listed = model.recommend(event.query(), 8)
        assert [scores.get(item, 0) for item in listed] == pytest.approx(best, rel=1e-5, abs=0)
        model.learn(event)
        twin.learn(event)
        known[event.item] = None
