"""A batch recommender as a streaming one: it is fitted anew on the whole history, by the stream's clock."""

import sys
from collections.abc import Callable, Iterator, Set
from copy import copy
from dataclasses import asdict, dataclass
from inspect import Parameter, Signature, signature
from io import BytesIO
from itertools import islice
from math import inf
from typing import Any, ClassVar, Final

import numpy as np
from numpy.typing import NDArray

from hitstream.arrays import packed, unpacked
from hitstream.durations import parse_duration
from hitstream.errors import Diverged, HitstreamError, ModelError
from hitstream.events import Attributes, Event, Query, Ranking, as_id
from hitstream.models.own.history import EventStore, History

STATE_VERSION: Final = 1
OUTVOTED_BY: Final = 100
"""After so many events in a row from earlier periods, the time that began a period was wrong."""
Scores = NDArray[np.floating[Any]]


def Retrained(fit: Callable[..., Any], every: Any = "1d", keep: Any = None) -> type[RetrainedModel]:
    """A model that calls `fit(history)` once in `every` period of the stream, on the last `keep` of its events.

    `fit` returns `(user_vectors, item_vectors)`, or `(encode, item_vectors)` where `encode(items)` gives the vector
    of a user's items so far, or `score`, where `score(items)` gives a number for each item. Its further
    parameters are the model's settings.
    """
    if not callable(fit) or not (parameters := list(signature(fit).parameters.values())):
        raise HitstreamError(f"Retrained takes a function fit(history), not {fit!r:.60}.")
    schedule = {"every": every, "keep": keep}
    own = [Parameter(name, Parameter.KEYWORD_ONLY, default=value) for name, value in schedule.items()]
    if taken := schedule.keys() & {parameter.name for parameter in parameters[1:]}:
        raise HitstreamError(f"{min(taken)!r} is a setting of Retrained. Rename that parameter of fit.")
    settings = [p if p.kind is p.VAR_KEYWORD else p.replace(kind=p.KEYWORD_ONLY) for p in parameters[1:]]
    function = getattr(fit, "func", fit)  # of a partial
    name = getattr(function, "__name__", type(function).__name__)
    members = {
        "fit": fit,
        "schedule": {name: _checked(name, value) for name, value in schedule.items() if value is not None},
        "made_in": sys._getframe(1).f_globals.get("__name__", ""),
        "__module__": function.__module__,
        "__signature__": Signature([*own, *settings]),
    }
    return type(name if name.isidentifier() else "retrained", (RetrainedModel,), members)


def _checked(name: str, duration: Any) -> str | float:
    """As a SPEC can hold it."""
    if not 0 < (seconds := parse_duration(duration, name)) < inf:
        raise HitstreamError(f"{name} must be longer than zero, not {duration!r}.")
    return duration if isinstance(duration, str) else seconds


@dataclass
class _Clock:
    period: float | None = None
    cut: int = 0
    """The fit of this period is on so many events."""
    cut_time: float | None = None
    """That of the event which began the period, while no other time has followed."""
    behind: int = 0


