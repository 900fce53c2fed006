import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import hitstream
from hitstream import Event, HitstreamError, Notice, Protocol, Query, Spec, checkpoints, testing
from hitstream.errors import ModelError
from hitstream.events import MISS
from hitstream.models.baselines.popular import Popular, PopularSettings
from hitstream.prequential.engine import Prequential
from hitstream.testing import answers, sample_events
from tests.support import ROOT

EVENTS = [Event("u", item, time) for time, item in enumerate("abcab")]


class Says:
    def __init__(self, answer=()):
        self.answer = answer

    def learn(self, event):
        pass

    def recommend(self, query, n):
        return self.answer


class Raises(Says):
    def learn(self, event):
        return 1 / (event.item != "c")


class Leaves(Says):
    def learn(self, event):
        sys.exit(0)


class Meddles(Says):
    def learn(self, event):
        for detail in (event.context, *event.item_attributes.values(), event.user_attributes, event.served):
            detail.clear()


class Hands:
    def __init__(self, vectors=None, query=(1.0, 0.0)):
        self.vectors, self.query = vectors, query

    def learn(self, event):
        return self.vectors

    def query_vector(self, query):
        return self.query


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (Spec.of(Raises), r"Raises failed at event 2: ZeroDivisionError.*test_own_models.py, line \d+"),
        (Spec.of(Says, answer=["x", "y", "x"]), "Says failed at event 1.*'x' twice"),
        (Spec.of(Says, answer=["b"]), "Says failed at event 2.*'b', which is in query.exclude"),
        (Spec.of(Says, answer=[7]), "event 1.*item ids are text"),
        (Spec.of(Says, answer=None), "event 1.*not a list"),
        (Spec.of(Says, answer="abc"), "event 1.*not a list"),
        (Spec.of(Hands), "Hands failed at event 0.*must return"),
        (Spec.of(Hands, vectors={"b": [1, 2]}), "event 0.*'b', which was in no event so far"),
        (Spec.of(Hands, vectors={"a": [1, 2, 3]}), r"event 1.*shape \(2,\).*3 numbers"),
        (Spec.of(Hands, vectors={"a": [np.nan, 2]}), "event 0.*not finite"),
    ],
)
def test_a_model_that_breaks_the_contract_is_named_with_the_event(spec, message):
    with pytest.raises(ModelError, match=message):
        answers(Prequential(spec, Protocol(exclude_seen=True)), EVENTS)


def test_a_model_that_exits_has_failed():
    with pytest.raises(ModelError, match="Leaves failed at event 0: SystemExit"):
        answers(Prequential(Spec.of(Leaves), Protocol()), EVENTS)


def test_a_model_that_changes_its_events_changes_nobody_elses():
    events = sample_events()
    answers(Prequential(Spec.of(Meddles), Protocol()), events)
    assert events == sample_events()


def test_a_model_that_learns_nothing_fails_the_checks():
    for idle in (Spec.of(Says), Spec.of(Hands, vectors={})):
        with pytest.raises(ModelError, match="does not learn"):
            testing.check_model(idle)


def test_the_revision_follows_the_code_or_the_declared_version(tmp_path):
    def revision(number, source):
        (file := tmp_path / f"mine{number}.py").write_text(source)
        return Spec.of(f"{file}:Mine").revision

    code = "N = 1\nclass Mine:\n  def learn(self, e): pass\n  def recommend(self, q, n): return []\n"
    assert revision(0, code) == revision(1, f"# a remark\n{code}") != revision(2, code.replace("1", "2"))
    declared = f"{code}  version = 3\n"
    assert revision(3, declared) == revision(4, declared.replace("1", "2")) == "version 3"


def test_a_thread_waits_for_a_file_that_another_is_importing(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import time\ntime.sleep(0.2)\nclass Slow:\n    learn = recommend = print\n"
    )
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(Spec.of, [f"{tmp_path}/slow.py:Slow"] * 2)
    assert first.own is second.own


