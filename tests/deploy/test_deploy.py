"""All of the compose stack that can be run without a Docker engine or a Grafana server."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.deploy.support import DEPLOY, program, start_prometheus
from tests.support import ROOT
from tests.transport.support import Processes, until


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
    assert grafana["GF_PLUGINS_PREINSTALL_AUTO_UPDATE"] == "false"


@pytest.mark.parametrize("log", ["my log.csv", "../u.data", "/data/history"])
def test_one_variable_mounts_a_log_where_the_replay_reads_it_in_a_run_of_its_own(log):
    own = services(HITSTREAM_LOG=log)["exporter"]
    volume, command = own["volumes"][-1], own["command"]
    assert volume["source"] == os.path.normpath(ROOT / log)
    assert os.path.normpath(volume["target"]) == os.path.normpath(command[command.index("--history") + 1])
    assert own["environment"]["HITSTREAM_RUN"] != services()["exporter"]["environment"]["HITSTREAM_RUN"]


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
    sample = tomllib.loads((DEPLOY / "sample/hitstream.toml").read_text())["history"]["path"]
    assert len(pl.read_parquet(f"{tmp_path}{sample}")) == 1_000_000


@pytest.mark.long
def test_the_stack_s_own_commands_bring_a_verdict_to_prometheus(apache_kafka, run_name, tmp_path):
    # Users keep to a few items of their own, so blend beats popular.
    random, seq = np.random.default_rng(0), np.arange(10_000)
    user = random.integers(0, 200, len(seq))
    item = user * 5 + random.integers(0, 5, len(seq))
    pl.DataFrame({"user": user, "item": item, "timestamp": seq}).write_csv(log := tmp_path / "own.csv")
    pl.DataFrame({"item": range(1000), "shelf": np.arange(1000) // 5}).write_csv(tmp_path / "items.csv")
    models = ["popular", "blend"]
    (tmp_path / "hitstream.toml").write_text(
        f"models = {models}\n[history]\npath = '{log.name}'\nitems = 'items.csv'"
    )
    stack = services(HITSTREAM_DIR=str(tmp_path), HITSTREAM_RUN=run_name, HITSTREAM_RATE="5000")
    mounted = {volume["target"]: volume["source"] for volume in stack["exporter"]["volumes"]}["/data"]
    environment = os.environ | stack["exporter"]["environment"] | {"HITSTREAM_BROKER": apache_kafka}
    here = {"/data/hitstream.toml": f"{mounted}/hitstream.toml", "0.0.0.0:9108": "127.0.0.1:0"}

    with Processes(tmp_path) as processes:
        up = processes.start(
            *(here.get(word, word) for word in stack["exporter"]["command"]), env=environment
        )
        address = until(lambda: re.search(r"//(.*)/metrics", up.said()))[1]
        ask = start_prometheus(processes, tmp_path / "prometheus", address)
        *_, probe = stack["exporter"]["healthcheck"]["test"]
        subprocess.run([sys.executable, "-c", probe.replace("127.0.0.1:9108", address)], check=True)

        until(lambda: len(ask("query", query="hitstream_ended == 1")["result"]) == len(models))
        assert ask("query", query='hitstream_challenger_won{model="blend", rival="popular"} == 1')["result"]
