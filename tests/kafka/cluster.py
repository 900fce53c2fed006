"""Apache Kafka in KRaft mode on loopback, from the jars on Maven Central. Needs Java 25 and Maven.

By hand, `python -m tests.kafka.cluster` prints an address and serves until Ctrl-C. With that address in
HITSTREAM_TEST_BROKER, the tests use it and start no broker of their own.
"""

import argparse
import hashlib
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from filelock import FileLock
from platformdirs import user_cache_path

POM = Path(__file__).with_name("pom.xml")
MAVEN_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0"
COPY_JARS = f"{MAVEN_PLUGIN}:copy-dependencies"
CLUSTER_ID = "aGl0c3RyZWFtLXRlc3RzIQ"
START_SECONDS = 180
PROTOCOLS = {"PLAIN": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", "SASL": "SASL_PLAINTEXT", "TLS": "SASL_SSL"}
# Quick to start and cheap in memory, but slower at full load.
LIGHT_JVM = ["-Xmx384m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
LIGHT_BROKER = {
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "log.cleaner.dedupe.buffer.size": 2 << 20,
    "log.index.size.max.bytes": 1 << 20,
    "num.network.threads": 2,
    "num.io.threads": 4,
    "background.threads": 2,
    # As on most real clusters, so that code which forgets to create a topic fails here too.
    "auto.create.topics.enable": "false",
}


def can_run():
    return bool(shutil.which("java") and (_jar_folder().exists() or shutil.which("mvn")))


class Cluster:
    """Brokers numbered from 1, each also a controller. They run inside a `with` block.

    `users` (name to password) adds a SASL/PLAIN listener, the same over TLS, and ACLs. Those users may do
    nothing until an ACL allows it; whoever connects to the plain `address` may do anything.
    `settings` are broker properties. `fast` gives the JVM its full compiler and more heap, for benchmarks.
    `advertised` adds plain listeners, by name, whose clients are sent to another address.
    `bound` adds plain listeners, by name, on other addresses of this machine.
    """

    def __init__(self, brokers=1, *, users=None, settings=None, fast=False, advertised=None, bound=None):
        self.nodes = range(1, brokers + 1)
        self._users, self._settings = users, settings or {}
        self._jvm = ["-Xmx1g"] if fast else LIGHT_JVM
        self._listeners = list(PROTOCOLS) if users else ["PLAIN", "CONTROLLER"]
        self._advertised = advertised or {}
        self._bound = bound or {}
        self._listeners += [*self._advertised, *self._bound]
        self._processes = {}
        with ExitStack() as held:  # all at once, so that no two get the same port
            self._ports = {
                (node, listener): held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for node in self.nodes
                for listener in self._listeners
            }
        self.address = self.address_of("PLAIN")

    def address_of(self, listener):
        """The bootstrap servers of PLAIN, SASL or TLS."""
        return ",".join(self._endpoint(node, listener) for node in self.nodes)

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="hitstream-kafka-"))
        self.certificate = self.folder / "certificate.pem"
        try:
            if self._users:
                self._make_certificate()
            for node in self.nodes:
                properties = self._write_properties(node)
                self._java(node, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", properties)
            for node, formatter in self._processes.items():
                if formatter.wait():
                    raise self._failure(node)
            self.start(*self.nodes)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in self._processes:
            self.kill(node)
        shutil.rmtree(self.folder)

    def start(self, *nodes):
        """Start brokers on the ports and data that they had, and wait until each serves."""
        for node in nodes:
            self._java(node, "kafka.Kafka", self.folder / f"{node}.properties")
        deadline = time.monotonic() + START_SECONDS
        for node in nodes:
            while not self._serves(node):
                if self._processes[node].poll() is not None or time.monotonic() > deadline:
                    raise self._failure(node)
                time.sleep(0.1)

    def stop(self, node=1):
        """Shut a broker down in good order."""
        self._processes[node].terminate()
        self._processes[node].wait()

    def kill(self, node=1):
        self._processes[node].kill()
        self._processes[node].wait()

    def consumer_groups(self, *arguments):
        """What kafka-consumer-groups.sh prints."""
        tool = [
            "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
            "--bootstrap-server",
            self.address,
        ]
        command = ["java", *LIGHT_JVM, "-cp", _jars() / "*", *tool, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def _serves(self, node):
        admin = AdminClient({"bootstrap.servers": self._endpoint(node, "PLAIN"), "log_level": 0})
        with suppress(KafkaException):
            return node in admin.list_topics(timeout=0.5).brokers
        return False

    def _endpoint(self, node, listener):
        return f"{self._bound.get(listener, '127.0.0.1')}:{self._ports[node, listener]}"

    def _java(self, node, *arguments):
        command = ["java", *self._jvm, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", _jars() / "*"]
        with (self.folder / f"{node}.log").open("ab") as log:
            self._processes[node] = subprocess.Popen([*command, *arguments], stdout=log, stderr=log)

    def _failure(self, node):
        return RuntimeError(f"Broker {node} did not start:\n{(self.folder / f'{node}.log').read_text()}")

    def _write_properties(self, node):
        copies = min(len(self.nodes), 3)
        properties = {
            "node.id": node,
            "process.roles": "broker,controller",
            "log.dirs": (self.folder / str(node)).as_posix(),
            "listeners": ",".join(f"{name}://{self._endpoint(node, name)}" for name in self._listeners),
            "listener.security.protocol.map": ",".join(
                f"{name}:{PROTOCOLS.get(name, 'PLAINTEXT')}" for name in self._listeners
            ),
            "advertised.listeners": ",".join(
                f"{name}://{self._advertised.get(name) or self._endpoint(node, name)}"
                for name in self._listeners
            ),
            "inter.broker.listener.name": "PLAIN",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(
                f"{n}@{self._endpoint(n, 'CONTROLLER')}" for n in self.nodes
            ),
            "default.replication.factor": copies,
            "min.insync.replicas": copies // 2 + 1,
            "offsets.topic.replication.factor": copies,
            "transaction.state.log.replication.factor": copies,
            **LIGHT_BROKER,
            **(self._security() if self._users else {}),
            **self._settings,
        }
        path = self.folder / f"{node}.properties"
        path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        return path

    def _security(self):
        accounts = " ".join(f'user_{name}="{password}"' for name, password in self._users.items())
        login = f"org.apache.kafka.common.security.plain.PlainLoginModule required {accounts};"
        return {
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl.plain.sasl.jaas.config": login,
            "listener.name.tls.plain.sasl.jaas.config": login,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": (self.folder / "keystore.pem").as_posix(),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }

    def _make_certificate(self):
        key = self.folder / "key.pem"
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
        command = ["openssl", *request.split(), "-keyout", key, "-out", self.certificate]
        subprocess.run(command, check=True, capture_output=True)
        (self.folder / "keystore.pem").write_text(key.read_text() + self.certificate.read_text())


def _jar_folder():
    return user_cache_path("hitstream-tests") / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"


def _jars():
    """Fetched once. The folder gets its name only when it is complete."""
    folder = _jar_folder()
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            staged = folder.with_suffix(".partial")
            command = ["mvn", "-q", "-B", "-f", POM, COPY_JARS, f"-DoutputDirectory={staged}"]
            subprocess.run(command, check=True, stdout=sys.__stderr__)
            staged.rename(folder)
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brokers", type=int, default=1)
    parser.add_argument("--fast", action="store_true", help="give the JVM its full compiler and more heap")
    options = parser.parse_args()
    if not can_run():
        sys.exit("This needs java (25 or later) and mvn on the PATH.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Cluster(options.brokers, fast=options.fast) as cluster:
        print(cluster.address, flush=True)
        while True:
            time.sleep(3600)
