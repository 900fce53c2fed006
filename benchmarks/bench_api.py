"""The Python API event by event, and the ranking kernel beside a bare matrix product."""

import numpy as np
from threadpoolctl import threadpool_limits

import hitstream
from benchmarks.harness import REAL_LOGS, best_of, table, target
from benchmarks.offline import LEARNERS, loaded, timed
from hitstream import Event, Query
from hitstream.models.paper.isgd import ISGD


def event_by_event(count):
    events, rows = [event for block in loaded("onlineretail", count).stream() for event in block], []
    queries = [event.query() for event in events[-count // 10 :]]
    for kind in LEARNERS:
        model = hitstream.Spec.of(kind).build()
        model.learn(events[0])
        learning = best_of(1, lambda model=model: [model.learn(event) for event in events[1:]])
        ranking = best_of(3, lambda model=model: [model.recommend(query, 20) for query in queries])
        rows.append([f"`{kind}`", 1e6 * learning / count, 1e6 * ranking / len(queries)])
    table("Microseconds for a call, on onlineretail", ["", "`learn`", "`recommend`"], rows)


def recommend_against_numpy(items, calls):
    model = ISGD()
    for item in range(items):
        model.learn(Event(f"u{item % 1000}", f"i{item}"))
    rows, users = model.state.items.rows[:items], model.state.users.rows[1 : calls + 1]
    queries = [Query(f"u{user}") for user in range(calls)]

    def with_numpy():
        for user in users:
            scores = rows @ user
            best = np.argpartition(scores, -20)[-20:]
            best[np.argsort(-scores[best])]

    ours = best_of(5, lambda: [model.recommend(query, 20) for query in queries])
    name = f"recommend() among {items:,} items ({1e6 * ours / calls:.0f} µs) over numpy"
    target(name, ours / best_of(5, with_numpy), at_most=1.5)


def filters(kind, calls=200):
    """A filter leaves 200 items of a small catalogue, and of a large one."""
    seconds = []
    for items in (2_000, 200_000):
        model = hitstream.Spec.of(kind).build()
        for item in range(items):
            model.learn(
                Event(f"u{item % 1000}", f"i{item}", item, item_attributes={"aisle": [str(item // 200)]})
            )
        queries = [Query(f"u{user}", where={"aisle": [str(user % 10)]}) for user in range(calls)]
        seconds.append(best_of(3, lambda m=model, asked=queries: [m.recommend(query, 20) for query in asked]))
    target(
        f"{kind}: a filtered list among 100 times the items, over among few",
        seconds[1] / seconds[0],
        at_most=2,
    )


def against_a_bare_product(limit):
    """The product scores each event against as many items as it had before it, on average, and ranks nothing."""
    rows = []
    for name in REAL_LOGS:
        log = loaded(name, limit)
        items = np.ones((int(log.frame["item"].is_first_distinct().cum_sum().mean()), 64), np.float32)
        queries, scores = np.ones((256, 64), np.float32), np.empty((256, len(items)), np.float32)
        bare = len(queries) / best_of(20, lambda q=queries, i=items, s=scores: np.matmul(q, i.T, out=s))
        ours = timed(log, "isgd").rate
        rows.append([name, len(items), bare, ours, ours / bare])
    table("Events per CPU-second", ["", "mean catalogue", "bare product", "`isgd`", "ratio"], rows)


def main(limit=None):
    with threadpool_limits(1):
        event_by_event(limit or 20_000)
        for items in (1_000, 5_000, 200_000):
            recommend_against_numpy(items, calls=200 if items < 100_000 else 20)
        for kind in ("isgd", "popular", "blend"):
            filters(kind)
        against_a_bare_product(limit)
