"""A small recommender service on a free local port."""

import asyncio
import json
import threading
import zlib
from contextlib import contextmanager, suppress


def listed(asked):
    """A list that follows from the user and the context alone."""
    first = zlib.crc32(repr((asked["user"], sorted(asked.get("context", {}).items()))).encode())
    items = (f"i{(first + 7 * step) % 50}" for step in range(50))
    return [item for item in items if item not in asked.get("exclude", ())][: asked["n"]]


def sound(asked):
    return 200, {"items": [{"id": item, "score": 1.0} for item in listed(asked)], "model": "m", "seq": 0}


class Service:
    """`answer` gives a status and a body, or None to hang up. It may be a coroutine function."""

    def __init__(self, answer=sound, keep_alive=True):
        self.answer, self.keep_alive, self.heads, self.asked = answer, keep_alive, [], []

    async def serve(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while await self._exchange(reader, writer) and self.keep_alive:
                pass
        writer.close()

    async def _exchange(self, reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        length = int(head.partition("Content-Length: ")[2].partition("\r")[0])
        asked = json.loads(await reader.readexactly(length))
        self.heads.append(head)
        self.asked.append(asked)
        answer = self.answer(asked)
        if answer := await answer if asyncio.iscoroutine(answer) else answer:
            body = json.dumps(answer[1]).encode()
            writer.write(b"HTTP/1.1 %d Status\r\nContent-Length: %d\r\n\r\n%b" % (answer[0], len(body), body))
        return bool(answer)


@contextmanager
def serving(answer=sound, **options):
    service, ready = Service(answer, **options), threading.Event()

    async def work():
        server = await asyncio.start_server(service.serve, "127.0.0.1", 0, backlog=512)
        loop, stopped = asyncio.get_running_loop(), asyncio.Event()
        service.stop = lambda: loop.call_soon_threadsafe(stopped.set)
        service.name = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        service.url = f"http://{service.name}/v1/recommend"
        ready.set()
        await stopped.wait()
        server.close()

    thread = threading.Thread(target=asyncio.run, args=[work()], daemon=True)
    thread.start()
    ready.wait()
    try:
        yield service
    finally:
        service.stop()
        thread.join()