def test_a_checkpoint_of_other_code_is_refused():
    spec = Spec.of(f"{ROOT}/examples/vectors.py:RandomIndexing")
    with pytest.raises(HitstreamError, match="code has changed"):
        Prequential(replace(spec, revision="version 2"), Protocol()).restore(
            *Prequential(spec, Protocol()).snapshot()
        )


class Mine(Popular):
    settings_type = PopularSettings


class Reranks(Popular):
    def recommend(self, query, n):
        return super().recommend(query, n)[::-1]


class Counts(Popular):
    def __init__(self):
        super().__init__()
        self.events = 0

    def learn(self, event):
        self.events += 1
        super().learn(event)


def test_a_subclass_of_a_built_in_model_runs_compiled_and_keeps_checkpoints():
    spec, events = Spec.of(Mine, half_life=9), sample_events()
    engine, resumed = Prequential(spec, Protocol()), Prequential(spec, Protocol())
    found = answers(engine, events[:200])
    resumed.restore(*engine.snapshot())
    found += answers(resumed, events[200:], first=200)
    assert found == answers(Prequential(Spec.of("popular", half_life=9), Protocol()), events)
    assert not spec.interpreted


def test_a_subclass_with_methods_of_its_own_has_them_called_and_is_saved_only_if_that_is_all_its_state():
    engine, resumed, plain = (
        Prequential(Spec.of(model), Protocol()) for model in (Reranks, Reranks, "popular")
    )
    for one in (engine, plain):
        answers(one, sample_events())
    resumed.restore(*engine.snapshot())
    assert resumed.recommend(Query("u1"), 5) == plain.recommend(Query("u1"), 5)[::-1]
    assert Prequential(Spec.of(Counts), Protocol()).snapshot() is None


@pytest.mark.parametrize("model", ["blend", "logged", "recent.py:Recent", "vectors.py:RandomIndexing"])
def test_the_engine_recommends_from_every_kind_of_model_what_it_would_have_ranked(model):
    spec, events = Spec.of(f"{ROOT}/examples/{model}" if ":" in model else model), sample_events()
    engine = Prequential(spec, testing.EVERY_EVENT, top=5)
    answers(engine, events[:300])
    engine.apply(Notice("unavailable", engine.recommend(events[300].query(), 1)[0]))
    for seq, event in enumerate(events[300:], 300):
        assert engine.recommend(event.query(), 5) == answers(engine, [event], first=seq)[0][1]


def test_a_new_item_is_a_miss_even_if_the_model_names_it():
    engine = Prequential(Spec.of(Says, answer=["c", "b", "a"]), Protocol(score="all"))
    assert [rank for rank, _ in answers(engine, EVENTS)] == [MISS, MISS, MISS, 3, 2]


def test_a_model_that_cannot_forget_is_not_trusted_to():
    with pytest.raises(HitstreamError, match="forget"):
        Prequential(Spec.of(Says), Protocol(forget_after=60))
    answers(engine := Prequential(Spec.of(Says), Protocol()), EVENTS)
    engine.apply(Notice("erase", "somebody else"))
    with pytest.raises(ModelError, match=r"erasure.*forget"):
        engine.apply(Notice("erase", "u"))


def test_vectors_that_were_handed_over_are_ranked_by_their_products():
    spec, events = Spec.of(f"{ROOT}/examples/vectors.py:RandomIndexing", length=13), sample_events()
    model = spec.build()
    for event, (_, best) in zip(
        events, answers(Prequential(spec, testing.EVERY_EVENT, top=5), events), strict=True
    ):
        query = model.query_vector(event.query())
        scores = sorted((vector @ query for vector in model.items.values()), reverse=True)
        assert [model.items[item] @ query for item in best] == pytest.approx(scores[:5], abs=1e-4)
        model.learn(event)


