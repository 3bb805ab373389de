"""Each stated limit, from just below and just past, in a process with caps on memory and time."""

import json
import os
import subprocess
import sys

import pytest

from tests.fuzz.limits import SCENARIOS
from tests.support import ROOT

MALLOC = "glibc.malloc.arena_max=2:glibc.malloc.hugetlb=1"
"""An arena for each thread would reserve 64 MiB of the cap. Huge pages are quicker to fill."""


@pytest.fixture(scope="module")
def capped(tmp_path_factory, postgresql):
    words = [sys.executable, "-m", "tests.fuzz.limits", tmp_path_factory.mktemp("capped")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    env = os.environ | {"GLIBC_TUNABLES": MALLOC, "LIMITS_POSTGRESQL": postgresql.new_database()}
    with subprocess.Popen(words, cwd=ROOT, env=env, text=True, **pipes) as process:

        def capped(name):
            print(name, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield capped


@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", SCENARIOS)
def test_below_a_limit_it_works_and_past_it_the_limit_is_named(capped, name):
    report = capped(name)
    assert "error" not in report, report["error"]
    for answer, expected in zip(report["answers"], SCENARIOS[name][1], strict=True):
        assert expected in answer
