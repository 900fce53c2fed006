"""All of the compose stack that can be run without a Docker engine or a Grafana server."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import numpy as np
import polars as pl
import pytest
import yaml

from hitstream.transport.ends import read_head
from hitstream.transport.topics import partitions_of
from tests.consumer.exporter.support import writer
from tests.support import ROOT, missing
from tests.transport.support import Processes, put, run_on, until

DEPLOY = ROOT / "deploy"
DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/hitstream.json").read_text())
ALERTS = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]


def program(name):
    return shutil.which(name) or missing(f"{name} is not installed")


def services(**variables):
    outer = {name: value for name, value in os.environ.items() if not name.startswith("HITSTREAM_")}
    command = [program("docker-compose"), "config", "--format", "json"]
    text = subprocess.check_output(command, cwd=ROOT, env=outer | variables)
    return json.loads(text)["services"]


def test_the_stack_is_pinned_checked_and_on_loopback_with_no_account():
    stack = services()
    assert {port["host_ip"] for service in stack.values() for port in service.get("ports", ())} == {
        "127.0.0.1"
    }
    for name in ("kafka", "prometheus", "grafana"):
        assert re.search(r":v?\d+\.\d+\.\d+$", stack[name]["image"])
    for name in ("kafka", "exporter", "prometheus", "grafana"):
        assert stack[name]["healthcheck"]["test"]
        assert "volume" in [volume["type"] for volume in stack[name]["volumes"]]
    binds = [v["source"] for service in stack.values() for v in service["volumes"] if v["type"] == "bind"]
    assert all(Path(source).exists() for source in binds)
    grafana = stack["grafana"]["environment"]
    assert grafana["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert grafana["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"


@pytest.mark.parametrize("log", ["my log.csv", "../u.data", "/data/history"])
def test_one_variable_mounts_a_log_where_the_replay_reads_it_in_a_run_of_its_own(log):
    replay = services(HITSTREAM_LOG=log)["replay"]
    (volume,) = replay["volumes"]
    assert volume["source"] == os.path.normpath(ROOT / log)
    assert os.path.normpath(volume["target"]) == os.path.normpath(replay["command"][1])
    assert replay["environment"]["HITSTREAM_RUN"] != services()["replay"]["environment"]["HITSTREAM_RUN"]


def test_promtool_accepts_the_configuration_and_the_alerts_pass_their_tests():
    for arguments in ("check config prometheus.yml", "test rules alerts.test.yml"):
        subprocess.run([program("promtool"), *arguments.split()], cwd=DEPLOY / "prometheus", check=True)


@pytest.mark.long
def test_the_dockerfile_installs_from_the_files_that_it_copies(tmp_path):
    """Its steps run under `tmp_path`, all but the making of a user, with the dependencies installed here."""
    site = tmp_path / "site"
    path = os.pathsep.join([str(site / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(site)}
    allowed = (DEPLOY / "Dockerfile.dockerignore").read_text().split()
    for line in (DEPLOY / "Dockerfile").read_text().splitlines():
        step, _, rest = re.sub(r" /(source|logs)", rf" {tmp_path}/\1", line).partition(" ")
        if step == "COPY":
            *sources, target = rest.split()
            for source in sources:
                assert f"!{source}" in allowed
                if (ROOT / source).is_dir():
                    shutil.copytree(ROOT / source, target, symlinks=True)
                else:
                    Path(target).mkdir(exist_ok=True)
                    shutil.copy(ROOT / source, target)
        elif step == "RUN" and not rest.startswith("useradd"):
            rest = rest.replace("pip install", f"pip install --no-deps --target {site}")
            subprocess.run(rest, shell=True, check=True, env=environment, cwd=tmp_path)
    assert (site / "hitstream/consumer/exporter/server.py").exists()
    assert len(pl.read_parquet(f"{tmp_path}{services()['replay']['command'][1]}")) == 1_000_000


def start_prometheus(processes, folder, exporter):
    """With the shipped configuration, but for the exporter's address. Gives a function that calls its API."""
    shutil.copytree(DEPLOY / "prometheus", folder)
    configuration = folder / "prometheus.yml"
    configuration.write_text(configuration.read_text().replace("exporter:9108", exporter))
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