def test_a_checkpoint_runs_no_code_of_its_own_choosing(tmp_path):
    spec = Spec.of(f"{ROOT}/examples/vectors.py:RandomIndexing")
    answers(engine := Prequential(spec, Protocol()), EVENTS)
    meta, arrays = engine.snapshot()
    checkpoints.save(tmp_path / "saved", {"model": meta}, arrays)
    with pytest.raises(HitstreamError, match="Pass its class"):
        hitstream.load(tmp_path / "saved")
    assert list(hitstream.load(tmp_path / "saved", spec.own).items) == ["a", "b", "c"]


class Last:
    """Sound: each flaw below spoils it in one way."""

    def __init__(self):
        self.last = {}

    def learn(self, event):
        self.last[event.user] = event.item

    def recommend(self, query, n):
        return [item for item in [self.last.get(query.user)] if item and item not in query.exclude]


class Unseeded(Last):
    def learn(self, event):
        super().learn(replace(event, item=f"i{random.SystemRandom().randrange(50)}"))


class Restless(Last):
    calls = 0

    def recommend(self, query, n):
        self.calls += 1
        return super().recommend(query, n) if self.calls % 2 else []


class Lossy(Last):
    def get_state(self):
        return b""

    def set_state(self, state):
        pass


class Grudging(Last):
    def forget(self, user):
        pass


class Peeker(Last):
    """Reads the answer from the frame that called it."""

    def recommend(self, query, n):
        import inspect

        return [inspect.currentframe().f_back.f_back.f_locals["event"].item]


class Heedless(Last):
    def recommend(self, query, n):
        return ["i1"]


@pytest.mark.parametrize(
    ("flawed", "check"),
    [
        (Unseeded, testing.check_same_answer_at_any_block_size),
        (Unseeded, testing.check_rank_is_position_in_recommend),
        (Restless, testing.check_ranking_changes_nothing),
        (Peeker, testing.check_no_peeking),
        (Peeker, testing.check_no_better_than_chance_on_noise),
        (Heedless, testing.check_unavailable_items_are_left_out),
        (Lossy, testing.check_resumes_from_its_state),
        (Grudging, testing.check_forgotten_users_are_strangers),
    ],
)
def test_each_check_catches_the_flaw_that_it_is_for(flawed, check):
    check(Spec.of(Last))
    with pytest.raises(ModelError, match=flawed.__name__) as caught:
        check(Spec.of(flawed))
    assert caught.value.__cause__ is None


class Embedded:
    """Its items have vectors from elsewhere, and a user is the item that they had last."""

    ids = (*(f"i{n}" for n in range(50)), "never chosen")
    matrix = np.random.default_rng(0).normal(size=(51, 8))

    def __init__(self, how="bulk"):
        self.how, self.last, self.vectors = how, {}, dict(zip(self.ids, self.matrix, strict=True))

    def pretrained_vectors(self):
        return {"bulk": (self.ids, self.matrix), "mapping": self.vectors, "short": (["a"], self.matrix)}.get(
            self.how, {}
        )

    def learn(self, event):
        self.last[event.user] = event.item
        return ([event.item], [self.vectors[event.item]]) if self.how == "one by one" else {}

    def query_vector(self, query):
        return self.vectors.get(self.last.get(query.user))

    def get_state(self):
        return json.dumps(self.last).encode()

    def set_state(self, state):
        self.last = json.loads(state)


def test_pretrained_vectors_in_bulk_rank_as_if_each_came_with_its_item():
    bulk, mapping, single, none = (
        answers(Prequential(Spec.of(Embedded, how=how), testing.TOGETHER, top=5), sample_events())
        for how in ("bulk", "mapping", "one by one", "none")
    )
    assert bulk == mapping == single != none
    testing.check_resumes_from_its_state(Spec.of(Embedded))
    with pytest.raises(ModelError, match=r"returned 1 ids, and a matrix of shape \(51, 8\)"):
        Prequential(Spec.of(Embedded, how="short"), Protocol())
