import pytest

from planner_agent import Plan, Subtask, create_planner_agent
from planner_agent.sandbox import pool, process
from planner_agent.testing import ScriptedModel


@pytest.fixture
def carry_out(run):
    """The results of a plan of these subtasks, sync and async."""

    def carry_out(*subtasks, tools=(), **inputs):
        agent = create_planner_agent(ScriptedModel(), list(tools))
        return run(agent, {"plan": Plan(goal="g", subtasks=list(subtasks)), "inputs": inputs})["results"]

    return carry_out


@pytest.fixture
def compute(carry_out):
    """The result of one computed subtask."""
    return lambda code, **inputs: carry_out(Subtask(id="it", task="Compute", compute=code), **inputs)["it"]


@pytest.fixture
def value(compute):
    def value(code, **inputs):
        result = compute(code, **inputs)
        assert result.status == "done", result.error
        return result.output

    return value


@pytest.fixture
def error(compute):
    def error(code, **inputs):
        result = compute(code, **inputs)
        assert result.status == "failed", result.output
        return result.error

    return error


@pytest.fixture
def limits(monkeypatch):
    """Gives the test a pool of its own, and sets its limits."""
    monkeypatch.setattr(pool, "_pools", {})

    def limits(seconds=process.SECONDS, memory=process.BYTES):
        monkeypatch.setattr(process, "SECONDS", seconds)
        monkeypatch.setattr(process, "BYTES", memory)

    yield limits
    pool.pool().close()
