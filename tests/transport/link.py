"""A slow link on loopback, in front of a broker that advertises the link's address."""

import asyncio
import socket
import threading
from contextlib import ExitStack, contextmanager, suppress

from tests.kafka.fixtures import own_cluster


class Link:
    """Delays each direction by `delay` seconds, and carries at most `rate` bytes a second."""

    def __init__(self):
        self.delay, self.rate, self.is_up = 0, float("inf"), True
        self.connections = self.bytes = 0
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._socket.getsockname()[1]}"
        self._writers = set()

    @contextmanager
    def to(self, address):
        self._target, self._loop = address.split(":"), asyncio.new_event_loop()
        self._closed = asyncio.Event()
        thread = threading.Thread(target=self._loop.run_until_complete, args=[self._serve()])
        thread.start()
        try:
            yield self
        finally:
            self.drop()
            self._loop.call_soon_threadsafe(self._closed.set)
            thread.join()
            self._loop.close()

    def drop(self):
        self.is_up = False
        self._loop.call_soon_threadsafe(lambda: [writer.transport.abort() for writer in self._writers])

    async def _serve(self):
        async with await asyncio.start_server(self._connect, sock=self._socket):
            await self._closed.wait()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    async def _connect(self, reader, writer):
        self.connections += 1
        if not self.is_up:
            return writer.transport.abort()
        far_reader, far_writer = await asyncio.open_connection(*self._target)
        self._writers |= {writer, far_writer}
        await asyncio.gather(self._carry(reader, far_writer), self._carry(far_reader, writer))
        return None

    async def _carry(self, reader, writer):
        queue = asyncio.Queue()

        async def deliver():
            while chunk := await queue.get():
                due, data = chunk
                await asyncio.sleep(max(0, due - self._loop.time()) + len(data) / self.rate)
                if not writer.is_closing():
                    writer.write(data)
            writer.close()

        delivery = asyncio.create_task(deliver())
        with suppress(OSError):
            while self.is_up and (data := await reader.read(65536)):
                self.bytes += len(data)
                queue.put_nowait((self._loop.time() + self.delay, data))
        queue.put_nowait(None)
        await delivery


@contextmanager
def linked_cluster(count):
    """Apache Kafka's plain address, and so many links, each to a listener of its own."""
    links = [Link() for _ in range(count)]
    advertised = {f"FAR{n}": link.address for n, link in enumerate(links)}
    with own_cluster(advertised=advertised) as cluster, ExitStack() as stack:
        for name, link in zip(advertised, links, strict=True):
            stack.enter_context(link.to(cluster.address_of(name)))
        yield cluster.address, links
