"""Each baseline, and each signal of blend on its own, finds the kind of pattern that it is for. Chance is 0.025."""

from functools import cache
from random import Random

import pytest

import hitstream
from hitstream import Event, Protocol, Query
from hitstream.models.blend.model import Blend, BlendSettings

EVENTS, SHELVES, SHELF = 8000, 40, 5
SIGNALS = [name for name, field in BlendSettings.model_fields.items() if field.annotation is bool]


def pick(random, shelf):
    return f"i{shelf}-{random.randrange(SHELF)}"


def fashions(random):
    for seq in range(EVENTS):
        yield Event(f"u{seq // 2}", pick(random, seq // 200))


def occasions(random):
    for seq in range(EVENTS):
        hour = random.randrange(SHELVES)
        context = {"hour": str(hour), "weather": random.choice("abc")}
        yield Event(f"u{seq // 2}", pick(random, hour), context=context)


def segments(random):
    for visit in range(EVENTS // 2):
        shelf = random.randrange(SHELVES)
        yield Event(f"u{visit}", "home", user_attributes={"segment": [str(shelf)]})
        yield Event(f"u{visit}", pick(random, shelf))


def favourites(random):
    own = [random.sample(range(SHELVES * SHELF), SHELF) for _ in range(100)]
    for _ in range(EVENTS):
        user = random.randrange(100)
        yield Event(f"u{user}", f"i{random.choice(own[user])}")


def chains(random):
    for visit in range(EVENTS // 4):
        start = random.randrange(SHELVES * SHELF)
        yield from (Event(f"u{visit}", f"i{(start + step) % (SHELVES * SHELF)}") for step in range(4))


def baskets(random):
    for visit in range(EVENTS // 4):
        shelf = random.randrange(SHELVES)
        for place in random.sample(range(SHELF), 4):
            yield Event(f"u{visit}", f"i{shelf}-{place}", item_attributes={"shelf": [str(shelf)]})


@cache
def hit_rate(spec, pattern):
    protocol = Protocol(cutoffs=(SHELF,), score_from=3 * EVENTS // 4)
    results = hitstream.evaluate(list(pattern(Random(0))), [spec], protocol=protocol, progress=False)
    (model,) = results.summary()["models"].values()
    return model["hit_rate"][str(SHELF)]


def only(*signals):
    return ",".join(["blend", *(f"{name}=false" for name in SIGNALS if name not in signals)])


@pytest.mark.parametrize(
    ("spec", "pattern"),
    [("popular-in-context", occasions), ("repeat", favourites), ("markov", chains), ("itemknn", baskets)],
)
def test_a_baseline_finds_its_pattern_and_popularity_does_not(spec, pattern):
    assert hit_rate(spec, pattern) > 0.8
    assert hit_rate("popular", pattern) < 0.1


@pytest.mark.parametrize(
    ("signal", "pattern"),
    [
        ("trends", fashions),
        ("context", occasions),
        ("context", segments),
        ("history", favourites),
        ("sequence", chains),
        ("neighbours", baskets),
        ("attributes", baskets),
    ],
)
def test_blend_finds_a_pattern_with_all_signals_and_with_the_right_one_alone(signal, pattern):
    assert hit_rate("blend", pattern) > 0.85
    assert hit_rate(only(signal), pattern) > 0.85
    assert hit_rate(only(), pattern) < 0.1


def test_latent_factors_find_what_popularity_cannot():
    assert hit_rate(only("trends", "latent"), occasions) > 3 * hit_rate(only("trends"), occasions)


def test_blend_learns_that_a_pause_changes_what_to_expect():
    """Within a session the next item follows; after a pause the user returns to the first of the last session."""
    model, random = Blend(context=False, latent=False), Random(0)
    for visit in range(800):
        start = random.randrange(50)
        for step, time in (0, 0), (1, 10), (2, 20), (0, 9000) if visit % 2 else (3, 30):
            model.learn(Event(f"u{visit}", f"i{start + step}", time))
    for step in range(3):
        model.learn(Event("new", f"i{20 + step}", 10 * step))
    assert model.recommend(Query("new", 30), 1) == ["i23"]
    assert model.recommend(Query("new", 9000), 1) == ["i20"]
