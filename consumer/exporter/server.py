"""The exporter: it follows runs, and serves their figures over HTTP."""

import logging
import socket
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Final
from urllib.parse import urlsplit

import msgspec
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from hitstream.consumer.exporter.metrics import RunCollector
from hitstream.consumer.exporter.reader import ResultsReader
from hitstream.consumer.threads import start_guarded
from hitstream.errors import HitstreamError

log = logging.getLogger(__name__)
JSON: Final = "application/json"


class Server(ThreadingTCPServer):
    """Serves /metrics, /summary and /health. With `any_port`, a port that is taken gives way to a free one."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, readers: Sequence[ResultsReader], listen: str, any_port: bool = False) -> None:
        self.readers = readers
        host, _, port = listen.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 2**16):
            raise HitstreamError(f"--listen takes HOST:PORT, such as 127.0.0.1:9108, not {listen!r}.")
        self.address_family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        for attempt in [int(port), 0] if any_port else [int(port)]:
            try:
                super().__init__((host.strip("[]"), attempt), _Pages)
            except OSError as error:
                cause = error.strerror
            else:
                self.url = f"http://{host}:{self.server_address[1]}"
                return
        raise HitstreamError(f"Cannot listen on {listen}: {cause}. Give another address with --listen.")


class _Pages(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def do_GET(self) -> None:
        readers, status, kind = self.server.readers, HTTPStatus.OK, JSON
        match urlsplit(self.path).path:
            case "/metrics" | "/":
                kind, body = CONTENT_TYPE_PLAIN_0_0_4, generate_latest(RunCollector(readers))
            case "/summary":
                runs = {one.run.name: summary for one in readers if (summary := one.summary())}
                body = msgspec.json.encode({"runs": runs})
            case "/health":
                troubles = {one.run.name: one.trouble() for one in readers}
                status = HTTPStatus.SERVICE_UNAVAILABLE if any(troubles.values()) else status
                body = msgspec.json.encode(
                    {"runs": {run: trouble or "ok" for run, trouble in troubles.items()}}
                )
            case _:
                status, kind, body = HTTPStatus.NOT_FOUND, "text/plain", b"See /metrics, /summary, /health.\n"
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """A line for each scrape would bury what matters."""


def export(server: Server, stop: threading.Event, until_ended: Collection[str] = ()) -> None:
    """Go on until `stop` is set, or those models have ended in every run. A run that fails spares the rest."""
    readers = server.readers
    threads = [_start(reader, reader.follow) for reader in readers]
    for reader in readers:
        _start(reader, reader.watch)
    threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
    try:
        live = list(readers)
        while not stop.wait(0.05):
            failures = [one.failure for one in live if one.failure]
            live = [one for one in live if not one.failure]
            if not live or (until_ended and all(one.has_ended(until_ended) for one in live)):
                break
            for failure in failures:
                log.error("%s", failure)
    finally:
        stop.set()
        for thread in threads:
            thread.join()
        server.shutdown()
    if failures := [reader.failure for reader in readers if reader.failure]:
        raise HitstreamError(" ".join(failures))


def _start(reader: ResultsReader, work: Callable[[], None]) -> threading.Thread:
    def failed(error: Exception) -> None:
        reader.failure = reader.failure or f"Run {reader.run.name}: {error}"
        if not isinstance(error, HitstreamError | OSError):
            raise error

    return start_guarded(work, failed)
