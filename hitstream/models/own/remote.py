"""A recommender behind HTTP that speaks `/v1/recommend`. It is only asked, and learns nothing from us."""

import logging
import os
import re
import time
import weakref
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any, ClassVar, Final, NamedTuple
from urllib.parse import SplitResult, parse_qs, urlsplit

import msgspec
from pydantic import Field

from hitstream.durations import parse_duration
from hitstream.errors import HitstreamError
from hitstream.events import Event, Query
from hitstream.models.settings import Settings

USUAL_PATH: Final = "/v1/recommend"
FIRST_PAUSE: Final = 0.05
LONGEST_PAUSE: Final = 5.0
MOST_BYTES: Final = 1 << 22
MOST_EXCLUDED, MOST_ITEMS = 10_000, 1000
"""What `serve` takes. With more to exclude, the longest list is asked for, and they are left out here."""
_SECRET: Final = re.compile(r"[?&][\w-]*(key|token|secret|password|signature)=", re.IGNORECASE)
log = logging.getLogger(__name__)


class RemoteSettings(Settings):
    model: str | None = None
    """Which of the service's models to ask."""
    parallel: int = Field(32, ge=1, le=512)
    timeout: str | float = "2s"
    """For each try."""
    retries: int = Field(3, ge=0, le=20)
    token_env: str | None = None
    """The environment variable that holds a bearer token. Settings are stored with results, so it is none."""


class Answer(NamedTuple):
    items: list[str]
    retries: int
    failure: str | None = None


class _Item(msgspec.Struct):
    id: str | int


class _Body(msgspec.Struct):
    items: list[_Item]


class _Failed(Exception):
    def __init__(self, why: str, pause: float | None = 0) -> None:
        """`pause` is what the service asked for; None if another try would not help."""
        super().__init__(why)
        self.pause = pause


class Remote:
    url: ClassVar[str]
    address: ClassVar[SplitResult]

    def __init__(self, **settings: Any) -> None:
        self.settings = RemoteSettings.checked(self.url, settings)
        self._timeout = parse_duration(self.settings.timeout, "timeout")
        if not 0 < self._timeout <= 3600:
            raise HitstreamError(f"timeout must be above zero and at most 1h, not {self.settings.timeout}.")
        self._headers = {"Content-Type": "application/json"}
        if name := self.settings.token_env:
            if not (token := os.environ.get(name, "").strip()) or not token.isprintable():
                raise HitstreamError(f"token_env names the variable {name}, which holds no token.")
            self._headers["Authorization"] = f"Bearer {token}"
        self._model = self.settings.model or parse_qs(self.address.query).get("model", [None])[0]
        self._target = self.address._replace(scheme="", netloc="", fragment="").geturl()
        self._idle: deque[HTTPConnection] = deque()
        weakref.finalize(self, _close_all, self._idle)
        self._has_warned = False

    def learn(self, event: Event) -> None:
        pass

    def forget(self, user: str) -> None:
        pass

    def recommend(self, query: Query, n: int) -> list[str]:
        """Empty if the call fails."""
        return self._ask(query, n).items

    def answers(self, queries: Iterable[Query], n: int) -> Generator[Answer]:
        """In the order of the queries, from calls in parallel."""
        with ThreadPoolExecutor(self.settings.parallel) as threads:
            yield from threads.map(partial(self._ask, n=n), queries)

    def _ask(self, query: Query, n: int) -> Answer:
        fields = {
            "model": self._model,
            "time": query.time,
            "context": dict(query.context),
            "user_attributes": dict(query.user_attributes),
            "recent": query.recent,
            "where": query.where,
            **(
                {"exclude": sorted(query.exclude)}
                if len(query.exclude) <= MOST_EXCLUDED
                else {"n": MOST_ITEMS}
            ),
        }
        asked = {"user": query.user, "n": n} | {name: value for name, value in fields.items() if value}
        body = msgspec.json.encode(asked if query.among is None else asked | {"among": query.among})
        retries = 0
        while True:
            try:
                items = dict.fromkeys(self._call(body))
                return Answer([item for item in items if item not in query.exclude][:n], retries)
            except _Failed as failure:
                if failure.pause is None or retries == self.settings.retries:
                    if not self._has_warned:
                        self._has_warned = True
                        log.warning(f"A call to {self.url} failed: {failure}. Each such call is a miss.")
                    return Answer([], retries, str(failure))
                time.sleep(min(max(failure.pause, FIRST_PAUSE * 4**retries), LONGEST_PAUSE))
                retries += 1

    def _call(self, body: bytes) -> list[str]:
        try:
            response, content = self._exchange(body)
        except (OSError, HTTPException) as error:
            late = isinstance(error, TimeoutError)
            raise _Failed(f"no answer within {self._timeout:g} s" if late else f"{error!r:.200}") from None
        if response.status != 200:
            asked = response.getheader("Retry-After", "")
            passing = response.status in (408, 429) or response.status >= 500
            pause = (float(asked) if asked.isdecimal() else 0) if passing else None
            raise _Failed(f"status {response.status}, {content[:200].decode(errors='replace')!r}", pause)
        try:
            return [str(item.id) for item in msgspec.json.decode(content, type=_Body).items]
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise _Failed(f'the answer is not like {{"items": [{{"id": "a"}}]}}: {error}', None) from None

    def _exchange(self, body: bytes) -> tuple[HTTPResponse, bytes]:
        # The service may have closed a connection while it was idle, which is no failure.
        with suppress(IndexError, ConnectionError):
            return self._post(self._idle.pop(), body)
        connect = HTTPSConnection if self.address.scheme == "https" else HTTPConnection
        return self._post(connect(self.address.netloc, timeout=self._timeout), body)

    def _post(self, connection: HTTPConnection, body: bytes) -> tuple[HTTPResponse, bytes]:
        deadline, content = time.monotonic() + self._timeout, b""
        try:
            connection.request("POST", self._target, body, self._headers)
            with connection.getresponse() as response:
                while part := response.read1():
                    if len(content := content + part) > MOST_BYTES:
                        raise _Failed(f"the answer has more than {MOST_BYTES:,} bytes", None)
                    if time.monotonic() > deadline:  # the socket's time-out is for each read alone
                        raise TimeoutError
                if response.length:
                    raise HTTPException("the answer was cut short")
        except BaseException:
            connection.close()
            raise
        if not response.will_close:
            self._idle.append(connection)
        return response, content


@cache
def remote_at(url: str) -> type[Remote]:
    """The class of the models at this address. Its name is the address, less what is usual."""
    try:
        address = urlsplit(url)
        sound = (
            address.hostname and address.port != 0 and url.isascii() and url.isprintable() and " " not in url
        )
    except ValueError:
        sound = False
    if "@" in url.split("/")[2] or _SECRET.search(url):
        raise HitstreamError(
            "A model's address is stored with its results, so it cannot hold a password or a key. "
            "Put a token into an environment variable, and add token_env=NAME to the SPEC."
        )
    if not sound:
        raise HitstreamError(f"{url!r} is not an address such as http://localhost:8080{USUAL_PATH}.")
    address = address._replace(path=address.path if address.path.strip("/") else USUAL_PATH)
    name = (
        address.netloc + address.path * (address.path != USUAL_PATH) + f"?{address.query}".removesuffix("?")
    )
    return type(name, (Remote,), {"url": url, "address": address})


def _close_all(connections: Iterable[HTTPConnection]) -> None:
    for connection in connections:
        connection.close()
