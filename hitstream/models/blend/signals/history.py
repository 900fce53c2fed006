"""The user's own items: how often, how lately, in what context, at what hour, after what, and by which type of event.

A history is a chain of small pages from a common pool, so a user with few events costs little. Once it is as long as
`memory` allows, its oldest page is counted into a row of the user's favourites, and used again.
"""

from typing import Annotated, Any, Final, NamedTuple

import numpy as np
from numpy import float32, uint32
from numpy.typing import NDArray

from hitstream.arrays import Floats, Saved
from hitstream.kernels.jit import inlined, record_type, subroutine
from hitstream.models.blend import features
from hitstream.models.blend.candidates import (
    CandidateFeatures,
    Visit,
    column_of,
    consult,
    nominate,
    values_of,
)
from hitstream.models.tables.compaction import Compaction, renumber_items_in
from hitstream.models.tables.ids import Sets
from hitstream.models.tables.top_counts import TopCounts, clear_row, count_in, empty_top_counts, fading
from hitstream.models.tables.vocabulary import Sizes

SESSION_SECONDS: Final = 1800
DAY: Final = 86_400
HALF_LIFE: Final = 300
"""In the user's own events."""
KEEP: Final = 2 ** (-1 / HALF_LIFE)
PAGE: Final = 4
MOMENT: Final = record_type(
    [("item", "u4"), ("pause", "f4"), ("context", "u4"), ("type", "u2"), ("used", "u2")]
)
"""`pause` is the seconds since the event before."""
USER: Final = record_type([("time", "f8"), ("events", "i8"), ("page", "u4"), ("favourites", "u4")])
"""`page` is the latest. Page 0 and row 0 of the favourites stand for none."""
POOL: Final = record_type([("pages", "i8"), ("free_page", "i8"), ("rows", "i8"), ("free_row", "i8")])
"""The highest numbers that were ever given out, and the heads of the chains of those that came back."""


class History(NamedTuple):
    users: Annotated[NDArray[Any], Saved("users")]
    pages: Annotated[NDArray[Any], Saved("pages")]
    page_before: Annotated[NDArray[np.uint32], Saved("page_before")]
    favourites: Annotated[TopCounts, Saved("favourites")]
    next_free_row: Annotated[NDArray[np.uint32], Saved("next_free_row")]
    pool: Annotated[NDArray[Any], Saved("pool")]
    usual_pause: Annotated[NDArray[np.float64], Saved("usual_pause")]
    """One number: the mean logarithm of the pauses within sessions."""


def empty_history(size: Sizes, memory: int) -> History:
    return History(
        users=np.zeros(size.users, USER),
        pages=np.zeros((size.pages + 1, PAGE), MOMENT),
        page_before=np.zeros(size.pages + 1, uint32),
        favourites=empty_top_counts(size.long_histories + 1, memory),
        next_free_row=np.zeros(size.long_histories + 1, uint32),
        pool=np.zeros(1, POOL),
        usual_pause=np.full(1, np.log(30.0)),
    )


@renumber_items_in.register
def _renumber(history: History, items: Compaction, learned: int) -> None:
    """An event of a forgotten item keeps its place and its pause, and is no longer drawn for learning again."""
    pages = used_pages(history)
    pages["item"] = items.new[pages["item"]]
    pages["used"] &= pages["item"] != items.blank
    renumber_items_in(history.favourites, items, learned)


def used_pages(history: History) -> NDArray[Any]:
    return history.pages[: history.pool["pages"].item() + 1]


@subroutine
def unpack(history: History, page: int, slots: int, moments: NDArray[Any]) -> int:
    """Fill `moments` backwards in time from the first `slots` of a page on, and return how many there are."""
    count = 0
    while page:
        for slot in range(min(slots, len(moments) - count)):
            moments[count + slot] = history.pages[page, slots - 1 - slot]
        count = min(count + slots, len(moments))
        page, slots = history.page_before[page] if count < len(moments) else 0, PAGE
    return count


@subroutine
def count_history(history: History, visit: Visit, item: int, context: int, type: int, memory: int) -> None:
    user = history.users[visit.user]
    if user.events % PAGE == 0:
        page = _take_page(history) if len(visit.recent) < memory else _retire_oldest_page(history, user)
        history.page_before[page], user.page = user.page, page
    moment = history.pages[user.page, user.events % PAGE]
    moment.item, moment.pause, moment.context, moment.type, moment.used = item, visit.pause, context, type, 1
    user.time, user.events = visit.time, user.events + 1
    if 0 < visit.pause < SESSION_SECONDS:
        history.usual_pause[0] += 0.01 * (np.log(visit.pause) - history.usual_pause[0])


