"""A real S3-compatible store on loopback: SeaweedFS, with made-up credentials."""

import json
import shutil
import socket
import subprocess
import uuid
from contextlib import ExitStack, contextmanager, suppress

import pytest

from tests.support import missing
from tests.transport.support import until

KEY, SECRET = "made-up-key", "made-up-secret"
PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def variables(endpoint, folder):
    """With these, the client looks nowhere else for an address or for credentials."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(folder / "no-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "no-credentials"),
        "no_proxy": "*",
    }


def client():
    import boto3

    return boto3.Session().client("s3")


@contextmanager
def seaweed(folder):
    """Gives the client's variables."""
    if not shutil.which("weed"):
        missing("The S3 tests need SeaweedFS's `weed` on the PATH")
    with ExitStack() as held:
        ports = {
            name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for name in PORTS
        }
    user = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    options = {
        **ports,
        "dir": folder,
        "ip": "127.0.0.1",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 128,
        "volume.max": 200,
        **{f"{part}.localSocket": folder / part for part in ("filer", "s3")},
    }
    command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, cwd=folder) as weed,
    ):

        def listens():
            assert weed.poll() is None, (folder / "log").read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", ports["s3.port"])):
                return True

        try:
            until(listens)
            yield variables(f"http://127.0.0.1:{ports['s3.port']}", folder)
        finally:
            weed.kill()


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with seaweed(tmp_path_factory.mktemp("s3")) as found:
        yield found


@pytest.fixture
def bucket(s3, monkeypatch):
    """The name of a new one. This process and its children are pointed at the store."""
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    for name, value in s3.items():
        monkeypatch.setenv(name, value)
    client().create_bucket(Bucket=(name := f"test-{uuid.uuid4().hex[:12]}"))
    # The store's first write can take longer than hitstream would wait for it.
    client().put_object(Bucket=name, Key="first", Body=bytes(100_000))
    client().delete_object(Bucket=name, Key="first")
    return name
