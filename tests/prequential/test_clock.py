"""Wrong clocks and real pauses."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitstream import Event, Protocol, Spec
from hitstream.events import UNSCORED
from hitstream.models.specs import parse_spec
from hitstream.prequential.engine import Prequential
from hitstream.scoreboard.statistics import is_hit
from hitstream.testing import answers

START, HOUR, YEAR = 1.7e9, 3600.0, 365 * 86_400.0
PROTOCOLS = [
    Protocol(),
    Protocol(learn_delay=60),
    Protocol(learn_delay=HOUR),
    Protocol(forget_after=2 * HOUR),
    Protocol(forget_after=2 * HOUR, ties="in-order"),
]


def drifting(count=20_000, start=START):
    """A second apart. What is in fashion moves on, so a model that stops learning is soon lost."""
    random = Random(0)
    return [
        Event(f"u{random.randrange(300)}", f"i{seq // 500 + random.randrange(40)}", start + seq)
        for seq in range(count)
    ]


def ranks_of(events, protocol, model="popular,half_life=300", size=1000):
    engine = Prequential(parse_spec(model), protocol)
    return np.array([rank for rank, _ in answers(engine, events, size)], np.uint8), engine


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("error", [23 * HOUR, 26 * YEAR, -START, HOUR / 2])
@pytest.mark.parametrize(("at", "lines"), [(0, 1), (1, 1), (9000, 1), (9000, 30)])
def test_a_record_with_a_wrong_clock_harms_little_but_itself(protocol, error, at, lines):
    events = drifting()
    events[at : at + lines] = [replace(events[at], item=event.item) for event in events[at : at + lines]]
    wrong = events.copy()
    wrong[at : at + lines] = [replace(event, time=event.time + error) for event in events[at : at + lines]]
    (right, engine), (found, misled) = ranks_of(events, protocol), ranks_of(wrong, protocol)
    # Until the first delay has passed nothing is known, so there one item that is learned early makes all the hits.
    warm = slice(int(protocol.learn_delay), None)
    assert is_hit(found[warm], 20).sum() == pytest.approx(is_hit(right[warm], 20).sum(), rel=0.005)
    assert ((found == UNSCORED) != (right == UNSCORED)).sum() <= (at < 2) * 2
    assert misled.waiting == engine.waiting


def test_after_a_pause_the_clock_catches_up_at_the_fourth_user():
    engine = Prequential(Spec.of("popular"), Protocol(learn_delay=HOUR, forget_after=2 * HOUR))
    answers(engine, drifting(1000))
    states = []
    for seq in range(4):
        answers(engine, [Event(f"new {seq}", "i0", START + YEAR + seq)], first=1000 + seq)
        states.append((engine.waiting, engine.users))
    assert states[2][0] == 1000 and states[2][1] > 250
    assert states[3] == (4, 4)


def test_one_user_alone_needs_sixteen_times():
    engine = Prequential(Spec.of("popular"), Protocol(learn_delay=HOUR))
    answers(engine, [Event("u", "tea", START + seq) for seq in range(100)])
    answers(engine, [Event("u", "tea", START + YEAR + seq) for seq in range(15)], first=100)
    assert engine.waiting == 100
    answers(engine, [Event("u", "tea", START + YEAR + 15)], first=115)
    assert engine.waiting == 16


def test_one_user_among_many_does_not_soon_make_it_forget():
    engine = Prequential(Spec.of("popular"), Protocol(forget_after=2 * HOUR, forget_items_after=2 * HOUR))
    ahead = [Event("wrong", "i0", START + 23 * HOUR + seq) for seq in range(256)]
    answers(engine, [*drifting(1000), *ahead[:150]])
    assert (engine.users > 250, engine.items) == (True, 41)
    answers(engine, ahead[150:], first=1150)
    assert (engine.users, engine.items) == (1, 1)


def test_without_a_delay_pauses_of_any_length_change_no_rank():
    events, random = drifting(2000), Random(1)
    times = np.cumsum([random.choice([1, HOUR, YEAR]) for _ in events]).tolist()
    paused = [replace(event, time=time) for event, time in zip(events, times, strict=True)]
    assert (ranks_of(paused, Protocol())[0] == ranks_of(events, Protocol(ties="in-order"))[0]).all()


def test_an_event_that_waits_holds_up_none_behind_it():
    engine = Prequential(Spec.of("popular"), Protocol(learn_delay=10))
    answers(
        engine, [Event("a", "x", 0), Event("b", "early", 600), *(Event("c", "y", t) for t in range(1, 100))]
    )
    assert engine.waiting == 11


happenings = st.tuples(
    st.sampled_from("abcdef"),
    st.integers(0, 30),
    st.sampled_from([0, 1, 50, 5000]),
    st.sampled_from([0] * 6 + [-70, 700, -1e6, 1e6]),
)


@pytest.mark.parametrize("model", ["blend", "raisgd"])
@given(
    st.lists(happenings, min_size=40, max_size=120), st.sampled_from([0, 60]), st.sampled_from([None, 100])
)
def test_whatever_the_clocks_do_block_size_changes_nothing_and_every_event_is_learned(
    model, parts, delay, idle
):
    time, protocol = 0, Protocol(score="all", learn_delay=delay, forget_after=idle)
    events = [Event(user, f"i{item}", (time := time + gap) + error) for user, item, gap, error in parts]
    (whole, engine), (single, _) = (ranks_of(events, protocol, model, size) for size in (1000, 1))
    assert (whole == single).all()
    engine.finish()
    assert (engine.waiting, engine.items) == (0, len({event.item for event in events}))
