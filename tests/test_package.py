"""The package as a stranger gets it, away from the checkout."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from hitstream import __version__
from tests.support import ROOT, hitstream


def test_help_loads_no_heavy_library():
    loaded = hitstream("--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
    assert "typer" in loaded
    assert not {"numba", "numpy", "polars", "pydantic", "confluent_kafka", "matplotlib"} & set(loaded)


def test_version_and_shell_completion():
    assert hitstream("--version").stdout == f"hitstream {__version__}\n"
    typing = {"_HITSTREAM_COMPLETE": "complete_bash", "COMP_WORDS": "hitstream eva", "COMP_CWORD": "1"}
    assert hitstream(env={**os.environ, **typing}).stdout.split() == ["evaluate"]


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """What was committed, as a wheel, an sdist and a git URL."""
    folder = tmp_path_factory.mktemp("package")
    call("git", "clone", "--quiet", ROOT, folder / "clone")
    call(sys.executable, "-m", "build", "--outdir", folder, folder / "clone")
    (wheel,), (sdist,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+file://{folder / 'clone'}"}


def committed_files():
    names = call(
        "git", "ls-tree", "-r", "--name-only", "HEAD", "hitstream", "consumer", "producers", cwd=ROOT
    ).split()
    links = {"hitstream/consumer", "hitstream/producers"}
    return {name if name.startswith("hitstream/") else f"hitstream/{name}" for name in set(names) - links}


@pytest.mark.long
def test_the_wheel_holds_all_of_the_package_and_nothing_else(sources):
    names = zipfile.ZipFile(sources["wheel"]).namelist()
    assert {name for name in names if ".dist-info/" not in name} == committed_files()
    assert any(name.endswith("/LICENSE") for name in names)


@pytest.mark.long
@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_an_install_holds_every_file(sources, source, tmp_path):
    call(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-compile",
        "--target",
        tmp_path,
        sources[source],
    )
    files = {
        str(path.relative_to(tmp_path)) for path in (tmp_path / "hitstream").rglob("*") if path.is_file()
    }
    assert files == committed_files()


@pytest.mark.long
def test_a_user_who_cannot_write_to_the_install_can_run_it(sources, tmp_path):
    """The environment has only the declared dependencies."""
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    call(tmp_path / "venv/bin/pip", "install", "--quiet", sources["wheel"])
    call("chmod", "-R", "a-w", tmp_path / "venv")
    (home := tmp_path / "home").mkdir()
    # Without its capabilities, root too is bound by a file's mode.
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    assert subprocess.run([*powerless, "touch", tmp_path / "venv/proof"], capture_output=True).returncode

    def installed(*arguments):
        environment = {"HOME": str(home), "PATH": os.environ["PATH"]}
        return call(*powerless, tmp_path / "venv/bin/hitstream", *arguments, cwd=home, env=environment)

    try:
        assert json.loads(installed("demo", "--json"))["pairs"]
        installed("generate", "events.csv", "--events", "5000")
        assert json.loads(installed("run", "events.csv", "--json", "--out", "results"))["events"] == 5000
        assert (home / "results/report.html").stat().st_size
    finally:
        call("chmod", "-R", "u+w", tmp_path / "venv")
