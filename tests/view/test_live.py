"""`watch` between events, and text that was meant for a terminal."""

import io
import re
import sys
import time
from threading import Event
from types import SimpleNamespace

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from rich.console import Console

from planner_agent import read_only, show, watch
from planner_agent.view import live
from tests.view.pages import notebook, printed, words
from tests.view.stories import GOAL, THREAD, agent


@pytest.fixture(params=["terminal", "notebook"])
def screen(request, monkeypatch):
    """Gives all that `watch` has drawn so far. The notebook's kernel is simulated."""
    drawn = io.StringIO()
    if request.param == "terminal":
        console = Console(file=drawn, width=120, force_terminal=True, _environ={"TERM": "xterm"})
        monkeypatch.setattr(live, "Console", lambda **_: console)
    else:
        output = SimpleNamespace(update=lambda bundle, raw: drawn.write(words(bundle["text/html"]) + "\n"))
        monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=True)))
        monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=lambda *_, **__: output))
    return drawn.getvalue


def test_the_clock_runs_during_a_long_call(screen):
    has_ticked = Event()

    @read_only
    def slow() -> str:
        """Returns once the clock on the screen has gone on by a second."""
        began, deadline = max(seconds_on(screen()), default=0), time.monotonic() + 30
        while time.monotonic() < deadline and not has_ticked.wait(0.05):
            readings = {each for each in seconds_on(screen()) if each > began + 1}
            if len(readings) > 1:
                has_ticked.set()
        return "Done"

    def seconds_on(text):
        return [float(number) for number in re.findall(r"1 running · ([\d.]+) s", text)]

    watch(agent("a = slow()\nend", [slow]), GOAL)
    assert has_ticked.is_set()


def test_watch_ends_with_the_question(screen):
    watch(agent('mail = send(to="all")\nend', review_plan=True, checkpointer=InMemorySaver()), GOAL, THREAD)
    assert "The run asks for a review: Review this plan:" in screen()


@pytest.mark.parametrize("is_in_json", [False, True])
def test_colour_codes_are_left_out(is_in_json):
    log = "\x1b[1;31mtwo\x1b[0m tests \x1b[Kfailed \x1b[38;5;208mtoday\x1b(B\x1b[m"

    @read_only
    def tests() -> str | dict:
        """Runs the tests."""
        return {"error": log} if is_in_json else f"Error: {log}"

    result = agent("a = tests()\nend", [tests]).invoke(GOAL)
    view = show(result)
    for text in (
        words(view.to_html()),
        words(view.to_svg()),
        words(notebook(result)),
        str(view),
        printed(result["events"]),
    ):
        assert "two tests failed today" in text
        assert not re.search("\x1b|u001b|\ufffd|\\[0m", text)
