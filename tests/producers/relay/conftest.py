from tests.stream.conftest import processes  # noqa: F401
