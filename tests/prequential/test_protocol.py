"""The engine against the protocol written out plainly, with `popular` as the model."""

from collections import Counter, defaultdict
from math import inf

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hitstream import Event, HitstreamError, Notice, Protocol, Query, Spec
from hitstream.cli.options.protocol import ProtocolOptions
from hitstream.events import MISS, UNSCORED, Block
from hitstream.models.tables.holders import MOST_HOLDERS
from hitstream.prequential.engine import Prequential
from hitstream.testing import answers, sample_events


class PlainPopular:
    def __init__(self):
        self.counts = Counter()

    def learn(self, event):
        self.counts[event.item] += 1

    def recommend(self, query, n):
        excluded = set(query.exclude)
        return [item for item, _ in self.counts.most_common() if item not in excluded][:n]

    def forget(self, user):
        pass

    def forget_item(self, item):
        del self.counts[item]


def plain_ranks(stream, protocol):
    model, clock, waiting, ranks = PlainPopular(), -inf, [], []
    last_seen, had, contexts, unavailable = {}, defaultdict(set), set(), set()
    holders, last_chosen = defaultdict(set), {}

    def learn(event):
        model.learn(event)
        had[event.user].add(event.item)

    def drop(user):
        last_seen.pop(user, None)
        had.pop(user, None)

    for event in stream:
        if isinstance(event, Notice):
            if event.kind == "erase":
                drop(event.id)
                for value, users in holders.items():
                    if len(users) <= MOST_HOLDERS:
                        users.discard(event.id)
                    if not users:
                        contexts.discard(value)
                waiting = [other for other in waiting if other.user != event.id]
            else:
                (unavailable.add if event.kind == "unavailable" else unavailable.discard)(event.id)
            continue
        for value in event.context.items():
            holders[value].add(event.user)
        learned = not protocol.learn_on or event.type in protocol.learn_on
        scored = not protocol.score_on or event.type in protocol.score_on
        if not learned and not scored:
            ranks.append(UNSCORED)
            continue
        clock = max(clock, event.time)
        waiting.sort(key=lambda other: other.time)
        while (
            waiting and waiting[0].time < event.time and waiting[0].time + protocol.learn_delay <= event.time
        ):
            learn(waiting.pop(0))
        for user in [
            user for user, time in last_seen.items() if time + (protocol.forget_after or inf) <= clock
        ]:
            drop(user)
        for item in list(model.counts):
            if last_chosen[item] + (protocol.forget_items_after or inf) <= clock:
                model.forget_item(item)
                for items in had.values():
                    items.discard(item)
        if learned or event.item in model.counts:
            last_chosen[event.item] = clock
        seen = had[event.user] if protocol.exclude_seen else set()
        scored &= protocol.score == "all" or event.user in last_seen
        scored &= protocol.score != "known-context" or set(event.context.items()) <= contexts
        scored &= len(ranks) >= protocol.score_from and event.time >= (protocol.score_from_time or -inf)
        best = model.recommend(event.query(seen | unavailable), protocol.depth)
        rank = best.index(event.item) + 1 if event.item in best else MISS
        ranks.append(rank if scored and event.item not in seen else UNSCORED)
        last_seen[event.user] = clock
        contexts |= set(event.context.items())
        if learned:
            waiting.append(event) if protocol.learn_delay or protocol.ties == "together" else learn(event)
    return ranks


users, items = st.sampled_from("abcde"), st.sampled_from("0123456789")
contexts = st.dictionaries(st.sampled_from("hw"), st.sampled_from("123"))
happenings = st.tuples(
    users, items, st.sampled_from([-3, 0, 0, 1, 1, 4]), contexts, st.sampled_from(["v", "b", None])
)
notices = st.builds(Notice, st.just("erase"), users) | st.builds(
    Notice, st.sampled_from(["unavailable", "available"]), items
)
types = st.sampled_from([(), (), ("v",), ("b",), ("v", "b")])
protocols = st.builds(
    Protocol,
    score=st.sampled_from(["known-user", "known-context", "all"]),
    score_from=st.sampled_from([0, 7]),
    score_from_time=st.sampled_from([None, 5.0]),
    exclude_seen=st.booleans(),
    cutoffs=st.sampled_from([(2,), (1, 20)]),
    learn_on=types,
    score_on=types,
    ties=st.sampled_from(["together", "in-order"]),
    learn_delay=st.sampled_from([0, 1, 3]),
    forget_after=st.sampled_from([None, 4, 9]),
    forget_items_after=st.sampled_from([None, 4, 9]),
)


