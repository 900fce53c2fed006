from tests.stream.conftest import embedded, embedded_run, kafka_run, log, processes, run  # noqa: F401
