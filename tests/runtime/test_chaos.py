"""A few real kills, and the oracle that judges them."""

import copy
import json
import subprocess
import sys

import pytest

from benchmarks.chaos import FAULTS, judge
from benchmarks.chaos_job import Log, carry_on
from tests.support.paths import ROOT


def test_killed_runs_resume_exactly():
    command = [sys.executable, "-m", "benchmarks.chaos", "--kills", "6", "--seed", "3"]

    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert (ran.returncode, ran.stderr) == (0, "")
    figures = json.loads(ran.stdout)
    assert figures["kills"] == 6
    assert figures["effects"] > 0
    assert not any(figures[kind] for kind in FAULTS)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    log = Log(tmp_path_factory.mktemp("chaos") / "run.log")
    carry_on(log, ":memory:", False, "model")
    return log.read()


def find(lines, kind, what):
    return next(line for line in lines if line["kind"] == kind and line["what"] == what)


SPOILERS = {
    "repeated effects": lambda lines: lines.insert(-1, find(lines, "effect", "notice")),
    "stale effects": lambda lines: find(lines, "effect", "notice").update(mark="plan-00000000"),
    "wrong results": lambda lines: find(lines, "effect", "booking").update(basis="another hall"),
    "unreported doubts": lambda lines: lines.remove(find(lines, "effect ended", "notice")),
    "unfinished runs": lambda lines: lines.pop(),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_oracle_sees_each_kind_of_fault(sound, fault):
    assert not list(judge(sound))

    SPOILERS[fault](spoilt := copy.deepcopy(sound))

    assert fault in dict(judge(spoilt))
