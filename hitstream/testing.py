"""The checks that every built-in model passes, for authors to run on their own.

    def test_my_model():
        hitstream.testing.check_model(MyModel)

Each check takes a `Spec`, and raises `ModelError` with what went wrong. `CHECKS` lists them, to run one by one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import Final

from hitstream.errors import ModelError
from hitstream.events import MISS, UNSCORED, Block, Event, Notice
from hitstream.models.contract import Forgetful, Recommender
from hitstream.models.specs import Spec, parse_spec
from hitstream.prequential.engine import Prequential
from hitstream.protocol import Protocol

Answer = tuple[int, list[str] | None]
"""An event's rank, and the list that was recommended for it."""
DEPTH: Final = 10
EVERY_EVENT: Final = Protocol(score="all", cutoffs=(DEPTH,), ties="in-order")
TOGETHER: Final = replace(EVERY_EVENT, ties="together")


def check_model(model: str | type | Spec) -> None:
    """Run every check on a class, or on a SPEC such as `./mine.py:MyModel,alpha=0.3`."""
    spec = parse_spec(model)
    if spec.interface == "retrained":  # the checks' streams last a few hours
        spec = spec.replace(every="20m")
    for check in CHECKS:
        check(spec)


def sample_events(count: int = 400, seed: int = 0, items: int = 50, uniform: bool = False) -> list[Event]:
    """Users, items and values that keep arriving; details that are sometimes absent, and sometimes change."""
    random = Random(seed)
    events = []
    for seq in range(count):
        user = random.randrange(3 + seq // 20)
        item = random.randrange(items) if uniform else (3 * user + int(random.expovariate(0.15))) % items
        context = {"hour": str(random.randrange(2 + seq // 100)), "device": random.choice("ab")}
        details = {
            "context": dict(list(context.items())[: random.choice([0, 1, 2, 2, 2])]),
            "user_attributes": {"group": [f"g{user % 3}"]} if random.random() < 0.7 else {},
            "item_attributes": {"tags": [f"t{item % 4}", f"s{(item + seq // 150) % 7}"]} if seq % 5 else {},
            "served": [f"i{other}" for other in random.sample(range(items), 12)],
        }
        events.append(Event(f"u{user}", f"i{item}", 60.0 * (seq // 3), **details))  # type: ignore[arg-type]
    return events


def answers(engine: Prequential, events: Sequence[Event], size: int = 1000, first: int = 0) -> list[Answer]:
    """Feed the events to the engine, in blocks of `size`."""
    found: list[Answer] = []
    for start in range(0, len(events), size):
        outcome = engine.process(Block.of(events[start : start + size], first + start))
        found += zip(outcome.ranks.tolist(), outcome.top or [None] * len(outcome.ranks), strict=True)
    return found


def check_same_answer_at_any_block_size(spec: Spec) -> None:
    events = sample_events()
    whole = answers(_engine(spec), events)
    for size in (1, 37):
        _same(
            spec, answers(_engine(spec), events, size), whole, "a second run differs, so seed its randomness"
        )


def check_ranking_changes_nothing(spec: Spec) -> None:
    """Which is what lets shards agree."""
    events = sample_events()
    shard = answers(Prequential(spec, EVERY_EVENT, shard=(1, 3), top=DEPTH), events)
    _same(spec, shard[1::3], answers(_engine(spec), events)[1::3], "recommending changes what it says later")


def check_no_peeking(spec: Spec) -> None:
    events, future = sample_events(150), sample_events(30, seed=1)
    lists = [best for _, best in answers(_engine(spec), events)]
    for at in range(10, len(events), 20):
        other = replace(events[at], item=events[at - 7].item if at % 40 == 10 else "new")
        changed = [*events[:at], replace(other, item_attributes={"tags": ["t0", "new"]}), *future]
        found = [best for _, best in answers(_engine(spec), changed)]
        _same(
            spec, found[: at + 1], lists[: at + 1], "its list depends on the event's item or on later events"
        )


def check_no_better_than_chance_on_noise(spec: Spec) -> None:
    count, items = 1500, 100
    hits = sum(
        rank != MISS for rank, _ in answers(_engine(spec), sample_events(count, 2, items, uniform=True))
    )
    chance = DEPTH / items
    if hits > count * chance + 4 * (count * chance * (1 - chance)) ** 0.5:
        raise ModelError(
            f"{spec.name} hits {hits / count:.1%} of random items, where chance is {chance:.1%}."
        )


def check_learns(spec: Spec) -> None:
    """Six users keep to an item each, among a hundred. Popularity, history and sequence all find that."""
    if spec.incumbent:
        return
    random, count, items = Random(0), 1500, 100
    events = sample_events(items + count, items=items, uniform=True)
    for seq, event in enumerate(events):
        item = seq if seq < items else 37 + 9 * random.randrange(6)
        events[seq] = replace(
            event, user=f"u{item}", item=f"i{item}", item_attributes={"tags": [f"t{item % 9}"]}
        )
    hits = sum(rank != MISS for rank, _ in answers(_engine(spec), events)[items:])
    if hits < 2 * count * DEPTH / items:
        raise ModelError(
            f"{spec.name} does not learn: it hits {hits / count:.1%} of events that all go to the same six items, "
            f"where chance is {DEPTH / items:.1%}."
        )


def check_rank_is_position_in_recommend(spec: Spec) -> None:
    """Also when the model is used alone, and when items are excluded."""
    events = sample_events()
    for exclude_seen in (False, True):
        model, had = spec.build(), {event.user: set[str]() for event in events}
        found = answers(_engine(spec, replace(EVERY_EVENT, exclude_seen=exclude_seen)), events)
        expected: list[Answer] = []
        for seq, event in enumerate(events):
            exclude = frozenset(had[event.user] if exclude_seen else ())
            if event.item in exclude:
                expected.append((UNSCORED, None))
            else:
                alone = isinstance(model, Recommender)
                best = list(model.recommend(event.query(exclude), DEPTH) if alone else found[seq][1] or ())[
                    :DEPTH
                ]
                hit = event.item in best and any(event.item in items for items in had.values())
                expected.append((best.index(event.item) + 1 if hit else MISS, best))
            model.learn(event)
            had[event.user].add(event.item)
        _same(spec, found, expected, "its ranks are not the positions in its own list")


def check_unavailable_items_are_left_out(spec: Spec) -> None:
    events, engine = sample_events(), _engine(spec)
    favourites = {item for _, best in answers(engine, events[:300])[-5:] for item in (best or ())[:2]}
    for item in favourites:
        engine.apply(Notice("unavailable", item))
    for _, best in answers(engine, events[300:], first=300):
        if shown := favourites.intersection(best or ()):
            raise ModelError(f"{spec.name} recommends {min(shown)!r}, which is unavailable.")


def check_resumes_from_its_state(spec: Spec) -> None:
    """Nothing to check for a model that supplies no state."""
    events = sample_events()
    for protocol in (TOGETHER, replace(TOGETHER, learn_delay=120.0, exclude_seen=True)):
        original, resumed = _engine(spec, protocol), _engine(spec, protocol)
        answers(original, events[:200])
        if state := original.snapshot():
            resumed.restore(state[0], {name: array.copy() for name, array in state[1].items()})
            later = [answers(engine, events[200:], first=200) for engine in (resumed, original)]
            _same(spec, later[0], later[1], "it goes on differently from its saved state")


def check_forgotten_users_are_strangers(spec: Spec) -> None:
    """Nothing to check for a model without `forget`."""
    if issubclass(spec.model_type, Forgetful):
        events = sample_events()
        renamed = [replace(event, user="stranger") if event.user == "u1" else event for event in events]
        later = []
        for stream in (events, renamed):
            engine = _engine(spec)
            answers(engine, events[:200])
            engine.apply(Notice("erase", "u1"))
            later.append(answers(engine, stream[200:], first=200))
        _same(spec, later[0], later[1], "it still knows a user whom it was told to forget")


CHECKS: Final[tuple[Callable[[Spec], None], ...]] = (
    check_same_answer_at_any_block_size,
    check_ranking_changes_nothing,
    check_no_peeking,
    check_no_better_than_chance_on_noise,
    check_rank_is_position_in_recommend,
    check_unavailable_items_are_left_out,
    check_resumes_from_its_state,
    check_forgotten_users_are_strangers,
    check_learns,
)


def _engine(spec: Spec, protocol: Protocol = EVERY_EVENT) -> Prequential:
    return Prequential(spec, protocol, top=DEPTH)


def _same(spec: Spec, found: Sequence[object], expected: Sequence[object], fault: str) -> None:
    for one, other in zip(found, expected, strict=True):
        if one != other:
            raise ModelError(f"{spec.name}: {fault}. It gave {one}, where {other} was due.")
