"""The shipped dashboard and alerts, and a real Prometheus to run them on."""

import json
import shutil
import socket
import subprocess
from contextlib import suppress
from urllib.parse import urlencode
from urllib.request import urlopen

import yaml

from tests.support import ROOT, missing
from tests.transport.support import until

DEPLOY = ROOT / "deploy"
DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/hitstream.json").read_text())
ALERTS = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]


def program(name):
    return shutil.which(name) or missing(f"{name} is not installed")


def start_prometheus(processes, folder, exporter, server=None):
    """With the shipped configuration, but for the addresses and the pace. Gives a caller of its API."""
    shutil.copytree(DEPLOY / "prometheus", folder)
    configuration = folder / "prometheus.yml"
    settings = yaml.safe_load(configuration.read_text().replace(": 5s", ": 1s"))
    jobs = zip(settings["scrape_configs"], (exporter, server), strict=True)
    settings["scrape_configs"] = [job | {"static_configs": [{"targets": [at]}]} for job, at in jobs if at]
    configuration.write_text(yaml.dump(settings))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    options = [
        f"--config.file={configuration}",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
    ]
    server = processes.enter_context(subprocess.Popen([program("prometheus"), *options]))
    processes.callback(server.kill)

    def ask(path, **parameters):
        with urlopen(f"http://{address}/api/v1/{path}?{urlencode(parameters)}") as response:
            return json.load(response)["data"]

    def is_ready():
        with suppress(OSError):
            return ask("rules")["groups"]

    until(is_ready)
    return ask
