import asyncio

import pytest

import planner_agent
from tests.effects.shop import Shop


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def in_mode(request, run):
    """Gives a public function by its name: its sync or its async form, whichever `run` uses."""

    def function(name):
        if request.node.callspec.params["run"] == "sync":
            return getattr(planner_agent, name)
        return lambda *args, **options: asyncio.run(getattr(planner_agent, f"a{name}")(*args, **options))

    return function


@pytest.fixture
def rerun(in_mode):
    return in_mode("rerun")


@pytest.fixture
def settle(in_mode):
    return in_mode("settle")


@pytest.fixture
def unsettled(in_mode):
    return in_mode("unsettled")
