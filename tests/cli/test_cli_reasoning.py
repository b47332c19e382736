"""`--reasoning`, against a scripted model server."""

from pathlib import Path

import pytest

from tests.support.loopback import Loopback, Say

SECRET = "ponder7"
FILES = ["--json", "--save", "run.json", "--html", "run.html"]


def server():
    unusable = f"{SECRET} <tool_call>calculator</tool_call>"
    worker = lambda request: Say(unusable if "Fail" in request.text else f"<think>{SECRET}</think>Five")  # noqa: E731
    return Loopback(planner='a = task("Add")\nb = task("Fail").after(a)\nend', worker=worker)


def leaks(done):
    return [SECRET in text for text in (done.output, Path("run.json").read_text(), Path("run.html").read_text())]


@pytest.mark.parametrize(("option", "is_shown"), [([], True), (["--reasoning", "hidden"], False)])
def test_run_hides_reasoning_in_all_that_it_writes(cli, option, is_shown):
    with server() as model:
        done = cli("run", "Go", "--model", "mock", "--base-url", model.url, *FILES, *option)
    assert "no usable reply" in done.stdout
    assert leaks(done) == [is_shown] * 3

    assert leaks(cli("resume", next(Path("runs").iterdir()).stem))[1:] == [is_shown] * 2
    assert not leaks(cli("show", "run.json", "--html", "run.html", "--reasoning", "hidden"))[2]
