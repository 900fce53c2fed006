"""A server to ask, in this process or as a command."""

import json
import re
import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from typing import NamedTuple

from hitstream.consumer.listening import listening
from hitstream.consumer.server.follower import Keeping
from hitstream.consumer.server.served import ServedModel, serving
from hitstream.consumer.server.server import Server
from hitstream.models.specs import parse_specs
from hitstream.prequential.engine import Prequential
from hitstream.protocol import Protocol
from tests.transport.support import ANY_PORT, apart, until


class Reply(NamedTuple):
    status: int
    json: dict
    headers: dict


class Client:
    def __init__(self, url):
        self.url = url

    def call(self, path, body=None, headers={}):  # noqa: B006
        with closing(HTTPConnection(self.url.removeprefix("http://"), timeout=60)) as connection:
            sent = body if body is None or isinstance(body, bytes) else json.dumps(body)
            connection.request("GET" if body is None else "POST", path, sent, headers)
            reply = connection.getresponse()
            return Reply(reply.status, json.load(reply), dict(reply.headers))

    def ask(self, endpoint="recommend", **fields):
        reply = self.call(f"/v1/{endpoint}", fields)
        assert reply.status == 200, reply
        return reply.json

    def ids(self, endpoint="recommend", **fields):
        return [item["id"] for item in self.ask(endpoint, **fields)["items"]]

    def health(self):
        return self.call("/health").json

    def reached(self, seq):
        def has_all():
            with suppress(OSError):
                models = self.health()["models"].values()
                return all(model["seq"] == seq and model["state"] != "catching up" for model in models)

        until(has_all)
        return self


@contextmanager
def answering(models, run=None, token=None, share=lambda: 0, name="", **keeping):
    """`models` are SPECs that follow the run, or else ready ones."""
    stop = threading.Event()
    if run:
        stop = (run := apart(run)).cluster.stop
        models = [ServedModel(Prequential(spec, serving(Protocol()))) for spec in parse_specs(models)]
    server, (listener, url) = Server(models, run.name if run else name, token, 1800), listening("127.0.0.1:0")
    if run:
        server.follow(run, Keeping(**keeping))
    thread = threading.Thread(target=server.serve, args=(listener, stop, share))
    thread.start()
    try:
        yield Client(url)
    finally:
        stop.set()
        thread.join()


def started(processes, *arguments, **options):
    process = processes.start("serve", *arguments, ANY_PORT, **options)
    found = until(lambda: re.search(r"^http://\S+\n", process.said(), re.M) or process.poll() is not None)
    assert process.poll() is None, process.said()
    return process, Client(found[0].strip())