@inlined
def _take_page(history: History) -> int:
    pool = history.pool[0]
    page = pool.free_page
    if page:
        pool.free_page = history.page_before[page]
        return page  # type: ignore[no-any-return]
    pool.pages += 1
    return pool.pages  # type: ignore[no-any-return]


@inlined
def _retire_oldest_page(history: History, user: Any) -> int:
    pool, later, oldest = history.pool[0], user.page, history.page_before[user.page]
    while history.page_before[oldest]:
        later, oldest = oldest, history.page_before[oldest]
    history.page_before[later] = 0
    if not user.favourites and pool.free_row:
        user.favourites, pool.free_row = pool.free_row, history.next_free_row[pool.free_row]
    elif not user.favourites:
        user.favourites = pool.rows = pool.rows + 1
    for moment in history.pages[oldest]:
        count_in(history.favourites, user.favourites, moment.item, 1, fading(1, HALF_LIFE))
    _clear_page(history, oldest)
    return np.int64(oldest)  # type: ignore[return-value]


@inlined
def _clear_page(history: History, page: Any) -> None:
    for moment in history.pages[page]:
        moment.item = moment.pause = moment.context = moment.type = moment.used = 0


@inlined
def forget_history(history: History, number: int) -> None:
    user, pool = history.users[number], history.pool[0]
    while user.page:
        page = user.page
        _clear_page(history, page)
        user.page, history.page_before[page], pool.free_page = history.page_before[page], pool.free_page, page
    if user.favourites:
        clear_row(history.favourites, user.favourites)
        history.next_free_row[user.favourites], pool.free_row = pool.free_row, user.favourites
    user.time = user.events = user.favourites = 0


@subroutine
def consult_history(
    described: CandidateFeatures, reach: int, history: History, visit: Visit, contexts: Sets, rarity: Floats
) -> None:
    """`rarity` has a weight for each value of the query's context, and zero for any other."""
    sparse, table, favourites = described.sparse, described.features, history.favourites
    if reach:
        nominate(sparse, visit.recent)
    row = history.users[visit.user].favourites
    if row:
        weight = 4 * KEEP ** len(visit.recent) * (favourites.heads[row].total + 3)
        consult(described, reach, favourites, row, 96, features.OWN, weight)
    seconds, in_session, count, by_session, echoes = visit.pause, 4.0, 4.0, 32.0, 0
    for back, moment in enumerate(visit.moments[: 0 if reach else len(visit.recent)]):
        column = column_of(sparse, moment.item)
        table[features.OWN, column] += count
        if table[features.OWN_EVENTS_AGO, column] == 0:
            table[features.OWN_EVENTS_AGO, column] = float32(128) / float32(back + 1)
            table[features.OWN_SECONDS_AGO, column] = float32(1e6) / float32(seconds + 60)
        elif table[features.OWN_EVENTS_AGO, column] > 128 / 5 and echoes < 12:  # one of the latest few, again
            _describe_echo(described, visit.recent, back)
            echoes += 1
        if visit.pause < SESSION_SECONDS and seconds < SESSION_SECONDS + visit.pause:
            table[features.OWN_IN_SESSION, column] += in_session
        elif seconds > DAY / 2:
            days = seconds * (1 / DAY)  # within three hours of a whole number of them, it is the same hour
            table[features.OWN_AT_THIS_HOUR, column] += max(0.0, 8 - 64 * abs(days - np.floor(days + 0.5)))
        for value in values_of(contexts, moment.context):
            table[features.OWN_IN_CONTEXT, column] += rarity[uint32(value)]
        table[features.OWN_SESSIONS, column] += by_session
        by_session *= 0.75 if moment.pause > SESSION_SECONDS else 1.0
        if moment.type:
            table[features.OWN_BY_TYPE[moment.type - 1], column] += float32(128) / float32(back + 4)
        seconds, in_session, count = seconds + moment.pause, 0.9 * in_session, KEEP * count
    if len(visit.recent) and not reach:
        table[features.LAST, column_of(sparse, visit.recent[0])] = 15


@inlined
def _describe_echo(described: CandidateFeatures, recent: NDArray[np.uint32], back: int) -> None:
    """One of the latest items also lies `back` events ago. Users often retrace their steps from there."""
    sparse, table = described.sparse, described.features
    is_last = recent[back] == recent[0]
    if is_last:
        table[features.OWN_FOLLOWER, column_of(sparse, recent[back - 1])] += 8
    for near in range(max(1, back - 12), min(len(recent), back + 8)):
        closeness = float32(8 if is_last else 3) / abs(float32(near - back) + float32(0.7))
        table[features.OWN_NEIGHBOUR, column_of(sparse, recent[near])] += closeness
