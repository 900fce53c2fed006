"""Each factor model finds the kind of pattern that it is for. Chance is 0.1 or less."""

from random import Random

import numpy as np
import pytest

from hitstream import Event, Protocol
from hitstream.models.specs import parse_spec
from hitstream.prequential.engine import Prequential
from hitstream.testing import answers

EVENTS, SHELVES, SHELF = 12_000, 10, 10
# With its defaults, ifm's vectors shrink to nothing and it learns popularity alone.
PERSONAL_IFM = "ifm,learn_rate=0.01,regularization=0.3,weight_regularization=20,bias_regularization=40"


def pick(random, shelf):
    return f"i{shelf % SHELVES}-{random.randrange(SHELF)}"


def by_popularity(random, seq):
    return Event(
        f"u{random.randrange(50)}", pick(random, 3 if random.random() < 0.8 else random.randrange(SHELVES))
    )


def by_user(random, seq):
    user = random.randrange(50)
    return Event(f"u{user}", pick(random, user))


def drifting(random, seq):
    """Each user moves on to a shelf of items that nobody had, and the old ones are never chosen again."""
    user = random.randrange(10)
    return Event(f"u{user}", f"{pick(random, user)}-{seq // 3000}")


def by_context(random, seq):
    hour = random.randrange(SHELVES)
    return Event(f"u{random.randrange(50)}", pick(random, hour), context={"hour": str(hour)})


def by_user_and_context(random, seq):
    user, hour = random.randrange(10), random.randrange(3)
    return Event(f"u{user}", pick(random, user + 3 * hour), context={"hour": str(hour)})


def by_attribute(random, seq):
    """A passer-by takes each new item, and then its shelf's regular does. Only the attribute links the two."""
    shelf = seq // 2 % 500
    user = f"regular {shelf}" if seq % 2 else f"passer-by {seq}"
    return Event(user, f"i{seq // 2}", item_attributes={"shelf": [str(shelf)]})


def hit_rate(spec, pattern):
    random = Random(0)
    engine = Prequential(
        parse_spec(spec), Protocol(cutoffs=(SHELF,), score_from=3 * EVENTS // 4, ties="in-order")
    )
    ranks = np.array([rank for rank, _ in answers(engine, [pattern(random, seq) for seq in range(EVENTS)])])
    return np.mean(ranks[ranks != 255] > 0)


@pytest.mark.parametrize(
    ("spec", "pattern", "least"),
    [
        ("isgd", by_user, 0.9),
        ("raisgd", by_user, 0.9),
        ("ipitf", by_user, 0.9),
        ("ipitf", by_context, 0.9),
        (PERSONAL_IFM, by_user, 0.9),
        ("ifm", by_popularity, 0.7),
        (PERSONAL_IFM, by_context, 0.3),
        ("cp", by_user_and_context, 0.5),
    ],
)
def test_a_model_learns_its_pattern(spec, pattern, least):
    assert hit_rate(spec, pattern) >= least


@pytest.mark.parametrize(
    ("spec", "without", "pattern"),
    [
        ("raisgd", "isgd", drifting),
        ("cora,item_weight=3", "cora,item_weight=0", by_attribute),
        (PERSONAL_IFM, f"{PERSONAL_IFM},context=false", by_context),
        ("cp", "isgd", by_user_and_context),
    ],
)
def test_what_a_model_adds_is_what_finds_the_pattern(spec, without, pattern):
    assert hit_rate(spec, pattern) > hit_rate(without, pattern) + 0.05