@pytest.mark.usefixtures("frequent_sweeps_of_items")
@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(happenings, max_size=12) | notices, min_size=8, max_size=16), protocols)
@pytest.mark.parametrize("model", ["popular", PlainPopular])
def test_the_engine_follows_the_protocol(model, parts, protocol):
    engine, stream, ranks, time = Prequential(Spec.of(model), protocol), [], [], 0
    for part in parts:
        if isinstance(part, Notice):
            engine.apply(part)
            stream.append(part)
            continue
        events = [
            Event(user, item, time := time + gap, context, type=kind)
            for user, item, gap, context, kind in part
        ]
        ranks += engine.process(Block.of(events, len(ranks))).ranks.tolist()
        stream += events
    assert ranks == plain_ranks(stream, protocol)


@pytest.mark.parametrize("half_life", [None, 1, 40])
def test_popular_is_the_faded_count_even_beyond_its_list_of_leaders(half_life):
    model, counts = Spec.of("popular", half_life=half_life).build(), Counter()
    for seq, event in enumerate(sample_events(1000 if half_life == 1 else 4000, items=900, uniform=True)):
        model.learn(event)
        counts[event.item] += 2 ** (seq / (half_life or inf))
    order = [item for item, _ in counts.most_common()]
    assert model.recommend(event.query(), 20) == order[:20]
    assert model.recommend(event.query(frozenset(order[:505])), 20) == order[505:525]


def test_events_of_other_types_are_counted_and_make_nothing_known():
    engine = Prequential(Spec.of("popular"), Protocol(learn_on=("view",), score_on=("buy",), ties="in-order"))
    events = [
        Event("a", "x", type="ping"),
        Event("a", "y", type="view"),
        Event("a", "y", type="buy"),
        Event("b", "z"),
    ]
    assert [rank for rank, _ in answers(engine, events)] == [UNSCORED, UNSCORED, 1, UNSCORED]
    assert (engine.counts["filtered"], engine.users, engine.items) == (2, 1, 1)


def test_the_rows_of_forgotten_users_are_used_again():
    engine = Prequential(Spec.of("isgd"), Protocol(forget_after=100, exclude_seen=True))
    answers(engine, [Event(f"session {seq // 2}", f"i{seq % 50}", seq) for seq in range(20_000)], size=100)
    assert engine.users <= 51
    assert len(engine.runner.model.state.users.rows) < 200
    assert len(engine.planner.state.seen) <= 1024


def test_logged_has_the_ranks_of_the_model_whose_lists_were_served():
    events, protocol = sample_events(), Protocol(exclude_seen=True)
    theirs = answers(Prequential(Spec.of("popular"), protocol, top=20), events)
    served = [Event(e.user, e.item, e.time, served=best) for e, (_, best) in zip(events, theirs, strict=True)]
    ours = answers(Prequential(Spec.of("logged"), protocol), served)
    assert [rank for rank, _ in ours] == [rank for rank, _ in theirs]


def test_an_event_without_a_list_is_not_scored_for_logged_and_is_counted():
    engine = Prequential(Spec.of("logged"), Protocol(ties="in-order"))
    events = [
        Event("a", "x"),
        Event("a", "x"),
        Event("a", "x", served=[]),
        Event("a", "x", served=["y", "y", "x"]),
    ]
    assert [rank for rank, _ in answers(engine, events)] == [UNSCORED, UNSCORED, MISS, 2]
    assert engine.counts["unlisted"] == 1