@pytest.mark.long
def test_the_stack_s_own_commands_give_data_to_every_panel_and_every_alert(apache_kafka, run_name, tmp_path):
    # Users keep to a few items of their own, so blend beats popular. Then all items are new, and hits collapse.
    random, seq = np.random.default_rng(0), np.arange(50_000)
    user = random.integers(0, 200, len(seq))
    item = np.where(seq < 44_000, user * 5 + random.integers(0, 5, len(seq)), seq)
    pl.DataFrame({"user": user, "item": item, "timestamp": seq}).write_csv(log := tmp_path / "own.csv")
    stack = services(HITSTREAM_LOG=str(log), HITSTREAM_RUN=run_name, HITSTREAM_RATE="1500")
    commands = {name: service["command"] for name, service in stack.items() if "build" in service}
    models = [command[1] for command in commands.values() if command[0] == "consume"]
    environment = os.environ | stack["exporter"]["environment"] | {"HITSTREAM_BROKER": apache_kafka}
    here = {stack["replay"]["command"][1]: log, "0.0.0.0:9108": "127.0.0.1:0"}

    with Processes(tmp_path) as processes:

        def start(command):
            return processes.start(*(here.get(word, word) for word in command), env=environment)

        exporter, began = start(commands.pop("exporter")), time.time()
        address = re.search(r"//(.*)/metrics", until(exporter.said))[1]
        ask = start_prometheus(processes, tmp_path / "prometheus", address)
        *_, probe = stack["exporter"]["healthcheck"]["test"]
        subprocess.run([sys.executable, "-c", probe.replace("127.0.0.1:9108", address)], check=True)

        def filled(text):
            chosen = {
                "$run": run_name,
                "$model": "(popular|blend)",
                "$cutoff": "20",
                "$__rate_interval": "20s",
            }
            return re.sub(r"\$[a-z_]+", lambda variable: chosen[variable[0]], text)

        def series(query):
            """The labels of each series that has had a number at some time."""
            time.sleep(0.05)
            found = ask("query_range", query=filled(query), start=began, end=time.time(), step=1)["result"]
            return [one["metric"] for one in found if any(value != "NaN" for _, value in one["values"])]

        # Rates need a model that is compiled before the replay begins. It then creates the results topic.
        run, others = run_on(apache_kafka, run_name), [start(commands.pop("popular"))]
        until(lambda: partitions_of(run.cluster, run.results), seconds=400)
        others += map(start, commands.values())
        until(lambda: series("hitstream_rejected_total"))
        # Beside a stray record, a model that lacks a shard: it stalls, and falls behind.
        split = writer("split", stream=read_head(run).stream, shards=2)
        put(run, b"stray", split.status(0, 0, 0, {}), topic=run.results)
        assert [process.wait() for process in others] == [0] * len(others)
        until(lambda: len(series("hitstream_ended == 1")) == len(models) and series("hitstream_stalled == 1"))
        exporter.terminate()
        until(lambda: series("up == 0"))

        for panel in DASHBOARD["panels"]:
            for target in panel.get("targets", ()):
                found = series(target["expr"])
                wanted = re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))
                shape = set(wanted or series(panel["targets"][0]["expr"])[0])
                assert found, (panel["title"], target["refId"])
                assert all(set(labels) == shape for labels in found), (panel["title"], found)
        assert series(DASHBOARD["panels"][1]["targets"][0]["expr"]) == [{"model": "blend"}]

        choices = {}
        for variable in DASHBOARD["templating"]["list"][1:]:
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            choices[label] = set(ask(f"label/{label}/values", **{"match[]": filled(selector)}))
        assert choices == {"run": {run_name}, "model": {*models, "split"}, "cutoff": {"1", "5", "10", "20"}}

        for alert in ALERTS:
            found = series(alert["expr"])
            assert found, alert["alert"]
            named = set(re.findall(r"\$labels\.(\w+)", alert["annotations"]["summary"]))
            assert all(set(labels) == named for labels in found), (alert["alert"], found)
        assert {rule["health"] for rule in ask("rules")["groups"][0]["rules"]} == {"ok"}
