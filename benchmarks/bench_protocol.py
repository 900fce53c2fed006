"""What the protocol's options cost, and what shards gain."""

import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

import hitstream
from benchmarks.harness import REAL_LOGS, best_of, table, target
from benchmarks.offline import LEARNERS, loaded, timed
from hitstream import Event, Notice, Protocol, Spec
from hitstream.events import Block
from hitstream.prequential.engine import Prequential
from hitstream.prequential.preparing import prepare
from hitstream.scoreboard.statistics import is_hit

SHOP = Protocol(learn_on=("view", "buy"), score_on=("view", "buy"), learn_delay=600, forget_after=90 * 86400)


def shop_options(limit):
    """Nearly every event is still ranked and learned, so that the options do not gain by skipping work."""
    plain = loaded("onlineretail", limit)
    types = np.random.default_rng(0).choice(["view", "buy", "ping"], len(plain), p=[0.8, 0.19, 0.01])
    item = pl.col("item").cast(pl.String)
    frame = plain.frame.with_columns(
        type=pl.Series(types),
        served=pl.concat_str([item.shift(n, fill_value="none") for n in range(1, 21)], separator="|"),
    )
    carried = plain.with_frame(frame)
    kinds = [("unavailable", "item"), ("available", "item"), ("erase", "user")]
    notices = []
    for number, place in enumerate(range(0, len(plain), 2000)):
        kind, column = kinds[number % 3]
        notices.append((place, Notice(kind, frame[column][max(place - 2000 * (kind == "available"), 0)])))
    shop, rows = replace(carried, notices=tuple(notices)), []

    def rate(log, kind, protocol):
        def work():
            engine = Prequential(Spec.of(kind), protocol)
            for part in log.stream(details=engine.details):
                engine.apply(part) if isinstance(part, Notice) else engine.process(part)

        return len(log) / best_of(2 if kind == "blend" else 4, work)

    for kind in ("popular", "isgd", "itemknn", "blend"):
        bare, off, on = rate(plain, kind, Protocol()), rate(carried, kind, Protocol()), rate(shop, kind, SHOP)
        rows.append([f"`{kind}`", bare, off, on])
        target(f"{kind} with the options off, over a log without their columns", off / bare, at_least=0.9)
        target(f"{kind} with all options on, over off", on / off, at_least=0.5)
    rows.append(["`logged`", "", rate(carried, "logged", Protocol()), rate(shop, "logged", SHOP)])
    table("Events per CPU-second on onlineretail", ["", "plain log", "options off", "all on"], rows)
    excluding = timed(plain, "isgd", protocol=Protocol(exclude_seen=True)).rate / timed(plain, "isgd").rate
    print(f"isgd with --exclude-seen, over without: {excluding:.2f}")


def ties(limit):
    rows = []
    for kind in LEARNERS:
        shares = []
        for log in (loaded(name, limit) for name in REAL_LOGS):
            rates = [
                [timed(log, kind, protocol=Protocol(ties=ties)).rate for ties in ("together", "in-order")]
                for _ in range(1 if kind == "blend" else 7)
            ]
            together, in_order = np.max(rates, axis=0)
            shares.append(together / in_order)
        rows.append([f"`{kind}`", *shares])
        target(f"{kind} with ties together, over in order: the worst log", min(shares), at_least=0.8)
    table("Speed with ties together, over in order", ["", *REAL_LOGS], rows)


def contexts(count=200_000):
    """Five columns of twenty values, and one column whose every value is new."""
    shapes = {
        "combinations": lambda n: {f"column {c}": f"value {n // 20**c % 20}" for c in range(5)},
        "new values": lambda n: {"page": f"/products/{n}"},
    }
    for name, context in shapes.items():
        block = Block.of([Event(f"u{n % 1000}", f"i{n % 100}", n, context(n)) for n in range(count)])
        engine = Prequential(Spec.of("popular"), Protocol(score="known-context"))
        tracemalloc.start()
        engine.process(block)
        target(
            f"bytes for each distinct context: {name}",
            tracemalloc.get_traced_memory()[0] / count,
            at_most=1000,
        )
        tracemalloc.stop()


def shards(limit, count=4):
    log = loaded("music30", limit)

    def seconds(protocol, shard=(0, 1)):
        def work():
            engine = Prequential(hitstream.Spec.of("raisgd"), protocol, shard)
            for block in log.stream(details=engine.details):
                engine.process(block)

        return best_of(3, work)

    learning = seconds(Protocol(score_from=len(log)))
    ranking = seconds(Protocol()) - learning
    print(
        f"raisgd on music30: {1e6 * learning / len(log):.2f} µs to learn, {1e6 * ranking / len(log):.2f} µs to rank"
    )
    slowest = max(seconds(Protocol(), (index, count)) for index in range(count)) - learning
    target(f"ranking time of the slowest of {count} shards, over unsplit", slowest / ranking, at_most=0.35)


def erasure(waiting=500_000):
    """Each user has a context value of their own, and five events that wait."""
    users = np.random.default_rng(0).integers(waiting // 5, size=waiting).tolist()
    block = Block.of([Event(f"u{u}", f"i{n % 20_000}", n, {"ip": str(u)}) for n, u in enumerate(users)])
    for kind in ("popular-in-context", "blend"):
        engine = Prequential(Spec.of(kind), Protocol(learn_delay=waiting, score_from=waiting))
        prepare([engine.spec], print)
        engine.process(block)
        seconds = [best_of(1, partial(engine.apply, Notice("erase", f"u{user}"))) for user in users[:200]]
        copying = best_of(3, engine.planner.state.waiting[:waiting].copy)
        print(f"{kind}: {1e3 * np.mean(seconds):.2f} ms to erase a user while {waiting:,} events wait")
        target(f"{kind}: an erasure, over one copy of those events", np.mean(seconds) / copying, at_most=0.2)


def blend_shards(limit, count=4):
    """The engines take turns with each block, so that a busy machine slows all alike."""
    rows = []
    for name in REAL_LOGS:
        log, split = loaded(name, limit), Spec.of("blend", networks=count)
        engines = [Prequential(Spec.of("blend"), Protocol())]
        engines += [Prequential(split, Protocol(), (index, count)) for index in range(count)]
        seconds, hits = np.zeros((2, len(engines)))
        prepare([split], print)
        for block in log.stream(details=engines[0].details):
            outcomes = [engine.process(block) for engine in engines]
            seconds += [outcome.rank_seconds + outcome.learn_seconds for outcome in outcomes]
            hits += [is_hit(outcome.ranks, 20).sum() for outcome in outcomes]
        rows.append([name, seconds[1:].max() / seconds[0], 1 - hits[1:].sum() / hits[0]])
        target(f"{name}: the slowest of {count} shards of blend, over unsplit", rows[-1][1], at_most=0.45)
        target(f"{name}: the share of its hits that they lose", rows[-1][2], at_most=0.03)
    table(f"`blend,networks={count}` in {count} shards, against `blend`", ["", "time", "hits lost"], rows)


def main(limit=None):
    shop_options(limit)
    ties(limit)
    contexts()
    shards(limit)
    blend_shards(limit)
    erasure()
