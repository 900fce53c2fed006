"""A server's Prometheus metrics. Labels hold only names that the server chose. docs/metrics.md lists them."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Final

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics

from hitstream.consumer.server.served import ServedModel

BUCKETS: Final = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self, run: str, models: Sequence[ServedModel]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry, self._run = CollectorRegistry(), run
        self._requests = self._made(Counter, "requests", "Requests that were answered.", "endpoint", "status")
        self._seconds = Histogram(
            "hitstream_serve_request_seconds",
            "From a request's start in the server to its answer.",
            ["run", "endpoint"],
            registry=self.registry,
            buckets=BUCKETS,
        )
        self._lists = self._made(
            Counter, "interleaved", "Lists of /v1/interleave, by what became of them.", "outcome"
        )
        self._of = cache(self._labelled)
        for name, help, read in [
            (
                "ready",
                "1 once the model has caught up, unless it has failed.",
                lambda m: m.ready and not m.failed,
            ),
            ("staleness_seconds", "Time since the model last had all of the stream.", lambda m: m.staleness),
            ("events", "Events that the model has read.", lambda m: m.seq),
        ]:
            gauge = self._made(Gauge, name, help, "model")
            for model in models:
                gauge.labels(run, model.name).set_function(partial(read, model))

    def count(self, endpoint: str, status: int, seconds: float) -> None:
        requests, latency = self._of(endpoint, status)
        requests.inc()
        latency.observe(seconds)

    def interleaved(self, outcome: str) -> Counter:
        return self._lists.labels(self._run, outcome)

    def _labelled(self, endpoint: str, status: int) -> tuple[Counter, Histogram]:
        return self._requests.labels(self._run, endpoint, status), self._seconds.labels(self._run, endpoint)

    def _made[M: (Counter, Gauge)](self, kind: type[M], name: str, help: str, *labels: str) -> M:
        return kind(f"hitstream_serve_{name}", help, ["run", *labels], registry=self.registry)