class RetrainedModel:
    """What `Retrained` derives from. A fit follows from the learned events alone, and is made when first needed."""

    fit: ClassVar[Callable[..., Any]]
    schedule: ClassVar[dict[str, str | float]]
    made_in: ClassVar[str]
    """The module that called `Retrained`, and may have bound some of the function's parameters."""

    def __init__(self, **settings: Any) -> None:
        self._settings = self.schedule | settings
        every, keep = self._settings.pop("every", None), self._settings.pop("keep", None)
        self._every = parse_duration(_checked("every", every), "every")
        self._keep = inf if keep is None else parse_duration(_checked("keep", keep), "keep")
        self.ties_together = False
        """Whether events of one time come with no query between them. Then a fit takes all of them or none."""
        self.unavailable: Set[str] = frozenset()
        """For a model outside its stream. Within it, queries exclude them."""
        self.is_served = False
        """Then its server calls `refit`, and until that returns the previous fit answers."""
        self._previous: RetrainedModel | None = None
        self._events, self._clock = EventStore(), _Clock()
        self._attributes: dict[str, Attributes] = {}
        self._fitted: _Fit | None = None

    @classmethod
    def place(cls) -> str | None:
        """The variable that holds it, as `module:Name`, if there is one where it was made."""
        variables = vars(sys.modules.get(cls.made_in, sys))
        names = (name for name, value in list(variables.items()) if value is cls and name[0] != "_")
        return next((f"{cls.made_in}:{name}" for name in names), None)

    def learn(self, event: Event) -> None:
        clock, period = self._clock, event.time // self._every
        begins = clock.period is None or period > clock.period
        cuts = begins or (self.ties_together and event.time == clock.cut_time)
        if cuts and self.is_served and not self.is_due:
            self._previous = copy(self)
            self._previous._events = copy(self._events)  # it keeps the numbers that its fit knows
        if begins:
            # One wrong time, far ahead, must not empty the history.
            self._events.drop(before=(clock.period or 0) * self._every - self._keep)
            self._attributes = {i: of for i, of in self._attributes.items() if i in self._events.items}
        self._events.add(event)
        if event.item_attributes:
            self._attributes[event.item] = event.item_attributes
        if cuts:
            self._clock, self._fitted = _Clock(period, len(self._events), event.time), None
            return
        clock.cut_time, clock.behind = None, 0 if period == clock.period else clock.behind + 1
        if clock.behind == OUTVOTED_BY:
            clock.period, clock.behind = period, 0

    @property
    def is_due(self) -> bool:
        return self._fitted is None and self._clock.cut > 0

    @property
    def has_early_fit(self) -> bool:
        """As in the first period, whose fit is on its first event."""
        return 10 * self._clock.cut < len(self._events)

    def refit(self) -> None:
        history = self._events.history(self._clock.cut)
        self._fitted = _Fit(history, type(self).fit(history, **self._settings))
        self._previous = None

    def recommend(self, query: Query, n: int) -> list[str]:
        return self.ranking(query, n).items

    def ranking(self, query: Query, n: int, explain: bool = False) -> Ranking:
        """It has no reasons to give."""
        if previous := self._previous:
            return previous.ranking(query, n)
        if self.is_due:
            self.refit()
        if (fitted := self._fitted) is None:
            return Ranking([], [])
        user = self._events.users.get(query.user)

        def items() -> NDArray[np.int64]:
            recent = [self._events.items[item] for item in query.recent if item in self._events.items]
            return np.append(self._events.items_of(user), np.array(recent, np.int64))

        scores, ids = fitted.scores(user, items), self._events.item_ids
        among, where = None if query.among is None else set(query.among), (query.where or {}).items()
        allowed = (
            (item, float(scores[number]))
            for number in _best_first(scores, n)
            if (item := ids[number]) is not None
            and item not in query.exclude
            and item not in self.unavailable
            and (among is None or item in among)
            and all(set(values) & set(self._attributes.get(item, {}).get(name, ())) for name, values in where)
        )
        best = dict(islice(allowed, n))
        return Ranking(list(best), list(best.values()))

    def forget(self, user: str) -> None:
        self._events.forget(as_id(user))

    def forget_item(self, item: str) -> None:
        self._events.forget_item(item := as_id(item))
        self._attributes.pop(item, None)

    def get_state(self) -> bytes:
        meta = {"version": STATE_VERSION, "clock": asdict(self._clock), "attributes": self._attributes}
        np.savez(file := BytesIO(), allow_pickle=False, meta=packed(meta), **self._events.snapshot())
        return file.getvalue()

    def set_state(self, state: bytes) -> None:
        arrays = dict(np.load(BytesIO(state)))
        if (meta := unpacked(arrays["meta"]))["version"] > STATE_VERSION:
            raise ModelError("its history was saved by a later hitstream")
        self._events.restore(arrays)
        self._clock, self._attributes, self._fitted = _Clock(**meta["clock"]), meta["attributes"], None


class _Fit:
    """What `fit` returned, held to its contract. Whom it knows nothing of gets the most frequent items."""

    def __init__(self, history: History, fitted: Any) -> None:
        self.item_ids = history.item_ids
        self._popularity = np.bincount(history.items).astype(np.float64)
        self._item_vectors: Scores | None = None
        if callable(fitted):
            self._users = fitted
        elif isinstance(fitted, tuple) and len(fitted) == 2:
            users, self._item_vectors = fitted[0], _rows(fitted[1], len(history.item_ids), "item")
            self._users = users if callable(users) else _rows(users, len(history.user_ids), "user")
        else:
            raise ModelError(
                f"fit() returned {fitted!r:.60}, not (user_vectors, item_vectors), (encode, item_vectors) or score"
            )

    def scores(self, user: int | None, items: Callable[[], NDArray[np.int64]]) -> Scores:
        if not callable(self._users):
            answer = self._users[user] if user is not None and user < len(self._users) else None
        else:
            known = (every := items())[every < len(self.item_ids)]
            answer = _array(self._users(known)) if len(known) else None
        if answer is None:
            return self._popularity
        wanted = len(self.item_ids) if self._item_vectors is None else self._item_vectors.shape[1]
        if answer.size != wanted:
            raise ModelError(
                f"what fit() returned gives a user {answer.size} numbers, where {wanted} are due"
            )
        scores: Scores = answer.ravel() if self._item_vectors is None else self._item_vectors @ answer.ravel()
        if np.isnan(scores).any():
            raise Diverged("what fit() returned gives a score that is not a number")
        return scores


def _array(values: Any) -> Scores:
    """Also from a tensor that has a gradient, and from a sparse matrix."""
    values = values.detach().cpu() if hasattr(values, "detach") else values
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values, np.float32)


def _rows(vectors: Any, count: int, part: str) -> Scores:
    if (array := _array(vectors)).ndim != 2 or len(array) != count:
        raise ModelError(
            f"fit() returned {part} vectors of shape {array.shape}, not a row for each of {count:,} {part}s"
        )
    return array


def _best_first(scores: Scores, n: int) -> Iterator[int]:
    """Among equals, the older item. The rest is sorted only if the first `n` are not enough."""
    nth = max(len(scores) - max(n, 1), 0)
    ahead = scores >= np.partition(scores, nth)[nth]
    for part in (ahead, ~ahead):
        items = np.flatnonzero(part)
        yield from items[np.argsort(-scores[items], kind="stable")].tolist()