def test_a_basket_does_not_predict_itself_and_is_learned_when_the_stream_ends():
    events = [Event("a", "tea", 1), Event("a", "jam", 2), Event("a", "jam", 2)]
    together, in_order = (
        Prequential(Spec.of("popular"), Protocol(ties=ties)) for ties in ("together", "in-order")
    )
    assert [rank for rank, _ in answers(in_order, events)] == [UNSCORED, MISS, 2]
    assert [rank for rank, _ in answers(together, events)] == [UNSCORED, MISS, MISS]
    assert (together.waiting, together.items) == (2, 1)
    together.finish()
    assert (together.waiting, together.runner.model.recommend(Query("a"), 2)) == (0, ["jam", "tea"])


def test_types_that_matched_nothing_are_named_at_the_end_even_after_a_restart():
    protocol = Protocol(score_on=("buy",))
    engine, resumed = (Prequential(Spec.of("popular"), protocol) for _ in range(2))
    answers(engine, [Event("a", "x", type="view"), Event("a", "x", type="purchase")])
    resumed.restore(*engine.snapshot())
    assert "purchase, view" in resumed.unmatched_types()
    answers(resumed, [Event("a", "x", type="buy")], first=2)
    assert resumed.unmatched_types() is None


def test_a_share_is_no_count_of_events():
    with pytest.raises(HitstreamError, match="score_from counts events"):
        Protocol(score_from=0.25)


def test_a_checkpoint_of_other_settings_is_refused():
    saved = Prequential(Spec.of("isgd", factors=8), Protocol()).snapshot()
    with pytest.raises(HitstreamError, match="settings"):
        Prequential(Spec.of("isgd"), Protocol()).restore(*saved)
    with pytest.raises(HitstreamError, match="protocol"):
        Prequential(Spec.of("isgd", factors=8), Protocol(score="all")).restore(*saved)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"score_from": "25%"}, {"score_from": 250}),
        ({"score_from": "40"}, {"score_from": 40}),
        ({"score_from": "1970-01-02"}, {"score_from_time": 86400}),
        ({"score_from": "1970-01-01T02:00+01:00"}, {"score_from_time": 3600}),
        ({"ties": "in-order"}, {"ties": "in-order"}),
        ({"cutoffs": "10, 3,3"}, {"cutoffs": (3, 10)}),
        ({"learn_delay": "1.5m", "forget_after": "2d"}, {"learn_delay": 90, "forget_after": 172800}),
        ({"forget_items_after": "7d"}, {"forget_items_after": 604800}),
        ({"learn_on": ["view,cart", "buy"]}, {"learn_on": ("buy", "cart", "view")}),
    ],
)
def test_options_give_the_protocol(options, expected):
    assert ProtocolOptions(**options).protocol(1000) == Protocol(**expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score_from": "1700000000"}, "A plain number is a count"),
        ({"score_from": "soon"}, "--score-from"),
        ({"cutoffs": "0,5"}, "from 1 to 250"),
        ({"cutoffs": "five"}, "--cutoffs"),
        ({"learn_delay": "a while"}, "--learn-delay takes a duration"),
        ({"learn_delay": "1h", "forget_after": "1m"}, "longer than --learn-delay"),
        ({"learn_delay": "1h", "forget_items_after": "1h"}, "--forget-items-after must be above zero"),
    ],
)
def test_options_that_make_no_protocol_are_refused(options, message):
    with pytest.raises(HitstreamError, match=message):
        ProtocolOptions(**options).protocol(1000)


def test_erasing_a_user_moves_no_event_that_waits_and_saves_no_item_that_only_they_had():
    engine = Prequential(Spec.of("popular"), Protocol(learn_delay=100))
    answers(engine, [Event("bob", "tea", 1), Event("ann", "secret", 2), Event("ann", "tea", 3)])
    queue = engine.planner.state.waiting
    engine.apply(Notice("erase", "ann"))
    assert (engine.waiting, engine.planner.state.waiting is queue) == (1, True)
    assert not any(b"secret" in array.tobytes() for array in engine.snapshot()[1].values())
    engine.finish()
    engine.runner.model.learn(Event("bob", "jam", 4))
    assert (engine.waiting, engine.recommend(Query("bob"), 5)) == (0, ["tea", "jam"])
