"""A full disk, a closed pipe or a read-only home costs one line, and no results."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from hitstream import read_results
from hitstream.kernels.cache import FOLDER
from tests.study.support import small_file
from tests.support import HITSTREAM, hitstream, missing

pytestmark = pytest.mark.long
PAGES = {"evaluate": "report.html", "run": "report.html", "audit": "audit.html", "report": "report.html"}


def arguments(name, tmp_path, out):
    file = small_file(tmp_path, 1000)
    if name == "report":
        hitstream("evaluate", file, "-m", "popular", "--out", tmp_path / "source")
        return [name, tmp_path / "source", "--json", "--out", out]
    return [name, file, "-m", "popular", *(["--trials", 2] if name == "tune" else ["--out", out])]


def on_a_tiny_disk(disk, options, words, **variables):
    """The mount is seen by this one command alone."""
    disk.mkdir()
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = shlex.join(["mount", "-t", "tmpfs", "-o", options, "tmpfs", str(disk)])
    if subprocess.run(shlex.join([*mounted, mount]), shell=True, capture_output=True).returncode:
        missing("this user cannot mount a tmpfs")
    script = f"{mount} && {shlex.join([*HITSTREAM, *map(str, words)])}"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    return subprocess.run([*mounted, script], capture_output=True, text=True, env=environment | variables)


@pytest.mark.parametrize("name", [*PAGES, "tune"])
def test_a_closed_pipe_costs_no_folder(name, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        command = [*HITSTREAM, *map(str, arguments(name, tmp_path, tmp_path / "out"))]
        errors = closed if name in ("run", "audit") else subprocess.PIPE
        done = subprocess.run(command, stdout=closed, stderr=errors, text=True)
    assert done.returncode == 1 and (name == "tune" or (tmp_path / "out" / PAGES[name]).exists())
    if done.stderr is not None:
        assert done.stderr.endswith(
            "hitstream: Standard output is cut short: it was closed. All else was done.\n"
        )
        assert "Traceback" not in done.stderr


@pytest.mark.parametrize("name", ["evaluate", "audit", "report"])
def test_a_full_disk_is_named_and_the_results_go_elsewhere(name, tmp_path):
    out = tmp_path / "disk/out"
    done = on_a_tiny_disk(out.parent, "size=8k", arguments(name, tmp_path, out), TMPDIR=str(tmp_path))
    last = done.stderr.splitlines()[-1]
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert last.startswith(f"hitstream: Cannot write into {out}: No space left on device.")
    if name != "report":  # whose source is still there
        assert done.stdout and Path(re.search(r"are in (.*) instead", last)[1], PAGES[name]).exists()


def test_a_read_only_home_does_not_matter_to_the_report(tmp_path):
    home, out = tmp_path / "home", tmp_path / "out"
    words = arguments("evaluate", tmp_path, out)
    done = on_a_tiny_disk(home, "ro", words, HOME=str(home), HITSTREAM_CACHE=str(FOLDER.parent))
    assert done.returncode == 0 and "matplotlib" not in done.stderr.lower()
    assert read_results(out).best == "popular"
