"""Apicurio Registry on loopback, from Maven Central. It speaks Confluent's API, and needs Java 25 and Maven."""

import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from tests.kafka.cluster import LIGHT_JVM, MAVEN_PLUGIN, START_SECONDS

VERSION = "2.3.1.Final"


def can_run():
    return bool(shutil.which("java") and (_folder().exists() or shutil.which("mvn")))


class SchemaRegistry:
    """Runs inside a `with` block. Its schemas are on disk, so they outlast `stop` and `start`."""

    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}/apis/ccompat/v6"
        self._process = None

    def __enter__(self):
        self._data = Path(tempfile.mkdtemp(prefix="hitstream-registry-"))
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._data)

    def start(self, database="schemas"):
        """Another `database` is a registry that has lost its schemas."""
        settings = {
            "quarkus.http.host": "127.0.0.1",
            "quarkus.http.port": self._port,
            "quarkus.datasource.jdbc.url": f"jdbc:h2:file:{self._data / database};WRITE_DELAY=0",
        }
        command = ["java", *LIGHT_JVM, *(f"-D{name}={value}" for name, value in settings.items())]
        with (self._data / "log").open("ab") as log:
            self._process = subprocess.Popen([*command, "-jar", _jar()], stdout=log, stderr=log)
        deadline = time.monotonic() + START_SECONDS
        while not self._serves():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The registry did not start:\n{(self._data / 'log').read_text()}")
            time.sleep(0.1)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def _serves(self):
        try:
            with urllib.request.urlopen(f"{self.url}/subjects", timeout=5):
                return True
        except OSError:
            return False


def _folder():
    return user_cache_path("hitstream-tests") / f"apicurio-{VERSION}"


def _jar():
    """Fetched once. The folder gets its name only when it is complete."""
    folder = _folder()
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            staged = folder.with_suffix(".partial")
            artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
            command = ["mvn", "-q", "-B", f"{MAVEN_PLUGIN}:copy", artifact, f"-DoutputDirectory={staged}"]
            subprocess.run(command, check=True, stdout=sys.__stderr__)
            (packed,) = staged.glob("*.tar.gz")
            shutil.unpack_archive(packed, staged)
            packed.unlink()
            staged.rename(folder)
    return folder / f"apicurio-registry-app-{VERSION}-runner.jar"
