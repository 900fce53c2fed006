"""From a request to its answer: which model is asked, what it is asked, and on which thread."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import Any, Final, cast

from hitstream.consumer.server.requests import DEFAULT_N, Answer, Item, Recommend, Refused, Similar
from hitstream.consumer.server.served import ServedModel, UnknownItem
from hitstream.errors import ModelError, raised_at, suggest
from hitstream.events import Query, as_id, as_ids
from hitstream.models.tables.filters import UnknownAttribute

ANONYMOUS: Final = ""
"""No event has this user."""
OWN_MODEL_SECONDS: Final = 5
MOST_WAITING: Final = 64
"""Requests, for one own model."""
log = logging.getLogger(__name__)


class Answers:
    def __init__(self, models: Sequence[ServedModel]) -> None:
        self.models = {model.name: model for model in models}
        self._first = models[0]
        self._threads = {model: _OwnThread(model) for model in models if model.engine.spec.interpreted}
        self._told: set[str] = set()

    def model(self, name: str | None, field: str = "model") -> ServedModel:
        if name is not None and name not in self.models:
            raise Refused(404, f"No model is called {name!r:.80}. {suggest(name[:80], self.models)}", field)
        return self._first if name is None else self.models[name]

    async def recommend(self, request: Recommend) -> Answer:
        n = request.n or (DEFAULT_N if request.among is None else len(request.among))
        return await self.ask(self.model(request.model), as_query(request), n, request.explain)

    async def similar(self, request: Similar) -> Answer:
        model, item = self.model(request.model), as_id(request.item)
        query = Query(
            ANONYMOUS, recent=[item], exclude={item, *as_ids(request.exclude)}, where=cast(Any, request.where)
        )
        return await self.ask(model, query, request.n or DEFAULT_N, similar_to=item)

    async def ask(
        self, model: ServedModel, query: Query, n: int, explain: bool = False, similar_to: str | None = None
    ) -> Answer:
        if model.failed or not model.ready:
            raise Refused(
                503, f"{model.name} has {'failed' if model.failed else 'not caught up yet'}. See /health."
            )
        try:
            if thread := self._threads.get(model):
                ranking, seq = await thread.call(model.answer, query, n, explain, similar_to)
            else:
                ranking, seq = model.answer(query, n, explain, similar_to)
                await asyncio.sleep(0)  # the other requests of this turn ask while the model is in the cache
        except UnknownItem:
            raise Refused(404, f"{model.name} knows no such `item`.", "item") from None
        except UnknownAttribute as error:
            raise Refused(400, f"`where`: {error}", "where") from None
        except Refused:
            raise
        except (Exception, SystemExit) as error:
            raise self._failure(model, error) from None
        columns = ranking.items, ranking.scores or repeat(None), *filter(None, [ranking.reasons])
        return Answer(list(map(Item, *columns, strict=False)), model.name, seq)

    def _failure(self, model: ServedModel, error: BaseException) -> Refused:
        """An exception's own words may hold a user's id, so they are not logged."""
        place = "" if isinstance(error, ModelError) else raised_at(error)  # that one is raised by our checks
        what = f"{model.name} failed on a request: {type(error).__name__}{place}."
        if what not in self._told:
            self._told.add(what)
            log.error(what)
        return Refused(500, f"{what} {error}" if isinstance(error, ModelError) else what)


class _OwnThread:
    """An own model may be slow or hang, which must not hold up the other models."""

    def __init__(self, model: ServedModel) -> None:
        self._model, self._thread, self._waiting = model, ThreadPoolExecutor(1), 0

    async def call[T](self, function: Callable[..., T], *arguments: Any) -> T:
        if self._waiting >= MOST_WAITING:
            raise Refused(503, f"{self._model.name} is overloaded.")
        self._waiting += 1
        try:
            async with asyncio.timeout(OWN_MODEL_SECONDS) as patience:
                return await asyncio.wrap_future(self._thread.submit(function, *arguments))
        except TimeoutError:
            if not patience.expired():
                raise
            raise Refused(503, f"{self._model.name} gave no list in {OWN_MODEL_SECONDS} seconds.") from None
        finally:
            self._waiting -= 1


def as_query(request: Recommend) -> Query:
    """`Query` turns whole numbers into text, and one value into a list."""
    more: dict[str, Any] = {
        name: value for name in ("recent", "exclude") if (value := getattr(request, name))
    }
    return Query(
        ANONYMOUS if request.user is None else as_id(request.user),
        request.time,
        {name: as_id(value) for name, value in request.context.items()},
        {name: as_ids(cast(Any, values)) for name, values in request.user_attributes.items()},
        where=cast(Any, request.where),
        among=cast(Any, request.among),
        **more,
    )
