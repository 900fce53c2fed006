"""Compiled code checks no bounds and hides from a debugger, so the models' contract is also run in two other ways."""

import os
import subprocess
import sys

import pytest

from hitstream.models.registry import MODELS
from tests.support import ROOT

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]
CONTRACT = ["tests/models/test_contract.py", "tests/prequential", "tests/ranking"]


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_keeps_its_contract_as_plain_python(kind):
    spec = "blend,units=16,replays=1" if kind == "blend" else kind  # a smaller network, through the same code
    check = f"from hitstream.testing import check_model; check_model({spec!r})"
    subprocess.run(
        [sys.executable, "-c", check], cwd=ROOT, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True
    )


def test_no_model_reads_or_writes_out_of_bounds():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *CONTRACT]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, check=True)
